#include "sql/connect/crowding.h"

#include <stdio.h>

#define FIRST_PAUSE (10 * MILLISECOND)
#define LASTING_PAUSE (300 * MILLISECOND)
#define LONGEST_PAUSE (5 * SECOND)
#define LONGEST_PAUSE_WITH_NONE SECOND
#define REMEMBERED_FOR (60 * SECOND)

int64_t tierce__sql_crowding_dial_at(const struct crowding *crowding, size_t open, int64_t now) {
    if (now >= crowding->until)
        return now;
    if (crowding->dialing)
        return crowding->until;
    return crowding->refused_at +
           min_i64(crowding->pause, open ? LONGEST_PAUSE : LONGEST_PAUSE_WITH_NONE);
}

void tierce__sql_crowding_refused(struct crowding *crowding, int64_t dialed_at, int64_t now,
                                  const char *why) {
    if (now >= crowding->until || !crowding->pause)
        crowding->pause = FIRST_PAUSE;
    else if (dialed_at >= crowding->refused_at) /* attempts that ran together count as one */
        crowding->pause = min_i64(2 * crowding->pause, LONGEST_PAUSE);
    crowding->refused_at = now;
    crowding->until = now + REMEMBERED_FOR;
    snprintf(crowding->why, sizeof crowding->why, "%s", why);
}

bool tierce__sql_crowding_persists(const struct crowding *crowding) {
    return crowding->pause >= LASTING_PAUSE;
}
