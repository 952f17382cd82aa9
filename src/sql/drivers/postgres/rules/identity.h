/* The cheapest replica identity that gives a table's rules their old values. */
#ifndef TIERCE_SQL_POSTGRES_IDENTITY_H
#define TIERCE_SQL_POSTGRES_IDENTITY_H

#include "sql/drivers/postgres/rules/catalog.h"

enum { MOST_INDEX_COLUMNS = 32 };

/* A write fails if its entry in a B-tree has more bytes than about this. */
enum { WIDEST_INDEX_ENTRY = 2500 };

/* Of one table, each once. Start from {0}. */
struct columns {
    size_t count; /* it may exceed what is kept */
    const struct table_column *each[MOST_INDEX_COLUMNS];
};

void tierce__columns_add(struct columns *columns, const struct table_column *column);
bool tierce__columns_have(const struct columns *columns, const struct table_column *column);
void tierce__columns_write(struct buffer *out, const struct columns *columns);
bool tierce__columns_fit_index(const struct columns *columns);

struct identity {
    enum { KEEP_IDENTITY, USE_INDEX, USE_NEW_INDEX, USE_FULL, NO_SAFE_IDENTITY } choice;
    const struct index *index; /* for USE_INDEX */
    struct columns columns;    /* for USE_NEW_INDEX */
    const char *obstacle;      /* for NO_SAFE_IDENTITY, with its cure */
};

/* Whether its updates and deletes go on working once it is published as it is. */
bool tierce__may_publish(const struct catalog *catalog, const struct relation *table);

struct identity tierce__choose_identity(const struct catalog *catalog, const struct relation *table,
                                        const struct columns *needed);

#endif
