/* Signed integers in the one decimal spelling that Redis takes for a number. */
#ifndef TIERCE_INTEGER_H
#define TIERCE_INTEGER_H

#include "base/buffer.h"
#include "base/bytes.h"

enum { INTEGER_SIZE = DECIMAL_SIZE + 1 };

/* No blank, plus sign or leading zero, and no "-0". */
static inline bool integer_read(struct bytes text, int64_t *number) {
    bool is_negative = text.size && text.data[0] == '-';
    int64_t sum = 0;
    if (text.size == is_negative || (text.data[is_negative] == '0' && text.size > 1))
        return false;
    for (size_t i = is_negative; i < text.size; i++) {
        int digit = text.data[i] - '0';
        if (digit < 0 || digit > 9 || __builtin_mul_overflow(sum, 10, &sum) ||
            __builtin_add_overflow(sum, is_negative ? -digit : digit, &sum))
            return false;
    }
    *number = sum;
    return true;
}

static inline struct bytes integer_write(char to[INTEGER_SIZE], int64_t number) {
    char *end = to + INTEGER_SIZE;
    char *start = decimal_before(end, number < 0 ? -(uint64_t)number : (uint64_t)number);
    if (number < 0)
        *--start = '-';
    return (struct bytes){start, (size_t)(end - start)};
}

#endif
