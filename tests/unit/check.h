/* cmocka, with the headers that it needs first. */
#ifndef TIERCE_CHECK_H
#define TIERCE_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "tierce.h"

#define TEST(name) static void name(void **state __attribute__((unused)))

static inline void assert_error_says(const char *words) {
    if (!strstr(tierce_error(), words))
        fail_msg("\"%s\" does not say \"%s\"", tierce_error(), words);
}

#endif
