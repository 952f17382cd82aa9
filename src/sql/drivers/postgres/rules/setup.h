/* The SQL that sets a database up for its feed. None of it may make a write fail or wait long. */
#ifndef TIERCE_SQL_POSTGRES_SETUP_H
#define TIERCE_SQL_POSTGRES_SETUP_H

#include "sql/drivers/postgres/rules/study.h"

/* Lines of text. Start from {0}. */
struct setup {
    struct buffer warnings;
    struct buffer obstacles;   /* that no safe SQL removes */
    struct buffer indexes;     /* each runs outside a transaction */
    struct buffer alterations; /* they must succeed or fail together */
};

void tierce__setup_plan(struct setup *setup, struct study *study);
void tierce__setup_free(struct setup *setup);

#endif
