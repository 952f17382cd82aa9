/* What a statement names besides the tables in its plan: functions, operators, collations and
 * schemas. The plan lacks some, so the texts of the query and of its views are read too. */
#ifndef TIERCE_SQL_POSTGRES_MENTIONS_H
#define TIERCE_SQL_POSTGRES_MENTIONS_H

#include "sql/drivers/postgres/rules/watchlist.h"

/* In the query they are $a, $b and so on. */
enum mentioned {
    MENTION_CALLS,
    MENTION_RUNNING_CALLS, /* the planner has not replaced these with their bodies or results */
    MENTION_OPERATORS,
    MENTION_TYPES,
    MENTION_COLLATIONS,
    MENTION_SCHEMAS,
    MENTION_RELATIONS,
    MENTIONED
};

/* Start from {0}. */
struct mentions {
    struct set sets[MENTIONED];

    /* What looking them up has shown. */
    struct set functions; /* that did not come with the server */
    struct set suspects;  /* those that run, and may read tables out of sight */
    struct set relations;
    size_t path_length;
    bool has_odd_collation; /* under which unequal bytes may be equal */
};

void tierce__mentions_free(struct mentions *mentions);
void tierce__mention_text(struct mentions *mentions, const char *sql);
void tierce__mention_plan(struct mentions *mentions, const json_t *plan);

/* Adds the functions and the schemas to the watch. */
enum outcome tierce__mentions_look_up(struct mentions *mentions, const struct session *session,
                                      struct watchlist *watch);

/* Watches all that a statement which fails may be waiting for. */
enum outcome tierce__watch_for_cure(struct watchlist *watch, struct catalog *catalog,
                                    const char *sql);

#endif
