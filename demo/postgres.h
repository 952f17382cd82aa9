/* A PostgreSQL for this run, reached only through a socket in its own folder. A function that
 * fails sets tierce_error. */
#ifndef TIERCE_DEMO_POSTGRES_H
#define TIERCE_DEMO_POSTGRES_H

#include <libpq-fe.h>

#include "lab/lab.h"

struct postgres {
    char folder[PATH_MAX / 2];
    char url[2 * PATH_MAX];
    uid_t user; /* the server refuses to run as root */
    gid_t group;
    pid_t pid;
    PGconn *connection;
};

/* Stop it even if this fails. */
bool postgres_start(struct postgres *postgres, const char *parent_folder);
void postgres_stop(struct postgres *postgres);

bool postgres_run(const struct postgres *postgres, const char *statements);

#endif
