/* The key filter's scan: ids go to the filter as they arrive, and none are kept. */
#include "sql/coverage.h"
#include "sql/fail.h"
#include "sql/loader.h"
#include "sql/survey.h"

#define SCAN_LIMIT_MS (10 * INT64_C(60000))

struct scanning {
    tierce_sql_query *query;
    tierce_scan *scan;
    int result;
};

/* SQL_BAD_DATA if a filter would hide rows, or the errors that reads should give. */
static enum outcome check_first(struct connection *connection, void *user) {
    struct lookup lookup = {.query = user, connection};
    const tierce_sql_query *query = lookup.query;
    enum outcome outcome = tierce__sql_fit(lookup.query, connection, &lookup.fits);
    if (outcome == SQL_DONE && worst_fit(&lookup.fits)->mismatch) {
        tierce__sql_fail(TIERCE_ELOAD, "%s", worst_fit(&lookup.fits)->why);
        return SQL_BAD_DATA;
    }
    if (outcome != SQL_DONE || !query->key.sample.data)
        return outcome;
    struct sample rows;
    outcome = tierce__sql_sample(&rows, tierce__sql_whole_id(query, query->key.parts), connection,
                                 query->key.sample.data);
    outcome = outcome == SQL_DONE       ? tierce__sql_check_coverage(&lookup, &rows)
              : outcome == SQL_BAD_DATA ? SQL_FAILED
                                        : outcome;
    tierce__sql_sample_free(&rows);
    return outcome;
}

static bool visit_id(const struct cell *cells, void *user) {
    struct scanning *scanning = user;
    tierce_sql_id id;
    size_t culprit;
    const tierce_sql_query *query = scanning->query;
    struct id_columns columns = {query->signature.parts, query->signature.part_count,
                                 FIRST_PARTS(query->filter_parts), NULL};
    if (!tierce__sql_row_id(&columns, cells, &id, &culprit))
        return culprit == columns.total ||
               !tierce__sql_refuse_filter_value(&query->parts[culprit], &cells[culprit]);
    scanning->result = tierce_scan_id(scanning->scan, id.data, id.size);
    return scanning->result == TIERCE_OK;
}

static enum outcome run_scan(struct connection *connection, void *user) {
    struct scanning *scanning = user;
    uint64_t expected = scanning->query->space_dataset;
    /* The filter would be shared with the nodes that are still on the old database. */
    if (expected && expected != connection->dataset) {
        tierce__sql_fail(TIERCE_ELOAD, "the URL leads to another dataset than the last load read");
        return SQL_FAILED;
    }
    struct statement *statement;
    enum outcome outcome = tierce__sql_prepare_filter(scanning->query, connection, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    return sql_execute(connection, statement,
                       &(struct execution){.visit = visit_id, .user = scanning});
}

int tierce__sql_scan(tierce_scan *scan, void *user) {
    struct scanning scanning = {user, scan, TIERCE_OK};
    struct pool *pool = scanning.query->db->pool;
    int64_t limit_ms = scanning.query->limit_ms;
    struct pool_job check = {check_first, user, limit_ms, clock_now() + from_ms(limit_ms),
                             LEND_SHARED};
    if (tierce__sql_pool_run(pool, &check) == SQL_BAD_DATA)
        return tierce_scan_fail(scan, tierce__sql_cause().text);
    struct pool_job job = {run_scan, &scanning, SCAN_LIMIT_MS, clock_now() + from_ms(SCAN_LIMIT_MS),
                           LEND_OWN};
    if (tierce__sql_pool_run(pool, &job) == SQL_DONE || scanning.result != TIERCE_OK)
        return scanning.result;
    return tierce_scan_fail(scan, tierce__sql_cause().text);
}
