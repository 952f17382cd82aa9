#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/list.h"
#include "tierce.h"

static _Thread_local char message[ERROR_SIZE];

#define RESULT_ROW(name, number, text) {number, #name, text},
static const struct result_row {
    int number;
    const char *name, *text;
} results[] = {TIERCE_RESULTS(RESULT_ROW)};

static struct result_row find_result(int result) {
    for (size_t i = 0; i < COUNT_OF(results); i++)
        if (results[i].number == result)
            return results[i];
    return (struct result_row){result, "UNKNOWN", "unknown result"};
}

const char *tierce_result_name(int result) {
    return find_result(result).name;
}

const char *tierce_result_text(int result) {
    return find_result(result).text;
}

const char *tierce_error(void) {
    return message;
}

void tierce__explain(const char *format, ...) {
    char text[ERROR_SIZE]; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

int tierce_error_set(int result, const char *why) {
    return tierce__fail(result, "%s", why);
}
