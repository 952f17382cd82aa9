/* The normal form of an id of several parts, and of a prefix of one. */
#include <string.h>

#include "base/compiler.h"
#include "sql/fail.h"
#include "sql/text.h"
#include "tierce-sql.h"

/* Longer integers take the general way. */
enum { USUAL_DIGITS = 20 };

/* These give the end of the part at `at`, if that is sure to be normal and to need no escape, and
 * else NULL. */

static const char *normal_int_end(const char *start, const char *end) {
    const char *at = start;
    while (at < end && is_digit(*at))
        at++;
    return at > start && at - start <= USUAL_DIGITS && (*start != '0' || at - start == 1) ? at
                                                                                          : NULL;
}

NOINLINE static const char *normal_part_end(tierce_sql_id_type type, const char *start,
                                            const char *end, bool is_last) {
    const char *at = is_last ? end : start;
    while (at < end && *at != ':' && *at != '%')
        at++;
    size_t size = (size_t)(at - start);
    tierce_sql_id normal;
    return tierce_sql_normalize(type, start, size, &normal) == TIERCE_OK && normal.size == size &&
                   memcmp(normal.data, start, size) == 0
               ? at
               : NULL;
}

/* Nearly every id is, and a hit should not pay for taking it apart. */
static bool is_surely_normal(const tierce_sql_part *parts, size_t count, const char *at,
                             const char *end) {
    for (size_t i = 0;; i++) {
        bool is_last = i + 1 == count;
        at = parts[i].type == TIERCE_SQL_INT ? normal_int_end(at, end)
                                             : normal_part_end(parts[i].type, at, end, is_last);
        if (!at || is_last)
            return at == end;
        if (at == end || *at++ != ':')
            return false;
    }
}

NOINLINE static int normalize_each(const tierce_sql_part *parts, size_t total, tierce_id id,
                                   size_t least, tierce_sql_id *normal) {
    char decoded[TIERCE_MAX_ID];
    tierce_id pieces[TIERCE_MAX_PARTS];
    tierce_sql_id rooms[TIERCE_MAX_PARTS];
    int count = tierce_id_split(id, total, pieces, decoded);
    int result = count == TIERCE_ETOOBIG ? count : count < (int)least ? TIERCE_ABSENT : TIERCE_OK;
    for (int i = 0; i < count && result == TIERCE_OK; i++) {
        result = tierce_sql_normalize(parts[i].type, pieces[i].data, pieces[i].size, &rooms[i]);
        if (result == TIERCE_OK)
            pieces[i] = (tierce_id){rooms[i].data, rooms[i].size};
    }
    if (result == TIERCE_OK)
        result = tierce_id_join(normal->data, &normal->size, pieces, (size_t)count, total);
    if (result != TIERCE_OK)
        normal->size = 0;
    normal->data[normal->size] = '\0';
    return result;
}

static int check_arguments(const tierce_sql_part *parts, size_t count, const char *id,
                           const tierce_sql_id *normal) {
    if (parts && id && normal && count && count <= TIERCE_MAX_PARTS)
        return TIERCE_OK;
    tierce__sql_fail(TIERCE_EINVAL, "it takes 1 to %d parts, an id and a place for that",
                     TIERCE_MAX_PARTS);
    return TIERCE_EINVAL;
}

int tierce_sql_normalize_parts(const tierce_sql_part *parts, size_t part_count, const char *id,
                               size_t id_len, tierce_sql_id *normal) {
    int result = check_arguments(parts, part_count, id, normal);
    if (result != TIERCE_OK)
        return result;
    if (id_len > TIERCE_MAX_ID || !is_surely_normal(parts, part_count, id, id + id_len))
        return normalize_each(parts, part_count, (tierce_id){id, id_len}, part_count, normal);
    memmove(normal->data, id, id_len);
    normal->data[normal->size = id_len] = '\0';
    return TIERCE_OK;
}

int tierce_sql_normalize_prefix(const tierce_sql_part *parts, size_t part_count, const char *prefix,
                                size_t prefix_len, tierce_sql_id *normal) {
    int result = check_arguments(parts, part_count, prefix, normal);
    return result ? result
                  : normalize_each(parts, part_count, (tierce_id){prefix, prefix_len}, 1, normal);
}
