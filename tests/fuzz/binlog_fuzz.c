/* Events of a binlog, each behind two bytes of length, for the table shop.t. A row has a field for
 * each column of its layout, and a text is UTF-8 without a NUL. No rows of that table are skipped:
 * they are read, or said to be obscure. A set of GTIDs reads back as it is written. */
#include "fuzz.h"
#include "sql/drivers/mysql/binlog/binlog.h"
#include "sql/text.h"

enum { SIZE_OFFSET = 9, HEADER_SIZE = 19 };

static bool convert(const char *charset, struct bytes text, struct buffer *out, void *user) {
    (void)charset, (void)user;
    buffer_append(out, text.data, text.size);
    return true;
}

static void check_fields(const struct field *fields, size_t count) {
    for (size_t i = 0; fields && i < count; i++) {
        struct bytes text = fields[i].text;
        REQUIRE(fields[i].state == FIELD_TEXT || !text.size);
        for (size_t at = 0, size; at < text.size; at += size)
            REQUIRE(text.data[at] && (size = utf8_size(text.data + at, text.data + text.size)));
    }
}

/* Returns whether the event has changed anything. */
static bool check_messages(struct binlog *binlog, const struct layouts *layouts) {
    struct message message, last = {0};
    bool has_changes = false;
    while (tierce__binlog_next(binlog, &message)) {
        for (size_t i = 0; i < message.table_count; i++)
            REQUIRE(message.tables[i] == layouts->tables->id || message.tables[i] == 1);
        REQUIRE(message.kind != MESSAGE_ROW ||
                (message.column_count == layouts->tables->column_count &&
                 (message.before || message.after)));
        check_fields(message.before, message.column_count);
        check_fields(message.after, message.column_count);
        has_changes |= message.kind == MESSAGE_ROW || message.kind == MESSAGE_OBSCURE;
        last = message;
        tierce__binlog_adopt(binlog, layouts);
    }
    REQUIRE(last.kind == MESSAGE_PROGRESS);
    return has_changes;
}

static void check_gtids(struct bytes text) {
    struct gtids set = {0}, again = {0};
    struct buffer written = {0};
    if (tierce__gtids_read(&set, text) &&
        (!memchr(text.data, ':', text.size) || !memchr(text.data, ',', text.size))) {
        tierce__gtids_write(&written, &set);
        REQUIRE(!tierce__gtids_lacking(&set, &set));
        REQUIRE(!set.ranges.size == !tierce__gtids_lacking(&again, &set));
        REQUIRE(tierce__gtids_read(&again, contents(&written)));
        REQUIRE(memchr(text.data, 0, text.size) ||
                bytes_equal(contents(&set.ranges), contents(&again.ranges)));
        tierce__gtids_encode(&written, &set);
    }
    tierce__buffer_free(&written);
    tierce__buffer_free(&set.ranges);
    tierce__buffer_free(&again.ranges);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    const char *names[] = {"a", "b", "c", "d", "e", "f", "g", "h"}, *labels[] = {"one", NULL};
    struct layout_column columns[] = {
        {0, CODING_SIGNED, .cascades = true}, {1, .coding = CODING_UNSIGNED},
        {2, .coding = CODING_DECIMAL},        {3, .coding = CODING_DATE},
        {4, CODING_UUID, .fixed_size = 16},   {5, CODING_LABEL, .label_count = 2, .labels = labels},
        {6, .coding = CODING_UTF8},           {7, .coding = CODING_OVER_ASCII}};
    uint64_t reach[] = {tierce__mysql_table_id(bytes_of("shop"), bytes_of("t"), true), 1};
    struct layout table = {reach[0], "shop", "t", false, 8, 8, names, columns, true, 2, reach};
    struct layouts layouts = {1, true, 1, &table};
    struct binlog binlog = {.rows.converter.convert = convert};
    tierce__binlog_adopt(&binlog, &layouts);
    bool goes_on = true;
    for (struct reader input = {.rest = {data, size}}; goes_on && input.rest.size;) {
        size_t length = read_number(&input, 2);
        struct bytes event = read_bytes(&input, length & INT16_MAX);
        char *copy = exact_copy(event);
        if (event.size >= HEADER_SIZE)
            store_le(copy + SIZE_OFFSET, 4, event.size);
        goes_on =
            tierce__binlog_take(&binlog, (struct bytes){copy, event.size}, length > INT16_MAX);
        bool has_rows = goes_on && binlog.owed & 1U << MESSAGE_ROW && binlog.rows.reader.rest.size;
        REQUIRE(!goes_on || check_messages(&binlog, &layouts) || !has_rows);
        free(copy);
    }
    tierce__binlog_free(&binlog);
    check_gtids((struct bytes){data, size});
    return 0;
}
