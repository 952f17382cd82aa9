#include "sql/syntax/tokens.h"

#include <stdlib.h>

#include "sql/text.h"

static const char *word_end(const char *at, bool dollars) {
    while (starts_word(*at) || is_digit(*at) || (dollars && *at == '$'))
        at++;
    return at;
}

/* These return the end of what starts at `at`, or NULL if it is never closed. */

static const char *quote_end(const char *at, char close, bool backslashes) {
    for (at++; *at; at++) {
        if ((backslashes && *at == '\\' && at[1]) || (*at == close && at[1] == close))
            at++;
        else if (*at == close)
            return at + 1;
    }
    return NULL;
}

/* `at` itself if no comment starts there. */
static const char *comment_end(const char *at, enum dialect dialect) {
    bool dashes = at[0] == '-' && at[1] == '-';
    if (dialect == DIALECT_MYSQL ? *at == '#' || (dashes && (!at[2] || is_space(at[2]))) : dashes)
        return strchrnul(at, '\n');
    if (at[0] != '/' || at[1] != '*')
        return at;
    int depth = 1;
    for (at += 2; *at; at++) {
        if (at[0] == '*' && at[1] == '/') {
            if (--depth == 0)
                return at + 2;
            at++;
        } else if (at[0] == '/' && at[1] == '*' && dialect == DIALECT_POSTGRES) {
            depth++;
            at++;
        }
    }
    return NULL;
}

static const char *token_end(const char *at, enum dialect dialect) {
    bool postgres = dialect == DIALECT_POSTGRES;
    if (*at == '\'' || *at == '"')
        return quote_end(at, *at, dialect == DIALECT_MYSQL);
    if (*at == '`' && !postgres)
        return quote_end(at, '`', false);
    if (*at == '[' && dialect == DIALECT_SQLITE)
        return quote_end(at, ']', false);
    if (postgres && ascii_lower(*at) == 'e' && at[1] == '\'')
        return quote_end(at + 1, '\'', true);
    if (postgres && *at == '$' && !is_digit(at[1]) && *word_end(at + 1, false) == '$') {
        size_t size = (size_t)(word_end(at + 1, false) + 1 - at);
        const char *close = memmem(at + size, strlen(at + size), at, size);
        return close ? close + size : NULL;
    }
    if (at[0] == ':' && at[1] == ':')
        return at + 2;
    if (strchr(":@$?", *at) || starts_word(*at) || is_digit(*at))
        return word_end(at + 1, true);
    return at + 1;
}

const char *tierce__sql_token_end(const char *at, enum dialect dialect, bool *blank) {
    const char *end = is_space(*at) ? at + 1 : comment_end(at, dialect);
    *blank = end != at;
    return *blank ? end : token_end(at, dialect);
}

bool tierce__sql_token_is(const struct token *token, const char *words) {
    while (*words) {
        size_t size = strcspn(words, " ");
        size_t i = 0;
        while (size == token->size && i < size && ascii_lower(token->text[i]) == words[i])
            i++;
        if (i == size)
            return true;
        words += size + (words[size] == ' ');
    }
    return false;
}

/* A group that is never closed runs to the end. While it is open, its extent leads to the group
 * around it. */
static void measure_groups(struct token *tokens, size_t count) {
    size_t open = 0; /* the innermost one's index, plus one */
    for (size_t i = 0; i < count || open; i++) {
        bool is_name = i < count && i && *tokens[i - 1].text == '.';
        if (i < count && !is_name && tierce__sql_token_is(&tokens[i], "( [ case")) {
            tokens[i].extent = open;
            open = i + 1;
        } else if (open) {
            struct token *opener = &tokens[open - 1];
            const char *closer = opener->size > 1 ? "end" : ") ]";
            if (i < count && (is_name || !tierce__sql_token_is(&tokens[i], closer)))
                continue;
            size_t around = opener->extent;
            opener->extent = (i < count ? i + 1 : count) - (open - 1);
            open = around;
        }
    }
}

int tierce__sql_parameter(struct names names, const char *text, size_t size) {
    for (size_t i = 0; *text == ':' && i < names.count; i++)
        if (strlen(names.texts[i]) == size - 1 && memcmp(names.texts[i], text + 1, size - 1) == 0)
            return (int)i;
    return NO_PARAMETER;
}

bool tierce__sql_tokenize(struct tokens *tokens, const char *sql, enum dialect dialect,
                          struct names names) {
    struct buffer *memory = &tokens->memory;
    *memory = (struct buffer){0};
    buffer_reserve(memory, sizeof(struct token));
    for (const char *at = sql, *end; *at && *at != ';'; at = end) {
        bool blank;
        if (!(end = tierce__sql_token_end(at, dialect, &blank)))
            break;
        size_t size = (size_t)(end - at);
        struct token token = {at, size, 1, tierce__sql_parameter(names, at, size)};
        if (!blank)
            buffer_append(memory, &token, sizeof token);
    }
    if (memory->failed)
        return false;
    struct token *first = (struct token *)memory->data;
    size_t count = memory->size / sizeof *first;
    measure_groups(first, count);
    tokens->all = (struct span){first, first + count};
    return true;
}
