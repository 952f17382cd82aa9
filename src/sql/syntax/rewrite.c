#include "sql/syntax/rewrite.h"

#include "sql/fail.h"
#include "sql/syntax/tokens.h"
#include "sql/text.h"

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
        bool blank;
        end = tierce__sql_token_end(at, dialect, &blank);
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
