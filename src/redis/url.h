/* Redis URLs. */
#ifndef TIERCE_URL_H
#define TIERCE_URL_H

#include "base/bytes.h"

enum { MAX_URL_HOSTS = 16, MAX_WEIGHT = 64 };

struct endpoint {
    char host[256]; /* a path if the port is 0 */
    uint16_t port;
};

struct login {
    char user[256];
    char password[4096]; /* room for the tokens of managed services */
    unsigned database;
};

enum topology { TOPOLOGY_SINGLE, TOPOLOGY_SENTINEL, TOPOLOGY_CLUSTER };

struct url {
    enum topology topology;
    bool tls;
    struct endpoint hosts[MAX_URL_HOSTS];
    size_t host_count;
    struct login login, sentinel_login;
    char master[128];
    unsigned weight;
    char address[1024]; /* the URL without credentials, name and weight */
    char name[256];     /* in a ring: the address, unless the URL gives another */
};

/* No error message repeats a password. */
int tierce__url_parse(struct url *url, struct bytes text);

/* Reads host:port, [host]:port, or a bare host if there is a default port. */
bool tierce__endpoint_parse(struct endpoint *endpoint, struct bytes text, uint16_t default_port);

static inline bool endpoint_equal(const struct endpoint *a, const struct endpoint *b) {
    return a->port == b->port && !strcmp(a->host, b->host);
}

struct endpoint_text {
    char text[272];
};

struct endpoint_text tierce__endpoint_text(const struct endpoint *endpoint);

#endif
