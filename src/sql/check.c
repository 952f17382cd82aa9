/* Checking a query: its statements and columns, and then a few rows through each statement. */
#include <stdarg.h>
#include <stdio.h>

#include "sql/coverage.h"
#include "sql/fail.h"
#include "sql/survey.h"

enum { LONGEST_LIMIT_MS = 5000, MOST_IDS = 64 };

/* No further id is begun after this, so a query without an index runs only a few times. */
#define TIME_TO_READ SECOND

struct checking {
    struct lookup lookup;
    struct examination *examination;
    struct sample sample;
    tierce_sql_id stand_ins;
    struct answer answers[MOST_IDS]; /* by query */
    size_t count;
};

static void note_gap(struct checking *checking, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static void note_gap(struct checking *checking, const char *format, ...) {
    char *gap = checking->examination->gap;
    va_list arguments;
    va_start(arguments, format);
    if (!*gap)
        vsnprintf(gap, sizeof checking->examination->gap, format, arguments);
    va_end(arguments);
}

static enum outcome prepare_all(struct checking *checking) {
    struct lookup *lookup = &checking->lookup;
    const tierce_sql_query *query = lookup->query;
    enum outcome outcome = tierce__sql_fit(lookup->query, lookup->connection, &lookup->fits);
    if (outcome == SQL_DONE && worst_fit(&lookup->fits)->mismatch) {
        tierce__sql_fail(TIERCE_ELOAD, "%s", worst_fit(&lookup->fits)->why);
        return SQL_FAILED;
    }
    struct layout layout;
    sql_renew_deadline(lookup->connection);
    if (outcome != SQL_DONE)
        return outcome;
    enum binding bindings[MOST_PARAMETERS];
    tierce__sql_first_bindings(&query->signature, &lookup->fits, bindings);
    outcome =
        tierce__sql_layout(&layout, query, lookup->connection, query->batch.sql ? 2 : 1, bindings);
    if (outcome != SQL_DONE || !query->filter.sql)
        return outcome;
    return tierce__sql_prepare_filter(query, lookup->connection, &layout.statement);
}

/* A statement that the check's own limit has stopped might have ended within load_timeout. */
static enum outcome blame(struct checking *checking, const char *option, enum outcome outcome) {
    const struct session *session = &checking->lookup.connection->session;
    if (outcome == SQL_DONE)
        return outcome;
    if (outcome == SQL_FAILED && clock_now() >= session->deadline &&
        session->limit_ms < checking->lookup.query->limit_ms) {
        note_gap(checking, "%s took over %d s", option, LONGEST_LIMIT_MS / 1000);
        return SQL_DONE;
    }
    tierce__sql_fail(TIERCE_ELOAD, "%s: %s", option, tierce_error());
    return outcome;
}

/* ---- query ---- */

static void forget_answers(struct checking *checking) {
    while (checking->count)
        tierce__sql_answer_clear(&checking->answers[--checking->count]);
    tierce__sql_sample_free(&checking->sample);
}

static bool was_read(const struct checking *checking, tierce_id id) {
    size_t i = 0;
    while (i < checking->count && compare_ids(checking->answers[i].id, id) != 0)
        i++;
    return i < checking->count;
}

static enum outcome read_id(struct checking *checking, tierce_id id) {
    struct answer *answer = &checking->answers[checking->count];
    *answer = (struct answer){.id = id};
    sql_renew_deadline(checking->lookup.connection);
    enum outcome outcome = tierce__sql_look_up(&checking->lookup, answer, 1);
    if (outcome == SQL_DONE && answer->rejected) {
        const char *why = answer->value.data ? answer->value.data : "out of memory";
        bool names_option = strncmp(why, "id", 2) == 0;
        if (names_option || !id.size)
            tierce__sql_fail(TIERCE_ELOAD, "%s%s", names_option ? "" : "query: ", why);
        else
            tierce__sql_fail(TIERCE_ELOAD, "query: for the id %s, %s", sql_quote(id.data).text,
                             why);
        tierce__sql_answer_clear(answer);
        return SQL_FAILED;
    }
    /* Only the digest is compared. */
    tierce__buffer_free(&answer->value);
    tierce__buffer_free(&answer->tags.exact);
    if (outcome != SQL_DONE)
        return blame(checking, "query", outcome);
    checking->count++;
    checking->examination->ids_read += answer->rows > 0;
    return SQL_DONE;
}

static enum outcome read_sample(struct checking *checking) {
    const tierce_sql_query *query = checking->lookup.query;
    const struct sample *sample = &checking->sample;
    bool found = false;
    enum outcome outcome =
        query->key.is_plain && !query->signature.is_named
            ? tierce__sql_find_malformed(query->parts, checking->lookup.connection, sample, &found)
            : SQL_DONE;
    if (found)
        return SQL_FAILED;
    int64_t end = clock_now() + TIME_TO_READ;
    size_t step = (sample->count + MOST_IDS - 1) / MOST_IDS;
    for (size_t i = 0; i < sample->count && outcome == SQL_DONE && clock_now() < end; i += step)
        if (sample->values[i].id.data && !was_read(checking, sample->values[i].id))
            outcome = read_id(checking, sample->values[i].id);
    return outcome;
}

/* For a query without parts, and one for which no ids could be listed. */
static enum outcome read_stand_ins(struct checking *checking) {
    struct id_columns columns = tierce__sql_whole_id(checking->lookup.query, 0);
    tierce_sql_id *id = &checking->stand_ins;
    size_t culprit;
    return tierce__sql_row_id(&columns, NULL, id, &culprit)
               ? read_id(checking, (tierce_id){id->data, id->size})
               : SQL_DONE;
}

static void note_no_rows(struct checking *checking, const char *cause) {
    const tierce_sql_query *query = checking->lookup.query;
    const struct signature *signature = &query->signature;
    /* A page's number is easily guessed. */
    unsigned guessed = FIRST_PARTS(signature->part_count) & ~query->key.parts;
    for (size_t i = 0; i < signature->derived_count; i++)
        guessed &= ~signature->derived[i].count.parts;
    if (signature->is_named && guessed)
        note_gap(checking,
                 "no row was read: no column is compared with :%s, so its value was a guess",
                 signature->names[__builtin_ctz(guessed)]);
    else
        note_gap(checking, "no row was read: %s",
                 signature->is_named && !query->key.parts ? "the query finds none" : cause);
}

/* Ids come from the key's table, then from its rows that meet the query's other conditions, and
 * then from the filter_query, until the query has found one. */
static enum outcome read_by_query(struct checking *checking) {
    struct lookup *lookup = &checking->lookup;
    const tierce_sql_query *query = lookup->query;
    const char *sources[] = {query->key.sample.data, query->key.matching_sample.data,
                             query->filter.sql};
    struct id_columns columns = tierce__sql_whole_id(query, query->key.parts);
    const char *gap = query->signature.is_named
                          ? "its ids could not be listed"
                          : "the query compares no column with :id, and no filter gives ids to try";
    bool has_rows = false;
    for (size_t i = 0; i < COUNT_OF(sources) && !checking->examination->ids_read; i++) {
        if (!sources[i] || *checking->examination->gap)
            continue;
        forget_answers(checking);
        sql_renew_deadline(lookup->connection);
        enum outcome outcome =
            sources[i] == query->filter.sql
                ? tierce__sql_sample_filter(&checking->sample, lookup)
                : tierce__sql_sample(&checking->sample, columns, lookup->connection, sources[i]);
        if (outcome != SQL_DONE && !spoils_connection(outcome)) {
            gap = has_rows ? gap : "its ids could not be listed quickly";
            continue;
        }
        if (outcome != SQL_DONE || (outcome = read_sample(checking)) != SQL_DONE)
            return outcome;
        has_rows |= checking->sample.rows > 0;
        gap = has_rows ? "the query finds none of the ids that were tried" : "its table is empty";
    }
    enum outcome outcome = SQL_DONE;
    if (query->signature.is_named && !checking->count && !*checking->examination->gap)
        outcome = read_stand_ins(checking);
    if (outcome == SQL_DONE && !checking->examination->ids_read)
        note_no_rows(checking, gap);
    return outcome;
}

/* No row shows it yet, or the survey would have. But the next one with a capital letter will. */
static enum outcome try_other_case(struct checking *checking, size_t index) {
    const tierce_sql_query *query = checking->lookup.query;
    const struct part *part = &query->parts[index];
    for (const struct answer *each = checking->answers; each < checking->answers + checking->count;
         each++) {
        struct arguments arguments;
        if (!each->rows || !tierce__sql_arguments(&arguments, &query->signature, each->id))
            continue;
        tierce_id other = arguments.values[index];
        char *letter = strpbrk(other.data, "abcdefghijklmnopqrstuvwxyz");
        if (!letter)
            continue;
        *letter -= 'a' - 'A';
        bool found;
        struct source probe = unfolded_probe_of(part);
        probe.bindings[0] = BIND_TEXT;
        sql_renew_deadline(checking->lookup.connection);
        enum outcome outcome =
            tierce__sql_finds(checking->lookup.connection, &probe, &other, &found);
        if (outcome == SQL_DONE && !found)
            note_gap(checking,
                     "the query would miss a row stored as %s; compare lower(column) with :%s",
                     sql_quote(other.data).text, part->name);
        return blame(checking, "query", outcome);
    }
    return SQL_DONE;
}

/* ---- batch_query ---- */

static bool agree(const struct answer *a, const struct answer *b) {
    return a->rows == b->rows && a->digest == b->digest && a->rejected == b->rejected;
}

/* A row that changes meanwhile, or holds the time, differs from itself too. */
static enum outcome confirm_difference(struct checking *checking, const struct answer *alone,
                                       const struct answer *batched) {
    struct answer again = {.id = alone->id};
    sql_renew_deadline(checking->lookup.connection);
    enum outcome outcome = tierce__sql_look_up(&checking->lookup, &again, 1);
    bool steady = agree(alone, &again);
    tierce__sql_answer_clear(&again);
    if (outcome != SQL_DONE || !steady)
        return blame(checking, "query", outcome);
    const char *objection = checking->lookup.query->agreement.objection;
    tierce__sql_fail(TIERCE_ELOAD, "batch_query: for the id %s it gives %s query%s%s",
                     sql_quote(alone->id.data).text,
                     batched->rejected || batched->rows > alone->rows ? "more rows than"
                     : batched->rows < alone->rows                    ? "fewer rows than"
                                                                      : "other values than",
                     objection ? ": " : "", objection ? objection : "");
    return SQL_FAILED;
}

static enum outcome read_by_batch(struct checking *checking) {
    const tierce_sql_query *query = checking->lookup.query;
    struct answer batched[MOST_IDS] = {0};
    for (size_t i = 0; i < checking->count; i++)
        batched[i].id = checking->answers[i].id;
    bool strays;
    sql_renew_deadline(checking->lookup.connection);
    enum outcome ran =
        tierce__sql_look_up_by_batch(&checking->lookup, batched, checking->count, &strays);
    enum outcome outcome = blame(checking, "batch_query", ran);
    if (ran == SQL_DONE && strays && !has_text_ids(query) && !query->signature.is_named) {
        tierce__sql_fail(TIERCE_ELOAD,
                         "id_column: in the rows of batch_query, %s holds ids that were not asked "
                         "for; name the column that it compares with :ids",
                         sql_quote(query->id_column).text);
        outcome = SQL_FAILED;
    }
    int64_t end = clock_now() + TIME_TO_READ;
    for (size_t i = 0; i < checking->count; i++) {
        if (ran == SQL_DONE && outcome == SQL_DONE && !batched[i].undecided &&
            !agree(&checking->answers[i], &batched[i]) && clock_now() < end)
            outcome = confirm_difference(checking, &checking->answers[i], &batched[i]);
        tierce__sql_answer_clear(&batched[i]);
    }
    return outcome;
}

/* ---- All of it ---- */

static enum outcome read_by_filter(struct checking *checking) {
    enum outcome outcome = tierce__sql_check_coverage(&checking->lookup, &checking->sample);
    if (outcome != SQL_FAILED)
        return outcome;
    note_gap(checking, "the filter's ids were not compared: %s", tierce_error());
    return SQL_DONE;
}

static enum outcome check_all(struct connection *connection, void *user) {
    struct checking *checking = user;
    const tierce_sql_query *query = checking->lookup.query;
    checking->lookup.connection = connection;
    sql_renew_deadline(connection);
    enum outcome outcome = prepare_all(checking);
    if (outcome == SQL_DONE)
        outcome = read_by_query(checking);
    for (size_t i = 0; i < query->signature.part_count && outcome == SQL_DONE; i++) {
        const struct part *part = &query->parts[i];
        if (part->type == TIERCE_SQL_TEXT_CI && part->key.is_plain && part->key.is_column &&
            probe_of(part).sql)
            outcome = try_other_case(checking, i);
    }
    if (outcome == SQL_DONE && query->batch.sql && checking->count)
        outcome = read_by_batch(checking);
    if (outcome == SQL_DONE && query->filter.sql)
        outcome = read_by_filter(checking);
    forget_answers(checking);
    return outcome;
}

int tierce__sql_examine(tierce_sql_query *query, struct examination *examination) {
    *examination = (struct examination){0};
    struct checking checking = {.lookup.query = query, .examination = examination};
    int64_t limit_ms =
        query->limit_ms ? min_i64(query->limit_ms, LONGEST_LIMIT_MS) : LONGEST_LIMIT_MS;
    struct pool_job job = {check_all, &checking, limit_ms, clock_now() + from_ms(limit_ms),
                           LEND_OWN};
    return tierce__sql_pool_run(query->db->pool, &job) == SQL_DONE ? TIERCE_OK : TIERCE_ELOAD;
}

int tierce_sql_check(tierce_sql_query *query) {
    if (!query)
        return tierce__sql_fail(TIERCE_EINVAL, "tierce_sql_check needs a query");
    struct examination examination;
    if (tierce__sql_examine(query, &examination) != TIERCE_OK)
        return TIERCE_ELOAD;
    if (query->agreement.objection)
        return tierce__sql_fail(TIERCE_OK,
                                "batch_query is not used, as it could disagree with query: %s",
                                query->agreement.objection);
    return tierce__sql_fail(TIERCE_OK, "%s", examination.gap);
}
