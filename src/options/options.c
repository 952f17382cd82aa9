#include "options/options.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <strings.h>

#include "base/error.h"
#include "base/list.h"
#include "base/sized.h"
#include "options/table.h"

static const struct suffix {
    enum unit unit;
    const char *text;
    double scale;
} suffixes[] = {
    {UNIT_COUNT, "", 1},         {UNIT_DURATION, "ms", 1},     {UNIT_DURATION, "s", 1e3},
    {UNIT_DURATION, "m", 60e3},  {UNIT_DURATION, "min", 60e3}, {UNIT_DURATION, "h", 3600e3},
    {UNIT_DURATION, "d", 864e5}, {UNIT_SIZE, "B", 1},          {UNIT_SIZE, "KiB", 0x1p10},
    {UNIT_SIZE, "MiB", 0x1p20},  {UNIT_SIZE, "GiB", 0x1p30},   {UNIT_SIZE, "KB", 1e3},
    {UNIT_SIZE, "MB", 1e6},      {UNIT_SIZE, "GB", 1e9},       {UNIT_PERCENT, "%", 1},
    {UNIT_PPM, "%", 1e4},
};

static const struct {
    const char *example, *symbol;
} units[] = {
    [UNIT_COUNT] = {"a whole number", ""},
    [UNIT_DURATION] = {"a duration with its unit, such as 500ms, 30s, 10m, 1h or 7d", " ms"},
    [UNIT_SIZE] = {"a size with its unit, such as 512KiB, 256MiB or 2GiB", " bytes"},
    [UNIT_PERCENT] = {"a whole percentage, such as 15%", "%"},
    [UNIT_PPM] = {"a percentage, such as 1% or 0.1%", " in a million"},
    [UNIT_FLAG] = {"yes or no", ""},
};

static bool is_word(struct bytes text, const char *word) {
    return text.size == strlen(word) && !strncasecmp(text.data, word, text.size);
}

static struct bytes trimmed(const char *start) {
    struct bytes text = bytes_of(start + strspn(start, " \t"));
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

/* Not strtod, whose decimal point depends on the host program's locale. */
static bool parse_amount(enum unit unit, const char *text, int64_t *amount) {
    text = trimmed(text).data;
    if (!isdigit((unsigned char)*text))
        return false;
    double number = 0;
    double divisor = 1;
    for (; isdigit((unsigned char)*text); text++)
        number = number * 10 + (*text - '0');
    if (*text == '.' && isdigit((unsigned char)text[1]))
        for (text++; isdigit((unsigned char)*text); text++) {
            number = number * 10 + (*text - '0');
            divisor *= 10;
        }
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        if (suffixes[i].unit != unit || !is_word(trimmed(text), suffixes[i].text))
            continue;
        double exact = fmin(number * suffixes[i].scale / divisor, 0x1p62);
        *amount = (int64_t)exact;
        return (double)*amount == exact || (unit == UNIT_SIZE && *amount);
    }
    *amount = 0;
    return number == 0 && !trimmed(text).size;
}

static int parse_or_explain(enum unit unit, const char *text, int64_t *amount) {
    if (text && parse_amount(unit, text, amount))
        return TIERCE_OK;
    return tierce__fail(TIERCE_EINVAL, "%s is not %s",
                        tierce__quote(text, text ? strlen(text) : 0).text, units[unit].example);
}

int tierce_parse_duration(const char *text, int64_t *ms) {
    return parse_or_explain(UNIT_DURATION, text, ms);
}

int tierce_parse_size(const char *text, int64_t *bytes) {
    return parse_or_explain(UNIT_SIZE, text, bytes);
}

static int check_range(const struct option_row *row, const char *name, int64_t value) {
    if (value == TIERCE_OFF && !(row->allows & MAY_BE_OFF))
        return tierce__fail(TIERCE_EINVAL, "%s cannot be zero or off", name);
    if (value == TIERCE_OFF || (value == TIERCE_FOREVER && row->allows & MAY_BE_FOREVER) ||
        (value >= row->least && value <= row->most))
        return TIERCE_OK;
    return tierce__fail(TIERCE_EINVAL, "%s must be from %" PRId64 " to %" PRId64 "%s", name,
                        row->least, row->most, units[row->unit].symbol);
}

static int parse_number(const struct option_row *row, const char *text, int64_t *value) {
    struct bytes word = trimmed(text);
    if (is_word(word, "off") || is_word(word, "no") || is_word(word, "false"))
        *value = TIERCE_OFF;
    else if (row->unit == UNIT_DURATION && is_word(word, "forever"))
        *value = TIERCE_FOREVER;
    else if (row->unit == UNIT_FLAG &&
             (is_word(word, "on") || is_word(word, "yes") || is_word(word, "true")))
        *value = 1;
    else if (parse_or_explain(row->unit, text, value) < 0)
        return tierce__fail(TIERCE_EINVAL, "%s: %s", row->info.name, tierce_error());
    if (*value == 0) /* in the struct, zero would ask for the default */
        *value = TIERCE_OFF;
    return check_range(row, row->info.name, *value);
}

static void *field_of(void *options, const struct option_row *row) {
    return (char *)options + row->offset;
}

int tierce_option_set(tierce_scope scope, void *options, const char *name, const char *text) {
    if (!options || !name || !text)
        return tierce__fail(TIERCE_EINVAL, "the options, the name or the text is NULL");
    const struct option_row *row;
    for (size_t i = 0; (row = tierce__option_row(i)); i++) {
        if (row->info.scope != scope || strcmp(row->info.name, name) != 0 ||
            row->offset >= *(size_t *)options)
            continue;
        if (row->unit == UNIT_TEXT) {
            *(const char **)field_of(options, row) = text;
            return TIERCE_OK;
        }
        int64_t value = 0;
        int result = parse_number(row, text, &value);
        if (result == TIERCE_OK)
            *(int64_t *)field_of(options, row) = value;
        return result;
    }
    return tierce__fail(TIERCE_EINVAL, "unknown option %s", tierce__quote(name, strlen(name)).text);
}

static int resolve_row(const struct option_row *row, void *options) {
    if (row->unit == UNIT_TEXT) {
        const char **text = field_of(options, row);
        if (!*text && *row->info.default_text)
            *text = row->info.default_text;
        return TIERCE_OK;
    }
    int64_t *value = field_of(options, row);
    int result = *value ? check_range(row, row->info.field, *value)
                        : parse_number(row, row->info.default_text, value);
    if (*value == TIERCE_OFF)
        *value = 0;
    return result;
}

int tierce__options_resolve(tierce_scope scope, void *resolved, const void *given) {
    static const struct {
        size_t size;
        const char *name;
    } types[] = {
        [TIERCE_SCOPE_CACHE] = {sizeof(tierce_options), "tierce_options"},
        [TIERCE_SCOPE_ORIGIN] = {sizeof(tierce_origin_options), "tierce_origin_options"},
        [TIERCE_SCOPE_SPACE] = {sizeof(tierce_space_options), "tierce_space_options"},
    };
    int result = sized_copy(resolved, types[scope].size, given, types[scope].name);
    const struct option_row *row;
    for (size_t i = 0; result == TIERCE_OK && (row = tierce__option_row(i)); i++)
        if (row->info.scope == scope)
            result = resolve_row(row, resolved);
    return result;
}
