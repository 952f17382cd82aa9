/* SQL as words, literals and marks. Each operator's characters are tokens of their own. */
#ifndef TIERCE_SQL_TOKENS_H
#define TIERCE_SQL_TOKENS_H

#include "base/buffer.h"
#include "sql/syntax/dialect.h"

/* The end of the token, space or comment at `at`, or NULL if it is never closed. */
const char *tierce__sql_token_end(const char *at, enum dialect dialect, bool *blank);

/* Of a statement's parameters, without their colons. */
struct names {
    const char *const *texts;
    size_t count;
};

enum { NO_PARAMETER = -1 };

/* The index of the parameter that this text is, or NO_PARAMETER. */
int tierce__sql_parameter(struct names names, const char *text, size_t size);

struct token {
    const char *text;
    size_t size;
    size_t extent; /* 1, or for a bracket or a CASE all the tokens of its group */
    int parameter;
};

/* Whole groups, in a row. */
struct span {
    const struct token *begin, *end;
};

struct tokens {
    struct span all;
    struct buffer memory; /* to be freed, even after a failure */
};

/* The tokens point into `sql`. False if memory ran out. */
bool tierce__sql_tokenize(struct tokens *tokens, const char *sql, enum dialect dialect,
                          struct names names);

/* `words` are in lower case, with spaces between them. */
bool tierce__sql_token_is(const struct token *token, const char *words);

static inline const struct token *token_after(const struct token *token) {
    return token + token->extent;
}

static inline size_t span_size(struct span span) {
    return (size_t)(span.end - span.begin);
}

/* What stands between a group's brackets. */
static inline struct span span_inside(const struct token *group) {
    return (struct span){group + 1, group + (group->extent > 1 ? group->extent - 1 : 1)};
}

static inline bool span_starts_with(struct span span, const char *words) {
    return span_size(span) && tierce__sql_token_is(span.begin, words);
}

/* It must not be empty. */
static inline const char *span_text_end(struct span span) {
    return span.end[-1].text + span.end[-1].size;
}

/* Appends its text, with the spaces and comments in it. */
static inline void span_write(struct buffer *out, struct span span) {
    if (span_size(span))
        buffer_append(out, span.begin->text, (size_t)(span_text_end(span) - span.begin->text));
}

#endif
