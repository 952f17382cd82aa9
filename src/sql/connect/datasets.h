/* Which dataset a URL stands for, from the servers that its connections reach.
 *
 * Each server has a dataset of its own. But where the URL leads to the same few servers again and
 * again, as through a load balancer, those form a rotation and have one dataset together.
 * It reads no clock and takes no lock. */
#ifndef TIERCE_SQL_DATASETS_H
#define TIERCE_SQL_DATASETS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_SIGHTINGS = 32 };

struct sighting {
    uint64_t server; /* the hash of its identity */
    int64_t seen_at;
    uint64_t seen_by; /* the number of that connection */
    unsigned visits;  /* runs of connections, with other servers between them */
};

/* Start from {0}. */
struct datasets {
    uint64_t named;      /* replaces all the rest */
    uint64_t remembered; /* holds until a server is reached */
    bool may_rotate;
    uint64_t connections;
    uint64_t latest;   /* the server of the last connection */
    uint64_t rotation; /* its dataset, or 0 */
    unsigned looks;    /* connections to make soon, to tell a rotation from a change */
    struct sighting sightings[MOST_SIGHTINGS];
    size_t count;
};

/* For each new connection. */
void tierce__sql_datasets_note(struct datasets *datasets, uint64_t server, int64_t now);

uint64_t tierce__sql_dataset_of(const struct datasets *datasets, uint64_t server);

/* 0 if it is not known. */
uint64_t tierce__sql_dataset_now(const struct datasets *datasets);

#endif
