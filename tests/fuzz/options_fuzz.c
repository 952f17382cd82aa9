/* Text as the value of every option, and as a name. A value that is accepted passes the checks of
 * tierce_open, and is the same with blanks around it. One that is refused changes nothing. */
#include "fuzz.h"
#include "options/options.h"
#include "options/table.h"

union any_options {
    tierce_options cache;
    tierce_origin_options origin;
    tierce_space_options space;
};

static int64_t number_of(const union any_options *options, const struct option_row *row) {
    int64_t number;
    memcpy(&number, (const char *)options + row->offset, sizeof number);
    return number;
}

static void check_number(const struct option_row *row, const char *text) {
    union any_options options, resolved;
    tierce_scope scope = row->info.scope;
    memset(&options, 0, sizeof options);
    options.cache.size = sizeof options;
    if (tierce_option_set(scope, &options, row->info.name, text) < 0) {
        REQUIRE(is_one_line(tierce_error()) && strstr(tierce_error(), row->info.name));
        REQUIRE(number_of(&options, row) == 0);
        return;
    }
    int64_t given = number_of(&options, row);
    REQUIRE(given && tierce__options_resolve(scope, &resolved, &options) == TIERCE_OK);
    REQUIRE(number_of(&resolved, row) == (given == TIERCE_OFF ? 0 : given));

    struct buffer padded = {0};
    tierce__buffer_format(&padded, " \t%s \r\n", text);
    REQUIRE(tierce_option_set(scope, &options, row->info.name, padded.data) == TIERCE_OK);
    REQUIRE(number_of(&options, row) == given);
    tierce__buffer_free(&padded);
}

/* A whole number of the smallest unit is itself, and one of a larger unit is a multiple. */
static void check_amount(const char *text) {
    int64_t amount;
    char *unit;
    long long count = strtoll(text, &unit, 10);
    bool is_plain = *text >= '0' && *text <= '9' && count < INT64_C(1) << 32;
    if (tierce_parse_duration(text, &amount) == TIERCE_OK)
        REQUIRE(amount >= 0 && (!is_plain || strcmp(unit, "s") != 0 || amount == count * 1000));
    else
        REQUIRE(is_one_line(tierce_error()) && (!is_plain || strcmp(unit, "ms") != 0));
    if (tierce_parse_size(text, &amount) == TIERCE_OK)
        REQUIRE(amount >= 0 && (!is_plain || strcmp(unit, "KiB") != 0 || amount == count * 1024));
    else
        REQUIRE(is_one_line(tierce_error()) && (!is_plain || strcmp(unit, "B") != 0));
}

static void check_name(const char *name) {
    if (tierce__check_name("name", name) < 0)
        REQUIRE(is_one_line(tierce_error()));
    else
        REQUIRE(is_one_line(name) && strlen(name) <= TIERCE_MAX_NAME && !strpbrk(name, " {}"));
}

int LLVMFuzzerTestOneInput(const char *data, size_t size) {
    char *text = strndup(data, size);
    REQUIRE(text);
    const struct option_row *row;
    for (size_t i = 0; (row = tierce__option_row(i)); i++)
        if (row->unit != UNIT_TEXT)
            check_number(row, text);
    check_amount(text);
    check_name(text);
    if (tierce_option_set(TIERCE_SCOPE_CACHE, TIERCE_OPTIONS(), text, "1") < 0)
        REQUIRE(is_one_line(tierce_error()));
    free(text);
    return 0;
}
