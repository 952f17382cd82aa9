/* What differs between the feeds of databases. Whatever fails leaves its cause in tierce_error. */
#ifndef TIERCE_SQL_FEED_DRIVER_H
#define TIERCE_SQL_FEED_DRIVER_H

#include "sql/follow/message.h"

enum { PLACE_SIZE = 256, SLOT_NAME_SIZE = 64 };

/* Which history of which data a server holds. */
struct lineage {
    char system[32]; /* "" if the server does not say */
    char database[64];
    uint64_t timeline;        /* on a replica, the earliest that it may be on */
    uint64_t latest_timeline; /* and the latest */
    bool is_replica;
};

/* What loads must be able to see before its changes are sent. */
struct horizon {
    const uint64_t *transactions;
    size_t count;
    uint64_t position;
    uint64_t up_to; /* or 0; also this transaction and all that began before it */
};

/* The primary at one moment. */
struct sample {
    uint64_t position; /* past every commit so far */
    bool is_flushed;   /* so the feed will get there by itself */
    uint64_t held_bytes, unacknowledged_bytes;
};

/* An open feed. The driver's own struct begins with it. */
struct stream {
    int fd; /* readable when more has come */
    char slot[SLOT_NAME_SIZE];
    bool is_temporary;
    bool has_resumed;
    struct horizon skipped; /* otherwise, the commits that came before it */
};

struct stream_order {
    const struct brief *brief;
    uint64_t source; /* the same on all nodes that may take the feed over */
    const struct lineage *loads;
    const char *place; /* to resume from, or "" */
    /* Called now and then during a long wait, with its cause. False gives it up. */
    bool (*keeps_waiting)(const char *why, void *user);
    void *user;
};

struct feed_driver {
    /* These take a connection of the loads. */
    enum outcome (*trace)(struct connection *loads, struct lineage *lineage);
    enum outcome (*derive)(struct connection *loads, const struct brief *brief,
                           struct rulebook **book);
    enum outcome (*fingerprint)(struct connection *loads, const struct rulebook *book,
                                uint64_t *fingerprint);
    enum outcome (*sees)(struct connection *loads, const struct horizon *horizon, bool *sees);

    /* The first refuses a server that cannot give a feed. `close` follows even if one fails. */
    enum outcome (*connect)(struct stream **stream, const struct stream_order *order);
    enum outcome (*start)(struct stream *stream, const struct stream_order *order);
    void (*close)(struct stream *stream);
    enum outcome (*read)(struct stream *stream, struct message *message); /* it does not wait */
    enum outcome (*sample)(struct stream *stream, struct sample *sample);
    enum outcome (*flush)(struct stream *stream);
    /* Writes a position as a place. Once a place is acknowledged, nobody can resume before it. */
    void (*name_place)(const struct stream *stream, uint64_t position, char place[PLACE_SIZE]);
    enum outcome (*acknowledge)(struct stream *stream, const char *place, bool wants_progress);

    /* Drops what feeds have left on the server, and counts it. */
    enum outcome (*drop_slots)(const tierce_sql *primary, size_t *count);
};

extern const struct feed_driver tierce__postgres_feed;

#endif
