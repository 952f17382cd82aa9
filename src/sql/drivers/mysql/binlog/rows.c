#include "sql/drivers/mysql/binlog/rows.h"

#include "base/hash.h"

enum { TABLE_NUMBER_SIZE = 6, ENDS_STATEMENT = 1, HAS_PARTIAL_JSON = 1 };
enum { MOST_COLUMNS = 8192, MOST_MAPS = 4096 };
enum { BEFORE, AFTER };

/* One column of one image of a row. */
struct value {
    enum { VALUE_LEFT_OUT, VALUE_NULL, VALUE_GIVEN } state;
    struct bytes bytes;
};

void tierce__rows_free(struct rows *rows) {
    tierce__buffer_free(&rows->maps);
    tierce__buffer_free(&rows->stored);
    tierce__buffer_free(&rows->values);
    tierce__buffer_free(&rows->fields);
    tierce__buffer_free(&rows->texts);
}

/* ---- Maps ---- */

static struct stored stored_at(const struct rows *rows, const struct table_map *map,
                               size_t column) {
    return ITEM(rows->stored, struct stored, map->first + column);
}

static void fit(const struct rows *rows, struct table_map *map) {
    const struct layout *layout = map->layout;
    map->fits = layout && !layout->is_unreadable && map->width && map->width >= layout->width;
    for (size_t i = 0; map->fits && i < layout->column_count; i++)
        map->fits = tierce__binlog_fits(&layout->columns[i],
                                        stored_at(rows, map, layout->columns[i].position));
}

static struct bytes read_name(struct reader *event) {
    struct bytes name = read_bytes(event, read_number(event, 1));
    event->has_failed |= read_number(event, 1) != 0;
    return name;
}

static uint64_t read_types(struct rows *rows, struct table_map *map, struct reader *event) {
    struct bytes types = read_bytes(event, read_packed(event));
    struct reader metadata = {.rest = read_bytes(event, read_packed(event))};
    uint64_t outline =
        hash_bytes(metadata.rest.data, metadata.rest.size, hash_bytes(types.data, types.size, 0));
    bool is_known = types.size <= MOST_COLUMNS;
    for (size_t i = 0; is_known && i < types.size; i++) {
        struct stored stored = {0};
        is_known = tierce__binlog_stored(&stored, (unsigned char)types.data[i], &metadata);
        buffer_append(&rows->stored, &stored, sizeof stored);
    }
    if (is_known && !metadata.has_failed && !metadata.rest.size && !rows->stored.failed)
        map->width = types.size;
    return outline;
}

const struct table_map *tierce__rows_map(struct rows *rows, struct bytes bytes,
                                         const struct layouts *layouts, uint64_t *outline) {
    struct reader event = {.rest = bytes};
    struct table_map map = {read_number(&event, TABLE_NUMBER_SIZE),
                            .first = ITEM_COUNT(rows->stored, struct stored)};
    read_bytes(&event, 2);
    struct bytes schema = read_name(&event), name = read_name(&event);
    map.id = tierce__mysql_table_id(schema, name, layouts->folds_case);
    size_t count = ITEM_COUNT(rows->maps, map);
    if (count < MOST_MAPS && (map.layout = tierce__mysql_layout(layouts, map.id)))
        *outline = read_types(rows, &map, &event);
    if (event.has_failed || count == MOST_MAPS)
        return NULL;
    fit(rows, &map);
    buffer_append(&rows->maps, &map, sizeof map);
    return rows->maps.failed ? NULL : &ITEM(rows->maps, struct table_map, count);
}

void tierce__rows_refit(struct rows *rows, const struct layouts *layouts) {
    for (EACH_ITEM(struct table_map, map, rows->maps)) {
        map->layout = tierce__mysql_layout(layouts, map->id);
        fit(rows, map);
    }
}

/* ---- Rows ---- */

const struct table_map *tierce__rows_open(struct rows *rows, struct bytes bytes,
                                          enum row_change change, bool has_extras, bool *is_last) {
    struct reader *event = &rows->reader;
    *event = (struct reader){.rest = bytes};
    uint64_t number = read_number(event, TABLE_NUMBER_SIZE);
    *is_last = read_number(event, 2) & ENDS_STATEMENT;
    const struct table_map *map = NULL;
    for (EACH_ITEM(struct table_map, each, rows->maps))
        map = each->number == number ? each : map;
    if (!map || event->has_failed)
        return NULL;
    rows->map = (size_t)(map - (const struct table_map *)rows->maps.data);
    rows->change = change;
    rows->cascades = false;
    if (has_extras)
        read_bytes(event, read_number(event, 2) - 2);
    event->has_failed |= read_packed(event) != map->width;
    if (change != ROWS_INSERTED)
        rows->present[BEFORE] = read_bitmap(event, map->width);
    if (change != ROWS_DELETED)
        rows->present[AFTER] = read_bitmap(event, map->width);
    return map;
}

/* A bit for each JSON column says whether it is a list of edits, which is as long as it says too.
 */
static void skip_json_marks(struct rows *rows, const struct table_map *map) {
    size_t count = 0;
    for (size_t i = 0; i < map->width; i++)
        count += stored_at(rows, map, i).storage == STORED_JSON;
    uint64_t options = read_packed(&rows->reader);
    rows->reader.has_failed |= options > HAS_PARTIAL_JSON;
    if (options)
        read_bitmap(&rows->reader, count);
}

static void read_image(struct rows *rows, const struct table_map *map, struct bytes present,
                       struct value *values) {
    size_t count = 0;
    for (size_t i = 0; i < map->width; i++)
        count += has_bit(present, i);
    struct bytes nulls = read_bitmap(&rows->reader, count);
    for (size_t i = 0, index = 0; i < map->width; i++) {
        values[i] = (struct value){VALUE_LEFT_OUT, {"", 0}};
        if (has_bit(present, i))
            values[i].state = has_bit(nulls, index++) ? VALUE_NULL : VALUE_GIVEN;
        if (values[i].state == VALUE_GIVEN)
            values[i].bytes = read_value(&rows->reader, stored_at(rows, map, i));
    }
}

/* Its text is in `texts`, which may yet move. */
static struct field field_of(struct rows *rows, const struct table_map *map,
                             const struct layout_column *column, struct value value) {
    size_t start = rows->texts.size;
    if (value.state == VALUE_GIVEN &&
        tierce__binlog_print(&rows->texts, column, stored_at(rows, map, column->position),
                             value.bytes, &rows->converter))
        return (struct field){FIELD_TEXT, {NULL, rows->texts.size - start}};
    rows->texts.size = start;
    return (struct field){value.state == VALUE_NULL ? FIELD_NULL : FIELD_UNKNOWN, {"", 0}};
}

/* An update may leave out the columns that it has not changed. */
static bool is_unchanged(struct value before, struct value after) {
    return after.state == VALUE_LEFT_OUT ||
           (before.state == after.state && bytes_equal(before.bytes, after.bytes));
}

static void fill_fields(struct rows *rows, const struct table_map *map, const struct value *values,
                        struct field *fields) {
    const struct layout *layout = map->layout;
    const struct field none = {FIELD_UNKNOWN, {"", 0}};
    bool has_before = rows->change != ROWS_INSERTED, has_after = rows->change != ROWS_DELETED;
    struct field *before = fields, *after = fields + layout->column_count;
    rows->cascades |= !has_after && layout->deletes_cascade;
    rows->texts.size = 0;
    for (size_t i = 0; i < layout->column_count; i++) {
        const struct layout_column *column = &layout->columns[i];
        const struct value *old = &values[column->position], *new = old + map->width;
        bool is_update = has_before && has_after, is_same = is_update && is_unchanged(*old, *new);
        rows->cascades |= column->cascades && is_update && !is_same;
        before[i] = has_before ? field_of(rows, map, column, *old) : none;
        after[i] = has_after && !is_same ? field_of(rows, map, column, *new) : none;
    }
    const char *text = rows->texts.data;
    for (size_t i = 0; i < layout->column_count && !rows->texts.failed; i++) {
        const struct value *old = &values[layout->columns[i].position];
        before[i].text.data = text;
        after[i].text.data = text + before[i].text.size;
        text += before[i].text.size + after[i].text.size;
        if (has_before && has_after && is_unchanged(*old, old[map->width]))
            after[i] = before[i];
    }
}

bool tierce__rows_next(struct rows *rows, struct message *message) {
    const struct table_map *map = &ITEM(rows->maps, struct table_map, rows->map);
    struct reader *reader = &rows->reader;
    size_t left = reader->rest.size;
    if (!left || reader->has_failed)
        return false;
    reader->has_failed =
        !map->fits || !buffer_reserve(&rows->values, 2 * map->width * sizeof(struct value)) ||
        !buffer_reserve(&rows->fields, 2 * map->layout->column_count * sizeof(struct field) + 1) ||
        !buffer_reserve(&rows->texts, 1);
    if (reader->has_failed)
        return false;
    struct value *values = (struct value *)rows->values.data;
    struct field *fields = (struct field *)rows->fields.data;
    if (rows->change != ROWS_INSERTED)
        read_image(rows, map, rows->present[BEFORE], values);
    if (rows->change == ROWS_PARTLY_UPDATED)
        skip_json_marks(rows, map);
    if (rows->change != ROWS_DELETED)
        read_image(rows, map, rows->present[AFTER], values + map->width);
    if (!reader->has_failed)
        fill_fields(rows, map, values, fields);
    reader->has_failed |= reader->rest.size == left || rows->texts.failed;
    size_t count = map->layout->column_count;
    *message = (struct message){.kind = MESSAGE_ROW,
                                .tables = &map->id,
                                .table_count = 1,
                                .columns = map->layout->names,
                                .column_count = count,
                                .before = rows->change == ROWS_INSERTED ? NULL : fields,
                                .after = rows->change == ROWS_DELETED ? NULL : fields + count};
    return !reader->has_failed;
}
