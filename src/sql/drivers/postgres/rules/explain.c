/* EXPLAIN EXECUTE would need a named statement, which an error would leave behind on a pooler's
 * connection. A call whose value the planner cannot know stands for each parameter instead. */
#include "sql/drivers/postgres/rules/explain.h"

#include <stdlib.h>

#include "base/list.h"
#include "sql/fail.h"
#include "sql/syntax/rewrite.h"
#include "sql/text.h"

#define SET(name, value) " pg_catalog.set_config('" name "', '" value "', true)"
#define OFF(name) SET(name, "off") ","
#define COMMON_SETTINGS                                                                            \
    OFF("jit") OFF("quote_all_identifiers") SET("max_parallel_workers_per_gather", "0")

/* Each condition then stands at its scan or its join, and no partition is left out. */
static const char plain_settings[] = "SELECT" OFF("enable_indexscan") OFF("enable_indexonlyscan")
    OFF("enable_bitmapscan") OFF("enable_tidscan") OFF("enable_sort") OFF("enable_memoize")
        OFF("enable_partition_pruning") OFF("constraint_exclusion") OFF("enable_partitionwise_join")
            OFF("enable_partitionwise_aggregate") SET("enable_seqscan", "on") "," COMMON_SETTINGS;

static const char indexed_settings[] =
    "SELECT" OFF("enable_seqscan") OFF("enable_hashjoin") OFF("enable_mergejoin") COMMON_SETTINGS;

static const char locks_query[] =
    "SELECT json_agg(DISTINCT relation::int8) FROM pg_catalog.pg_locks WHERE locktype = 'relation'"
    " AND pid = pg_backend_pid() AND relation >= " FIRST_USER_OID;

struct describing {
    const struct question *question;
    struct explanation *explanation;
    Oid types[MOST_PARAMETERS];
};

static enum outcome read_description(const PGresult *result, void *user) {
    struct describing *describing = user;
    struct explanation *explanation = describing->explanation;
    const char *id_column = describing->question->id_column;
    for (int i = 0; i < PQnparams(result) && i < MOST_PARAMETERS; i++)
        describing->types[i] = PQparamtype(result, i);
    explanation->column_count = (size_t)PQnfields(result);
    for (int i = PQnfields(result); id_column && i-- > 0;)
        if (strcasecmp(PQfname(result, i), id_column) == 0)
            explanation->id_column = (size_t)i;
    return SQL_DONE;
}

static enum outcome describe_as(const struct session *session, const char *sql, unsigned integers,
                                struct describing *describing) {
    PGconn *connection = connection_of(session);
    size_t count = describing->question->parameters.count;
    for (size_t i = 0; i < count; i++)
        describing->types[i] = integers >> i & 1 ? OID_INT8 : 0;
    bool sent = tierce__postgres_begin(session) &&
                PQsendPrepare(connection, "", sql, (int)count, describing->types);
    /* Only a pipeline takes a second request before the first is answered. */
    enum outcome outcome =
        session->proxied ? SQL_DONE : tierce__postgres_finish_trial(session, sent, NULL);
    if (outcome != SQL_DONE)
        return outcome;
    return tierce__postgres_finish_trial(
        session, sent && PQsendDescribePrepared(connection, ""),
        &(struct result_reader){read_description, describing, false});
}

/* An integer that is compared with a column of text is bound as text, so each set is tried. */
static enum outcome describe(const struct session *session, const char *sql,
                             struct describing *describing) {
    unsigned all = describing->question->integers;
    for (unsigned integers = all;; integers = (integers - 1) & all) {
        enum outcome outcome = describe_as(session, sql, integers, describing);
        if (outcome != SQL_BAD_DATA || !integers)
            return outcome;
    }
}

static enum outcome name_types(const struct session *session, const struct describing *describing,
                               json_t **names) {
    struct buffer sql = {0};
    buffer_text(&sql, "SELECT json_build_array(");
    for (size_t i = 0; i < describing->question->parameters.count; i++)
        tierce__buffer_format(&sql, "%sformat_type(%u::oid, -1)", i ? ", " : "",
                              describing->types[i]);
    buffer_text(&sql, ")");
    return tierce__postgres_ask(session, &sql, names);
}

static void write_explain(struct buffer *out, const char *sql, const json_t *types,
                          bool is_opaque) {
    buffer_text(out, "EXPLAIN (VERBOSE, COSTS OFF, FORMAT JSON) ");
    bool blank;
    for (const char *at = sql, *end;
         *at && (end = tierce__sql_token_end(at, DIALECT_POSTGRES, &blank)); at = end) {
        size_t index = *at == '$' && is_digit(at[1]) ? strtoul(at + 1, NULL, 10) - 1 : SIZE_MAX;
        const char *type = json_string_value(json_array_get(types, index));
        if (type && is_opaque)
            tierce__buffer_format(out, "((SELECT NULL::%s)::%s)", type, type);
        else if (type)
            tierce__buffer_format(
                out, "(pg_catalog.current_setting('" PARAMETER_SETTING "%zu', true)::%s)", index,
                type);
        else
            buffer_append(out, at, (size_t)(end - at));
    }
    buffer_byte(out, '\0');
}

static enum outcome plan(const struct session *session, const char *sql, const json_t *types,
                         bool is_opaque, const struct describing *describing) {
    struct explanation *explanation = describing->explanation;
    struct buffer explain = {0};
    write_explain(&explain, sql, types, is_opaque);
    const char *statements[] = {describing->question->uses_indexes ? indexed_settings
                                                                   : plain_settings,
                                explain.data, locks_query};
    enum outcome outcome = explain.failed
                               ? tierce__sql_no_memory()
                               : tierce__postgres_ask_all(session, statements, COUNT_OF(statements),
                                                          &explanation->answers);
    tierce__buffer_free(&explain);
    const json_t *plans = json_array_get(explanation->answers, 0), *id;
    explanation->plan = json_object_get(json_array_get(plans, 0), "Plan");
    for (EACH_VALUE(id, json_array_get(explanation->answers, 1)))
        tierce__set_add_id(&explanation->relations, (uint64_t)json_integer_value(id));
    if (outcome == SQL_DONE && !explanation->plan) {
        tierce__sql_fail(TIERCE_ELOAD, "it is not a SELECT");
        return SQL_BAD_DATA;
    }
    /* For its estimates the planner gives NULL to the query's functions, and one may object. It
     * evaluates no subquery, but the plan then does not show the parameters. */
    if (outcome == SQL_BAD_DATA && !is_opaque)
        return plan(session, sql, types, true, describing);
    return explanation->relations.texts.failed ? tierce__sql_no_memory() : outcome;
}

enum outcome tierce__postgres_explain(const struct session *session,
                                      const struct question *question,
                                      struct explanation *explanation) {
    *explanation = (struct explanation){.id_column = SIZE_MAX};
    struct describing describing = {question, .explanation = explanation};
    struct rewritten text = {0};
    struct parameters parameters = {question->parameters, 1, question->parameters.count, NULL};
    json_t *types = NULL;
    enum outcome outcome = tierce__sql_rewrite(&text, DIALECT_POSTGRES, question->sql, &parameters)
                               ? SQL_FAILED
                               : describe(session, text.sql.data, &describing);
    if (outcome == SQL_DONE && !explanation->column_count) {
        tierce__sql_fail(TIERCE_ELOAD, "the statement selects no columns");
        outcome = SQL_BAD_DATA;
    }
    if (outcome == SQL_DONE)
        outcome = name_types(session, &describing, &types);
    if (outcome == SQL_DONE)
        outcome = plan(session, text.sql.data, types, false, &describing);
    json_decref(types);
    tierce__sql_rewritten_free(&text);
    return outcome;
}

void tierce__explanation_free(struct explanation *explanation) {
    json_decref(explanation->answers);
    tierce__buffer_free(&explanation->relations.texts);
}
