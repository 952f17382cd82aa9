#include "server/admin/mode.h"

#include "base/error.h"
#include "server/admin/handlers.h"

int mode_request_parse(struct mode_request *request, const char *name, const char *duration) {
    *request = (struct mode_request){0};
    while (tierce_mode_name(request->mode) && strcmp(tierce_mode_name(request->mode), name) != 0)
        request->mode++;
    if (!tierce_mode_name(request->mode))
        return tierce__fail(TIERCE_EINVAL,
                            "%s is not a mode: use normal, degraded, cache-only or bypass",
                            tierce__quote(name, strlen(name)).text);
    if (!duration)
        return TIERCE_OK;
    if (tierce_parse_duration(duration, &request->for_ms))
        return TIERCE_EINVAL;
    if (request->for_ms < 1 || request->for_ms > TIERCE_MAX_TTL_MS)
        return tierce__fail(TIERCE_EINVAL, "a mode lasts from 1 ms to 365 days");
    return TIERCE_OK;
}

static int read_request(struct mode_request *wanted, json_t *body) {
    const char *name;
    const char *duration = NULL;
    size_t name_size;
    size_t duration_size = 0;
    json_error_t error;
    if (json_unpack_ex(body, &error, JSON_STRICT, "{ss% s?s%}", "mode", &name, &name_size, "for",
                       &duration, &duration_size))
        return tierce__fail(TIERCE_EINVAL, "expected {\"mode\": \"bypass\", \"for\": \"15m\"}: %s",
                            error.text);
    if (strlen(name) < name_size || (duration && strlen(duration) < duration_size))
        return tierce__fail(TIERCE_EINVAL, "the mode or its duration has a NUL in it");
    return mode_request_parse(wanted, name, duration);
}

static void set_mode(struct site *site, struct evhttp_request *request,
                     const struct mode_request *wanted) {
    char *peer = NULL;
    uint16_t port;
    evhttp_connection_get_peer(evhttp_request_get_connection(request), &peer, &port);
    log_line(site->server->log, TIERCE_LOG_INFO, "%s asks for the mode %s",
             peer ? peer : "a client", tierce_mode_name(wanted->mode));
    if (state_set_mode(site->server->state, wanted->mode, wanted->for_ms)) {
        log_line(site->server->log, TIERCE_LOG_ERROR, "%s", tierce_error());
        http_fail(request, HTTP_INTERNAL, "%s", tierce_error());
        return;
    }
    tierce_snapshot stats = moment_now(site->cache).stats;
    http_send_json(request, HTTP_OK,
                   json_pack("{ss ss sI}", "instance", site->instance, "mode",
                             tierce_mode_name((tierce_mode)stats.mode), "mode_left_ms",
                             (json_int_t)stats.mode_left_ms));
}

void serve_mode(struct site *site, struct evhttp_request *request) {
    json_t *body = http_read_json(request);
    if (!body)
        return;
    struct mode_request wanted = {0};
    if (read_request(&wanted, body))
        http_fail(request, HTTP_BADREQUEST, "%s", tierce_error());
    else
        set_mode(site, request, &wanted);
    json_decref(body);
}
