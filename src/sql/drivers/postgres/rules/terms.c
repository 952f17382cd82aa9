#include "sql/drivers/postgres/rules/terms.h"

#include "sql/drivers/postgres/rules/explain.h"
#include "sql/text.h"

struct name tierce__postgres_name(const struct token *token) {
    struct name name = {""};
    bool is_quoted = *token->text == '"';
    if (!is_quoted && (!starts_word(*token->text) || memchr(token->text, '\'', token->size)))
        return name;
    size_t size = 0;
    for (size_t i = is_quoted; i < token->size - is_quoted && size + 1 < sizeof name.text; i++) {
        name.text[size++] = is_quoted ? token->text[i] : ascii_lower(token->text[i]);
        i += token->text[i] == '"';
    }
    return name;
}

static bool is_group(struct span span) {
    return span_starts_with(span, "(") && token_after(span.begin) == span.end;
}

static struct span unwrap(struct span span) {
    while (is_group(span))
        span = span_inside(span.begin);
    return span;
}

/* The first such word outside brackets, or the span's end. */
static const struct token *find(struct span span, const char *words) {
    const struct token *at = span.begin;
    while (at < span.end && !tierce__sql_token_is(at, words))
        at = token_after(at);
    return at;
}

static bool is_call_of(struct span span, const char *function) {
    return span_size(span) > 2 && span_starts_with(span, function) &&
           is_group((struct span){span.begin + 1, span.end});
}

static int parameter_in(struct span call) {
    struct bytes prefix = bytes_of("'" PARAMETER_SETTING);
    if (!is_call_of(call, "current_setting"))
        return NO_PARAMETER;
    struct bytes literal = {call.begin[2].text, call.begin[2].size - 1};
    int64_t index = NO_PARAMETER;
    if (bytes_start_with(literal, prefix))
        bytes_to_range(bytes_after(literal, prefix.size), 0, MOST_PARAMETERS - 1, &index);
    return (int)index;
}

bool tierce__postgres_side(struct span text, struct side *side) {
    *side = (struct side){.parameter = NO_PARAMETER};
    for (text = unwrap(text); span_starts_with(text, "(");) {
        /* What follows the cast is taken for its type, and then known to nobody. */
        const struct token *cast = token_after(text.begin);
        if (text.end - cast < 2 || !tierce__sql_token_is(cast, "::") ||
            side->cast_count == MOST_CASTS)
            return false;
        side->casts[side->cast_count++] =
            (struct bytes){cast[1].text, (size_t)(span_text_end(text) - cast[1].text)};
        text = unwrap((struct span){text.begin, cast});
    }
    bool has_alias = span_size(text) == 3 && tierce__sql_token_is(text.begin + 1, ".");
    if (has_alias)
        side->alias = tierce__postgres_name(text.begin);
    if ((has_alias && *side->alias.text) || span_size(text) == 1)
        side->column = tierce__postgres_name(text.end - 1);
    else
        side->parameter = parameter_in(text);
    return *side->column.text || side->parameter != NO_PARAMETER;
}

static void add_equality(struct span term, bool is_spelling_test, struct buffer *equalities) {
    const struct token *sign = find(term, "=");
    /* Without a space on each side it is part of another operator. */
    if (sign == term.begin || sign == term.end || sign->text[-1] != ' ' || sign->text[1] != ' ')
        return;
    struct span left = {term.begin, sign}, right = {sign + 1, term.end};
    struct equality equality = {.is_spelling_test = is_spelling_test};
    if (is_spelling_test && is_call_of(left, "lower") && is_call_of(right, "lower")) {
        equality.is_folded = true;
        left.begin++;
        right.begin++;
    }
    if (tierce__postgres_side(left, &equality.sides[0]) &&
        tierce__postgres_side(right, &equality.sides[1]))
        buffer_append(equalities, &equality, sizeof equality);
}

void tierce__postgres_equalities(struct span condition, struct buffer *equalities) {
    condition = unwrap(condition);
    const struct token *either = find(condition, "or");
    if (either != condition.end) {
        struct span rest = {either + 1, condition.end};
        if (is_group(rest) && span_starts_with(unwrap(rest), "pg_typeof"))
            add_equality(unwrap((struct span){condition.begin, either}), true, equalities);
    } else if (find(condition, "and") == condition.end) {
        add_equality(condition, false, equalities);
    } else {
        for (struct span rest = condition; rest.begin < rest.end;) {
            const struct token *end = find(rest, "and");
            tierce__postgres_equalities((struct span){rest.begin, end}, equalities);
            rest.begin = end + (end < rest.end);
        }
    }
}
