/* What is wrong, in plain words. The dashboard and `tierce status` both show these. */
#ifndef TIERCE_SERVER_ADMIN_DIAGNOSIS_H
#define TIERCE_SERVER_ADMIN_DIAGNOSIS_H

#include <jansson.h>

#include "server/admin/history.h"
#include "server/admin/survey.h"

/* {summary, redis, answers, database, feed, findings, notes}. Each verdict is {health, title,
 * detail}, and the findings are a list of them, worst first. The notes are healthy ones that are
 * worth reading. `feed` is null unless a space is followed. `feeds` comes from describe_feeds. NULL
 * without memory. */
json_t *diagnosis_of(tierce *cache, const struct survey *survey, const struct span *recent,
                     const json_t *feeds);

#endif
