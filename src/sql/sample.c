#include "sql/sample.h"

#include <stdlib.h>

#include "sql/fail.h"
#include "sql/syntax/key.h"

enum outcome tierce__sql_sample_prepare(struct sample *sample, struct id_columns columns,
                                        struct connection *connection, const char *sql,
                                        struct statement **statement) {
    *sample = (struct sample){.columns = columns};
    enum outcome outcome =
        tierce__sql_prepare(connection, &(struct source){ONE_OFF, .sql = sql}, statement);
    if (outcome == SQL_DONE && (*statement)->column_count < column_of(&columns, columns.total))
        return SQL_FAILED;
    for (size_t i = 0; i < columns.total && outcome == SQL_DONE; i++)
        if (columns.held & PART(i))
            sample->holds[i] = (*statement)->columns[column_of(&columns, i)].holds;
    /* To SQLite, any statement that it cannot prepare may be a sign of an altered table. */
    return outcome == SQL_STALE ? SQL_FAILED : outcome;
}

/* Returns the form of the first cell. */
static enum form note_forms(struct sample *sample, const struct cell *cells) {
    const struct id_columns *columns = &sample->columns;
    enum form form = FORM_COUNT;
    for (size_t i = columns->total; i--;) {
        const struct cell *cell = &cells[column_of(columns, i)];
        tierce_sql_id_type type = columns->parts[i].type;
        tierce_sql_id id;
        if (!(columns->held & PART(i)) || !tierce__sql_cell_id(type, cell, &id))
            continue;
        form = tierce__sql_cell_form(type, sample->holds[i], cell, &id);
        if (form != FORM_COUNT)
            sample->forms[i] |= FORMS(form) & INTEGER_FORMS ? INTEGER_FORMS : FORMS(form);
    }
    return form;
}

static bool keep_value(const struct cell *cells, void *user) {
    struct sample *sample = user;
    tierce_sql_id id;
    size_t part;
    bool valid = tierce__sql_row_id(&sample->columns, cells, &id, &part);
    if (sample->rows++ >= SAMPLE_ROWS || part == sample->columns.total)
        return true;
    const struct cell *cell = valid ? cells : &cells[column_of(&sample->columns, part)];
    if (!cell->size || cell->size > TIERCE_MAX_ID)
        return true;
    char *texts = calloc(1, cell->size + 1 + (valid ? id.size + 1 : 0));
    if (!texts)
        return !sql_out_of_memory();
    struct sampled *value = &sample->values[sample->count++];
    cell_set(&value->cell, cell->kind, memcpy(texts, cell->data, cell->size), cell->size);
    value->part = part;
    value->form = valid ? note_forms(sample, cells) : FORM_COUNT;
    if (valid)
        value->id = (tierce_id){memcpy(texts + cell->size + 1, id.data, id.size), id.size};
    else if (!sample->malformed_count++)
        sample->malformed = value;
    return true;
}

enum outcome tierce__sql_sample_read(struct sample *sample, struct connection *connection,
                                     struct statement *statement) {
    sample->values = calloc(SAMPLE_ROWS, sizeof *sample->values);
    if (!sample->values)
        return tierce__sql_no_memory();
    return sql_execute(connection, statement, &(struct execution){NULL, keep_value, sample});
}

enum outcome tierce__sql_sample(struct sample *sample, struct id_columns columns,
                                struct connection *connection, const char *sql) {
    struct statement *statement;
    enum outcome outcome = tierce__sql_sample_prepare(sample, columns, connection, sql, &statement);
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

enum outcome tierce__sql_finds(struct connection *connection, const struct source *source,
                               const tierce_id *values, bool *found) {
    *found = false;
    struct statement *statement;
    enum outcome outcome = tierce__sql_prepare(connection, source, &statement);
    if (outcome != SQL_DONE)
        return outcome;
    return sql_execute(connection, statement, &(struct execution){values, note_row, found});
}

enum outcome tierce__sql_finds_in_any_form(struct connection *connection, struct source source,
                                           struct choice *choice, const tierce_id *values,
                                           bool *found) {
    *found = false;
    for (bool more = tierce__sql_choice_begin(choice); more;
         more = tierce__sql_choice_next(choice)) {
        struct spelling rooms[MOST_PARAMETERS];
        tierce_id spelt[MOST_PARAMETERS];
        if (!tierce__sql_choice_spell(choice, values, spelt, rooms))
            continue;
        tierce__sql_choice_bindings(choice, source.bindings);
        enum outcome outcome = tierce__sql_finds(connection, &source, spelt, found);
        if (*found || (outcome != SQL_DONE && outcome != SQL_BAD_DATA))
            return outcome;
    }
    return SQL_DONE;
}
