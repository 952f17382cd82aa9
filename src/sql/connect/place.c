#include "sql/connect/place.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/hash.h"
#include "sql/fail.h"
#include "sql/text.h"

bool tierce__sql_resolve(const char *host, struct ips *ips) {
    struct addrinfo *found = NULL;
    int error = getaddrinfo(host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    ips->count = 0;
    for (const struct addrinfo *each = found; each && ips->count < MOST_IPS; each = each->ai_next)
        ips->count += !getnameinfo(each->ai_addr, each->ai_addrlen, ips->texts[ips->count], IP_SIZE,
                                   NULL, 0, NI_NUMERICHOST);
    if (found)
        freeaddrinfo(found);
    if (!ips->count)
        tierce__sql_fail(TIERCE_ELOAD, "cannot look up %s: %s", host, gai_strerror(error));
    return ips->count > 0;
}

/* Machines made from one image may have the same id, and others the same name. */
void tierce__sql_describe_machine(struct buffer *out) {
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    char id[64];
    FILE *file = fopen("/etc/machine-id", "re");
    size_t size = file ? fread(id, 1, sizeof id, file) : 0;
    if (file)
        fclose(file);
    tierce__buffer_format(out, "%s#%08" PRIx32, name, (uint32_t)hash_bytes(id, size, 0));
}

static bool is_loopback(const char *ip) {
    return strncmp(ip, "127.", 4) == 0 || strcmp(ip, "::1") == 0 ||
           strncmp(ip, "::ffff:127.", 11) == 0 || strcmp(ip, "localhost") == 0;
}

/* Each network gives such a name its own meaning. */
static bool is_private_name(const char *name) {
    const char *ending = strrchr(name, '.');
    return !ending || strcasecmp(ending, ".local") == 0 || strcasecmp(ending, ".internal") == 0;
}

/* The lowest address, which is the same in whatever order the resolver gives them. */
static bool find_ip(const struct host *host, char ip[IP_SIZE]) {
    struct ips ips;
    if (!tierce__sql_resolve(host->ip ? host->ip : host->name, &ips))
        return false;
    const char *lowest = ips.texts[0];
    for (size_t i = 1; i < ips.count; i++)
        if (strcmp(ips.texts[i], lowest) < 0)
            lowest = ips.texts[i];
    snprintf(ip, IP_SIZE, "%s", lowest);
    return true;
}

bool tierce__sql_is_local(const struct host *host) {
    char ip[IP_SIZE];
    return (!host->ip && is_path(host->name)) || (find_ip(host, ip) && is_loopback(ip));
}

static void write_host(struct buffer *out, const char *name, const char *port) {
    for (const char *at = name; *at; at++)
        buffer_byte(out, is_path(name) ? *at : ascii_lower(*at));
    tierce__buffer_format(out, ":%s", port);
}

bool tierce__sql_describe_place(struct buffer *out, const struct host *host,
                                struct self_report server) {
    char ip[IP_SIZE] = "";
    if ((host->ip || !is_path(host->name)) && !find_ip(host, ip))
        return false;
    bool local = !*ip || is_loopback(ip);
    bool by_ip = *ip && (local || host->ip || is_private_name(host->name));
    write_host(out, by_ip ? ip : host->name, host->port);
    if (!local)
        return true;
    /* It may be a proxy or a tunnel, and then only the server knows where it is. */
    buffer_text(out, " to ");
    if (!*server.host || is_loopback(server.host))
        tierce__sql_describe_machine(out);
    else
        buffer_text(out, server.host);
    tierce__buffer_format(out, ":%s", server.port);
    return true;
}

static int compare_hosts(const void *a, const void *b) {
    const struct host *first = a;
    const struct host *second = b;
    int order = strcasecmp(first->name, second->name);
    return order ? order : strcmp(first->port, second->port);
}

bool tierce__sql_describe_hosts(struct buffer *out, const struct address *address,
                                const struct host *reached, struct self_report server) {
    if (address->host_count == 1)
        return tierce__sql_describe_place(out, reached, server);
    /* Whoever lists several hosts says that they hold the same data. */
    struct host hosts[MOST_HOSTS];
    memcpy(hosts, address->hosts, sizeof hosts);
    qsort(hosts, address->host_count, sizeof *hosts, compare_hosts);
    for (size_t i = 0; i < address->host_count; i++) {
        buffer_text(out, i ? "," : "");
        write_host(out, hosts[i].ip ? hosts[i].ip : hosts[i].name, hosts[i].port);
    }
    if (tierce__sql_is_local(reached)) {
        buffer_text(out, " from ");
        tierce__sql_describe_machine(out);
    }
    return true;
}
