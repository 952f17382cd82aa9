#include "base/timers.h"

#include <stddef.h>

#include "base/compiler.h"

static void place(struct timer **from, struct timer *timer) {
    *from = timer;
    if (timer)
        timer->from = from;
}

/* Joins two heaps; the caller sets the sibling and `from` of the result. */
static struct timer *meld(struct timer *a, struct timer *b) {
    if (!a || !b)
        return a ? a : b;
    struct timer *parent = b->at < a->at ? b : a;
    struct timer *child = parent == a ? b : a;
    place(&child->sibling, parent->child);
    place(&parent->child, child);
    return parent;
}

NOINLINE static struct timer *meld_siblings(struct timer *next) {
    struct timer *pairs = NULL;
    while (next) {
        struct timer *a = next;
        struct timer *b = a->sibling;
        next = b ? b->sibling : NULL;
        struct timer *pair = meld(a, b);
        pair->sibling = pairs;
        pairs = pair;
    }
    struct timer *all = NULL;
    while (pairs) {
        struct timer *pair = pairs;
        pairs = pair->sibling;
        all = meld(all, pair);
    }
    return all;
}

void tierce__timer_stop(struct timer *timer) {
    if (!timer->from)
        return;
    struct timer *heir = timer->child ? meld_siblings(timer->child) : NULL;
    if (heir)
        place(&heir->sibling, timer->sibling);
    place(timer->from, heir ? heir : timer->sibling);
    timer->child = timer->sibling = NULL;
    timer->from = NULL;
}

void tierce__timer_set(struct timers *timers, struct timer *timer, int64_t at) {
    tierce__timer_stop(timer);
    timer->at = at;
    struct timer *first = meld(timers->first, timer);
    first->sibling = NULL;
    place(&timers->first, first);
}

void tierce__timers_run(struct timers *timers) {
    while (timers->first && timers->first->at <= timers->now) {
        struct timer *timer = timers->first;
        tierce__timer_stop(timer);
        if (timer->fire)
            timer->fire(timer);
    }
}
