/* Reading requests and sending replies. */
#ifndef TIERCE_SERVER_ADMIN_HTTP_H
#define TIERCE_SERVER_ADMIN_HTTP_H

#include <event2/http.h>
#include <event2/keyvalq_struct.h>

#include "server/json.h"
#include "server/text.h"

enum {
    STATUS_UNAUTHORIZED = 401,
    STATUS_FORBIDDEN = 403,
    STATUS_UNSUPPORTED_TYPE = 415,
};

/* NULL if the request has none. */
const char *http_header(struct evhttp_request *request, const char *name);

/* These two send the error themselves, and return false or NULL. On success the caller frees the
 * result, with evhttp_clear_headers or json_decref. */
bool http_read_query(struct evhttp_request *request, struct evkeyvalq *query);
json_t *http_read_json(struct evhttp_request *request);

void http_add_header(struct evhttp_request *request, const char *name, const char *value);
void http_send(struct evhttp_request *request, int status, const char *type, struct bytes body);

/* Frees the value. NULL stands for a lack of memory. */
void http_send_json(struct evhttp_request *request, int status, json_t *json);

/* Sends {"error": message}. */
void http_fail(struct evhttp_request *request, int status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

#endif
