/* /api/hot and /api/inspect: the two that show keys. */
#include <stdlib.h>

#include "base/error.h"
#include "server/admin/handlers.h"
#include "server/inspection.h"

enum { USUAL_TOP = 20, MOST_TOP = 1000, MOST_INSPECTIONS = 8 };

struct hot_list {
    const char *space;
    json_t *keys;
};

static void add_hot_key(tierce_id id, double reads_per_second, void *user) {
    struct hot_list *list = user;
    struct key_text key;
    key_for_clients(&key, list->space, (struct bytes){id.data, id.size});
    list->keys =
        json_with_item(list->keys, json_pack("{so so sf}", "space", json_of_text(list->space),
                                             "key", text_to_json(key.text, key.size),
                                             "reads_per_second", reads_per_second));
}

static void send_hot_keys(struct site *site, struct evhttp_request *request, const char *only,
                          size_t top) {
    struct hot_list list = {.keys = json_array()};
    bool short_of_memory = false;
    tierce_space *space;
    for (size_t i = 0; (space = tierce_space_at(site->cache, i)); i++) {
        if (only && strcmp(only, tierce_space_name(space)) != 0)
            continue;
        list.space = tierce_space_name(space);
        short_of_memory |= tierce_hot_keys(space, top, add_hot_key, &list) == TIERCE_ENOMEM;
    }
    if (only && !list.space)
        http_fail(request, HTTP_NOTFOUND, "no space is named %s",
                  tierce__quote(only, strlen(only)).text);
    else
        http_send_json(request, HTTP_OK,
                       short_of_memory
                           ? NULL
                           : json_pack("{ss sO}", "instance", site->instance, "keys", list.keys));
    json_decref(list.keys);
}

void serve_hot_keys(struct site *site, struct evhttp_request *request) {
    struct evkeyvalq query;
    if (!http_read_query(request, &query))
        return;
    const char *text = evhttp_find_header(&query, "top");
    int64_t top = USUAL_TOP;
    if (text && !bytes_to_range(bytes_of(text), 1, MOST_TOP, &top))
        http_fail(request, HTTP_BADREQUEST, "top takes a number from 1 to %d", MOST_TOP);
    else
        send_hot_keys(site, request, evhttp_find_header(&query, "space"), (size_t)top);
    evhttp_clear_headers(&query);
}

/* An inspection waits for Redis and needs the current spaces, so the main thread makes it. */
struct errand {
    struct mail mail;
    struct site *site;
    struct evhttp_request *request;
    json_t *body;
    int status;
    json_t *found;
    char error[ERROR_SIZE];
};

static int inspect(const struct site *site, struct bytes key, json_t **found) {
    struct bytes id;
    tierce_sql_id room;
    if (site->draining)
        return tierce__fail(HTTP_SERVUNAVAIL, "the sidecar is stopping");
    const struct served_space *route = catalog_find(site->server->current.catalog, NULL, key, &id);
    if (!route)
        return tierce__fail(HTTP_NOTFOUND, "%s is in no space",
                            tierce__quote(key.data, key.size).text);
    if (!route_normalize(route, &id, &room))
        return tierce__fail(HTTP_BADREQUEST, "%s does not end in an id of %s",
                            tierce__quote(key.data, key.size).text, route->name.data);
    *found = inspection_of(site->cache, route->space, id);
    return *found ? HTTP_OK : HTTP_SERVUNAVAIL;
}

static void on_return(struct mail *mail) {
    struct errand *errand = CONTAINER_OF(mail, struct errand, mail);
    errand->site->inspections--;
    if (errand->found)
        http_send_json(errand->request, HTTP_OK, errand->found);
    else
        http_fail(errand->request, errand->status, "%s", errand->error);
    json_decref(errand->body);
    free(errand);
}

static void on_errand(struct mail *mail) {
    struct errand *errand = CONTAINER_OF(mail, struct errand, mail);
    const json_t *key = json_object_get(errand->body, "key");
    errand->status =
        inspect(errand->site, (struct bytes){json_string_value(key), json_string_length(key)},
                &errand->found);
    snprintf(errand->error, sizeof errand->error, "%s", tierce_error());
    mailbox_post(&errand->site->mailbox, mail, on_return);
}

void serve_inspection(struct site *site, struct evhttp_request *request) {
    json_t *body = http_read_json(request);
    if (!body)
        return;
    struct errand *errand = NULL;
    if (!json_is_string(json_object_get(body, "key")))
        http_fail(request, HTTP_BADREQUEST, "expected {\"key\": \"order:detail:123\"}");
    else if (site->inspections == MOST_INSPECTIONS)
        http_fail(request, HTTP_SERVUNAVAIL, "%d look-ups are waiting already", MOST_INSPECTIONS);
    else if (!(errand = malloc(sizeof *errand)))
        http_send_json(request, HTTP_SERVUNAVAIL, NULL);
    if (!errand) {
        json_decref(body);
        return;
    }
    *errand = (struct errand){.site = site, .request = request, .body = body};
    site->inspections++;
    mailbox_post(&site->server->mailbox, &errand->mail, on_errand);
}
