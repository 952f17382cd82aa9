#include "server/admin/http.h"

#include <event2/buffer.h>
#include <stdarg.h>
#include <stdlib.h>
#include <strings.h>

#include "base/list.h"

const char *http_header(struct evhttp_request *request, const char *name) {
    return evhttp_find_header(evhttp_request_get_input_headers(request), name);
}

bool http_read_query(struct evhttp_request *request, struct evkeyvalq *query) {
    const char *text = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    if (evhttp_parse_query_str(text ? text : "", query) == 0)
        return true;
    http_fail(request, HTTP_BADREQUEST, "the query is not name=value&name=value");
    return false;
}

json_t *http_read_json(struct evhttp_request *request) {
    /* A browser sends this type to another site only with leave, which this port never gives. */
    static const char wanted[] = "application/json";
    const char *type = http_header(request, "Content-Type");
    if (!type || strncasecmp(type, wanted, sizeof wanted - 1) != 0 ||
        !strchr("; ", type[sizeof wanted - 1])) {
        http_fail(request, STATUS_UNSUPPORTED_TYPE, "send Content-Type: %s", wanted);
        return NULL;
    }
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    const char *text = (const char *)evbuffer_pullup(body, -1);
    json_error_t error;
    json_t *json = json_loadb(text ? text : "", text ? evbuffer_get_length(body) : 0,
                              JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    if (!json)
        http_fail(request, HTTP_BADREQUEST, "the body is not JSON: %s", error.text);
    return json;
}

void http_add_header(struct evhttp_request *request, const char *name, const char *value) {
    evhttp_add_header(evhttp_request_get_output_headers(request), name, value);
}

void http_send(struct evhttp_request *request, int status, const char *type, struct bytes body) {
    static const char *const headers[][2] = {
        {"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
         "require-trusted-types-for 'script'"},
        {"Cross-Origin-Resource-Policy", "same-origin"},
        {"X-Content-Type-Options", "nosniff"},
        {"X-Frame-Options", "DENY"},
        {"Referrer-Policy", "same-origin"},
        {"Cache-Control", "no-store"},
    };
    struct evkeyvalq *out = evhttp_request_get_output_headers(request);
    int failed = evhttp_add_header(out, "Content-Type", type);
    for (size_t i = 0; i < COUNT_OF(headers); i++)
        failed |= evhttp_add_header(out, headers[i][0], headers[i][1]);
    if (evhttp_request_get_command(request) != EVHTTP_REQ_HEAD)
        failed |= evbuffer_add(evhttp_request_get_output_buffer(request), body.data, body.size);
    if (failed)
        evhttp_send_error(request, HTTP_SERVUNAVAIL, NULL);
    else
        evhttp_send_reply(request, status, NULL, NULL);
}

void http_send_json(struct evhttp_request *request, int status, json_t *json) {
    char *text = json ? json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(6)) : NULL;
    http_send(request, text ? status : HTTP_SERVUNAVAIL, "application/json",
              bytes_of(text ? text : "{\"error\":\"out of memory\"}"));
    free(text);
    json_decref(json);
}

void http_fail(struct evhttp_request *request, int status, const char *format, ...) {
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    http_send_json(request, status, json_pack("{so}", "error", json_of_text(message)));
}
