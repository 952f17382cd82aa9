#include "sql/sample.h"

#include <stdlib.h>

#include "sql/fail.h"
#include "sql/syntax/key.h"

enum outcome tierce__sql_sample_prepare(struct sample *sample, tierce_sql_id_type type,
                                        struct connection *connection, const char *sql,
                                        struct statement **statement) {
    *sample = (struct sample){.type = type};
    enum outcome outcome =
        tierce__sql_prepare(connection, &(struct source){ONE_OFF, .sql = sql}, statement);
    if (outcome == SQL_DONE)
        sample->holds = (*statement)->columns[0].holds;
    /* To SQLite, any statement that it cannot prepare may be a sign of an altered table. */
    return outcome == SQL_STALE ? SQL_FAILED : outcome;
}

static bool keep_value(const struct cell *cells, void *user) {
    struct sample *sample = user;
    if (sample->rows++ >= SAMPLE_ROWS || !cells->size || cells->size > TIERCE_MAX_ID)
        return true;
    tierce_sql_id id;
    bool valid = tierce__sql_cell_id(sample->type, cells, &id);
    char *texts = calloc(1, cells->size + 1 + (valid ? id.size + 1 : 0));
    if (!texts)
        return !sql_out_of_memory();
    struct sampled *value = &sample->values[sample->count++];
    cell_set(&value->cell, cells->kind, memcpy(texts, cells->data, cells->size), cells->size);
    value->form =
        valid ? tierce__sql_cell_form(sample->type, sample->holds, cells, &id) : FORM_COUNT;
    if (valid)
        value->id = (tierce_id){memcpy(texts + cells->size + 1, id.data, id.size), id.size};
    else if (!sample->malformed_count++)
        sample->malformed = value;
    if (value->form != FORM_COUNT)
        sample->forms |= FORMS(value->form) & INTEGER_FORMS ? INTEGER_FORMS : FORMS(value->form);
    return true;
}

enum outcome tierce__sql_sample_read(struct sample *sample, struct connection *connection,
                                     struct statement *statement) {
    sample->values = calloc(SAMPLE_ROWS, sizeof *sample->values);
    if (!sample->values)
        return tierce__sql_no_memory();
    return sql_execute(connection, statement, &(struct execution){NULL, 0, keep_value, sample});
}

enum outcome tierce__sql_sample(struct sample *sample, tierce_sql_id_type type,
                                struct connection *connection, const char *sql) {
    struct statement *statement;
    enum outcome outcome = tierce__sql_sample_prepare(sample, type, connection, sql, &statement);
    return outcome == SQL_DONE ? tierce__sql_sample_read(sample, connection, statement) : outcome;
}

void tierce__sql_sample_free(struct sample *sample) {
    for (size_t i = 0; i < sample->count; i++)
        free((char *)sample->values[i].cell.data);
    free(sample->values);
    *sample = (struct sample){0};
}

static bool note_row(const struct cell *cells, void *found) {
    (void)cells;
    *(bool *)found = true;
    return true;
}

enum outcome tierce__sql_finds(struct connection *connection, struct source source,
                               enum binding binding, tierce_id value, bool *found) {
    *found = false;
    source.binding = binding;
    struct statement *statement;
    enum outcome outcome = tierce__sql_prepare(connection, &source, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    return sql_execute(connection, statement, &(struct execution){&value, 1, note_row, found});
}

enum outcome tierce__sql_finding_form(struct connection *connection, struct source source,
                                      unsigned forms, tierce_id id, enum form *form) {
    for (*form = 0; *form < FORM_COUNT; ++*form) {
        struct spelling room;
        tierce_id spelt =
            forms & FORMS(*form) ? tierce__sql_spell(*form, id, &room) : (tierce_id){0};
        bool found = false;
        enum outcome outcome =
            spelt.data
                ? tierce__sql_finds(connection, source, tierce__sql_binding(*form), spelt, &found)
                : SQL_DONE;
        if (found || (outcome != SQL_DONE && outcome != SQL_BAD_DATA))
            return outcome;
    }
    return SQL_DONE;
}
