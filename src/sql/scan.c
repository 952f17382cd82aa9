/* The key filter's scan: ids go to the filter as they arrive, and none are kept. */
#include "base/clock.h"
#include "sql/fail.h"
#include "sql/layout.h"
#include "sql/loader.h"

#define SCAN_LIMIT_MS (10 * INT64_C(60000))

struct scanning {
    const tierce_sql_query *query;
    tierce_scan *scan;
    int result;
};

static bool visit_id(const struct cell *cells, void *user) {
    struct scanning *scanning = user;
    tierce_sql_id id;
    if (tierce__sql_cell_id(scanning->query, cells, &id)) {
        scanning->result = tierce_scan_id(scanning->scan, id.data, id.size);
    } else if (cells->kind != CELL_NULL && !has_text_ids(scanning->query)) {
        /* The database may match such a row to an id that the filter would then refuse. */
        tierce__sql_fail(TIERCE_ELOAD, "filter_query: %s is not an id of this space's type",
                         tierce__quote(cells->data, cells->size).text);
        return false;
    }
    return scanning->result == TIERCE_OK;
}

static enum outcome run_scan(struct connection *connection, void *user) {
    struct scanning *scanning = user;
    struct statement *statement;
    enum outcome outcome = tierce__sql_prepare_filter(scanning->query, connection, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    return sql_execute(connection, statement,
                       &(struct execution){.visit = visit_id, .user = scanning});
}

int tierce__sql_scan(tierce_scan *scan, void *user) {
    struct scanning scanning = {user, scan, TIERCE_OK};
    struct job job = {run_scan, &scanning, SCAN_LIMIT_MS, clock_now() + from_ms(SCAN_LIMIT_MS),
                      LEND_OWN};
    enum outcome outcome = tierce__sql_pool_run(scanning.query->db->pool, &job);
    if (outcome == SQL_DONE || scanning.result != TIERCE_OK)
        return scanning.result;
    return tierce_scan_fail(scan, tierce__sql_cause().text);
}
