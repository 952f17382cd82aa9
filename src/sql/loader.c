/* From loads to a statement, and from its rows to values. One load is a batch of one. */
#include "sql/loader.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "sql/fail.h"
#include "sql/json.h"
#include "sql/layout.h"

/* Redis holds no larger string, so no max_value is larger. */
#define LARGEST_VALUE ((size_t)512 << 20)

struct answer {
    tierce_load *load;
    tierce_id id;
    size_t rows;
    bool null;
    bool rejected; /* `value` then holds the reason */
    struct buffer value, tags;
};

struct batch {
    const tierce_sql_query *query;
    struct answer *answers; /* in order of id; two loads may have the same one */
    size_t count;
    struct layout layout;
    uint64_t dataset;
};

static int compare_ids(tierce_id a, tierce_id b) {
    return bytes_compare((struct bytes){a.data, a.size}, (struct bytes){b.data, b.size});
}

static int compare_answers(const void *a, const void *b) {
    return compare_ids(((const struct answer *)a)->id, ((const struct answer *)b)->id);
}

static void forget_rows(struct answer *answer) {
    tierce__buffer_free(&answer->value);
    tierce__buffer_free(&answer->tags);
    *answer = (struct answer){.load = answer->load, .id = answer->id};
}

static void reject(struct answer *answer) {
    forget_rows(answer);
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
        if (i == layout->hidden)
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

static int add_tags(const tierce_sql_query *query, struct answer *answer,
                    const struct statement *row) {
    int result = TIERCE_OK;
    for (size_t i = 0; i < query->tag_count && result == TIERCE_OK; i++)
        result = tierce__sql_tag_add(&answer->tags, query->tags[i], answer->id, row);
    return result;
}

static int add_row(const struct batch *batch, struct answer *answer) {
    const tierce_sql_query *query = batch->query;
    const struct statement *row = batch->layout.statement;
    if (answer->rows++ && query->result != TIERCE_SQL_ROWS)
        return tierce__sql_fail(TIERCE_ELOAD, "the query found more than one row; "
                                              "for a list, set result to rows");
    if (answer->value.size > LARGEST_VALUE)
        return tierce__sql_fail(TIERCE_ETOOBIG, "the rows come to more than 512 MiB");
    if (query->result == TIERCE_SQL_VALUE) {
        const struct cell *cell = &row->cells[batch->layout.value];
        answer->null = cell->kind == CELL_NULL;
        buffer_append(&answer->value, cell->data, cell->size);
    } else {
        if (query->result == TIERCE_SQL_ROWS)
            buffer_byte(&answer->value, answer->rows == 1 ? '[' : ',');
        if (write_object(&answer->value, &batch->layout) != TIERCE_OK)
            return TIERCE_ELOAD;
    }
    return add_tags(query, answer, row);
}

static size_t first_with_id(const struct batch *batch, tierce_id id) {
    size_t low = 0;
    for (size_t high = batch->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (compare_ids(batch->answers[middle].id, id) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool visit_row(const struct cell *cells, void *user) {
    struct batch *batch = user;
    tierce_id id = batch->answers[0].id;
    tierce_sql_id found;
    if (batch->layout.id != NO_COLUMN) {
        bool valid = tierce__sql_cell_id(batch->query, &cells[batch->layout.id], &found);
        id = (tierce_id){found.data, valid ? found.size : 0};
    }
    size_t first = first_with_id(batch, id);
    size_t next = first;
    for (; next < batch->count && compare_ids(batch->answers[next].id, id) == 0; next++) {
        struct answer *answer = &batch->answers[next];
        if (!answer->rejected && add_row(batch, answer) != TIERCE_OK)
            reject(answer);
    }
    /* A collation may match other spellings of a text id, and their rows are not its own. */
    if (next > first || has_text_ids(batch->query))
        return true;
    tierce__sql_fail(TIERCE_ELOAD, "batch_query: column %s holds an id that was not asked for",
                     sql_quote(batch->query->id_column).text);
    return false;
}

static enum outcome run_batch(struct connection *connection, void *user) {
    struct batch *batch = user;
    batch->dataset = connection->dataset;
    /* Widths are powers of two, so that a query needs few statements. The last id fills up. */
    size_t width = 1;
    while (width < batch->count)
        width *= 2;
    tierce_id ids[WIDEST_BATCH];
    for (size_t i = 0; i < width; i++)
        ids[i] = batch->answers[i < batch->count ? i : batch->count - 1].id;
    for (size_t i = 0; i < batch->count; i++)
        forget_rows(&batch->answers[i]);
    enum outcome outcome = tierce__sql_layout(&batch->layout, batch->query, connection, width);
    if (outcome != SQL_DONE)
        return outcome;
    return sql_execute(connection, batch->layout.statement,
                       &(struct execution){ids, width, visit_row, batch});
}

static int complete(const tierce_sql_query *query, struct answer *answer) {
    struct buffer *value = &answer->value;
    if (!answer->rejected && !answer->rows && add_tags(query, answer, NULL) != TIERCE_OK)
        reject(answer);
    if (!answer->rejected && query->result == TIERCE_SQL_ROWS)
        buffer_text(value, answer->rows ? "]" : "[]");
    if (value->failed)
        return tierce_load_fail(answer->load, tierce_result_text(TIERCE_ENOMEM));
    if (answer->rejected)
        return tierce_load_reject(answer->load, value->data);
    tierce__sql_tags_apply(&answer->tags, answer->load);
    if (answer->null || (!answer->rows && query->result != TIERCE_SQL_ROWS))
        return tierce_load_absent(answer->load);
    return tierce_load_value(answer->load, value->data ? value->data : "", value->size);
}

/* Completes every load, and returns what completing the last one did. */
static int answer_all(const tierce_sql_query *query, struct answer *answers, size_t count) {
    int64_t left_ms = 0;
    for (size_t i = 0; i < count; i++)
        left_ms = max_i64(left_ms, tierce_load_time_left_ms(answers[i].load));
    struct batch batch = {.query = query, .answers = answers, .count = count};
    struct job job = {.run = run_batch,
                      .user = &batch,
                      .limit_ms = query->limit_ms,
                      .deadline = clock_now() + from_ms(left_ms + 1)};
    enum outcome outcome = tierce__sql_pool_run(query->db->pool, &job);
    if (outcome == SQL_BAD_DATA && count > 1) {
        /* Halve the batch until the id at fault stands alone. */
        answer_all(query, answers, count / 2);
        return answer_all(query, answers + count / 2, count - count / 2);
    }
    struct cause why = outcome == SQL_DONE ? (struct cause){""} : tierce__sql_cause();
    int result = TIERCE_OK;
    for (struct answer *answer = answers; answer < answers + count; answer++) {
        tierce_load_dataset(answer->load, batch.dataset);
        result = outcome == SQL_DONE       ? complete(query, answer)
                 : outcome == SQL_BAD_DATA ? tierce_load_reject(answer->load, why.text)
                                           : tierce_load_fail(answer->load, why.text);
        forget_rows(answer);
    }
    return result;
}

/* TIERCE_LOAD if the id needs a query; any other load is completed here. */
static int screen(const tierce_sql_query *query, tierce_load *load) {
    tierce_id id = tierce_load_id(load);
    tierce_sql_id normal;
    if (tierce_sql_normalize(query->id_type, id.data, id.size, &normal) != TIERCE_OK)
        return tierce_load_absent(load);
    if (compare_ids(id, (tierce_id){normal.data, normal.size}) == 0)
        return TIERCE_LOAD;
    tierce__sql_fail(TIERCE_EINVAL, "the normal form of this id is %s; see tierce_sql_normalize",
                     sql_quote(normal.data).text);
    return tierce_load_reject(load, tierce__sql_cause().text);
}

int tierce__sql_load(tierce_load *load, const char *id, size_t id_len, void *user) {
    (void)id;
    (void)id_len;
    int result = screen(user, load);
    if (result != TIERCE_LOAD)
        return result;
    return answer_all(user, &(struct answer){.load = load, .id = tierce_load_id(load)}, 1);
}

int tierce__sql_load_many(tierce_load **loads, size_t count, void *user) {
    struct answer answers[WIDEST_BATCH];
    for (size_t next = 0; next < count;) {
        size_t taken = 0;
        for (; next < count && taken < WIDEST_BATCH; next++)
            if (screen(user, loads[next]) == TIERCE_LOAD)
                answers[taken++] =
                    (struct answer){.load = loads[next], .id = tierce_load_id(loads[next])};
        qsort(answers, taken, sizeof *answers, compare_answers);
        if (taken)
            answer_all(user, answers, taken);
    }
    return TIERCE_OK;
}
