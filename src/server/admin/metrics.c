/* /metrics: the library's, and those of the sidecar's own port. */
#include <inttypes.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "server/admin/following.h"
#include "server/admin/handlers.h"
#include "server/worker.h"

static void write_own(struct buffer *text, struct server *server) {
    const struct {
        const char *name, *type, *help;
        int64_t value;
    } rows[] = {
        {"uptime_seconds", "gauge", "The time since the sidecar started.",
         (clock_now() - server->started_at) / SECOND},
        {"commands_total", "counter", "Commands from clients.", (int64_t)workers_commands(server)},
        {"connections", "gauge", "Clients connected now.", server->connections},
        {"max_connections", "gauge", "The limit on clients.", server->max_connections},
        {"connections_refused_total", "counter", "Clients turned away at that limit.",
         server->connections_refused},
        {"connections_dropped_total", "counter", "Clients cut off for passing a limit.",
         server->connections_dropped},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        tierce__buffer_format(text,
                              "# HELP tierce_sidecar_%s %s\n# TYPE tierce_sidecar_%s %s\n"
                              "tierce_sidecar_%s %" PRId64 "\n",
                              rows[i].name, rows[i].help, rows[i].name, rows[i].type, rows[i].name,
                              rows[i].value);
}

static void write_refusals(struct buffer *text, struct server *server) {
    struct refused_names refused = refusals_read(&server->refusals);
    buffer_text(text, "# HELP tierce_sidecar_commands_refused_total Commands that the sidecar "
                      "does not have.\n# TYPE tierce_sidecar_commands_refused_total counter\n");
    for (size_t i = 0; i < refused.count; i++)
        tierce__buffer_format(text,
                              "tierce_sidecar_commands_refused_total{command=\"%s\"} %" PRId64 "\n",
                              refused.items[i].name, refused.items[i].times);
}

void serve_metrics(struct site *site, struct evhttp_request *request) {
    tierce_value library = {0};
    struct buffer text = {.failed = tierce_prometheus(site->cache, &library) != TIERCE_OK};
    buffer_append(&text, library.data, library.size);
    write_own(&text, site->server);
    write_feed_metrics(&text, &site->server->feeds);
    write_refusals(&text, site->server);
    if (text.failed)
        http_send_json(request, HTTP_SERVUNAVAIL, NULL);
    else
        http_send(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                  (struct bytes){text.data, text.size});
    tierce__buffer_free(&text);
    tierce_value_free(&library);
}
