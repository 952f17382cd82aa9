/* The normal form of an id. */
#include <string.h>

#include "base/buffer.h"
#include "sql/fail.h"
#include "sql/text.h"
#include "tierce-sql.h"

/* Enough for 256 bits. */
enum { MOST_DIGITS = 78 };

static bool normalize_int(const char *at, const char *end, tierce_sql_id *normal) {
    bool negative = at < end && *at == '-';
    if (at < end && (*at == '-' || *at == '+'))
        at++;
    if (at == end)
        return false;
    while (end - at > 1 && *at == '0')
        at++;
    size_t digits = (size_t)(end - at);
    for (size_t i = 0; i < digits; i++)
        if (!is_digit(at[i]))
            return false;
    if (digits > MOST_DIGITS)
        return false;
    size_t sign = negative && *at != '0';
    memmove(normal->data + sign, at, digits);
    if (sign)
        normal->data[0] = '-';
    normal->size = sign + digits;
    return true;
}

/* 32 digits, with all four hyphens or none, and maybe in braces. */
static bool normalize_uuid(const char *at, const char *end, tierce_sql_id *normal) {
    enum { DIGITS = 32, SIZE = 36 };
    if (end - at > 2 && *at == '{' && end[-1] == '}') {
        at++;
        end--;
    }
    bool hyphens = end - at == SIZE;
    if (!hyphens && end - at != DIGITS)
        return false;
    char text[SIZE];
    for (size_t i = 0; i < SIZE; i++) {
        if (i == 8 || i == 13 || i == 18 || i == 23) {
            if (hyphens && *at++ != '-')
                return false;
            text[i] = '-';
        } else {
            if (hex_value(*at) < 0)
                return false;
            text[i] = ascii_lower(*at++);
        }
    }
    memcpy(normal->data, text, SIZE);
    normal->size = SIZE;
    return true;
}

static bool normalize_text(const char *start, const char *end, bool fold, tierce_sql_id *normal) {
    for (const char *at = start; at < end;) {
        size_t size = utf8_size(at, end);
        if (!size || !*at)
            return false;
        at += size;
    }
    normal->size = (size_t)(end - start);
    memmove(normal->data, start, normal->size);
    for (size_t i = 0; fold && i < normal->size; i++)
        normal->data[i] = ascii_lower(normal->data[i]);
    return true;
}

/* Takes `least` to `most` digits. -1 if there are fewer. */
static int take_number(const char **at, const char *end, int least, int most) {
    int number = 0;
    int digits = 0;
    for (; digits < most && *at < end && is_digit(**at); digits++)
        number = number * 10 + *(*at)++ - '0';
    return digits < least ? -1 : number;
}

static int days_in(int month, int year) {
    static const int days[] = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    bool is_leap = year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    return month < 1 || month > 12 ? 0 : days[month - 1] + (month == 2 && is_leap);
}

static bool normalize_date(const char *at, const char *end, tierce_sql_id *normal) {
    int year = take_number(&at, end, 4, 4);
    bool hyphens = at < end && *at == '-';
    at += hyphens;
    int month = take_number(&at, end, hyphens ? 1 : 2, 2);
    if (hyphens && (at == end || *at++ != '-'))
        return false;
    int day = take_number(&at, end, hyphens ? 1 : 2, 2);
    if (at != end || year < 1 || day < 1 || day > days_in(month, year))
        return false;
    char *text = memcpy(normal->data, "0000-00-00", sizeof "0000-00-00");
    decimal_before(text + 4, (uint64_t)year);
    decimal_before(text + 7, (uint64_t)month);
    decimal_before(text + 10, (uint64_t)day);
    normal->size = strlen(text);
    return true;
}

static bool normalize(tierce_sql_id_type type, const char *at, const char *end,
                      tierce_sql_id *normal) {
    switch (type) {
    case TIERCE_SQL_INT:
        return normalize_int(at, end, normal);
    case TIERCE_SQL_UUID:
        return normalize_uuid(at, end, normal);
    case TIERCE_SQL_DATE:
        return normalize_date(at, end, normal);
    case TIERCE_SQL_NO_ID:
        return false;
    default:
        return normalize_text(at, end, type == TIERCE_SQL_TEXT_CI, normal);
    }
}

int tierce_sql_normalize(tierce_sql_id_type type, const char *id, size_t id_len,
                         tierce_sql_id *normal) {
    if (!normal || (!id && id_len))
        return tierce__sql_fail(TIERCE_EINVAL, "tierce_sql_normalize was given NULL");
    if (type < TIERCE_SQL_INT || type > TIERCE_SQL_NO_ID)
        return tierce__sql_fail(TIERCE_EINVAL, "%d is not an id type", (int)type);
    if (id_len > TIERCE_MAX_ID)
        return tierce__sql_fail(TIERCE_ETOOBIG, "the id has %zu bytes, and the limit is %d", id_len,
                                TIERCE_MAX_ID);
    bool valid = id_len ? normalize(type, id, id + id_len, normal) : type == TIERCE_SQL_NO_ID;
    if (!valid || !id_len)
        normal->size = 0;
    normal->data[normal->size] = '\0';
    return valid ? TIERCE_OK : TIERCE_ABSENT;
}
