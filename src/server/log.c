#include "server/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/error.h"
#include "server/json.h"
#include "server/text.h"

enum { QUIET_SECONDS = 10 };

void log_line(const struct log *log, tierce_log_level level, const char *format, ...) {
    static const char *const levels[] = {"info", "warning", "error"};
    char message[1024];
    va_list arguments;
    va_start(arguments, format);
    text_format_line(message, sizeof message, format, arguments);
    va_end(arguments);

    struct timespec now = clock_timespec(clock_read(CLOCK_REALTIME));
    struct tm parts;
    char time[48];
    size_t used = strftime(time, sizeof time, "%FT%T", gmtime_r(&now.tv_sec, &parts));
    snprintf(time + used, sizeof time - used, ".%03dZ", (int)(now.tv_nsec / MILLISECOND));

    if (!log->json) {
        fprintf(stderr, "%s %s: %s\n", time, levels[level], message);
        return;
    }
    json_t *entry = json_pack("{ss ss so}", "time", time, "level", levels[level], "message",
                              json_of_text(message));
    char line[3 * sizeof message + 128];
    size_t size = entry ? json_dumpb(entry, line, sizeof line, JSON_COMPACT) : 0;
    if (size && size <= sizeof line)
        fprintf(stderr, "%.*s\n", (int)size, line);
    json_decref(entry);
}

void log_complaint(struct complaints *complaints, const char *format, ...) {
    int64_t now = clock_now();
    if (now < complaints->quiet_until)
        return;
    complaints->quiet_until = now + QUIET_SECONDS * SECOND;
    char message[ERROR_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_line(complaints->log, TIERCE_LOG_WARNING, "%s", message);
}

void log_from_cache(tierce_log_level level, const char *line, void *log) {
    log_line(log, level, "%s", line);
}
