/* Ids from a language's arguments. Text and integers are written as the sidecar writes them. Every
 * other part begins with a byte that no UTF-8 has, so that it equals no text. */
#include "binding/binding.h"

#define MARK "\xff"

static int put(struct id_writer *id, struct bytes text) {
    if (UNLIKELY(text.size > sizeof id->data - id->size))
        return tierce__fail(TIERCE_ETOOBIG, "the id has more than %d bytes", TIERCE_MAX_ID);
    memcpy(id->data + id->size, text.data, text.size);
    id->size += text.size;
    return TIERCE_OK;
}

NOINLINE static int put_escaped(struct id_writer *id, struct bytes text) {
    char escaped[TIERCE_MAX_ID];
    size_t size = 0;
    int result = tierce_id_join(escaped, &size, &(tierce_id){text.data, text.size}, 1, 2);
    return result < 0 ? result : put(id, (struct bytes){escaped, size});
}

static int put_part(struct id_writer *id, const struct binding_space *space, struct bytes text) {
    bool is_plain = id->count == space->part_count ||
                    !(memchr(text.data, ':', text.size) || memchr(text.data, '%', text.size));
    return is_plain ? put(id, text) : put_escaped(id, text);
}

static int begin_part(struct id_writer *id, const struct binding_space *space) {
    assert(id->count < space->part_count);
    return id->count++ ? put(id, bytes_of(":")) : TIERCE_OK;
}

NOINLINE static int put_typed(struct id_writer *id, const struct binding_space *space,
                              enum part_kind kind, struct bytes text) {
    tierce_sql_id_type type = space->types[id->count - 1];
    if (type == TIERCE_SQL_INT && (kind == PART_FALSE || kind == PART_TRUE))
        return put(id, bytes_of(kind == PART_TRUE ? "1" : "0"));
    tierce_sql_id normal;
    int result = kind == PART_TEXT ? tierce_sql_normalize(type, text.data, text.size, &normal)
                                   : TIERCE_ABSENT;
    if (result == TIERCE_ABSENT)
        return tierce__fail(TIERCE_EINVAL, "it is not a valid %s", binding_type_name(type));
    return result < 0 ? result : put_part(id, space, (struct bytes){normal.data, normal.size});
}

NOINLINE static int put_marked(struct id_writer *id, const struct binding_space *space,
                               enum part_kind kind, struct bytes text) {
    static const char *const marks[] = {[PART_TEXT] = MARK "empty",
                                        [PART_NULL] = MARK "null",
                                        [PART_FALSE] = MARK "false",
                                        [PART_TRUE] = MARK "true",
                                        [PART_OTHER] = MARK "="};
    int result = put(id, bytes_of(marks[kind]));
    return result < 0 || kind != PART_OTHER ? result : put_part(id, space, text);
}

int tierce__id_add(struct id_writer *id, const struct binding_space *space, enum part_kind kind,
                   struct bytes text) {
    int result = begin_part(id, space);
    return result < 0                       ? result
           : space->types[id->count - 1]    ? put_typed(id, space, kind, text)
           : kind == PART_TEXT && text.size ? put_part(id, space, text)
                                            : put_marked(id, space, kind, text);
}

int tierce__id_add_integer(struct id_writer *id, const struct binding_space *space,
                           int64_t number) {
    char room[DECIMAL_SIZE + 1], *end = room + sizeof room;
    char *start = decimal_before(end, number < 0 ? -(uint64_t)number : (uint64_t)number);
    if (number < 0)
        *--start = '-';
    struct bytes text = {start, (size_t)(end - start)};
    if (space->types[id->count] > TIERCE_SQL_INT)
        return tierce__id_add(id, space, PART_TEXT, text);
    int result = begin_part(id, space);
    return result < 0 ? result : put(id, text);
}
