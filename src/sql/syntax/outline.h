/* The clauses of a SELECT, and the expressions in them. This is no full parser: what it does not
 * recognise is just unlike everything else. */
#ifndef TIERCE_SQL_OUTLINE_H
#define TIERCE_SQL_OUTLINE_H

#include "sql/syntax/tokens.h"

/* Each is without its keyword, except the first and the last, and may be empty. */
struct outline {
    struct span with, modifiers, items, from, where, group, having, order;
    struct span tail; /* from LIMIT, UNION or the like to the end */
};

/* False if it is no SELECT. */
bool tierce__sql_outline(struct outline *outline, struct span statement);

/* The first of these words outside any group, or the span's end. */
const struct token *tierce__sql_find_word(struct span span, const char *words);

/* Takes what stands before the first such word off `rest`, and the word too. */
struct span tierce__sql_split(struct span *rest, const char *words);

/* Without the brackets around the whole of it, unless they hold a SELECT. */
struct span tierce__sql_unwrap(struct span span);

bool tierce__sql_is_subquery(const struct token *token);

/* At any depth. */
bool tierce__sql_contains(struct span span, const char *words);

static inline int first_parameter(struct span span) {
    for (const struct token *at = span.begin; at < span.end; at++)
        if (at->parameter != NO_PARAMETER)
            return at->parameter;
    return NO_PARAMETER;
}

static inline bool has_ids(struct span span) {
    return first_parameter(span) != NO_PARAMETER;
}

/* Whether it is a column's name, with or without its table's. */
bool tierce__sql_is_column(struct span expression);

/* Both ignore quotes and case. */
bool tierce__sql_same_name(const struct token *a, const struct token *b);
bool tierce__sql_has_name(const struct token *token, const char *name);

bool tierce__sql_same_tokens(struct span a, struct span b);
bool tierce__sql_same_expression(struct span a, struct span b);

/* One entry of a select list. */
struct item {
    struct span expression;
    const struct token *name; /* its alias or its column, or NULL */
    bool is_star;
};

struct item tierce__sql_item(struct span entry);

/* How many columns a statement selects, or 0 if its text does not say. */
size_t tierce__sql_item_count(struct span statement);

#endif
