/* Hands work to another thread, which watches `fd`. Posting allocates nothing, and cannot fail. */
#ifndef TIERCE_SERVER_MAILBOX_H
#define TIERCE_SERVER_MAILBOX_H

#include <pthread.h>

#include "base/list.h"

struct mail {
    struct list link;
    void (*deliver)(struct mail *mail);
};

struct worker_inbox {
    pthread_mutex_t lock;
    struct list mail;
    int fd;
};

int mailbox_open(struct worker_inbox *box);

/* Does nothing to a zeroed one. */
void mailbox_close(struct worker_inbox *box);

void mailbox_post(struct worker_inbox *box, struct mail *mail, void (*deliver)(struct mail *mail));

/* Delivers all that has been posted, in order. */
void mailbox_deliver(struct worker_inbox *box);

/* The same, as a libevent callback. */
void mailbox_on_event(int fd, short what, void *box);

#endif
