/* Every space and origin as it is now, with one word for its state. */
#ifndef TIERCE_SERVER_ADMIN_SURVEY_H
#define TIERCE_SERVER_ADMIN_SURVEY_H

#include "tierce.h"

enum health { HEALTHY, WARNING, FAILING };

/* Worst first. */
enum condition {
    CONDITION_UNREACHABLE, /* the origin's own breaker is open */
    CONDITION_FAILING,     /* the space's is */
    CONDITION_LAPSED,
    CONDITION_NOT_TRIED, /* it was failing when the mode stopped its loads */
    CONDITION_ERRORS,
    CONDITION_SLOW,
    CONDITION_OVERLOADED,
    CONDITION_AT_LIMIT,
    CONDITION_OK
};

struct surveyed_origin {
    const char *name;
    tierce_snapshot stats;
    enum condition condition;
    bool has_spaces, has_loader; /* without a loader, clients fill those */
    bool is_down;
};

struct surveyed_space {
    const char *name;
    tierce_snapshot stats;
    tierce_space_info info;
    struct surveyed_origin *origin;
    enum condition condition;
};

struct survey {
    struct surveyed_space *spaces; /* worst first, and then by name */
    struct surveyed_origin *origins;
    size_t space_count, origin_count;
};

/* Unless it `shows_keys`, it has no id, and only the cause of an error. False without memory. Free
 * it in any case. */
bool survey_take(struct survey *survey, tierce *cache, tierce_mode mode, bool shows_keys);
void survey_free(struct survey *survey);

const char *condition_name(enum condition condition);
enum health condition_health(enum condition condition);
const char *health_name(enum health health);

#endif
