#include "sql/follow/template.h"

#include "sql/fail.h"
#include "sql/options.h"
#include "sql/text.h"

int tierce__column_index(struct column_names *names, struct bytes name, struct region *region) {
    for (size_t i = 0; i < names->count; i++)
        if (bytes_equal(bytes_of(names->texts[i]), name))
            return (int)i;
    if (names->count == MOST_RULE_COLUMNS) {
        tierce__sql_fail(TIERCE_EINVAL, "it takes more than %d columns", MOST_RULE_COLUMNS);
        return -1;
    }
    names->texts[names->count] = tierce__region_format(region, "%.*s", (int)name.size, name.data);
    return (int)names->count++;
}

/* Without the spaces or the quotes that people put around a name. */
static struct bytes bare_name(struct bytes name) {
    while (name.size && is_space(*name.data))
        name = bytes_after(name, 1);
    while (name.size && is_space(name.data[name.size - 1]))
        name.size--;
    bool is_quoted = name.size > 2 && *name.data == '"' && name.data[name.size - 1] == '"';
    return is_quoted ? (struct bytes){name.data + 1, name.size - 2} : name;
}

/* A part that no row could make valid is a mistake, such as "user-{id}" for an integer. */
static int check_part(const struct key_template *key, const tierce_sql_part *part, size_t index) {
    const char *allowed = part->type == TIERCE_SQL_INT    ? "0123456789+-"
                          : part->type == TIERCE_SQL_UUID ? "0123456789abcdefABCDEF-"
                          : part->type == TIERCE_SQL_DATE ? "0123456789-"
                                                          : NULL;
    size_t count = 0;
    struct bytes literal = {0};
    bool is_valid = true;
    for (const struct piece *piece = key->pieces; piece < key->pieces + key->piece_count; piece++) {
        if (piece->part != index)
            continue;
        count++;
        if (!piece->literal.data || !is_valid)
            continue;
        literal = piece->literal;
        is_valid = !allowed || strspn(literal.data, allowed) >= literal.size;
    }
    if (!count)
        return tierce__sql_fail(TIERCE_EINVAL, "it leaves the part %s empty", part->name);
    if (count == 1 && literal.data && part->type)
        is_valid =
            !tierce_sql_normalize(part->type, literal.data, literal.size, &(tierce_sql_id){0});
    return is_valid ? TIERCE_OK
                    : tierce__sql_fail(TIERCE_EINVAL, "%s is of type %s, so it cannot hold %s",
                                       part->name, tierce__sql_type_name(part->type),
                                       tierce__quote(literal.data, literal.size).text);
}

int tierce__template_read(struct key_template *key, struct column_names *names, const char *text,
                          const struct signature *signature, struct region *region) {
    if (strlen(text) > TIERCE_MAX_ID)
        return tierce__sql_fail(TIERCE_EINVAL, "it has more than %d bytes", TIERCE_MAX_ID);
    *key = (struct key_template){1, .pieces = REGION_NEW(region, struct piece, strlen(text))};
    if (!key->pieces)
        return sql_out_of_memory();
    for (const char *at = text; *at;) {
        bool in_last_part = key->part_count == signature->part_count;
        if (*at == ':' && !in_last_part) {
            key->part_count++;
            at++;
            continue;
        }
        struct piece *piece = &key->pieces[key->piece_count++];
        piece->part = key->part_count - 1;
        if (*at != '{' && *at != '}') {
            piece->literal = (struct bytes){at, strcspn(at, in_last_part ? "{}" : "{}:")};
            at += piece->literal.size;
            continue;
        }
        size_t size = strcspn(at + 1, "{}");
        struct bytes name = bare_name((struct bytes){at + 1, size});
        if (*at != '{' || at[1 + size] != '}' || !name.size)
            return tierce__sql_fail(TIERCE_EINVAL, "braces in %s must hold a column's name",
                                    sql_quote(text).text);
        int column = tierce__column_index(names, name, region);
        if (column < 0)
            return TIERCE_EINVAL;
        piece->column = (size_t)column;
        at += size + 2;
    }
    int result = TIERCE_OK;
    for (size_t i = 0; i < key->part_count && result == TIERCE_OK; i++)
        result = check_part(key, &signature->parts[i], i);
    return result;
}
