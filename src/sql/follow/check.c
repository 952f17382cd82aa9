/* tierce_sql_follow_check: the driver writes the report. */
#include "base/value.h"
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
    if (result == TIERCE_OK)
        result = tierce__postgres_report(brief, &text);
#endif
    value_empty(report);
    if (text.failed || !tierce__value_assign(report, (struct bytes){text.data, text.size}))
        result = sql_out_of_memory();
    tierce__buffer_free(&text);
    tierce__follow_brief_close(brief);
    return result;
}
