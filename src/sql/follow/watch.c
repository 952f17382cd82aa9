#include "sql/follow/watch.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/bytes.h"
#include "sql/fail.h"

int tierce__watch_init(struct watch *watch, const struct brief *brief) {
    *watch = (struct watch){.brief = brief,
                            .stop_fd = eventfd(0, EFD_CLOEXEC),
                            .lock = PTHREAD_MUTEX_INITIALIZER,
                            .settled = PTHREAD_COND_INITIALIZER};
    return watch->stop_fd < 0
               ? tierce__sql_fail(TIERCE_ESYSTEM, "cannot make a descriptor for the feed: %m")
               : TIERCE_OK;
}

void tierce__watch_free(struct watch *watch) {
    if (watch->stop_fd >= 0)
        close(watch->stop_fd);
}

void tierce__watch_log(const struct watch *watch, tierce_log_level level, const char *format, ...) {
    const struct brief *brief = watch->brief;
    if (!brief->log)
        return;
    char line[1024];
    int start = snprintf(line, sizeof line, "the feed of %s ", brief->origin);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + start, sizeof line - (size_t)start, format, arguments);
    va_end(arguments);
    make_one_line(line);
    brief->log(level, line, brief->log_user);
}

void tierce__watch_problem(struct watch *watch, const char *problem) {
    char *known = watch->draft.problem;
    if (!strncmp(known, problem, sizeof watch->draft.problem - 1))
        return;
    snprintf(known, sizeof watch->draft.problem, "%s", problem);
    make_one_line(known);
    if (*known)
        tierce__watch_log(watch, TIERCE_LOG_ERROR, "has a problem: %s", known);
    tierce__watch_show(watch, *known);
}

void tierce__watch_show(struct watch *watch, bool is_settled) {
    pthread_mutex_lock(&watch->lock);
    watch->shown = watch->draft;
    if (is_settled && !watch->is_settled)
        pthread_cond_broadcast(&watch->settled);
    watch->is_settled |= is_settled;
    pthread_mutex_unlock(&watch->lock);
}

bool tierce__watch_sleep(const struct watch *watch, int first_fd, int second_fd, int64_t duration) {
    struct pollfd watched[] = {
        {first_fd, POLLIN, 0}, {second_fd, POLLIN, 0}, {watch->stop_fd, POLLIN, 0}};
    struct timespec longest = clock_timespec(max_i64(duration, 0));
    return ppoll(watched, COUNT_OF(watched), &longest, NULL) > 0 && watched[0].revents;
}

void tierce__watch_await_settled(struct watch *watch, int64_t duration) {
    struct timespec until = clock_timespec(clock_now() + duration);
    pthread_mutex_lock(&watch->lock);
    while (!watch->is_settled &&
           !pthread_cond_clockwait(&watch->settled, &watch->lock, CLOCK_MONOTONIC, &until))
        continue;
    pthread_mutex_unlock(&watch->lock);
}

void tierce__watch_read(struct watch *watch, tierce_sql_feed_info *info) {
    pthread_mutex_lock(&watch->lock);
    *info = watch->shown;
    pthread_mutex_unlock(&watch->lock);
}

void tierce__watch_stop(struct watch *watch) {
    watch->is_stopping = true;
    eventfd_write(watch->stop_fd, 1);
}
