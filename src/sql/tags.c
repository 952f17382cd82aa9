#include "sql/tags.h"

#include "sql/fail.h"
#include "sql/text.h"

static bool is_named(const char *candidate, const char *name, size_t size) {
    size_t i = 0;
    while (i < size && ascii_lower(candidate[i]) == ascii_lower(name[i]))
        i++;
    return i == size && !candidate[i];
}

size_t tierce__sql_find_column(const struct statement *statement, const char *name, size_t size) {
    for (size_t column = 0; column < statement->column_count; column++)
        if (is_named(statement->columns[column].name, name, size))
            return column;
    return NO_COLUMN;
}

static bool names_id(const char *name, size_t size) {
    return size == 3 && memcmp(name, ":id", size) == 0;
}

static int check_field(const char *name, size_t size, const struct signature *signature,
                       const struct statement *statement) {
    if (names_id(name, size) ||
        tierce__sql_parameter(part_names(signature), name, size) != NO_PARAMETER)
        return TIERCE_OK;
    if (*name == ':')
        return tierce__sql_fail(TIERCE_EINVAL, "tags: the id has no part %s",
                                tierce__quote(name, size).text);
    if (statement && tierce__sql_find_column(statement, name, size) == NO_COLUMN)
        return tierce__sql_fail(TIERCE_EINVAL, "tags: the query selects no column %s",
                                tierce__quote(name, size).text);
    return TIERCE_OK;
}

int tierce__sql_tag_check(const char *template, const struct signature *signature,
                          const struct statement *statement) {
    if (!*template)
        return tierce__sql_fail(TIERCE_EINVAL, "tags: a tag is empty");
    for (const char *at = template; (at = strpbrk(at, "{}"));) {
        size_t size = strcspn(at + 1, "{}");
        if (*at != '{' || !size || at[1 + size] != '}')
            return tierce__sql_fail(TIERCE_EINVAL, "tags: braces in %s must hold a column's name",
                                    sql_quote(template).text);
        if (check_field(at + 1, size, signature, statement) != TIERCE_OK)
            return TIERCE_EINVAL;
        at += size + 2;
    }
    return TIERCE_OK;
}

_Static_assert(TIERCE_MAX_TAGS <= 32, "each template has a bit");

struct tag {
    char text[TIERCE_MAX_TAG];
    size_t size;
};

/* Its data is NULL if it is not known. */
static tierce_id field_value(const struct tag_source *source, const char *name, size_t size) {
    int part = tierce__sql_parameter(part_names(source->signature), name, size);
    if (part != NO_PARAMETER)
        return source->parts[part];
    if (names_id(name, size))
        return source->id;
    size_t column = source->row ? tierce__sql_find_column(source->row, name, size) : NO_COLUMN;
    if (column != NO_COLUMN && source->row->cells[column].kind != CELL_NULL)
        return (tierce_id){source->row->cells[column].data, source->row->cells[column].size};
    for (size_t i = 0; i < source->signature->part_count; i++)
        if (source->columns[i] && is_named(source->columns[i], name, size))
            return source->parts[i];
    return (tierce_id){0};
}

/* False if the tag is not whole. It then has the beginning that is known. */
static bool fill(struct tag *tag, const char *template, const struct tag_source *source) {
    tag->size = 0;
    for (const char *at = template; *at;) {
        size_t span = *at == '{' ? strcspn(at, "}") + 1 : strcspn(at, "{");
        tierce_id piece =
            *at == '{' ? field_value(source, at + 1, span - 2) : (tierce_id){at, span};
        if (!piece.data || piece.size > sizeof tag->text - tag->size)
            return false;
        memcpy(tag->text + tag->size, piece.data, piece.size);
        tag->size += piece.size;
        at += span;
    }
    return tag->size > 0;
}

static size_t template_at(const struct buffer *exact, size_t at) {
    return (unsigned char)exact->data[at];
}

static size_t size_at(const struct buffer *exact, size_t at) {
    return (unsigned char)exact->data[at + 1];
}

static bool is_open(const struct tag_set *tags, size_t template) {
    return tags->open_templates >> template & 1;
}

static void open_template(struct tag_set *tags, size_t template) {
    struct buffer *exact = &tags->exact;
    size_t kept = 0;
    for (size_t at = 0, size; at < exact->size; at += size) {
        size = 2 + size_at(exact, at);
        if (template_at(exact, at) == template) {
            tags->count--;
        } else {
            memmove(exact->data + kept, exact->data + at, size);
            kept += size;
        }
    }
    exact->size = kept;
    tags->open_templates |= UINT32_C(1) << template;
    tags->count++;
}

static size_t fullest_template(const struct buffer *exact) {
    size_t counts[TIERCE_MAX_TAGS] = {0};
    size_t fullest = 0;
    for (size_t at = 0; at < exact->size; at += 2 + size_at(exact, at))
        if (++counts[template_at(exact, at)] > counts[fullest])
            fullest = template_at(exact, at);
    return fullest;
}

static void add_once(struct tag_set *tags, size_t template, const struct tag *tag) {
    struct buffer *exact = &tags->exact;
    for (size_t at = 0; at < exact->size; at += 2 + size_at(exact, at))
        if (template_at(exact, at) == template && size_at(exact, at) == tag->size &&
            memcmp(exact->data + at + 2, tag->text, tag->size) == 0)
            return;
    if (!buffer_reserve(exact, 2 + tag->size))
        return;
    buffer_byte(exact, (char)template);
    buffer_byte(exact, (char)tag->size);
    buffer_append(exact, tag->text, tag->size);
    tags->count++;
}

void tierce__sql_tags_add(struct tag_set *tags, const struct tag_source *source) {
    for (size_t i = 0; i < source->count; i++) {
        struct tag tag;
        if (is_open(tags, i))
            continue;
        if (fill(&tag, source->templates[i], source))
            add_once(tags, i, &tag);
        else
            open_template(tags, i);
        if (tags->count > TIERCE_MAX_TAGS)
            open_template(tags, fullest_template(&tags->exact));
    }
}

void tierce__sql_tags_apply(const struct tag_set *tags, const struct tag_source *source,
                            tierce_load *load) {
    const struct buffer *exact = &tags->exact;
    for (size_t at = 0; at < exact->size; at += 2 + size_at(exact, at))
        tierce_load_tag(load, exact->data + at + 2, size_at(exact, at));
    for (size_t i = 0; i < source->count; i++) {
        struct tag prefix;
        if (!is_open(tags, i))
            continue;
        fill(&prefix, source->templates[i], source);
        tierce_load_tag_prefix(load, prefix.text, prefix.size);
    }
}
