#include "sql/tags.h"

#include "sql/fail.h"
#include "sql/text.h"

size_t tierce__sql_find_column(const struct statement *statement, const char *name, size_t size) {
    for (size_t column = 0; column < statement->column_count; column++) {
        const char *candidate = statement->columns[column].name;
        size_t i = 0;
        while (i < size && ascii_lower(candidate[i]) == ascii_lower(name[i]))
            i++;
        if (i == size && !candidate[i])
            return column;
    }
    return NO_COLUMN;
}

static bool names_id(const char *field) {
    return strncmp(field, "{:id}", 5) == 0;
}

int tierce__sql_tag_check(const char *template, const struct statement *statement) {
    if (!*template)
        return tierce__sql_fail(TIERCE_EINVAL, "tags: a tag is empty");
    for (const char *at = template; (at = strpbrk(at, "{}"));) {
        size_t size = strcspn(at + 1, "{}");
        if (*at != '{' || !size || at[1 + size] != '}')
            return tierce__sql_fail(TIERCE_EINVAL, "tags: braces in %s must hold a column's name",
                                    sql_quote(template).text);
        if (statement && !names_id(at) &&
            tierce__sql_find_column(statement, at + 1, size) == NO_COLUMN)
            return tierce__sql_fail(TIERCE_EINVAL, "tags: the query selects no column %s",
                                    tierce__quote(at + 1, size).text);
        at += size + 2;
    }
    return TIERCE_OK;
}

static size_t size_at(const struct buffer *tags, size_t at) {
    return (unsigned char)tags->data[at];
}

static int add_once(struct buffer *tags, const char *tag, size_t size) {
    size_t count = 0;
    for (size_t at = 0; at < tags->size; at += 1 + size_at(tags, at), count++)
        if (size_at(tags, at) == size && memcmp(tags->data + at + 1, tag, size) == 0)
            return TIERCE_OK;
    if (count == TIERCE_MAX_TAGS)
        return tierce__sql_fail(TIERCE_ETOOBIG, "the rows give more than %d tags", TIERCE_MAX_TAGS);
    if (!buffer_reserve(tags, size + 1))
        return sql_out_of_memory();
    buffer_byte(tags, (char)size);
    buffer_append(tags, tag, size);
    return TIERCE_OK;
}

int tierce__sql_tag_add(struct buffer *tags, const char *template, tierce_id id,
                        const struct statement *row) {
    char tag[TIERCE_MAX_TAG];
    size_t size = 0;
    for (const char *at = template; *at;) {
        size_t span = *at == '{' ? strcspn(at, "}") + 1 : strcspn(at, "{");
        tierce_id piece = {at, span};
        if (names_id(at)) {
            piece = id;
        } else if (*at == '{') {
            size_t column = row ? tierce__sql_find_column(row, at + 1, span - 2) : NO_COLUMN;
            if (column == NO_COLUMN || row->cells[column].kind == CELL_NULL)
                return TIERCE_OK;
            piece = (tierce_id){row->cells[column].data, row->cells[column].size};
        }
        if (piece.size > sizeof tag - size)
            return tierce__sql_fail(TIERCE_ETOOBIG, "the tag %s comes to more than %d bytes",
                                    sql_quote(template).text, TIERCE_MAX_TAG);
        memcpy(tag + size, piece.data, piece.size);
        size += piece.size;
        at += span;
    }
    return size ? add_once(tags, tag, size) : TIERCE_OK;
}

void tierce__sql_tags_apply(const struct buffer *tags, tierce_load *load) {
    for (size_t at = 0; at < tags->size; at += 1 + size_at(tags, at))
        tierce_load_tag(load, tags->data + at + 1, size_at(tags, at));
}
