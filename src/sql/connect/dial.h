/* Trying a URL's hosts, and each host's addresses, until one takes a connection. */
#ifndef TIERCE_SQL_DIAL_H
#define TIERCE_SQL_DIAL_H

#include "sql/connect/place.h"
#include "sql/driver.h"

struct target {
    size_t host;
    char ip[IP_SIZE]; /* or "" */
};

/* Begins with `*first`, and leaves there what answered. If it fails, nothing is left to close. */
bool tierce__sql_dial(const struct driver *driver, struct session *session, struct target *first);

void tierce__sql_hang_up(const struct driver *driver, struct session *session);

#endif
