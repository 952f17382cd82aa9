#include "redis/url.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/un.h>

#include "base/buffer.h"
#include "base/error.h"
#include "base/list.h"
#include "tierce.h"

static const struct scheme {
    const char *name;
    enum topology topology;
    bool tls;
    uint16_t port; /* 0: a Unix socket */
} schemes[] = {
    {"redis://", TOPOLOGY_SINGLE, false, 6379},
    {"rediss://", TOPOLOGY_SINGLE, true, 6379},
    {"unix://", TOPOLOGY_SINGLE, false, 0},
    {"redis+sentinel://", TOPOLOGY_SENTINEL, false, 26379},
    {"rediss+sentinel://", TOPOLOGY_SENTINEL, true, 26379},
    {"redis+cluster://", TOPOLOGY_CLUSTER, false, 6379},
    {"rediss+cluster://", TOPOLOGY_CLUSTER, true, 6379},
};

static int refuse(const char *why) {
    return tierce__fail(TIERCE_EINVAL, "the Redis URL %s", why);
}

static int decode(char *to, size_t size, struct bytes from, const char *what) {
    size_t used = 0;
    for (size_t i = 0; i < from.size; i++) {
        char byte = from.data[i];
        if (byte == '%' && i + 2 < from.size && isxdigit((unsigned char)from.data[i + 1]) &&
            isxdigit((unsigned char)from.data[i + 2])) {
            byte = (char)strtol((char[]){from.data[i + 1], from.data[i + 2], 0}, NULL, 16);
            i += 2;
        }
        if (!byte || used + 1 >= size)
            return tierce__fail(TIERCE_EINVAL, "the Redis URL's %s has a NUL or over %zu bytes",
                                what, size - 1);
        to[used++] = byte;
    }
    to[used] = '\0';
    return TIERCE_OK;
}

bool tierce__endpoint_parse(struct endpoint *endpoint, struct bytes text, uint16_t default_port) {
    struct bytes host = text;
    uint64_t port = default_port;
    const char *colon = text.size ? memrchr(text.data, ':', text.size) : NULL;
    if (colon && text.data[text.size - 1] != ']') {
        host.size = (size_t)(colon - text.data);
        if (!bytes_to_number(bytes_after(text, host.size + 1), &port))
            return false;
    }
    if (host.size > 2 && host.data[0] == '[' && host.data[host.size - 1] == ']')
        host = (struct bytes){host.data + 1, host.size - 2};
    else if (default_port && host.size && memchr(host.data, ':', host.size))
        return false; /* ::1:6379 could be read two ways */
    if (!host.size || host.size >= sizeof endpoint->host || !port || port > UINT16_MAX)
        return false;
    *endpoint = (struct endpoint){.port = (uint16_t)port};
    for (size_t i = 0; i < host.size; i++) {
        if (!isalnum((unsigned char)host.data[i]) && !memchr(".-_:%", host.data[i], 5))
            return false;
        endpoint->host[i] = (char)tolower((unsigned char)host.data[i]);
    }
    return true;
}

struct endpoint_text tierce__endpoint_text(const struct endpoint *endpoint) {
    struct endpoint_text out;
    if (!endpoint->port)
        snprintf(out.text, sizeof out.text, "%s", endpoint->host);
    else
        snprintf(out.text, sizeof out.text, strchr(endpoint->host, ':') ? "[%s]:%u" : "%s:%u",
                 endpoint->host, endpoint->port);
    return out;
}

static int parse_login(struct login *login, struct bytes text) {
    if (text.size && !memchr(text.data, ':', text.size))
        return refuse("has one word before @: write :password@ or user:password@");
    struct bytes user = bytes_split(&text, ':');
    int result = decode(login->user, sizeof login->user, user, "user");
    return result < 0 ? result : decode(login->password, sizeof login->password, text, "password");
}

static int parse_database(struct url *url, struct bytes text) {
    uint64_t number;
    if (!bytes_to_number(text, &number) || number > INT32_MAX)
        return refuse("has a database that is not a number");
    if (number && url->topology == TOPOLOGY_CLUSTER)
        return refuse("names a database, but a Cluster has only database 0");
    url->login.database = (unsigned)number;
    return TIERCE_OK;
}

static int parse_parameter(struct url *url, struct bytes value) {
    struct bytes name = bytes_split(&value, '=');
    struct login *sentinel = &url->sentinel_login;
    uint64_t weight;
    if (bytes_equal(name, bytes_of("db")))
        return parse_database(url, value);
    if (bytes_equal(name, bytes_of("name")))
        return decode(url->name, sizeof url->name, value, "name");
    if (bytes_equal(name, bytes_of("sentinel_user")))
        return decode(sentinel->user, sizeof sentinel->user, value, "sentinel_user");
    if (bytes_equal(name, bytes_of("sentinel_password")))
        return decode(sentinel->password, sizeof sentinel->password, value, "sentinel_password");
    if (!bytes_equal(name, bytes_of("weight")))
        return refuse("has a parameter other than db, name, weight, sentinel_user and "
                      "sentinel_password");
    if (!bytes_to_number(value, &weight) || weight < 1 || weight > MAX_WEIGHT)
        return refuse("has a weight that is not from 1 to 64");
    url->weight = (unsigned)weight;
    return TIERCE_OK;
}

static int parse_socket(struct url *url, struct bytes path) {
    if (path.size < 2 || path.data[0] != '/')
        return refuse("needs an absolute path, as in unix:///run/redis.sock");
    url->host_count = 1;
    return decode(url->hosts[0].host, sizeof(((struct sockaddr_un *)0)->sun_path), path, "path");
}

static int parse_hosts(struct url *url, struct bytes path, uint16_t default_port) {
    struct bytes hosts = bytes_split(&path, '/');
    do {
        if (url->host_count == MAX_URL_HOSTS)
            return refuse("has more than 16 hosts");
        if (!tierce__endpoint_parse(&url->hosts[url->host_count++], bytes_split(&hosts, ','),
                                    default_port))
            return refuse("has a bad host or port: write host:6379 or [::1]:6379, and "
                          "percent-encode / and ? in a password");
    } while (hosts.size);
    if (url->topology == TOPOLOGY_SINGLE && url->host_count > 1)
        return refuse("has several hosts: use redis+sentinel://, redis+cluster:// or a ring");
    if (url->topology == TOPOLOGY_SENTINEL) {
        int result = decode(url->master, sizeof url->master, bytes_split(&path, '/'), "master");
        if (result < 0)
            return result;
        if (!url->master[0])
            return refuse("needs the master's name, as in redis+sentinel://a,b,c/name");
    }
    return path.size ? parse_database(url, path) : TIERCE_OK;
}

static void append_encoded(struct buffer *out, const char *text) {
    for (; *text; text++)
        tierce__buffer_format(
            out, isalnum((unsigned char)*text) || strchr("/._-", *text) ? "%c" : "%%%02X",
            (unsigned char)*text);
}

/* Each deployment gets one spelling, since a ring hashes its members' names. */
static int write_address(struct url *url, const struct scheme *scheme) {
    struct buffer out = {0};
    buffer_text(&out, scheme->name);
    if (!scheme->port)
        append_encoded(&out, url->hosts[0].host);
    for (size_t i = 0; scheme->port && i < url->host_count; i++)
        tierce__buffer_format(&out, "%s%s", i ? "," : "",
                              tierce__endpoint_text(&url->hosts[i]).text);
    if (url->master[0]) {
        buffer_byte(&out, '/');
        append_encoded(&out, url->master);
    }
    if (url->login.database)
        tierce__buffer_format(&out, scheme->port ? "/%u" : "?db=%u", url->login.database);
    int result = out.failed                        ? tierce__out_of_memory()
                 : out.size >= sizeof url->address ? refuse("is too long")
                                                   : TIERCE_OK;
    if (result == TIERCE_OK && out.size)
        memcpy(url->address, out.data, out.size);
    tierce__buffer_free(&out);
    if (!url->name[0])
        snprintf(url->name, sizeof url->name, "%s", url->address);
    for (const char *letter = url->name; *letter; letter++)
        if ((unsigned char)*letter <= ' ')
            return refuse("has a blank or a control character in its name");
    return result;
}

int tierce__url_parse(struct url *url, struct bytes text) {
    const struct scheme *scheme = NULL;
    for (size_t i = 0; i < COUNT_OF(schemes); i++) {
        size_t size = strlen(schemes[i].name);
        if (text.size >= size && !strncasecmp(text.data, schemes[i].name, size))
            scheme = &schemes[i];
    }
    if (!scheme)
        return refuse("must start with redis://, rediss://, unix://, redis+sentinel:// or "
                      "redis+cluster://");
    *url = (struct url){.topology = scheme->topology, .tls = scheme->tls, .weight = 1};
    struct bytes query = bytes_after(text, strlen(scheme->name));
    struct bytes place = bytes_split(&query, '?');

    int result = TIERCE_OK;
    const char *at =
        memrchr(place.data, '@', bytes_split(&(struct bytes){place.data, place.size}, '/').size);
    if (at) {
        size_t size = (size_t)(at - place.data);
        result = parse_login(&url->login, (struct bytes){place.data, size});
        place = bytes_after(place, size + 1);
    }
    if (result == TIERCE_OK)
        result = scheme->port ? parse_hosts(url, place, scheme->port) : parse_socket(url, place);
    while (result == TIERCE_OK && query.size)
        result = parse_parameter(url, bytes_split(&query, '&'));
    return result < 0 ? result : write_address(url, scheme);
}
