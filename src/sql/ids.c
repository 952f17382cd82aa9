/* The normal form of an id. */
#include <string.h>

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

int tierce_sql_normalize(tierce_sql_id_type type, const char *id, size_t id_len,
                         tierce_sql_id *normal) {
    if (!normal || (!id && id_len))
        return tierce__sql_fail(TIERCE_EINVAL, "tierce_sql_normalize was given NULL");
    if (type < TIERCE_SQL_INT || type > TIERCE_SQL_TEXT_CI)
        return tierce__sql_fail(TIERCE_EINVAL, "%d is not an id type", (int)type);
    if (id_len > TIERCE_MAX_ID)
        return tierce__sql_fail(TIERCE_ETOOBIG, "the id has %zu bytes, and the limit is %d", id_len,
                                TIERCE_MAX_ID);
    bool valid =
        id_len && (type == TIERCE_SQL_INT ? normalize_int(id, id + id_len, normal)
                   : type == TIERCE_SQL_UUID
                       ? normalize_uuid(id, id + id_len, normal)
                       : normalize_text(id, id + id_len, type == TIERCE_SQL_TEXT_CI, normal));
    if (!valid)
        normal->size = 0;
    normal->data[normal->size] = '\0';
    return valid ? TIERCE_OK : TIERCE_ABSENT;
}
