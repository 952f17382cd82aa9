/* The number after LIMIT or OFFSET: whole numbers and integer parts, with + - * and brackets. */
#ifndef TIERCE_SQL_COUNT_H
#define TIERCE_SQL_COUNT_H

#include "sql/syntax/tokens.h"
#include "tierce.h"

enum { MOST_STEPS = 15 };

/* From {0} it has no steps, and stands for a clause that is not there. */
struct count {
    struct step {
        char action; /* '#' pushes the number, ':' that part; an operator takes the last two */
        int64_t number;
    } steps[MOST_STEPS];
    size_t size;
    unsigned parts; /* a bit for each that it uses */
    bool is_offset;
};

/* Takes a count off `rest`, if that begins with one that uses only `integer_parts`. `word` is the
 * LIMIT, OFFSET or comma before it. */
bool tierce__sql_count_read(struct count *count, const struct token *word, struct span *rest,
                            unsigned integer_parts);

/* False if it is negative or too large. Each part is followed by a NUL. */
bool tierce__sql_count_value(const struct count *count, const tierce_id *parts, int64_t *value);

#endif
