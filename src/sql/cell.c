#include "sql/cell.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/buffer.h"
#include "sql/text.h"

/* Writes sign and digits, the last `decimals` of them after a point. */
static void set_fixed(struct cell *cell, bool negative, uint64_t digits, int decimals) {
    char *end = cell->scratch + sizeof cell->scratch;
    char *start = end;
    for (int i = 0; i < decimals; i++, digits /= 10)
        *--start = (char)('0' + digits % 10);
    if (decimals)
        *--start = '.';
    start = decimal_before(start, digits);
    if (negative)
        *--start = '-';
    cell_set(cell, CELL_LITERAL, start, (size_t)(end - start));
}

void tierce__sql_cell_unsigned(struct cell *cell, uint64_t number) {
    set_fixed(cell, false, number, 0);
}

void tierce__sql_cell_integer(struct cell *cell, int64_t number) {
    set_fixed(cell, number < 0, number < 0 ? -(uint64_t)number : (uint64_t)number, 0);
}

/* Most stored numbers have a few decimals, and need neither printf nor strtod. */
static bool set_short_real(struct cell *cell, double number) {
    double size = fabs(number);
    double scale = 1;
    for (int decimals = 0; decimals <= 18 && size * scale < 1e15; decimals++) {
        uint64_t digits = (uint64_t)llrint(size * scale);
        if ((double)digits / scale == size) {
            set_fixed(cell, number < 0, digits, decimals);
            return true;
        }
        scale *= 10;
    }
    return false;
}

/* Asking for the "C" locale allocates nothing, so it cannot fail. */
static locale_t enter_c_locale(void) {
    return uselocale(newlocale(LC_ALL_MASK, "C", NULL));
}

static void leave_c_locale(locale_t previous) {
    freelocale(uselocale(previous));
}

void tierce__sql_cell_real(struct cell *cell, double number, bool single) {
    if (!isfinite(number)) {
        const char *name = isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity";
        cell_set(cell, CELL_TEXT, name, strlen(name));
        return;
    }
    if (!single && set_short_real(cell, number))
        return;
    locale_t previous = enter_c_locale();
    double read_back = 0;
    for (int digits = single ? 6 : 15; digits <= 17; digits++) {
        int size = snprintf(cell->scratch, sizeof cell->scratch, "%.*g", digits, number);
        cell_set(cell, CELL_LITERAL, cell->scratch, (size_t)size);
        read_back = strtod(cell->scratch, NULL);
        if (single ? (float)read_back == (float)number : read_back == number)
            break;
    }
    leave_c_locale(previous);
    if (single)
        tierce__sql_cell_real(cell, read_back, false);
}

void tierce__sql_cell_real_text(struct cell *cell, const char *text) {
    locale_t previous = enter_c_locale();
    double number = strtod(text, NULL);
    leave_c_locale(previous);
    tierce__sql_cell_real(cell, number, false);
}

void tierce__sql_cell_decimal(struct cell *cell, int scale) {
    bool plain = cell->kind == CELL_LITERAL && !memchr(cell->data, 'e', cell->size);
    cell->kind = CELL_TEXT;
    if (!plain || scale <= 0)
        return;
    char *text = memmove(cell->scratch, cell->data, cell->size);
    char *end = text + cell->size;
    char *point = memchr(text, '.', cell->size);
    if (!point) {
        point = end++;
        *point = '.';
    }
    while (end - point <= scale && end < text + sizeof cell->scratch)
        *end++ = '0';
    cell_set(cell, CELL_TEXT, text, (size_t)(end - text));
}

struct reader {
    const char *at, *end;
    bool failed;
};

static bool skip(struct reader *reader, char expected) {
    bool found = reader->at < reader->end && *reader->at == expected;
    reader->at += found;
    return found;
}

/* Exactly `digits` digits, after `separator` unless that is NUL. */
static int read_field(struct reader *reader, char separator, int digits, int least, int most) {
    if (separator && !skip(reader, separator))
        reader->failed = true;
    int number = 0;
    for (; digits && reader->at < reader->end && is_digit(*reader->at); digits--)
        number = number * 10 + (*reader->at++ - '0');
    if (digits || number < least || number > most)
        reader->failed = true;
    return number;
}

static int read_offset_minutes(struct reader *reader) {
    skip(reader, ' ');
    int sign = skip(reader, '+') ? 1 : skip(reader, '-') ? -1 : 0;
    if (!sign) {
        skip(reader, 'Z');
        return 0;
    }
    int minutes = 60 * read_field(reader, 0, 2, 0, 23);
    if (skip(reader, ':') || reader->at < reader->end)
        minutes += read_field(reader, 0, 2, 0, 59);
    return sign * minutes;
}

static char *write_field(char *at, int number, int digits, char after) {
    for (int i = digits; i-- > 0; number /= 10)
        at[i] = (char)('0' + number % 10);
    at[digits] = after;
    return at + digits + 1;
}

/* `fraction` starts at its point. */
static size_t without_zeros(const char *fraction, size_t size) {
    while (size > 1 && fraction[size - 1] == '0')
        size--;
    return size > 1 ? size : 0;
}

void tierce__sql_cell_timestamp(struct cell *cell, const char *text, size_t size) {
    enum { LONGEST_FRACTION = 32 };
    cell_set(cell, CELL_TEXT, text, size);
    struct reader reader = {cell->data, cell->data + size, false};
    struct tm time = {0};
    time.tm_year = read_field(&reader, 0, 4, 1, 9999) - 1900;
    time.tm_mon = read_field(&reader, '-', 2, 1, 12) - 1;
    time.tm_mday = read_field(&reader, '-', 2, 1, 31);
    if (skip(&reader, ' ') || skip(&reader, 'T')) {
        time.tm_hour = read_field(&reader, 0, 2, 0, 23);
        time.tm_min = read_field(&reader, ':', 2, 0, 59);
        if (skip(&reader, ':'))
            time.tm_sec = read_field(&reader, 0, 2, 0, 60);
    }
    const char *fraction = reader.at;
    if (skip(&reader, '.'))
        while (reader.at < reader.end && is_digit(*reader.at))
            reader.at++;
    size_t fraction_size = without_zeros(fraction, (size_t)(reader.at - fraction));
    int offset = read_offset_minutes(&reader);
    if (reader.failed || reader.at != reader.end || fraction_size > LONGEST_FRACTION)
        return;
    if (offset) {
        time.tm_min -= offset;
        timegm(&time);
        if (time.tm_year + 1900 > 9999)
            return;
    }

    char *at = write_field(cell->scratch, time.tm_year + 1900, 4, '-');
    at = write_field(at, time.tm_mon + 1, 2, '-');
    at = write_field(at, time.tm_mday, 2, 'T');
    at = write_field(at, time.tm_hour, 2, ':');
    at = write_field(at, time.tm_min, 2, ':');
    at = write_field(at, time.tm_sec, 2, 0) - 1;
    at = mempcpy(at, fraction, fraction_size);
    *at++ = 'Z';
    cell_set(cell, CELL_TEXT, cell->scratch, (size_t)(at - cell->scratch));
}

void tierce__sql_cell_time(struct cell *cell, const char *text, size_t size) {
    cell_set(cell, CELL_TEXT, text, size);
    size_t whole = size;
    while (whole && is_digit(text[whole - 1]))
        whole--;
    if (whole-- && text[whole] == '.')
        cell->size = whole + without_zeros(text + whole, size - whole);
}
