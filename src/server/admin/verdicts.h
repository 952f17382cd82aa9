/* The verdicts of one diagnosis, as they are gathered. */
#ifndef TIERCE_SERVER_ADMIN_VERDICTS_H
#define TIERCE_SERVER_ADMIN_VERDICTS_H

#include "server/admin/figures.h"
#include "server/admin/survey.h"

enum part { REDIS, DATABASE, FEED, ANSWERS, MODE, PARTS };
enum { MOST_FINDINGS = 24, MOST_NOTES = 5, TITLE_SIZE = 256 };

struct verdict {
    enum health health;
    char title[TITLE_SIZE], detail[1024];
};

struct diagnosis {
    tierce *cache;
    const struct survey *survey;
    const tierce_snapshot *recent;
    double seconds;
    struct verdict parts[PARTS];            /* each one's worst */
    struct verdict findings[MOST_FINDINGS]; /* worst first */
    struct verdict notes[MOST_NOTES];       /* worth knowing, but perhaps as it should be */
    size_t count, note_count;
};

/* A healthy verdict counts only if the part has no other. */
void say(struct diagnosis *diagnosis, enum part part, enum health health, const char *title,
         const char *detail, ...) __attribute__((format(printf, 5, 6)));

static inline struct figure rate(const struct diagnosis *diagnosis, uint64_t count) {
    return figure_count((double)count / diagnosis->seconds);
}

static inline struct figure counted(uint64_t count) {
    return figure_count((double)count);
}

/* database.c */
void examine_database(struct diagnosis *diagnosis);
void examine_reloads(struct diagnosis *diagnosis);

#endif
