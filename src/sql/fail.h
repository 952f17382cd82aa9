/* Errors, reported through tierce_error. */
#ifndef TIERCE_SQL_FAIL_H
#define TIERCE_SQL_FAIL_H

#include <string.h>

#include "base/error.h"
#include "tierce.h"

/* Sets this thread's message, on one line, and returns `result`. */
int tierce__sql_fail(int result, const char *format, ...) __attribute__((format(printf, 2, 3)));

static inline int sql_out_of_memory(void) {
    tierce_error_set(TIERCE_ENOMEM, tierce_result_text(TIERCE_ENOMEM));
    return TIERCE_ENOMEM;
}

struct cause {
    char text[ERROR_SIZE];
};

/* A copy of this thread's message, which completing a load may replace. */
struct cause tierce__sql_cause(void);

static inline struct quoted sql_quote(const char *text) {
    return tierce__quote(text, strlen(text));
}

#endif
