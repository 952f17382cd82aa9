#include "drill/show.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"

enum { LINE_WIDTH = 76 };

struct shown show_count(uint64_t count) {
    char digits[DECIMAL_SIZE];
    const char *end = digits + sizeof digits;
    struct shown shown = {""};
    char *out = shown.text;
    for (const char *at = decimal_before(digits + sizeof digits, count); at < end; at++) {
        if (out > shown.text && (end - at) % 3 == 0)
            *out++ = ',';
        *out++ = *at;
    }
    return shown;
}

struct shown show_time(int64_t time) {
    static const char *const units[] = {"ns", "us", "ms", "s"};
    double size = (double)time;
    int unit = 0;
    for (; size >= 999.5 && unit < 3; unit++)
        size /= 1000;
    int decimals = unit == 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2;
    struct shown shown;
    snprintf(shown.text, sizeof shown.text, "%.*f %s", decimals, size, units[unit]);
    return shown;
}

void show_heading(const char *text) {
    bool bold = isatty(STDOUT_FILENO) && !getenv("NO_COLOR");
    printf("\n%s%s%s\n\n", bold ? "\033[1m" : "", text, bold ? "\033[0m" : "");
}

void show_paragraph(const char *text) {
    while (*text) {
        size_t size = strlen(text);
        const char *space = size > LINE_WIDTH ? memrchr(text, ' ', LINE_WIDTH + 1) : NULL;
        if (space)
            size = (size_t)(space - text);
        printf("  %.*s\n", (int)size, text);
        text += size + (space != NULL);
    }
}
