/* The shared libtierce hides the function through which the helpers of base/ report errors. */
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"

void tierce__explain(const char *format, ...) {
    char text[ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tierce_error_set(TIERCE_ESYSTEM, text);
}
