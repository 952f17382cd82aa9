#include "sql/drivers/postgres/rules/sets.h"

#include "sql/text.h"

enum { LONGEST_NAME = 63 };

bool tierce__set_has(const struct set *set, const char *name) {
    for (EACH_NAME(known, *set))
        if (strcmp(known, name) == 0)
            return true;
    return false;
}

void tierce__set_add(struct set *set, struct bytes name) {
    char text[LONGEST_NAME + 1];
    size_t size = 0;
    while (size < name.size) {
        size_t more = utf8_size(name.data + size, name.data + name.size);
        if (!more)
            return;
        if (size + more > LONGEST_NAME)
            break;
        size += more;
    }
    *(char *)mempcpy(text, name.data, size) = '\0';
    if (!size || tierce__set_has(set, text))
        return;
    buffer_append(&set->texts, text, size + 1);
    set->count += !set->texts.failed;
}

void tierce__set_add_id(struct set *set, uint64_t id) {
    char digits[DECIMAL_SIZE];
    const char *start = decimal_before(digits + sizeof digits, id);
    tierce__set_add(set, (struct bytes){start, (size_t)(digits + sizeof digits - start)});
}

void tierce__set_merge(struct set *set, const struct set *more) {
    for (EACH_NAME(name, *more))
        tierce__set_add(set, bytes_of(name));
    set->texts.failed |= more->texts.failed;
}

/* Each session has standard_conforming_strings on. */
static void write_quoted(struct buffer *sql, const char *text, bool in_array) {
    for (; *text; text++) {
        if (*text == '\'')
            buffer_byte(sql, '\'');
        else if (in_array && (*text == '"' || *text == '\\'))
            buffer_byte(sql, '\\');
        buffer_byte(sql, *text);
    }
}

void tierce__postgres_write_literal(struct buffer *sql, const char *text) {
    buffer_byte(sql, '\'');
    write_quoted(sql, text, false);
    buffer_byte(sql, '\'');
}

static void write_array(struct buffer *sql, const struct set *set) {
    buffer_text(sql, "'{");
    for (EACH_NAME(name, *set)) {
        buffer_text(sql, name == set->texts.data ? "\"" : ",\"");
        write_quoted(sql, name, true);
        buffer_byte(sql, '"');
    }
    buffer_text(sql, "}'");
    sql->failed |= set->texts.failed;
}

void tierce__postgres_write_sets(struct buffer *sql, const char *text, const struct set *sets) {
    for (const char *mark; (mark = strchr(text, '$')); text = mark + 2) {
        buffer_append(sql, text, (size_t)(mark - text));
        write_array(sql, &sets[mark[1] - 'a']);
    }
    buffer_text(sql, text);
}
