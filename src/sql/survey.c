#include "sql/survey.h"

#include <stdio.h>

#include "sql/fail.h"
#include "sql/options.h"

#define TYPE_HOLDS_FOR (60 * SECOND)
#define SAMPLE_HOLDS_FOR (10 * SECOND)
#define FAILURE_HOLDS_FOR (3600 * SECOND)

/* A slow sample is taken so much more seldom. An empty table is looked at before each load. */
enum { REST_PER_WORK = 1000 };
#define QUICK (50 * MILLISECOND)

enum { MOST_ODD_VALUES = 8 };

/* For a message: "the column", or "the column of :tenant". */
struct column_words {
    char text[80];
};

static struct column_words column_words(const struct part *part) {
    struct column_words words;
    bool is_named = part->query->signature.is_named;
    snprintf(words.text, sizeof words.text, "the column%s%s", is_named ? " of :" : "",
             is_named ? part->name : "");
    return words;
}

void tierce__sql_blame_id_type(const struct part *part, const struct cell *cell) {
    bool is_uuid = tierce__sql_cell_id(TIERCE_SQL_UUID, cell, &(tierce_sql_id){0});
    bool is_text = tierce__sql_cell_id(TIERCE_SQL_TEXT, cell, &(tierce_sql_id){0});
    bool is_int = cell->kind == CELL_LITERAL &&
                  tierce__sql_cell_id(TIERCE_SQL_INT, cell, &(tierce_sql_id){0});
    const char *better = is_int ? "int" : is_uuid ? "uuid" : is_text ? "text" : NULL;
    tierce__sql_fail(TIERCE_ELOAD, "id: %s holds %s, which is no %s", column_words(part).text,
                     is_text ? tierce__quote(cell->data, cell->size).text : "bytes",
                     tierce__sql_type_name(part->type));
    if (part->type == TIERCE_SQL_DATE && is_text)
        tierce__sql_fail(TIERCE_ELOAD, "%s; compare date(column) with :%s", tierce_error(),
                         part->name);
    else if (better)
        tierce__sql_fail(TIERCE_ELOAD, "%s; set %s to %s", tierce_error(), part->name, better);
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
static void refuse_other_type(struct fit *fit, const struct part *part,
                              const struct sample *sample) {
    enum holding holds = sample->holds[0];
    bool numbers = holds == HOLDS_INT64 || holds == HOLDS_UINT64 || holds == HOLDS_NUMBERS;
    bool is_dashed = part->type == TIERCE_SQL_UUID || part->type == TIERCE_SQL_DATE;
    if (sample->forms[0] ||
        !(is_dashed ? numbers : part->type == TIERCE_SQL_INT && holds == HOLDS_UUIDS))
        return;
    tierce__sql_fail(TIERCE_ELOAD, "id: it is %s, but %s holds %s; set %s to %s",
                     tierce__sql_type_name(part->type), column_words(part).text,
                     numbers ? "numbers" : "UUIDs", part->name, numbers ? "int" : "uuid");
    note_mismatch(fit, MISMATCH_ALL);
}

static void choose_forms(struct fit *fit, const struct part *part, const struct sample *sample) {
    size_t counts[FORM_COUNT + 1] = {0};
    for (size_t i = 0; i < sample->count; i++)
        counts[sample->values[i].form]++;
    for (enum form form = 0; form < FORM_COUNT; form++)
        fit->first = counts[form] > counts[fit->first] ? form : fit->first;
    if (sample->forms[0] || !sample->rows) {
        fit->forms = sample->forms[0] | FORMS(fit->first) |
                     (is_text_type(part->type) ? FORMS(FORM_TEXT) : 0);
        fit->guessing = false;
    }
}

static enum outcome finds_as_stored(struct connection *connection, struct source source,
                                    const struct cell *cell, bool *found) {
    tierce_id value = {cell->data, cell->size};
    bool is_integer = cell->kind == CELL_LITERAL &&
                      tierce__sql_spell(FORM_INT64, value, &(struct spelling){0}).data;
    source.bindings[0] = is_integer ? BIND_INT64 : cell->kind == CELL_BLOB ? BIND_BYTES : BIND_TEXT;
    enum outcome outcome = tierce__sql_finds(connection, &source, &value, found);
    return spoils_connection(outcome) ? outcome : SQL_DONE;
}

enum outcome tierce__sql_find_malformed(const struct part *part, struct connection *connection,
                                        const struct sample *sample, bool *found) {
    enum outcome outcome = SQL_DONE;
    size_t step = 1 + sample->malformed_count / MOST_ODD_VALUES;
    *found = false;
    /* Text that is not UTF-8 in a column of text is that row's own fault. */
    if (is_text_type(part->type) && sample->holds[0] == HOLDS_TEXT)
        return SQL_DONE;
    for (size_t i = 0, seen = 0; i < sample->count && outcome == SQL_DONE && !*found; i++) {
        const struct sampled *value = &sample->values[i];
        if (value->id.data || seen++ % step)
            continue;
        outcome = finds_as_stored(connection, probe_of(part), &value->cell, found);
        if (*found)
            tierce__sql_blame_id_type(part, &value->cell);
    }
    return outcome;
}

static enum outcome judge_malformed(struct fit *fit, const struct part *part,
                                    struct connection *connection, const struct sample *sample) {
    bool found;
    enum outcome outcome = tierce__sql_find_malformed(part, connection, sample, &found);
    fit->asks_malformed |= sample->malformed_count > 0;
    if (found)
        note_mismatch(fit, is_text_type(part->type) || sample->malformed_count == sample->count
                               ? MISMATCH_ABSENCE
                               : MISMATCH_SOME_IDS);
    return outcome;
}

/* The value is an id in none of the forms, as "007" and "Ann" are. The database may match it all
 * the same. It is out of reach if the query finds it only as it is stored. */
static enum outcome judge_spelling(struct fit *fit, const struct part *part,
                                   struct connection *connection, const struct sampled *value) {
    struct choice choice = {.count = 1, .sets = {fit->forms}};
    if (part->type == TIERCE_SQL_UUID)
        choice.sets[0] = tierce__sql_forms_of(TIERCE_SQL_UUID) & ~FORMS(FORM_BYTES);
    bool found;
    enum outcome outcome =
        tierce__sql_finds_in_any_form(connection, probe_of(part), &choice, &value->id, &found);
    if (outcome != SQL_DONE || found) {
        fit->forms |= outcome == SQL_DONE ? FORMS(choice.forms[0]) : 0;
        return outcome;
    }
    outcome = finds_as_stored(connection, unfolded_probe_of(part), &value->cell, &found);
    if (found) {
        bool needs_text = part->type == TIERCE_SQL_INT || part->type == TIERCE_SQL_DATE;
        tierce__sql_fail(
            TIERCE_ELOAD, "id: %s holds %s, which the query does not find as the %s %s; %s%s%s",
            column_words(part).text, tierce__quote(value->cell.data, value->cell.size).text,
            tierce__sql_type_name(part->type), sql_quote(value->id.data).text,
            needs_text ? "set " : "compare lower(column) with :", part->name,
            needs_text ? " to text" : "");
        note_mismatch(fit, MISMATCH_ABSENCE);
    }
    return outcome;
}

static enum outcome judge_spellings(struct fit *fit, const struct part *part,
                                    struct connection *connection, const struct sample *sample) {
    enum outcome outcome = SQL_DONE;
    for (size_t i = 0, tried = 0; i < sample->count && tried < MOST_ODD_VALUES; i++) {
        const struct sampled *value = &sample->values[i];
        if (!value->id.data || value->form != FORM_COUNT || fit->mismatch >= MISMATCH_ABSENCE)
            continue;
        tried++;
        if (spoils_connection(outcome = judge_spelling(fit, part, connection, value)))
            break;
    }
    return spoils_connection(outcome) ? outcome : SQL_DONE;
}

static enum outcome survey_values(struct fit *fit, const struct part *part,
                                  struct connection *connection, struct sample *sample,
                                  struct statement *statement) {
    int64_t began_at = clock_now();
    enum outcome outcome = tierce__sql_sample_read(sample, connection, statement);
    refuse_other_type(fit, part, sample);
    if (outcome == SQL_DONE) {
        choose_forms(fit, part, sample);
        outcome = judge_malformed(fit, part, connection, sample);
    }
    if (outcome == SQL_DONE)
        outcome = judge_spellings(fit, part, connection, sample);
    int64_t now = clock_now();
    fit->provisional =
        outcome == SQL_DONE ? !sample->rows && now - began_at < QUICK : outcome == SQL_LOST;
    fit->due_at =
        fit->provisional ? now : now + max_i64(SAMPLE_HOLDS_FOR, (now - began_at) * REST_PER_WORK);
    return spoils_connection(outcome) ? outcome : SQL_DONE;
}

/* Either the query was misread, or it fails too, as before its table exists. */
static enum outcome prepare_query(const tierce_sql_query *query, const struct fits *fits,
                                  struct connection *connection) {
    struct source single = query->single;
    struct statement *statement;
    tierce__sql_first_bindings(&query->signature, fits, single.bindings);
    enum outcome outcome = tierce__sql_prepare(connection, &single, &statement);
    if (outcome != SQL_DONE)
        tierce__sql_fail(TIERCE_ELOAD, "query: %s", tierce_error());
    return outcome;
}

/* Sets the dataset if it has learnt anything, which it may have even if it fails. */
static enum outcome survey(struct fit *fit, const struct part *part,
                           struct connection *connection) {
    *fit = (struct fit){.due_at = NEVER};
    assume(fit, part->type, HOLDS_ANYTHING);
    if (!part->key.is_plain || !part->key.sample.data) {
        fit->dataset = connection->dataset;
        return SQL_DONE;
    }
    struct sample sample;
    struct statement *statement;
    struct id_columns column = {&(tierce_sql_part){part->name, part->type}, 1, PART(0), NULL};
    enum outcome outcome =
        tierce__sql_sample_prepare(&sample, column, connection, part->key.sample.data, &statement);
    if (outcome == SQL_DONE) {
        fit->dataset = connection->dataset;
        fit->due_at = clock_now() + TYPE_HOLDS_FOR;
        if (!judge_type(fit, part->type, sample.holds[0]))
            outcome = survey_values(fit, part, connection, &sample, statement);
    }
    tierce__sql_sample_free(&sample);
    return outcome;
}

static void keep(struct part *part, const struct fit *fit) {
    tierce_sql_query *query = part->query;
    pthread_mutex_lock(&query->db->pool->lock);
    part->fit = *fit;
    query->asks_malformed = fit->asks_malformed && !query->signature.is_named;
    pthread_mutex_unlock(&query->db->pool->lock);
}

/* Returns the parts that are due for a survey. */
static unsigned copy_fits(tierce_sql_query *query, struct fits *fits) {
    int64_t now = clock_now();
    unsigned due = 0;
    pthread_mutex_lock(&query->db->pool->lock);
    for (size_t i = 0; i < query->signature.part_count; i++) {
        struct fit *known = &query->parts[i].fit;
        fits->parts[i] = *known;
        if (known->dataset == fits->dataset && now < known->due_at)
            continue;
        due |= PART(i);
        /* Other loads go on with what is known, unless that is only that the table was empty. */
        if (!known->provisional)
            known->due_at = now + SAMPLE_HOLDS_FOR;
    }
    pthread_mutex_unlock(&query->db->pool->lock);
    return due;
}

enum outcome tierce__sql_fit(tierce_sql_query *query, struct connection *connection,
                             struct fits *fits) {
    size_t count = query->signature.part_count;
    fits->dataset = connection->dataset;
    fits->worst = 0;
    unsigned due = copy_fits(query, fits);
    unsigned unread = 0;
    for (size_t i = 0; i < count; i++) {
        struct fit *fit = &fits->parts[i];
        enum outcome outcome = due & PART(i) ? survey(fit, &query->parts[i], connection) : SQL_DONE;
        if ((due & PART(i)) && fit->dataset)
            keep(&query->parts[i], fit);
        if (outcome == SQL_FAILED)
            unread |= PART(i);
        else if (outcome != SQL_DONE)
            return outcome;
        if (fit->mismatch > worst_fit(fits)->mismatch)
            fits->worst = i;
    }
    enum outcome outcome = unread ? prepare_query(query, fits, connection) : SQL_DONE;
    for (size_t i = 0; i < count && outcome == SQL_DONE; i++) {
        if (unread & PART(i)) {
            fits->parts[i].dataset = connection->dataset;
            fits->parts[i].due_at = clock_now() + FAILURE_HOLDS_FOR;
            keep(&query->parts[i], &fits->parts[i]);
        }
    }
    return outcome;
}

void tierce__sql_settle_form(struct part *part, struct fit *fit, enum form form) {
    fit->guessing = false;
    fit->first = form;
    fit->forms = FORMS(form);
    keep(part, fit);
}
