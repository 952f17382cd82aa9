/* /api/hot and /api/inspect: the two that show keys. */
#include <openssl/crypto.h>
#include <stdlib.h>

#include "base/error.h"
#include "server/admin/handlers.h"
#include "server/inspection.h"

enum { USUAL_TOP = 20, MOST_TOP = 1000, MOST_INSPECTIONS = 8 };

struct hot_list {
    const char *space;
    json_t *keys;
};

/* JSON holds only UTF-8, so any other key also goes as its bytes. */
static json_t *with_key(json_t *json, const struct key_text *key) {
    json_t *text = json_stringn(key->text, key->size);
    if (text)
        return json_with(json, "key", text);
    char hex[2 * sizeof key->text + 1];
    OPENSSL_buf2hexstr_ex(hex, sizeof hex, NULL, (const unsigned char *)key->text, key->size, 0);
    return json_with(json_with(json, "key", text_to_json(key->text, key->size)), "key_hex",
                     json_string(hex));
}

static void add_hot_key(tierce_id id, double reads_per_second, void *user) {
    struct hot_list *list = user;
    struct key_text key;
    key_for_clients(&key, list->space, (struct bytes){id.data, id.size});
    json_t *entry = json_pack("{so sf}", "space", json_of_text(list->space), "reads_per_second",
                              reads_per_second);
    list->keys = json_with_item(list->keys, with_key(entry, &key));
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
    int status;
    json_t *found;
    char error[ERROR_SIZE];
    size_t key_size;
    char key[];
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
    free(errand);
}

static void on_errand(struct mail *mail) {
    struct errand *errand = CONTAINER_OF(mail, struct errand, mail);
    errand->status =
        inspect(errand->site, (struct bytes){errand->key, errand->key_size}, &errand->found);
    snprintf(errand->error, sizeof errand->error, "%s", tierce_error());
    mailbox_post(&errand->site->mailbox, mail, on_return);
}

/* NULL if it has sent the refusal. */
static struct errand *read_errand(struct site *site, struct evhttp_request *request,
                                  const json_t *body) {
    const json_t *hex = json_object_get(body, "key_hex");
    const json_t *key = hex ? hex : json_object_get(body, "key");
    size_t size = json_string_length(key);
    struct errand *errand = malloc(sizeof *errand + size);
    if (!errand) {
        http_send_json(request, HTTP_SERVUNAVAIL, NULL);
        return NULL;
    }
    *errand = (struct errand){.site = site, .request = request, .key_size = size};
    if (!json_is_string(key) ||
        (hex && !OPENSSL_hexstr2buf_ex((unsigned char *)errand->key, size, &errand->key_size,
                                       json_string_value(hex), 0))) {
        http_fail(request, HTTP_BADREQUEST,
                  "expected {\"key\": \"order:detail:123\"}, or its bytes as key_hex");
        free(errand);
        return NULL;
    }
    if (!hex)
        memcpy(errand->key, json_string_value(key), size);
    return errand;
}

void serve_inspection(struct site *site, struct evhttp_request *request) {
    if (site->inspections == MOST_INSPECTIONS) {
        http_fail(request, HTTP_SERVUNAVAIL, "%d look-ups are waiting already", MOST_INSPECTIONS);
        return;
    }
    json_t *body = http_read_json(request);
    struct errand *errand = body ? read_errand(site, request, body) : NULL;
    json_decref(body);
    if (!errand)
        return;
    site->inspections++;
    mailbox_post(&site->server->mailbox, &errand->mail, on_errand);
}
