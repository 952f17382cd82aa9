/* The messages of PostgreSQL's feed, each behind a byte of length. A row has a value or none for
 * each column of a table that was described, and those lie inside the message. No change is
 * skipped: inside a transaction it is read, or said to be obscure. */
#include "fuzz.h"
#include "sql/drivers/postgres/feed/pgoutput.h"

static void check_fields(const struct field *fields, size_t count, struct bytes message) {
    for (size_t i = 0; fields && i < count; i++) {
        struct bytes text = fields[i].text;
        if (fields[i].state == FIELD_TEXT)
            REQUIRE(text.data > message.data &&
                    text.data + text.size <= message.data + message.size);
        else
            REQUIRE(!text.size && fields[i].state <= FIELD_NULL);
    }
}

static void check(const struct message *message, struct bytes bytes, bool was_in_transaction) {
    bool is_change = !bytes.size || !memchr("BCRYO", bytes.data[0], 5);
    REQUIRE(is_change == (message->kind == MESSAGE_ROW || message->kind == MESSAGE_EMPTIED ||
                          message->kind == MESSAGE_OBSCURE));
    REQUIRE(!is_change || was_in_transaction);
    for (size_t i = 0; i < message->table_count; i++)
        REQUIRE(message->tables[i] <= UINT32_MAX);
    if (message->kind != MESSAGE_ROW)
        return;
    REQUIRE(message->table_count == 1 && (message->before || message->after));
    for (size_t i = 0; i < message->column_count; i++)
        REQUIRE(strlen(message->columns[i]) < UINT8_MAX);
    check_fields(message->before, message->column_count, bytes);
    check_fields(message->after, message->column_count, bytes);
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    struct pgoutput decoder = {0};
    bool goes_on = true;
    for (struct bytes input = {data, size}; goes_on && input.size;) {
        size_t length = take_choice(&input);
        struct bytes bytes = {input.data, length < input.size ? length : input.size};
        input = bytes_after(input, bytes.size);
        char *copy = exact_copy(bytes);
        bytes.data = copy;
        struct message message;
        bool was_in_transaction = decoder.in_transaction;
        if ((goes_on = tierce__pgoutput_decode(&decoder, bytes, &message)))
            check(&message, bytes, was_in_transaction);
        free(copy);
    }
    tierce__pgoutput_free(&decoder);
    return 0;
}
