/* A flight's lease in Redis: asking for it, keeping it, and spending it.
 *
 * An invalidation revokes the lease, so the value of a key that is written faster than it loads
 * never reaches its record. The holder then hands it over to the nodes that waited, under a key
 * that is named after the token and lives for a moment. */
#include <inttypes.h>
#include <stdio.h>

#include "core/read/private.h"

/* While the origin is busy, more claims and fills will soon follow. A short wait for them halves
 * the work of Redis and of the kernel. */
#define CLAIM_PATIENCE (250 * MICROSECOND) /* and at most a quarter of a usual load */
#define FILL_PATIENCE MILLISECOND
enum { BUSY_LOADS = 8 };

/* Others wait this long, and a redis_timeout, for a holder that has died. */
#define LONGEST_LEASE (2 * SECOND)
enum { HANDOVER_MS = 1000, HANDOVER_KEY_SIZE = NAME_SIZE + 24 };

static bool has_company(const struct flight *flight) {
    return tierce__origin_running(flight->applicant.origin) >= BUSY_LOADS;
}

static struct request *prepare_record(struct flight *flight, enum request_class class,
                                      int64_t lifetime_ms, request_done *done) {
    struct request *request = flight_prepare(flight, class, done);
    request->record = (struct bytes){flight->bytes.data, flight->bytes.size};
    request->lifetime_ms = lifetime_ms;
    return request;
}

static struct request *prepare_on_lease(struct flight *flight, const char *operation,
                                        uint64_t token, request_done *done) {
    struct request *request = flight_prepare(flight, REQUEST_SPEND, done);
    store_le(flight->check, sizeof token, token);
    request->operation = operation;
    request->check = (struct bytes){flight->check, sizeof token};
    request->record = bytes_of("");
    return request;
}

/* It is even, since its lowest bit is to say that the lease is awaited. */
static int64_t lease_ms_of(const struct flight *flight) {
    int64_t left = min_i64(flight->load.deadline - core_now(flight->core), LONGEST_LEASE);
    return ((left + flight->core->hub.timeout) / MILLISECOND | 1) + 1;
}

/* ---- Asking ---- */

/* Writes a new lease to the flight's bytes, which stay empty without memory. */
static struct record draft_lease(struct flight *flight) {
    struct core *core = flight->core;
    uint64_t token = (random_next(&core->random) | 1) << 1;
    flight->load.deadline = core_now(core) + flight->space->timeout;
    struct record lease =
        tierce__lease_now(&flight->route, flight->space->schema, token, lease_ms_of(flight));
    flight->bytes.size = 0;
    tierce__record_write(&flight->bytes, flight->redis_key, &lease);
    return lease;
}

NOINLINE bool tierce__lease_ask(struct flight *flight, struct bytes seen, bool keep,
                                request_done *done) {
    struct record lease = draft_lease(flight);
    size_t check_size = seen.size < RECORD_PRINT_SIZE ? seen.size : RECORD_PRINT_SIZE;
    memcpy(flight->check, seen.data, check_size);
    struct request *request = prepare_record(flight, REQUEST_CHANGE, lease.lease_ms, done);
    request->operation = keep ? "refresh" : "lease";
    request->check = (struct bytes){flight->check, check_size};
    if (!flight->bytes.size || !flight_submit(flight))
        return false;
    flight->token = lease.lease_token;
    return true;
}

NOINLINE bool tierce__lease_prepare_claim(struct flight *flight, request_done *done) {
    struct record lease = draft_lease(flight);
    if (!flight->bytes.size)
        return false;
    struct request *request = prepare_record(flight, REQUEST_CLAIM, lease.lease_ms, done);
    if (has_company(flight))
        request->patience =
            min_i64(tierce__origin_usual_duration(flight->applicant.account) / 4, CLAIM_PATIENCE);
    flight->token = lease.lease_token;
    return true;
}

/* A load that began before the lease was granted must not use it. */
void tierce__lease_came_late(struct flight *flight) {
    if (flight->state == FLIGHT_LOADING || flight->state == FLIGHT_DONE)
        tierce__lease_release(flight);
}

bool tierce__lease_await(struct flight *flight, uint64_t token, request_done *done) {
    prepare_on_lease(flight, "await", token, done);
    return flight_submit(flight);
}

/* ---- Requests that outlive their flight, and whose replies nobody needs ---- */

struct errand {
    struct request request;
    struct core *core;
    char bytes[];
};

static void on_errand_done(struct request *request, const redisReply *reply) {
    (void)reply;
    struct errand *errand = CONTAINER_OF(request, struct errand, request);
    core_release(errand->core, errand);
}

static void send_errand(struct core *core, const struct route *route, struct request request) {
    struct bytes *const parts[] = {&request.key, &request.check, &request.record};
    struct errand *errand = route->server
                                ? core_allocate(core, sizeof *errand + request.key.size +
                                                          request.check.size + request.record.size)
                                : NULL;
    if (!errand)
        return;
    char *to = errand->bytes;
    for (size_t i = 0; i < COUNT_OF(parts); to += parts[i++]->size)
        parts[i]->data = memcpy(to, parts[i]->data, parts[i]->size);
    request.done = on_errand_done;
    request.slot = route->slot;
    errand->request = request;
    errand->core = core;
    if (!tierce__server_submit(route->server, &errand->request))
        core_release(core, errand);
}

/* ---- Handing over ---- */

static struct bytes handover_key(char to[HANDOVER_KEY_SIZE], const struct core *core,
                                 uint64_t token) {
    snprintf(to, HANDOVER_KEY_SIZE, "%s:{%016" PRIx64 "}", core->key_namespace, token);
    return bytes_of(to);
}

static void hand_over(struct flight *flight, uint64_t token, struct bytes record,
                      int64_t lifetime_ms) {
    char text[HANDOVER_KEY_SIZE];
    struct bytes key = handover_key(text, flight->core, token);
    struct route route = tierce__route_beside(&flight->route, key);
    send_errand(flight->core, &route,
                (struct request){.class = REQUEST_CHANGE,
                                 .key = key,
                                 .operation = "hand",
                                 .check = bytes_of(""),
                                 .record = record,
                                 .lifetime_ms = lifetime_ms});
}

/* A record that is only a lease says that the load goes on, or with no time left that it failed. */
static void hand_over_news(struct flight *flight, uint64_t token, int64_t lease_ms) {
    struct buffer bytes = {0};
    struct record news =
        tierce__lease_now(&flight->route, flight->space->schema, lease_ms ? token : 0, lease_ms);
    tierce__record_write(&bytes, flight->redis_key, &news);
    if (bytes.size)
        hand_over(flight, token, (struct bytes){bytes.data, bytes.size},
                  max_i64(lease_ms, HANDOVER_MS));
    tierce__buffer_free(&bytes);
}

bool tierce__lease_collect(struct flight *flight, request_done *done) {
    flight->bytes.size = 0;
    if (!buffer_reserve(&flight->bytes, HANDOVER_KEY_SIZE))
        return false;
    struct bytes key = handover_key(flight->bytes.data, flight->core, flight->awaited_token);
    struct route route = tierce__route_beside(&flight->route, key);
    flight->request =
        (struct request){.done = done, .class = REQUEST_GET, .key = key, .slot = route.slot};
    bool sent = route.reach == REACH_UP && tierce__server_submit(route.server, &flight->request);
    flight->references += sent;
    return sent;
}

/* ---- Keeping ---- */

static void on_renewal(struct timer *timer) {
    struct flight *flight = CONTAINER_OF(timer, struct flight, renewal);
    if (!flight->token || core_now(flight->core) >= flight->load.deadline)
        return;
    int64_t lease_ms = lease_ms_of(flight);
    char token[sizeof flight->token], end[sizeof lease_ms + DECIMAL_SIZE];
    store_le(token, sizeof token, flight->token);
    store_le(end, sizeof lease_ms, (uint64_t)(server_latest_ms(flight->route.server) + lease_ms));
    size_t size = sizeof lease_ms +
                  (size_t)snprintf(end + sizeof lease_ms, DECIMAL_SIZE, "%" PRId64, lease_ms);
    send_errand(flight->core, &flight->route,
                (struct request){.class = REQUEST_SPEND,
                                 .key = flight->redis_key,
                                 .operation = "renew",
                                 .check = {token, sizeof token},
                                 .record = {end, size}});
    if (flight->detached) /* the lease may have been revoked */
        hand_over_news(flight, flight->token, lease_ms);
    tierce__lease_keep(flight);
}

void tierce__lease_keep(struct flight *flight) {
    struct core *core = flight->core;
    flight->renewal.fire = on_renewal;
    if (flight->token && flight->space->timeout > LONGEST_LEASE)
        timer_set_by(&core->timers, &flight->renewal, core_now(core) + LONGEST_LEASE / 3);
}

/* ---- Spending ---- */

static void on_spent(struct request *request, const redisReply *reply) {
    struct flight *flight = flight_of(request);
    uint64_t token = load_le(flight->check, sizeof token);
    if (reply_number(reply) == 0 && flight->bytes.size)
        hand_over(flight, token, (struct bytes){flight->bytes.data, flight->bytes.size},
                  HANDOVER_MS);
    else if (reply_number(reply) == 0)
        hand_over_news(flight, token, 0);
    flight->core->held_bytes -= flight->bytes.size;
    flight->core->needs_recheck |= flight->core->closing;
    tierce__flight_release(flight);
}

NOINLINE void tierce__lease_spend(struct flight *flight, enum spending how, struct record *record) {
    if (!flight->token || expectation_open(&flight->request.expectation))
        return;
    flight->bytes.size = 0;
    if (record) {
        record->era = flight->era;
        record->stamp = flight->stamp;
        record->schema = flight->schema;
        record->ring_version = flight->route.ring_version;
        record->end = server_earliest_ms(flight->route.server) + record->life_ms;
        tierce__record_write(&flight->bytes, flight->redis_key, record);
    }
    struct request *request = prepare_on_lease(flight, how == SPEND_RELEASE ? "release" : "drop",
                                               flight->token, on_spent);
    if (how == SPEND_FILL && flight->bytes.size) {
        request->record = (struct bytes){flight->bytes.data, flight->bytes.size};
        request->lifetime_ms = tierce__keep_ms(flight->space, record);
        bool more_follow = has_company(flight) || !list_empty(&flight->applicant.origin->ready);
        request->patience = more_follow ? FILL_PATIENCE : 0;
    }
    flight->token = 0;
    if (flight_submit(flight))
        flight->core->held_bytes += flight->bytes.size;
}

void tierce__lease_release(struct flight *flight) {
    if (flight->token)
        tierce__lease_spend(flight, SPEND_RELEASE, NULL);
}
