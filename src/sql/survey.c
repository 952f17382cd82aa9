#include "sql/survey.h"

#include <stdio.h>

#include "sql/fail.h"

#define TYPE_HOLDS_FOR (60 * SECOND)
#define SAMPLE_HOLDS_FOR (10 * SECOND)
#define FAILURE_HOLDS_FOR (3600 * SECOND)

/* A slow sample is taken so much more seldom. An empty table is looked at before each load. */
enum { REST_PER_WORK = 1000 };
#define QUICK (50 * MILLISECOND)

enum { MOST_ODD_VALUES = 8 };

static const char *const type_names[] = {[TIERCE_SQL_INT] = "int",
                                         [TIERCE_SQL_UUID] = "uuid",
                                         [TIERCE_SQL_TEXT] = "text",
                                         [TIERCE_SQL_TEXT_CI] = "text_ci"};

void tierce__sql_blame_id_type(const tierce_sql_query *query, const struct cell *cell) {
    bool is_uuid = tierce__sql_cell_id(TIERCE_SQL_UUID, cell, &(tierce_sql_id){0});
    bool is_text = tierce__sql_cell_id(TIERCE_SQL_TEXT, cell, &(tierce_sql_id){0});
    bool is_int = cell->kind == CELL_LITERAL &&
                  tierce__sql_cell_id(TIERCE_SQL_INT, cell, &(tierce_sql_id){0});
    tierce__sql_fail(TIERCE_ELOAD, "id: the column holds %s, which is no %s%s",
                     is_text ? tierce__quote(cell->data, cell->size).text : "bytes",
                     type_names[query->id_type],
                     is_int    ? "; set id to int"
                     : is_uuid ? "; set id to uuid"
                     : is_text ? "; set id to text"
                               : "");
}

static void note_mismatch(struct fit *fit, enum mismatch mismatch) {
    if (mismatch <= fit->mismatch)
        return;
    fit->mismatch = mismatch;
    fit->asks_malformed = true;
    snprintf(fit->why, sizeof fit->why, "%s", tierce_error());
}

/* What to try where the column's values are not known. */
static void assume(struct fit *fit, tierce_sql_id_type type, enum holding holds) {
    const unsigned uuid_texts =
        FORMS(FORM_TEXT) | FORMS(FORM_HEX) | FORMS(FORM_UPPER) | FORMS(FORM_UPPER_HEX);
    bool in_text = holds == HOLDS_TEXT || holds == HOLDS_BYTES;
    bool as_number = type == TIERCE_SQL_INT && !in_text;
    fit->first = as_number ? FORM_INT64 : FORM_TEXT;
    fit->forms = as_number ? INTEGER_FORMS : FORMS(FORM_TEXT);
    fit->asks_malformed = type == TIERCE_SQL_INT && in_text;
    fit->guessing = type == TIERCE_SQL_UUID && holds != HOLDS_UUIDS;
    if (fit->guessing)
        fit->forms = uuid_texts | (holds == HOLDS_TEXT ? 0 : FORMS(FORM_BYTES));
}

/* True if the type says all that there is to know. */
static bool judge_type(struct fit *fit, tierce_sql_id_type type, enum holding holds) {
    bool integers = holds == HOLDS_INT64 || holds == HOLDS_UINT64;
    assume(fit, type, holds);
    if (type == TIERCE_SQL_INT && holds == HOLDS_INT64)
        fit->forms = FORMS(FORM_INT64);
    fit->prints_as_id =
        type == TIERCE_SQL_INT ? integers : type == TIERCE_SQL_UUID && holds == HOLDS_UUIDS;
    return fit->prints_as_id || (type == TIERCE_SQL_TEXT && holds == HOLDS_TEXT);
}

/* MySQL would compare them all the same, by the digits that a UUID begins with. */
static void refuse_other_type(struct fit *fit, const struct sample *sample) {
    bool numbers = sample->holds == HOLDS_INT64 || sample->holds == HOLDS_UINT64 ||
                   sample->holds == HOLDS_NUMBERS;
    if (sample->forms || !(sample->type == TIERCE_SQL_UUID
                               ? numbers
                               : sample->type == TIERCE_SQL_INT && sample->holds == HOLDS_UUIDS))
        return;
    tierce__sql_fail(TIERCE_ELOAD, "id: it is %s, but the column holds %s",
                     type_names[sample->type],
                     numbers ? "numbers; set id to int" : "UUIDs; set id to uuid");
    note_mismatch(fit, MISMATCH_ALL);
}

static void choose_forms(struct fit *fit, const tierce_sql_query *query,
                         const struct sample *sample) {
    size_t counts[FORM_COUNT + 1] = {0};
    for (size_t i = 0; i < sample->count; i++)
        counts[sample->values[i].form]++;
    for (enum form form = 0; form < FORM_COUNT; form++)
        fit->first = counts[form] > counts[fit->first] ? form : fit->first;
    if (sample->forms || !sample->rows) {
        fit->forms =
            sample->forms | FORMS(fit->first) | (has_text_ids(query) ? FORMS(FORM_TEXT) : 0);
        fit->guessing = false;
    }
}

static enum outcome finds_as_stored(struct connection *connection, struct source source,
                                    const struct cell *cell, bool *found) {
    tierce_id value = {cell->data, cell->size};
    bool is_integer = cell->kind == CELL_LITERAL &&
                      tierce__sql_spell(FORM_INT64, value, &(struct spelling){0}).data;
    enum binding binding = is_integer                ? BIND_INT64
                           : cell->kind == CELL_BLOB ? BIND_BYTES
                                                     : BIND_TEXT;
    enum outcome outcome = tierce__sql_finds(connection, source, binding, value, found);
    return spoils_connection(outcome) ? outcome : SQL_DONE;
}

enum outcome tierce__sql_find_malformed(const tierce_sql_query *query,
                                        struct connection *connection, const struct sample *sample,
                                        bool *found) {
    enum outcome outcome = SQL_DONE;
    size_t step = 1 + sample->malformed_count / MOST_ODD_VALUES;
    *found = false;
    /* Text that is not UTF-8 in a column of text is that row's own fault. */
    if (has_text_ids(query) && sample->holds == HOLDS_TEXT)
        return SQL_DONE;
    for (size_t i = 0, seen = 0; i < sample->count && outcome == SQL_DONE && !*found; i++) {
        const struct sampled *value = &sample->values[i];
        if (value->id.data || seen++ % step)
            continue;
        outcome = finds_as_stored(connection, query->single, &value->cell, found);
        if (*found)
            tierce__sql_blame_id_type(query, &value->cell);
    }
    return outcome;
}

static enum outcome judge_malformed(struct fit *fit, const tierce_sql_query *query,
                                    struct connection *connection, const struct sample *sample) {
    bool found;
    enum outcome outcome = tierce__sql_find_malformed(query, connection, sample, &found);
    fit->asks_malformed |= sample->malformed_count > 0;
    if (found)
        note_mismatch(fit, has_text_ids(query) || sample->malformed_count == sample->count
                               ? MISMATCH_ABSENCE
                               : MISMATCH_SOME_IDS);
    return outcome;
}

/* The value is an id in none of the forms, as "007" and "Ann" are. The database may match it all
 * the same. It is out of reach if the query finds it only as it is stored. */
static enum outcome judge_spelling(struct fit *fit, const tierce_sql_query *query,
                                   struct connection *connection, const struct sampled *value) {
    unsigned forms = query->id_type == TIERCE_SQL_UUID
                         ? tierce__sql_forms_of(TIERCE_SQL_UUID) & ~FORMS(FORM_BYTES)
                         : fit->forms;
    enum form form;
    enum outcome outcome =
        tierce__sql_finding_form(connection, query->single, forms, value->id, &form);
    if (outcome != SQL_DONE || form != FORM_COUNT) {
        fit->forms |= outcome == SQL_DONE ? FORMS(form) : 0;
        return outcome;
    }
    bool found;
    outcome = finds_as_stored(connection, unfolded_query(query), &value->cell, &found);
    if (found) {
        tierce__sql_fail(TIERCE_ELOAD,
                         "id: the column holds %s, which the query does not find as "
                         "the %s %s; %s",
                         tierce__quote(value->cell.data, value->cell.size).text,
                         type_names[query->id_type], sql_quote(value->id.data).text,
                         query->id_type == TIERCE_SQL_INT ? "set id to text"
                                                          : "compare lower(column) with :id");
        note_mismatch(fit, MISMATCH_ABSENCE);
    }
    return outcome;
}

static enum outcome judge_spellings(struct fit *fit, const tierce_sql_query *query,
                                    struct connection *connection, const struct sample *sample) {
    enum outcome outcome = SQL_DONE;
    for (size_t i = 0, tried = 0; i < sample->count && tried < MOST_ODD_VALUES; i++) {
        const struct sampled *value = &sample->values[i];
        if (!value->id.data || value->form != FORM_COUNT || fit->mismatch >= MISMATCH_ABSENCE)
            continue;
        tried++;
        if (spoils_connection(outcome = judge_spelling(fit, query, connection, value)))
            break;
    }
    return spoils_connection(outcome) ? outcome : SQL_DONE;
}

static enum outcome survey_values(struct fit *fit, const tierce_sql_query *query,
                                  struct connection *connection, struct sample *sample,
                                  struct statement *statement) {
    int64_t began_at = clock_now();
    enum outcome outcome = tierce__sql_sample_read(sample, connection, statement);
    refuse_other_type(fit, sample);
    if (outcome == SQL_DONE) {
        choose_forms(fit, query, sample);
        outcome = judge_malformed(fit, query, connection, sample);
    }
    if (outcome == SQL_DONE)
        outcome = judge_spellings(fit, query, connection, sample);
    int64_t now = clock_now();
    fit->provisional =
        outcome == SQL_DONE ? !sample->rows && now - began_at < QUICK : outcome == SQL_LOST;
    fit->due_at =
        fit->provisional ? now : now + max_i64(SAMPLE_HOLDS_FOR, (now - began_at) * REST_PER_WORK);
    return spoils_connection(outcome) ? outcome : SQL_DONE;
}

/* Sets the dataset if it has learnt anything, which it may have even if it fails. */
static enum outcome survey(struct fit *fit, const tierce_sql_query *query,
                           struct connection *connection) {
    *fit = (struct fit){.due_at = NEVER};
    assume(fit, query->id_type, HOLDS_ANYTHING);
    if (!query->key.is_plain || !query->key.sample.data) {
        fit->dataset = connection->dataset;
        return SQL_DONE;
    }
    struct sample sample;
    struct statement *statement;
    enum outcome outcome = tierce__sql_sample_prepare(&sample, query->id_type, connection,
                                                      query->key.sample.data, &statement);
    if (outcome == SQL_FAILED) {
        /* Either the query was misread, or it fails too, as before its table exists. */
        struct source single = query->single;
        single.binding = tierce__sql_binding(fit->first);
        outcome = tierce__sql_prepare(connection, &single, &statement);
        if (outcome != SQL_DONE)
            tierce__sql_fail(TIERCE_ELOAD, "query: %s", tierce_error());
        fit->dataset = outcome == SQL_DONE ? connection->dataset : 0;
        fit->due_at = clock_now() + FAILURE_HOLDS_FOR;
    } else if (outcome == SQL_DONE) {
        fit->dataset = connection->dataset;
        fit->due_at = clock_now() + TYPE_HOLDS_FOR;
        if (!judge_type(fit, query->id_type, sample.holds))
            outcome = survey_values(fit, query, connection, &sample, statement);
    }
    tierce__sql_sample_free(&sample);
    return outcome;
}

static void keep(tierce_sql_query *query, const struct fit *fit) {
    pthread_mutex_lock(&query->db->pool->lock);
    query->fit = *fit;
    query->asks_malformed = fit->asks_malformed;
    pthread_mutex_unlock(&query->db->pool->lock);
}

enum outcome tierce__sql_fit(tierce_sql_query *query, struct connection *connection,
                             struct fit *fit) {
    int64_t now = clock_now();
    pthread_mutex_lock(&query->db->pool->lock);
    *fit = query->fit;
    bool due = fit->dataset != connection->dataset || now >= fit->due_at;
    /* Other loads go on with what is known, unless that is only that the table was empty. */
    if (due && !fit->provisional)
        query->fit.due_at = now + SAMPLE_HOLDS_FOR;
    pthread_mutex_unlock(&query->db->pool->lock);
    if (!due)
        return SQL_DONE;
    enum outcome outcome = survey(fit, query, connection);
    if (fit->dataset)
        keep(query, fit);
    return outcome;
}

void tierce__sql_settle_form(tierce_sql_query *query, struct fit *fit, enum form form) {
    fit->guessing = false;
    fit->first = form;
    fit->forms = FORMS(form);
    keep(query, fit);
}
