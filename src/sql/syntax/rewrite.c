#include "sql/syntax/rewrite.h"

#include "sql/fail.h"
#include "sql/text.h"

/* In PostgreSQL `?` is an operator, and a colon in brackets may make a slice. */
static bool is_parameter(const char *token, enum dialect dialect, bool in_brackets) {
    if (*token == ':')
        return starts_word(token[1]) && !in_brackets;
    if (dialect == DIALECT_POSTGRES)
        return *token == '$' && is_digit(token[1]);
    return *token == '?' || (dialect == DIALECT_SQLITE && (*token == '$' || *token == '@'));
}

static void write_placeholder(struct rewritten *out, enum dialect dialect, size_t index) {
    buffer_byte(&out->sql, dialect == DIALECT_POSTGRES ? '$' : '?');
    if (dialect != DIALECT_MYSQL)
        buffer_decimal(&out->sql, index + 1);
    buffer_append(&out->order, &(uint16_t){(uint16_t)index}, sizeof(uint16_t));
}

static void write_list(struct rewritten *out, enum dialect dialect,
                       const struct parameters *parameters) {
    size_t arity = parameters->arity;
    for (size_t id = 0; id < parameters->width; id++) {
        if (parameters->row)
            tierce__buffer_format(&out->sql, "%s(%s) = ", id ? " OR " : "", parameters->row);
        else
            buffer_text(&out->sql, id ? "," : "");
        for (size_t i = 0; i < arity; i++) {
            buffer_text(&out->sql, i ? "," : arity > 1 ? "(" : "");
            write_placeholder(out, dialect, id * arity + i);
        }
        buffer_text(&out->sql, arity > 1 ? ")" : "");
    }
}

static void write_parameter(struct rewritten *out, enum dialect dialect,
                            const struct parameters *parameters, int index) {
    struct buffer *sql = &out->sql;
    if (sql->size && sql->data[sql->size - 1] != ' ' && dialect == DIALECT_POSTGRES)
        buffer_byte(sql, ' '); /* a dollar would continue a word */
    if (parameters->width > 1)
        write_list(out, dialect, parameters);
    else
        write_placeholder(out, dialect, (size_t)index);
    out->used |= 1U << index;
}

static int refuse_parameter(const char *token, size_t size, struct names names) {
    struct buffer known = {0};
    for (size_t i = 0; i < names.count; i++)
        tierce__buffer_format(&known, "%s:%s", i ? ", " : "", names.texts[i]);
    int result = known.failed ? sql_out_of_memory()
                              : tierce__sql_fail(TIERCE_EINVAL, "unknown parameter %s; it takes %s",
                                                 tierce__quote(token, size).text,
                                                 known.data ? known.data : "none");
    tierce__buffer_free(&known);
    return result;
}

int tierce__sql_rewrite(struct rewritten *out, enum dialect dialect, const char *sql,
                        const struct parameters *parameters) {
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
        int parameter = tierce__sql_parameter(parameters->names, at, size);
        if (*at == ';' || (ended && blank)) {
            ended = true;
        } else if (ended) {
            return tierce__sql_fail(TIERCE_EINVAL, "a second statement begins at %s",
                                    sql_quote(at).text);
        } else if (parameter != NO_PARAMETER) {
            write_parameter(out, dialect, parameters, parameter);
        } else if (is_parameter(at, dialect, brackets > 0)) {
            return refuse_parameter(at, size, parameters->names);
        } else {
            buffer_append(&out->sql, at, size);
            brackets += size == 1 ? (*at == '[') - (*at == ']') : 0;
            empty = empty && blank;
        }
    }
    if (empty && !out->used)
        return tierce__sql_fail(TIERCE_EINVAL, "it is empty");
    buffer_byte(&out->sql, '\0');
    return out->sql.failed || out->order.failed ? sql_out_of_memory() : TIERCE_OK;
}

void tierce__sql_rewritten_free(struct rewritten *rewritten) {
    tierce__buffer_free(&rewritten->sql);
    tierce__buffer_free(&rewritten->order);
}

int tierce__sql_check_text(enum dialect dialect, const char *sql, struct names names) {
    struct rewritten out = {0};
    int result =
        tierce__sql_rewrite(&out, dialect, sql, &(struct parameters){names, 1, names.count, NULL});
    for (size_t i = 0; i < names.count && result == TIERCE_OK; i++)
        if (!(out.used >> i & 1))
            result = tierce__sql_fail(TIERCE_EINVAL, "it must use :%s, outside quotes and comments",
                                      names.texts[i]);
    tierce__sql_rewritten_free(&out);
    return result;
}
