#include "server/mailbox.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/error.h"
#include "tierce.h"

int mailbox_open(struct worker_inbox *box) {
    if ((box->fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) < 0)
        return tierce__fail(TIERCE_ESYSTEM, "cannot open an eventfd: %s", strerror(errno));
    pthread_mutex_init(&box->lock, NULL);
    list_init(&box->mail);
    return TIERCE_OK;
}

void mailbox_close(struct worker_inbox *box) {
    if (!list_linked(&box->mail))
        return;
    pthread_mutex_destroy(&box->lock);
    close(box->fd);
}

void mailbox_post(struct worker_inbox *box, struct mail *mail, void (*deliver)(struct mail *mail)) {
    assert(!list_linked(&mail->link));
    mail->deliver = deliver;
    pthread_mutex_lock(&box->lock);
    /* Under the lock: once it has the mail, the owner may close the box. */
    if (list_empty(&box->mail))
        eventfd_write(box->fd, 1);
    list_append(&box->mail, &mail->link);
    pthread_mutex_unlock(&box->lock);
}

void mailbox_deliver(struct worker_inbox *box) {
    struct list taken;
    eventfd_t count;
    pthread_mutex_lock(&box->lock);
    eventfd_read(box->fd, &count);
    list_take(&taken, &box->mail);
    pthread_mutex_unlock(&box->lock);
    for (struct list *link; (link = list_pop(&taken));) {
        struct mail *mail = CONTAINER_OF(link, struct mail, link);
        mail->deliver(mail);
    }
}

void mailbox_on_event(int fd, short what, void *box) {
    (void)fd, (void)what;
    mailbox_deliver(box);
}
