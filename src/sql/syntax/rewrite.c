#include "sql/syntax/rewrite.h"

#include "sql/fail.h"
#include "sql/text.h"

static bool starts_word(char c) {
    return (ascii_lower(c) >= 'a' && ascii_lower(c) <= 'z') || c == '_' || (c & 0x80);
}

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

/* In PostgreSQL `?` is an operator, and a colon in brackets may make a slice. */
static bool is_parameter(const char *token, enum dialect dialect, bool in_brackets) {
    if (*token == ':')
        return starts_word(token[1]) && !in_brackets;
    if (dialect == DIALECT_POSTGRES)
        return *token == '$' && is_digit(token[1]);
    return *token == '?' || (dialect == DIALECT_SQLITE && (*token == '$' || *token == '@'));
}

static void write_placeholders(struct buffer *out, enum dialect dialect, size_t width) {
    if (out->size && out->data[out->size - 1] != ' ' && dialect == DIALECT_POSTGRES)
        buffer_byte(out, ' '); /* a dollar would continue a word */
    for (size_t i = 0; i < width; i++) {
        if (i)
            buffer_byte(out, ',');
        buffer_byte(out, dialect == DIALECT_POSTGRES ? '$' : '?');
        if (dialect != DIALECT_MYSQL)
            buffer_decimal(out, i + 1);
    }
}

int tierce__sql_rewrite(struct buffer *out, enum dialect dialect, const char *sql,
                        const char *parameter, size_t width) {
    bool used = false;
    bool ended = false;
    bool empty = true;
    int brackets = 0;
    for (const char *at = sql, *end; *at; at = end) {
        end = is_space(*at) ? at + 1 : comment_end(at, dialect);
        bool blank = end != at;
        if (!blank)
            end = token_end(at, dialect);
        if (!end)
            return tierce__sql_fail(TIERCE_EINVAL, "the quote or comment at %s is never closed",
                                    sql_quote(at).text);
        size_t size = (size_t)(end - at);
        if (*at == ';' || (ended && blank)) {
            ended = true;
        } else if (ended) {
            return tierce__sql_fail(TIERCE_EINVAL, "a second statement begins at %s",
                                    sql_quote(at).text);
        } else if (parameter && size == strlen(parameter) && memcmp(at, parameter, size) == 0) {
            write_placeholders(out, dialect, width);
            used = true;
        } else if (is_parameter(at, dialect, brackets > 0)) {
            return tierce__sql_fail(TIERCE_EINVAL, "unknown parameter %s; it takes %s",
                                    tierce__quote(at, size).text, parameter ? parameter : "none");
        } else {
            buffer_append(out, at, size);
            brackets += size == 1 ? (*at == '[') - (*at == ']') : 0;
            empty = empty && blank;
        }
    }
    if (empty && !used)
        return tierce__sql_fail(TIERCE_EINVAL, "it is empty");
    if (parameter && !used)
        return tierce__sql_fail(TIERCE_EINVAL, "it must use %s, outside quotes and comments",
                                parameter);
    buffer_byte(out, '\0');
    return out->failed ? sql_out_of_memory() : TIERCE_OK;
}
