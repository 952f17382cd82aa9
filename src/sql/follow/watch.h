/* What the feed's thread shows to the others, and how they stop it. */
#ifndef TIERCE_SQL_WATCH_H
#define TIERCE_SQL_WATCH_H

#include "sql/follow/brief.h"

struct watch {
    const struct brief *brief;
    tierce_sql_feed_info draft; /* the thread's own */
    int stop_fd;                /* readable once it is to stop */
    atomic_bool is_stopping;

    pthread_mutex_t lock; /* guards the rest */
    pthread_cond_t settled;
    bool is_settled; /* the feed has run, or is known not to */
    tierce_sql_feed_info shown;
};

int tierce__watch_init(struct watch *watch, const struct brief *brief);
void tierce__watch_free(struct watch *watch);

/* ---- On the feed's thread ---- */

void tierce__watch_log(const struct watch *watch, tierce_log_level level, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Logs it if it is new. "" says that all is well. */
void tierce__watch_problem(struct watch *watch, const char *problem);

/* Makes the draft what the others see. */
void tierce__watch_show(struct watch *watch, bool is_settled);

/* Until one of the two is readable, which may be -1. True if the first is. */
bool tierce__watch_sleep(const struct watch *watch, int first_fd, int second_fd, int64_t duration);

/* ---- On the others ---- */

void tierce__watch_await_settled(struct watch *watch, int64_t duration);
void tierce__watch_read(struct watch *watch, tierce_sql_feed_info *info);
void tierce__watch_stop(struct watch *watch);

#endif
