#include "server/admin/figures.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

__attribute__((format(printf, 1, 2))) static struct figure figure_of(const char *format, ...) {
    struct figure figure;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(figure.text, sizeof figure.text, format, arguments);
    va_end(arguments);
    return figure;
}

struct figure figure_count(double count) {
    long long whole = llround(count);
    if (whole >= 1000) {
        long long thousands = whole / 1000;
        return figure_of("%s,%03lld", figure_count((double)thousands).text, whole % 1000);
    }
    return count < 10 ? figure_of("%g", round(count * 10) / 10) : figure_of("%lld", whole);
}

struct figure figure_share(double part, double whole) {
    double percent = whole > 0 ? 100 * fmin(part / whole, 1) : 0;
    if (percent > 0 && percent < 0.1)
        return figure_of("<0.1%%");
    if (percent > 99.9 && percent < 100)
        return figure_of(">99.9%%");
    return figure_of("%g%%", round(percent * 10) / 10);
}

static struct figure pair_of(long long large, const char *unit, long long rest, const char *small) {
    return rest ? figure_of("%lld %s %lld %s", large, unit, rest, small)
                : figure_of("%lld %s", large, unit);
}

struct figure figure_time(double ms) {
    long long seconds = llround(ms / 1000);
    if (ms < 10)
        return figure_of("%.2g ms", ms);
    if (ms < 1000)
        return figure_of("%.0f ms", ms);
    if (seconds < 60)
        return figure_of("%s s", figure_count(ms / 1000).text);
    if (seconds < 3600)
        return pair_of(seconds / 60, "min", seconds % 60, "s");
    if (seconds < 86400)
        return pair_of(seconds / 3600, "h", seconds / 60 % 60, "min");
    return pair_of(seconds / 86400, "d", seconds / 3600 % 24, "h");
}

struct figure figure_size(double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; bytes >= 1024 && unit < 3; unit++)
        bytes /= 1024;
    return figure_of("%s %s", figure_count(bytes).text, units[unit]);
}
