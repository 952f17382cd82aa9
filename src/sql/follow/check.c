/* tierce_sql_follow_check: the driver writes the report. */
#include "sql/drivers/mysql/feed/report.h"
#include "sql/drivers/postgres/rules/rules.h"
#include "sql/fail.h"

int tierce_sql_follow_check(tierce_sql *db, const tierce_sql_follow_options *options,
                            tierce_value *report) {
    if (!report)
        return tierce__sql_fail(TIERCE_EINVAL,
                                "tierce_sql_follow_check needs a place for its report");
    struct buffer text = {0};
    struct brief *brief;
    int result = tierce__follow_brief_open(&brief, db, options);
#ifdef TIERCE_WITH_POSTGRES
    if (result == TIERCE_OK && db->pool->driver->dialect == DIALECT_POSTGRES)
        result = tierce__postgres_report(brief, &text);
#endif
#ifdef TIERCE_WITH_MYSQL
    if (result == TIERCE_OK && db->pool->driver->dialect == DIALECT_MYSQL)
        result = tierce__mysql_report(brief, &text);
#endif
    buffer_byte(&text, '\0');
    tierce_value_free(report);
    if (text.failed) {
        tierce__buffer_free(&text);
        result = sql_out_of_memory();
    } else {
        *report = (tierce_value){text.data, text.size - 1, .capacity = text.capacity};
    }
    tierce__follow_brief_close(brief);
    return result;
}
