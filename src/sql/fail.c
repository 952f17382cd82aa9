#include "sql/fail.h"

#include <stdarg.h>
#include <stdio.h>

int tierce__sql_fail(int result, const char *format, ...) {
    char text[ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    /* Servers' messages run over several lines. */
    size_t size = 0;
    for (const char *at = text; *at; at++) {
        if ((unsigned char)*at > ' ')
            text[size++] = *at;
        else if (size && text[size - 1] != ' ')
            text[size++] = ' ';
    }
    if (size && text[size - 1] == ' ')
        size--;
    text[size] = '\0';
    return tierce_error_set(result, text);
}

struct cause tierce__sql_cause(void) {
    struct cause cause;
    snprintf(cause.text, sizeof cause.text, "%s", tierce_error());
    return cause;
}
