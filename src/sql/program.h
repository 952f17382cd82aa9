/* What the tierce program asks of databases and queries, beyond the public header. */
#ifndef TIERCE_SQL_PROGRAM_H
#define TIERCE_SQL_PROGRAM_H

#include "tierce-sql.h"

/* For a space that has parts and no query. */
int tierce__sql_check_parts(const tierce_sql_part *parts, size_t count);

/* The space option `parts` for an id with so many. */
static inline int64_t tierce__sql_parts_option(size_t count) {
    return !count ? TIERCE_OFF : count > 1 ? (int64_t)count : 0;
}

/* Why its batch_query is not used, or NULL. */
const char *tierce__sql_batch_objection(const tierce_sql_query *query);

/* Whether its column may hold ids that are malformed for its type. Such an id is then for the
 * loader to answer, with an error if it has a row. That is known once the query has been surveyed.
 */
bool tierce__sql_asks_malformed(const tierce_sql_query *query);

/* Surveys the new queries in the background. The wait ends a second after that began, at most. */
void tierce__sql_survey_soon(tierce_sql *db);
void tierce__sql_survey_await(tierce_sql *db);

/* What a check that passed has shown. */
struct examination {
    size_t ids_read; /* that had rows */
    char gap[400];   /* what it could not try or has doubts of, or "" */
};

/* tierce_sql_check, with those details. */
int tierce__sql_examine(tierce_sql_query *query, struct examination *examination);

/* The URL's parameters that have no effect, with commas between them, or NULL. */
const char *tierce__sql_unused_parameters(const tierce_sql *db);

/* A hash of what the URL says of the data, which leaves out its secrets. */
uint64_t tierce__sql_url_hash(const tierce_sql *db);

/* The dataset that the servers have shown, or 0. It makes no connection. */
uint64_t tierce__sql_proven_dataset(tierce_sql *db);

/* Takes `dataset` for the database's, until a server has been reached. */
void tierce__sql_assume_dataset(tierce_sql *db, uint64_t dataset);

/* Checks what tierce_sql_follow would, and starts nothing. Equal hashes mean equal feeds. */
int tierce__sql_follow_vet(tierce_sql *db, const tierce_sql_follow_options *options,
                           uint64_t *hash);

struct description {
    uint64_t dataset;
    char identity[512]; /* what the dataset is a hash of, unless it has been named */
    bool proxied, encrypted;
    bool rotates; /* the URL leads to several servers in turn */
};

/* Connects. */
int tierce__sql_describe(tierce_sql *db, struct description *description);

#endif
