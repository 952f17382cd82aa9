/* The admin port's paths, and what each needs. */
#include "base/error.h"
#include "server/admin/access.h"
#include "server/admin/handlers.h"

static void serve_health(struct site *site, struct evhttp_request *request) {
    (void)site;
    http_send(request, HTTP_OK, "text/plain", bytes_of("ok\n"));
}

/* Redis and the origins have no say: a sidecar that is taken out of service for their fault takes
 * its L1 along, just when that is needed most. */
static void serve_readiness(struct site *site, struct evhttp_request *request) {
    bool ready = !site->draining;
    http_send(request, ready ? HTTP_OK : HTTP_SERVUNAVAIL, "text/plain",
              bytes_of(ready ? "ready\n" : "stopping\n"));
}

static const struct path {
    const char *text;
    bool is_post;
    enum access access;
    handler *serve;
} paths[] = {
    {"/healthz", false, ACCESS_OPEN, serve_health},
    {"/readyz", false, ACCESS_OPEN, serve_readiness},
    {"/metrics", false, ACCESS_FIGURES, serve_metrics},
    {"/api/status", false, ACCESS_FIGURES, serve_status},
    {"/api/history", false, ACCESS_FIGURES, serve_history},
    {"/api/hot", false, ACCESS_OPERATOR, serve_hot_keys},
    {"/api/inspect", true, ACCESS_OPERATOR, serve_inspection},
    {"/api/mode", true, ACCESS_OPERATOR, serve_mode},
};

void route_request(struct evhttp_request *request, void *argument) {
    struct site *site = argument;
    const char *text = evhttp_uri_get_path(evhttp_request_get_evhttp_uri(request));
    text = text ? text : "";
    bool is_post = evhttp_request_get_command(request) == EVHTTP_REQ_POST;
    const struct path *path = NULL;
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (strcmp(paths[i].text, text) == 0)
            path = &paths[i];
    if (!path) {
        if (is_post || !serve_dashboard(request, text))
            http_fail(request, HTTP_NOTFOUND, "there is no %s",
                      tierce__quote(text, strlen(text)).text);
    } else if (path->is_post != is_post) {
        http_add_header(request, "Allow", path->is_post ? "POST" : "GET, HEAD");
        http_fail(request, HTTP_BADMETHOD, "%s takes %s", text, path->is_post ? "POST" : "GET");
    } else if (access_granted(request, path->access, &site->server->config->admin,
                              site->host_name)) {
        path->serve(site, request);
    }
}
