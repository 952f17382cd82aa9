/* The event loop, and how other threads get its attention. */
#include <errno.h>
#include <fcntl.h>
#include <openssl/ssl.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/error.h"
#include "net/connection.h"

enum { MOST_AT_ONCE = 16 };

static void on_signal(evutil_socket_t fd, short what, void *argument) {
    (void)what, (void)argument;
    eventfd_read(fd, &(eventfd_t){0}); /* a timerfd is read in the same way */
}

/* libevent ends the process if it cannot get its own three descriptors. */
static bool has_descriptors(int fd) {
    int copies[3];
    bool enough = true;
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        enough &= (copies[i] = fcntl(fd, F_DUPFD_CLOEXEC, 0)) >= 0;
    for (size_t i = 0; i < COUNT_OF(copies); i++)
        if (copies[i] >= 0)
            close(copies[i]);
    return enough;
}

int tierce__net_init(struct net *net, struct hub *hub) {
    net->hub = hub;
    net->alarm_at = NEVER;
    net->awake = true;
    list_init(&net->connections);
    net->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    net->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (net->wake_fd < 0 || net->alarm_fd < 0 || !has_descriptors(net->wake_fd))
        return tierce__fail(TIERCE_ESYSTEM, "cannot get a file descriptor: %s",
                            strerrordesc_np(errno));
    struct event_config *config = event_config_new();
    if (!config)
        return tierce__out_of_memory();
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
    net->base = event_base_new_with_config(config);
    event_config_free(config);
    if (!net->base)
        return tierce__out_of_memory();
    net->wake = event_new(net->base, net->wake_fd, EV_READ | EV_PERSIST, on_signal, NULL);
    net->alarm = event_new(net->base, net->alarm_fd, EV_READ | EV_PERSIST, on_signal, NULL);
    if (!net->wake || !net->alarm || event_add(net->wake, NULL) < 0 ||
        event_add(net->alarm, NULL) < 0)
        return tierce__out_of_memory();
    return TIERCE_OK;
}

void tierce__net_free(struct net *net) {
    for (struct list *node; (node = list_pop(&net->connections));)
        tierce__connection_free(CONTAINER_OF(node, struct connection, node));
    if (net->wake)
        event_free(net->wake);
    if (net->alarm)
        event_free(net->alarm);
    if (net->base)
        event_base_free(net->base);
    if (net->wake_fd >= 0)
        close(net->wake_fd);
    if (net->alarm_fd >= 0)
        close(net->alarm_fd);
    SSL_CTX_free(net->tls);
}

void tierce__net_wake(struct net *net) {
    eventfd_write(net->wake_fd, 1);
}

/* The alarm is never moved to a later time: ringing early costs only one idle turn. */
void tierce__net_look_by(struct net *net, int64_t time) {
    if (time >= net->alarm_at)
        return;
    net->alarm_at = time;
    timerfd_settime(net->alarm_fd, TFD_TIMER_ABSTIME,
                    &(struct itimerspec){.it_value = clock_timespec(time)}, NULL);
}

bool tierce__net_writes_soon(const struct net *net) {
    const struct list *writable = &net->hub->writable;
    for (const struct list *node = writable->next; node != writable; node = node->next)
        if (!link_expects_reply_soon(CONTAINER_OF(node, struct link, writable)))
            return false;
    return true;
}

bool tierce__net_plan(struct net *net) {
    const struct hub *hub = net->hub;
    tierce__net_look_by(net, timers_next(hub->timers));
    if (net->awake || (list_empty(&hub->changed) && tierce__net_writes_soon(net)))
        return false;
    net->awake = true;
    return true;
}

static bool take_change(struct net *net, struct link_change *change) {
    struct link *link = CONTAINER_OF(list_pop(&net->hub->changed), struct link, changed);
    if (!link->transport && link->state != LINK_IDLE &&
        !(link->transport = tierce__connection_new(net, link)))
        tierce__link_close(link, "out of memory");
    *change = (struct link_change){.connection = link->transport,
                                   .main_link = link->main_link ? link->main_link->transport : NULL,
                                   .endpoint = link->endpoint,
                                   .session = link->session,
                                   .connect = link->state == LINK_CONNECTING,
                                   .url = link->url,
                                   .lend = link->spare && link->state == LINK_READY};
    return change->connection;
}

void tierce__net_turn(struct net *net, void (*step)(struct net *net)) {
    struct hub *hub = net->hub;
    struct link_change changes[MOST_AT_ONCE];
    struct connection *writable[MOST_AT_ONCE];
    struct connection *contested[MOST_AT_ONCE];
    size_t change_count = 0;
    size_t contested_count = 0;

    net->enter(net);
    if (net->alarm_at <= hub->timers->now)
        net->alarm_at = NEVER;
    step(net);
    while (change_count < MOST_AT_ONCE && !list_empty(&hub->changed))
        change_count += take_change(net, &changes[change_count]);
    size_t writable_count = tierce__net_take_writable(net, writable, MOST_AT_ONCE);
    while (contested_count < MOST_AT_ONCE && !list_empty(&hub->writable))
        contested[contested_count++] =
            CONTAINER_OF(list_pop(&hub->writable), struct link, writable)->transport;
    net->awake = false;
    net->leave(net);

    for (size_t i = 0; i < writable_count; i++)
        tierce__connection_send(writable[i]);
    for (size_t i = 0; i < change_count; i++)
        tierce__connection_change(&changes[i]);
    for (size_t i = 0; i < contested_count; i++)
        tierce__connection_flush(contested[i]);
    event_base_loop(net->base, EVLOOP_ONCE);
}
