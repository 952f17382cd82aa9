/* A call is one request of a user: a read, a write, a flush. Each kind's struct begins with this
 * one. It ends in a mailbox, where a blocking function or an async queue waits for it. */
#ifndef TIERCE_CALL_H
#define TIERCE_CALL_H

#include "core/shared/core.h"

struct mailbox {
    struct list ended;
    size_t open;
    bool asleep; /* set by the owner; cleared as the mailbox joins `core->woken` */
    bool eager;  /* wake for each call, not only for the last or for a load */
    bool woken;  /* it is in that list */
    struct mailbox *next_woken;
    struct spare *borrowed; /* a connection whose request the owner must send and read */
    int64_t borrowed_until; /* the latest, if large values hold the reply up */
};

void tierce__mailbox_wake(struct core *core, struct mailbox *mailbox); /* if it is asleep */

struct call {
    struct list node;
    struct timer timer;
    struct mailbox *mailbox;
    struct core *core;
    void (*on_end)(struct call *call, int result); /* may be NULL */
    bool ended;
    int result;
    char error[ERROR_SIZE]; /* last, since only its start is cleared; also why a write is queued */
};

/* `size` is that of the struct that begins with the call. */
static inline void call_init(struct call *call, size_t size, struct mailbox *mailbox) {
    memset(call, 0, offsetof(struct call, error) + 1);
    memset(call + 1, 0, size - sizeof *call);
    call->mailbox = mailbox;
}

/* False if the call has ended already, because the cache or the space is closed. */
bool tierce__call_begin(struct call *call, struct core *core, const tierce_space *space);

/* Puts it at the end of a list of waiting calls, for at most this long. */
void tierce__call_wait(struct call *call, struct list *list, int64_t timeout,
                       void (*on_timeout)(struct timer *timer));

void tierce__call_end(struct call *call, int result);
COLD void tierce__call_fail(struct call *call, int result, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Ends a call that has not ended, with TIERCE_ECANCELED. */
void tierce__cancel(struct call *call);

static inline struct call *call_at(const struct list *node) {
    return CONTAINER_OF(node, struct call, node);
}

static inline struct call *call_of_timer(const struct timer *timer) {
    return CONTAINER_OF(timer, struct call, timer);
}

#endif
