/* A write with its arguments checked, for the blocking and the async forms alike. */
#ifndef TIERCE_WRITE_PLAN_H
#define TIERCE_WRITE_PLAN_H

#include "runtime/cache.h"

enum write_kind {
    WRITE_KEY,
    WRITE_WHOLE_KEY,
    WRITE_TAG,
    WRITE_SPACE,
    WRITE_MODULE,
    WRITE_SET,
    WRITE_FLUSH
};

struct write_plan {
    enum write_kind kind;
    tierce *cache;
    tierce_space *space;
    struct bytes name, value;
    const tierce_set_options *options;
    int64_t timeout_ms;
    struct setting *setting; /* made by the check; the start takes it over */
};

int tierce__write_check(struct write_plan *plan);
void tierce__write_start(const struct write_plan *plan, struct call *call);

/* async.c */
int tierce__write_async(struct write_plan *plan, tierce_async *async);

#endif
