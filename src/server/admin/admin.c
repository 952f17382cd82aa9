#include "server/admin/admin.h"

#include <event2/event.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/error.h"
#include "base/thread.h"
#include "server/admin/gate.h"
#include "server/admin/handlers.h"

struct admin {
    struct site site;
    struct event_base *base;
    struct evhttp *http;
    struct gate *gate;
    struct event *on_mail, *on_second;
    struct mail stop;
    pthread_t thread;
    bool running;
};

static void on_second(int unused, short what, void *argument) {
    (void)unused, (void)what;
    struct site *site = argument;
    history_record(&site->history, site->cache);
}

static void on_stop(struct mail *mail) {
    event_base_loopbreak(CONTAINER_OF(mail, struct admin, stop)->base);
}

static void *run(void *base) {
    event_base_dispatch(base);
    return NULL;
}

static int open_loop(struct admin *admin) {
    struct site *site = &admin->site;
    if (!(admin->base = event_base_new()))
        return tierce__fail(TIERCE_ESYSTEM, "cannot make an event loop");
    admin->http = evhttp_new(admin->base);
    admin->on_mail = event_new(admin->base, site->mailbox.fd, EV_READ | EV_PERSIST,
                               mailbox_on_event, &site->mailbox);
    admin->on_second = event_new(admin->base, -1, EV_PERSIST, on_second, site);
    if (!admin->http || !admin->on_mail || !admin->on_second || event_add(admin->on_mail, NULL) ||
        event_add(admin->on_second, &(struct timeval){.tv_sec = 1}))
        return tierce__out_of_memory();
    evhttp_set_allowed_methods(admin->http, EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | EVHTTP_REQ_POST);
    evhttp_set_gencb(admin->http, route_request, site);
    return TIERCE_OK;
}

int admin_open(struct admin **opened, struct server *server) {
    const struct address_list *addresses = &server->config->admin.listen;
    if (!addresses->count)
        return TIERCE_OK;
    struct admin *admin = *opened = calloc(1, sizeof *admin);
    if (!admin)
        return tierce__out_of_memory();
    struct site *site = &admin->site;
    site->server = server;
    site->cache = server->backend.cache;
    gethostname(site->host_name, sizeof site->host_name - 1);
    uint64_t instance;
    evutil_secure_rng_get_bytes(&instance, sizeof instance);
    snprintf(site->instance, sizeof site->instance, "%016" PRIx64, instance);
    history_record(&site->history, site->cache);

    int result;
    if ((result = mailbox_open(&site->mailbox)) || (result = open_loop(admin)) ||
        (result = gate_open(&admin->gate, admin->base, admin->http, server->config)) ||
        (result = tierce__thread_start(&admin->thread, "tierce-admin", run, admin->base)))
        return result;
    admin->running = true;
    for (const struct address *each = addresses->items; each < addresses->items + addresses->count;
         each++)
        log_line(server->log, TIERCE_LOG_INFO, "the dashboard is at %s%s",
                 address_is_unix(each) ? "" : "http://", each->text);
    return TIERCE_OK;
}

void admin_drain(struct admin *admin) {
    if (admin)
        admin->site.draining = true;
}

void admin_close(struct admin *admin) {
    if (!admin)
        return;
    struct site *site = &admin->site;
    if (admin->running) {
        admin_drain(admin);
        mailbox_post(&site->mailbox, &admin->stop, on_stop);
        pthread_join(admin->thread, NULL);
        /* Inspections that are still on their way hold requests, which evhttp_free would free. */
        mailbox_deliver(&site->server->mailbox);
        mailbox_deliver(&site->mailbox);
    }
    if (admin->http)
        evhttp_free(admin->http);
    gate_close(admin->gate);
    if (admin->on_mail)
        event_free(admin->on_mail);
    if (admin->on_second)
        event_free(admin->on_second);
    if (admin->base)
        event_base_free(admin->base);
    mailbox_close(&site->mailbox);
    free(admin);
}
