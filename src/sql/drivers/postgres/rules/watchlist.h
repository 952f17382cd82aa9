/* The rows of the catalog that some rules depend on. A fingerprint is a hash of their ids and of
 * the transactions that wrote them, so it shows even a change that was undone. */
#ifndef TIERCE_SQL_POSTGRES_WATCHLIST_H
#define TIERCE_SQL_POSTGRES_WATCHLIST_H

#include "sql/drivers/postgres/rules/catalog.h"

/* In the queries they are $a, $b and so on. */
enum watched {
    WATCH_RELATIONS,
    WATCH_COLUMNS, /* of these relations, as are the next five */
    WATCH_VIEWS,
    WATCH_POLICIES,
    WATCH_CHILDREN,
    WATCH_KEYS,
    WATCH_RIGHTS,
    WATCH_ENUMERATIONS,
    WATCH_SCHEMA_NAMES,
    WATCH_SCHEMAS, /* in which the next three are looked for */
    WATCH_RELATION_NAMES,
    WATCH_FUNCTION_NAMES,
    WATCH_TYPE_NAMES,
    WATCH_PUBLICATION_NAME,
    WATCH_PUBLICATION,
    WATCHED
};

/* Start from {0}. */
struct watchlist {
    struct set sets[WATCHED];
};

void tierce__watchlist_free(struct watchlist *watch);
void tierce__watchlist_merge(struct watchlist *watch, const struct watchlist *more);

/* One whose rows are read, and the ancestors through which it may be published or altered. */
void tierce__watch_relation(struct watchlist *watch, const struct relation *relation);

/* A statement that selects one value, and locks nothing but the catalog. */
void tierce__watchlist_write(struct buffer *sql, const struct watchlist *watch, int version);

#endif
