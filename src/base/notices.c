#include "base/notices.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/bytes.h"

enum { MOST_BYTES = 64 * 1024 }; /* a stuck log callback loses lines, not memory */

void tierce__notice(struct notices *notices, tierce_log_level level, const char *format, ...) {
    if (!notices->wanted || notices->lines.size > MOST_BYTES)
        return;
    char line[640] = {(char)level};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + 1, sizeof line - 1, format, arguments);
    va_end(arguments);
    make_one_line(line + 1);
    buffer_append(&notices->lines, line, strlen(line + 1) + 2);
    notices->lines.failed = false;
}
