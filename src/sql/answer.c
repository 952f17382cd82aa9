#include "sql/answer.h"

#include "base/hash.h"
#include "sql/fail.h"
#include "sql/json.h"

/* Redis holds no larger string, so no max_value is larger. */
#define LARGEST_VALUE ((size_t)512 << 20)

void tierce__sql_answer_clear(struct answer *answer) {
    tierce__buffer_free(&answer->value);
    tierce__buffer_free(&answer->tags.exact);
    *answer = (struct answer){answer->load, answer->id, .malformed = answer->malformed};
}

void tierce__sql_answer_reject(struct answer *answer) {
    tierce__sql_answer_clear(answer);
    answer->rejected = true;
    tierce__buffer_format(&answer->value, "%s", tierce_error());
}

static int write_object(struct buffer *out, const struct layout *layout) {
    const struct statement *row = layout->statement;
    size_t likely_size = 2;
    for (size_t i = 0; i < row->column_count; i++)
        likely_size += row->cells[i].size + 24;
    buffer_reserve(out, likely_size);
    char separator = '{';
    for (size_t i = 0; i < row->column_count; i++) {
        if (is_hidden(layout, i))
            continue;
        const char *name = row->columns[i].name;
        buffer_byte(out, separator);
        separator = ',';
        bool valid = tierce__sql_json_string(out, name, strlen(name));
        buffer_byte(out, ':');
        if (!valid || !tierce__sql_json_cell(out, &row->cells[i]))
            return tierce__sql_fail(TIERCE_ELOAD, "column %s holds text that is not UTF-8",
                                    sql_quote(name).text);
    }
    buffer_byte(out, '}');
    return TIERCE_OK;
}

static struct tag_source tag_source_of(const struct answer *answer, const tierce_sql_query *query,
                                       const struct fits *fits, const struct arguments *arguments) {
    struct tag_source source = {query->tags, query->tag_count, answer->id, &query->signature,
                                .parts = arguments->values};
    for (size_t i = 0; i < query->signature.part_count; i++)
        source.columns[i] = fits->parts[i].prints_as_id ? query->parts[i].key.column.data : NULL;
    return source;
}

static int write_row(struct answer *answer, const tierce_sql_query *query,
                     const struct layout *layout) {
    if (answer->rows++ && query->result != TIERCE_SQL_ROWS)
        return tierce__sql_fail(TIERCE_ELOAD, "the query found more than one row; "
                                              "for a list, set result to rows");
    struct buffer *value = &answer->value;
    if (value->size > LARGEST_VALUE)
        return tierce__sql_fail(TIERCE_ETOOBIG, "the rows come to more than 512 MiB");
    if (query->result == TIERCE_SQL_ROWS)
        buffer_byte(value, answer->rows == 1 ? '[' : ',');
    size_t start = value->size;
    if (query->result == TIERCE_SQL_VALUE) {
        const struct cell *cell = &layout->statement->cells[layout->value];
        answer->null = cell->kind == CELL_NULL;
        buffer_append(value, cell->data, cell->size);
    } else if (write_object(value, layout) != TIERCE_OK) {
        return TIERCE_ELOAD;
    }
    if (!answer->load && !answer->null)
        answer->digest +=
            hash_bytes(value->data ? value->data + start : "", value->size - start, 0);
    return TIERCE_OK;
}

void tierce__sql_answer_add_row(struct answer *answer, const tierce_sql_query *query,
                                const struct fits *fits, const struct arguments *arguments,
                                const struct layout *layout) {
    struct tag_source source = tag_source_of(answer, query, fits, arguments);
    source.row = layout->statement;
    if (write_row(answer, query, layout) == TIERCE_OK)
        tierce__sql_tags_add(&answer->tags, &source);
    else
        tierce__sql_answer_reject(answer);
}

int tierce__sql_answer_complete(struct answer *answer, const tierce_sql_query *query,
                                const struct fits *fits) {
    struct buffer *value = &answer->value;
    struct arguments arguments;
    tierce__sql_arguments(&arguments, &query->signature, answer->id);
    struct tag_source source = tag_source_of(answer, query, fits, &arguments);
    if (!answer->rejected && !answer->rows)
        tierce__sql_tags_add(&answer->tags, &source);
    bool is_list = query->result == TIERCE_SQL_ROWS && !answer->malformed;
    if (!answer->rejected && is_list)
        buffer_text(value, answer->rows ? "]" : "[]");
    if (value->failed || answer->tags.exact.failed)
        return tierce_load_fail(answer->load, tierce_result_text(TIERCE_ENOMEM));
    if (answer->rejected)
        return tierce_load_reject(answer->load, value->data);
    tierce__sql_tags_apply(&answer->tags, &source, answer->load);
    tierce_load_dataset(answer->load, fits->dataset);
    if (answer->null || (!answer->rows && !is_list))
        return tierce_load_absent(answer->load);
    if (!answer->rows)
        tierce_load_no_rows(answer->load);
    return tierce_load_value(answer->load, value->data ? value->data : "", value->size);
}
