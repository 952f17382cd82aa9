#include "sql/syntax/count.h"

#include <errno.h>
#include <stdlib.h>

#include "base/bytes.h"

struct reader {
    struct count *count;
    unsigned integer_parts;
    int depth;
};

static bool add_step(struct count *count, char action, int64_t number) {
    if (count->size == MOST_STEPS)
        return false;
    count->steps[count->size++] = (struct step){action, number};
    return true;
}

static bool read_sum(struct reader *reader, struct span *rest);

static bool read_factor(struct reader *reader, struct span *rest) {
    if (!span_size(*rest))
        return false;
    const struct token *token = rest->begin;
    rest->begin = token_after(token);
    if (*token->text == '(') {
        struct span inside = span_inside(token);
        return reader->depth++ < MOST_STEPS && read_sum(reader, &inside) && !span_size(inside);
    }
    if (token->parameter != NO_PARAMETER) {
        reader->count->parts |= 1U << token->parameter;
        return (reader->integer_parts >> token->parameter & 1) &&
               add_step(reader->count, ':', token->parameter);
    }
    uint64_t number;
    return bytes_to_number((struct bytes){token->text, token->size}, &number) &&
           add_step(reader->count, '#', (int64_t)number);
}

static bool read_product(struct reader *reader, struct span *rest) {
    bool valid = read_factor(reader, rest);
    while (valid && span_starts_with(*rest, "*")) {
        rest->begin++;
        valid = read_factor(reader, rest) && add_step(reader->count, '*', 0);
    }
    return valid;
}

static bool read_sum(struct reader *reader, struct span *rest) {
    bool valid = read_product(reader, rest);
    while (valid && span_starts_with(*rest, "+ -")) {
        char sign = *rest->begin++->text;
        valid = read_product(reader, rest) && add_step(reader->count, sign, 0);
    }
    return valid;
}

bool tierce__sql_count_read(struct count *count, const struct token *word, struct span *rest,
                            unsigned integer_parts) {
    static const char enders[] = ") , limit offset row rows fetch for lock union intersect except";
    *count = (struct count){0};
    struct span after = *rest;
    if (!read_sum(&(struct reader){count, integer_parts, 0}, &after) ||
        (span_size(after) && !span_starts_with(after, enders)))
        return false;
    /* MySQL and SQLite also write LIMIT offset, limit. */
    count->is_offset = tierce__sql_token_is(word, "offset") || span_starts_with(after, ",");
    *rest = after;
    return true;
}

bool tierce__sql_count_value(const struct count *count, const tierce_id *parts, int64_t *value) {
    int64_t stack[MOST_STEPS] = {0};
    size_t size = 0;
    bool overflow = false;
    for (const struct step *step = count->steps; step < count->steps + count->size; step++) {
        if (step->action == '#') {
            stack[size++] = step->number;
        } else if (step->action == ':') {
            errno = 0;
            stack[size++] = strtoll(parts[step->number].data, NULL, 10);
            overflow |= errno == ERANGE;
        } else if (size >= 2) {
            int64_t right = stack[--size];
            int64_t *left = &stack[size - 1];
            overflow |= step->action == '*'   ? __builtin_mul_overflow(*left, right, left)
                        : step->action == '+' ? __builtin_add_overflow(*left, right, left)
                                              : __builtin_sub_overflow(*left, right, left);
        }
    }
    *value = stack[0];
    return !overflow && *value >= 0;
}
