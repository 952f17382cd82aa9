#include "server/admin/access.h"

#include <arpa/inet.h>
#include <openssl/crypto.h>
#include <strings.h>

#include "base/error.h"

static bool comes_from_another_page(struct evhttp_request *request) {
    const char *site = http_header(request, "Sec-Fetch-Site");
    if (site) /* "none": the operator typed the address */
        return strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0;
    /* Browsers send that header only to loopback and over HTTPS. */
    const char *origin = http_header(request, "Origin");
    const char *host = http_header(request, "Host");
    const char *after_scheme = origin ? strstr(origin, "://") : NULL;
    return origin && (!after_scheme || !host || strcasecmp(after_scheme + 3, host) != 0);
}

static bool is_listed(const struct address_list *list, const char *host) {
    for (size_t i = 0; i < list->count; i++)
        if (strcasecmp(list->items[i].host, host) == 0)
            return true;
    return false;
}

/* A page can point its own name at this port (DNS rebinding), and then passes for the dashboard
 * in all but its Host header. */
static bool names_this_sidecar(const char *header, const struct config_admin *config,
                               const char *host_name) {
    if (!header) /* no browser leaves it out */
        return true;
    bool bracketed = header[0] == '[';
    struct bytes name = {header + bracketed, strcspn(header + bracketed, bracketed ? "]" : ":")};
    char host[sizeof config->listen.items->host];
    struct in6_addr number;
    if (!name.size || !word_to_text(name, host, sizeof host))
        return false;
    return inet_pton(bracketed ? AF_INET6 : AF_INET, host, &number) == 1 ||
           strcasecmp(host, "localhost") == 0 || strcasecmp(host, host_name) == 0 ||
           is_listed(&config->listen, host) || is_listed(&config->peers, host);
}

static bool carries_token(const char *header, const char *token) {
    static const char scheme[] = "Bearer ";
    if (!header || strncasecmp(header, scheme, sizeof scheme - 1) != 0)
        return false;
    struct bytes given = bytes_of(header + sizeof scheme - 1);
    return given.size == strlen(token) && CRYPTO_memcmp(given.data, token, given.size) == 0;
}

bool access_is_operator(struct evhttp_request *request, const struct config_admin *config) {
    return !config->token || carries_token(http_header(request, "Authorization"), config->token);
}

bool access_granted(struct evhttp_request *request, enum access needed,
                    const struct config_admin *config, const char *host_name) {
    if (needed == ACCESS_OPEN)
        return true;
    if (comes_from_another_page(request)) {
        http_fail(request, STATUS_FORBIDDEN, "other web pages may not use this port");
        return false;
    }
    const char *authorization = http_header(request, "Authorization");
    if (config->token && carries_token(authorization, config->token))
        return true;
    const char *host = http_header(request, "Host");
    bool needs_token = needed == ACCESS_OPERATOR && config->token;
    if (!needs_token && names_this_sidecar(host, config, host_name))
        return true;
    int status = config->token ? STATUS_UNAUTHORIZED : STATUS_FORBIDDEN;
    if (config->token)
        http_add_header(request, "WWW-Authenticate", "Bearer");
    if (config->token && authorization)
        http_fail(request, status, "the token is wrong");
    else if (needs_token)
        http_fail(request, status, "this needs admin.token, as \"Authorization: Bearer TOKEN\"");
    else
        http_fail(request, status,
                  "%s is not a known name of this sidecar: use its IP address, list the name in "
                  "admin.peers, or %s admin.token",
                  tierce__quote(host, strlen(host)).text, config->token ? "send" : "set");
    return false;
}
