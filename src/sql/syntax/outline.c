#include "sql/syntax/outline.h"

#include "base/bytes.h"
#include "base/list.h"
#include "sql/text.h"

static const char tail_words[] = "limit offset fetch for lock window union intersect except";

const struct token *tierce__sql_find_word(struct span span, const char *words) {
    bool in_between = false;
    const struct token *before = NULL;
    for (const struct token *at = span.begin; at < span.end; before = at, at = token_after(at)) {
        /* Here a word is a name, or part of IS DISTINCT FROM. */
        if (before && starts_word(*at->text) && tierce__sql_token_is(before, ". as distinct"))
            continue;
        if (in_between && tierce__sql_token_is(at, "and"))
            in_between = false;
        else if (tierce__sql_token_is(at, words))
            return at;
        in_between |= tierce__sql_token_is(at, "between");
    }
    return span.end;
}

struct span tierce__sql_split(struct span *rest, const char *words) {
    struct span part = {rest->begin, tierce__sql_find_word(*rest, words)};
    rest->begin = part.end + (part.end < rest->end);
    return part;
}

static struct span take_modifiers(struct span *rest) {
    const struct token *start = rest->begin;
    while (span_starts_with(*rest, "distinct all straight_join sql_no_cache"))
        rest->begin++;
    if (span_starts_with(*rest, "on") && span_size(*rest) > 1)
        rest->begin = token_after(rest->begin + 1);
    return (struct span){start, rest->begin};
}

bool tierce__sql_outline(struct outline *outline, struct span statement) {
    const struct token *select = tierce__sql_find_word(statement, "select");
    if (!span_starts_with(statement, "select with") || select == statement.end)
        return false;
    struct span rest = {select + 1, statement.end};
    outline->with = (struct span){statement.begin, select};
    outline->modifiers = take_modifiers(&rest);
    outline->tail = (struct span){tierce__sql_find_word(rest, tail_words), rest.end};
    rest.end = outline->tail.begin;
    const struct {
        const char *word;
        size_t size;
        struct span *clause;
    } backwards[] = {{"order", 2, &outline->order},
                     {"having", 1, &outline->having},
                     {"group", 2, &outline->group},
                     {"where", 1, &outline->where},
                     {"from", 1, &outline->from}};
    for (size_t i = 0; i < COUNT_OF(backwards); i++) {
        const struct token *word = tierce__sql_find_word(rest, backwards[i].word);
        /* WITHIN GROUP begins no clause. */
        while (word < rest.end && word > rest.begin && tierce__sql_token_is(word - 1, "within"))
            word = tierce__sql_find_word((struct span){word + 1, rest.end}, backwards[i].word);
        size_t left = (size_t)(rest.end - word);
        *backwards[i].clause =
            (struct span){left < backwards[i].size ? rest.end : word + backwards[i].size, rest.end};
        rest.end = word;
    }
    outline->items = rest;
    return true;
}

bool tierce__sql_is_subquery(const struct token *token) {
    return *token->text == '(' && span_starts_with(span_inside(token), "select with");
}

struct span tierce__sql_unwrap(struct span span) {
    while (span_starts_with(span, "(") && token_after(span.begin) == span.end &&
           !tierce__sql_is_subquery(span.begin))
        span = span_inside(span.begin);
    return span;
}

bool tierce__sql_contains(struct span span, const char *words) {
    for (const struct token *at = span.begin; at < span.end; at++)
        if (tierce__sql_token_is(at, words))
            return true;
    return false;
}

static bool is_quoted_name(const struct token *token) {
    return token->size > 2 && strchr("\"`[", *token->text);
}

static bool is_name(const struct token *token) {
    return is_quoted_name(token) ||
           (starts_word(*token->text) && !memchr(token->text, '\'', token->size));
}

bool tierce__sql_is_column(struct span expression) {
    size_t size = span_size(expression);
    for (size_t i = 0; i < size; i++)
        if (i % 2 ? *expression.begin[i].text != '.' : !is_name(&expression.begin[i]))
            return false;
    return size % 2;
}

static struct bytes unquoted(const struct token *token) {
    size_t quote = is_quoted_name(token);
    return (struct bytes){token->text + quote, token->size - 2 * quote};
}

static bool equal_but_for_case(struct bytes a, struct bytes b) {
    size_t i = 0;
    while (a.size == b.size && i < a.size && ascii_lower(a.data[i]) == ascii_lower(b.data[i]))
        i++;
    return a.size == b.size && i == a.size;
}

bool tierce__sql_same_name(const struct token *a, const struct token *b) {
    return equal_but_for_case(unquoted(a), unquoted(b));
}

bool tierce__sql_has_name(const struct token *token, const char *name) {
    return equal_but_for_case(unquoted(token), bytes_of(name));
}

/* In MySQL double quotes make a string, so case counts in whatever is quoted. */
static bool same_token(const struct token *a, const struct token *b) {
    if (is_name(a) && is_name(b) && !is_quoted_name(a) && !is_quoted_name(b))
        return tierce__sql_same_name(a, b);
    return is_name(a) == is_name(b) && bytes_equal(unquoted(a), unquoted(b));
}

bool tierce__sql_same_tokens(struct span a, struct span b) {
    size_t i = 0;
    while (span_size(a) == span_size(b) && i < span_size(a) && same_token(a.begin + i, b.begin + i))
        i++;
    return span_size(a) == span_size(b) && i == span_size(a);
}

static bool starts_with_table(struct span rest) {
    return span_size(rest) > 2 && is_name(rest.begin) && *rest.begin[1].text == '.' &&
           (span_size(rest) == 3 || !strchr("(.", *rest.begin[3].text));
}

/* Outside a subquery, a name without a table can mean only one column. */
bool tierce__sql_same_expression(struct span a, struct span b) {
    a = tierce__sql_unwrap(a);
    b = tierce__sql_unwrap(b);
    if (tierce__sql_contains(a, "select") || tierce__sql_item(a).is_star)
        return tierce__sql_same_tokens(a, b);
    for (; span_size(a) && span_size(b); a.begin++, b.begin++) {
        if (starts_with_table(a) != starts_with_table(b))
            *(starts_with_table(a) ? &a.begin : &b.begin) += 2;
        if (!same_token(a.begin, b.begin))
            return false;
    }
    return !span_size(a) && !span_size(b);
}

struct item tierce__sql_item(struct span entry) {
    size_t size = span_size(entry);
    if (!size || *entry.end[-1].text == '*')
        return (struct item){entry, NULL, size > 0};
    const struct token *last = entry.end - 1;
    if (size > 2 && tierce__sql_token_is(last - 1, "as"))
        return (struct item){{entry.begin, last - 1}, last, false};
    if (tierce__sql_is_column((struct span){entry.begin, last}) && is_name(last))
        return (struct item){{entry.begin, last}, last, false};
    return (struct item){entry, tierce__sql_is_column(entry) ? last : NULL, false};
}

size_t tierce__sql_item_count(struct span statement) {
    struct outline select;
    size_t count = 0;
    if (!tierce__sql_outline(&select, statement))
        return 0;
    for (; span_size(select.items); count++)
        if (tierce__sql_item(tierce__sql_split(&select.items, ",")).is_star)
            return 0;
    return count;
}
