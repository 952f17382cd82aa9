/* Where a database is and how to log in. It does not change once its driver has read it. */
#ifndef TIERCE_SQL_ADDRESS_H
#define TIERCE_SQL_ADDRESS_H

#include "base/buffer.h"
#include "sql/syntax/dialect.h"

enum { MOST_HOSTS = 16, MOST_PAIRS = 64 };

/* Both arrays end in NULL. */
struct pairs {
    size_t count;
    const char *names[MOST_PAIRS + 1], *values[MOST_PAIRS + 1];
};

/* Each asks more of the server than the one before it. */
enum tls_level { TLS_OFF, TLS_IF_OFFERED, TLS_REQUIRED, TLS_TRUSTED, TLS_VERIFIED };

struct host {
    const char *name; /* or the path of a socket or a file; "" is the driver's default */
    const char *port; /* or "" */
    const char *ip;   /* or NULL, to look the name up */
};

struct address {
    /* From the URL. A part that it lacks is "". */
    enum dialect dialect;
    const char *scheme; /* in lower case, as in "jdbc:postgresql" or "sqlite+aiosqlite" */
    const char *user, *password, *database;
    struct host hosts[MOST_HOSTS];
    size_t host_count;
    int64_t connect_timeout_ms; /* or 0 */
    struct pairs parameters;    /* those that differ between drivers */

    /* From the driver. */
    const char *name;       /* for messages, so without credentials */
    struct pairs options;   /* of its client library */
    struct pairs settings;  /* of each session */
    bool connects_by_name;  /* its client library is to look names up itself */
    bool has_second_choice; /* if no host is of the kind that the URL prefers */
    enum tls_level tls;     /* where its client library has no such option */

    struct buffer unused; /* the names of the parameters that have no effect */
    struct kept_text *texts;
    bool out_of_memory;
    char no_text[1];
};

void tierce__sql_address_free(struct address *address);

/* These two give text that lasts as long as the address. Without memory it is empty. */
char *tierce__sql_keep(struct address *address, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Connections open later, so a relative path is made absolute at once. `folder` is absolute. */
const char *tierce__sql_anchor(struct address *address, const char *folder, const char *path);

/* Replaces the value of a name that is there. A URL has too few parameters to fill the pairs. */
void tierce__sql_pairs_set(struct pairs *pairs, const char *name, const char *value);

/* NULL if the name is not there. */
const char *tierce__sql_pairs_get(const struct pairs *pairs, const char *name);

#endif
