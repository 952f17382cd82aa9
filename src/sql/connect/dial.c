#include "sql/connect/dial.h"

#include <stdio.h>

#include "sql/fail.h"

/* The bounds of one host's turn, where others wait for theirs. */
#define SHORTEST_TURN (SECOND / 2)
#define LONGEST_TURN (2 * SECOND)

struct dialing {
    const struct driver *driver;
    struct session *session;
    int64_t deadline; /* of all attempts, though each gets its turn */
    bool second_choice;
    struct target target;
    struct target slow; /* the first that its turn was too short for */
    bool has_slow;
    struct buffer causes;
};

void tierce__sql_hang_up(const struct driver *driver, struct session *session) {
    driver->disconnect(session);
    session->handle = NULL;
    tierce__buffer_free(&session->identity);
}

static void note_cause(struct dialing *dialing, bool among_several) {
    const struct target *target = &dialing->target;
    const struct host *host = &dialing->session->address->hosts[target->host];
    buffer_text(&dialing->causes, dialing->causes.size ? "; " : "");
    if (among_several)
        tierce__buffer_format(&dialing->causes, "%s%s%s: ", *target->ip ? target->ip : host->name,
                              *host->port ? ":" : "", host->port);
    tierce__buffer_format(&dialing->causes, "%s", tierce_error());
}

/* `rivals` counts the other hosts and addresses that share the time. */
static bool attempt(struct dialing *dialing, size_t rivals) {
    const struct address *address = dialing->session->address;
    int64_t now = clock_now();
    int64_t turn = from_ms(dialing->session->limit_ms) / (int64_t)(rivals + 1);
    turn = rivals ? min_i64(max_i64(turn, SHORTEST_TURN), LONGEST_TURN) : dialing->deadline - now;
    int64_t allowed =
        address->connect_timeout_ms > 0 ? from_ms(address->connect_timeout_ms) : NEVER;
    struct endpoint endpoint = {&address->hosts[dialing->target.host],
                                *dialing->target.ip ? dialing->target.ip : NULL,
                                now + min_i64(turn, allowed), dialing->second_choice};
    if (dialing->driver->connect(dialing->session, &endpoint) == SQL_DONE)
        return true;
    if (rivals || !dialing->causes.size)
        note_cause(dialing, rivals > 0);
    tierce__sql_hang_up(dialing->driver, dialing->session);
    if (rivals && turn < allowed && clock_now() >= endpoint.deadline && !dialing->has_slow) {
        dialing->has_slow = true;
        dialing->slow = dialing->target;
    }
    return false;
}

static bool try_host(struct dialing *dialing, size_t index, const char *first_ip) {
    const struct address *address = dialing->session->address;
    const struct host *host = &address->hosts[index];
    dialing->target = (struct target){.host = index};
    struct ips ips = {.count = 1};
    bool looked_up = host->ip || (!is_path(host->name) && !address->connects_by_name);
    if (looked_up && !tierce__sql_resolve(host->ip ? host->ip : host->name, &ips)) {
        note_cause(dialing, false);
        return false;
    }
    size_t start = 0;
    while (start < ips.count && strcmp(ips.texts[start], first_ip) != 0)
        start++;
    for (size_t i = 0; i < ips.count; i++) {
        snprintf(dialing->target.ip, IP_SIZE, "%s", ips.texts[(start + i) % ips.count]);
        if (attempt(dialing, address->host_count + ips.count - 2))
            return true;
    }
    return false;
}

static bool try_hosts(struct dialing *dialing, const struct target *first) {
    size_t count = dialing->session->address->host_count;
    for (size_t i = 0; i < count; i++)
        if (try_host(dialing, (first->host + i) % count, first->ip))
            return true;
    return false;
}

bool tierce__sql_dial(const struct driver *driver, struct session *session, struct target *first) {
    struct dialing dialing = {driver, session,
                              .deadline = clock_now() + from_ms(session->limit_ms) + GRACE};
    bool connected = try_hosts(&dialing, first);
    if (!connected && session->address->has_second_choice) {
        dialing.second_choice = true;
        connected = try_hosts(&dialing, first);
    }
    /* With the others down, a host that is only slow gets the time that is left. */
    if (!connected && dialing.has_slow && clock_now() < dialing.deadline) {
        dialing.target = dialing.slow;
        connected = attempt(&dialing, 0);
    }
    if (connected)
        *first = dialing.target;
    else
        tierce__sql_fail(TIERCE_ELOAD, "cannot connect to %s: %s", session->address->name,
                         dialing.causes.failed ? "out of memory" : dialing.causes.data);
    tierce__buffer_free(&dialing.causes);
    return connected;
}
