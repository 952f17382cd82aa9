/* Host names, and where they lead. */
#ifndef TIERCE_SQL_PLACE_H
#define TIERCE_SQL_PLACE_H

#include <netdb.h>

#include "sql/connect/address.h"

enum { MOST_IPS = 8, IP_SIZE = 64 };

struct ips {
    size_t count;
    char texts[MOST_IPS][IP_SIZE]; /* in the resolver's order */
};

static inline bool is_path(const char *host) {
    return !*host || *host == '/' || *host == '@';
}

/* Sets the error if it fails. */
bool tierce__sql_resolve(const char *host, struct ips *ips);

/* Appends the name of this machine. */
void tierce__sql_describe_machine(struct buffer *out);

/* What a server says of itself. Its host is "" if it does not know. */
struct self_report {
    const char *host, *port;
};

/* Appends a description of the server behind `host` that means the same on every machine, so that
 * a copy of a database is not taken for the original. False if the name cannot be looked up. */
bool tierce__sql_describe_place(struct buffer *out, const struct host *host,
                                struct self_report server);

/* The same for the URL's hosts, of which `reached` is one. */
bool tierce__sql_describe_hosts(struct buffer *out, const struct address *address,
                                const struct host *reached, struct self_report server);

/* Whether the host is this machine. */
bool tierce__sql_is_local(const struct host *host);

#endif
