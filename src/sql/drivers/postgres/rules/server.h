/* What a server and a role lack for a feed. */
#ifndef TIERCE_SQL_POSTGRES_SERVER_H
#define TIERCE_SQL_POSTGRES_SERVER_H

#include "base/error.h"
#include "sql/drivers/postgres/rules/ask.h"

enum { OLDEST_VERSION = 14, MOST_FAULTS = 8 };

struct fault {
    char cause[ERROR_SIZE]; /* with its cure in words */
    char sql[ERROR_SIZE];   /* or "" */
};

struct server_state {
    size_t fault_count;
    struct fault faults[MOST_FAULTS];
    bool is_too_old;
    bool limits_wal; /* that a slot may hold */
};

enum outcome tierce__postgres_server(const struct session *primary, struct server_state *state);

#endif
