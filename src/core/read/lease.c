/* A flight's lease in Redis: asking for it, and spending it. */
#include "core/read/private.h"

/* While the origin is busy, more claims and fills will soon follow. A short wait for them halves
 * the work of Redis and of the kernel. */
#define CLAIM_PATIENCE (250 * MICROSECOND) /* and at most a quarter of a usual load */
#define FILL_PATIENCE MILLISECOND
enum { BUSY_LOADS = 8 };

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

/* ---- Asking ---- */

/* Writes a new lease to the flight's bytes, which stay empty without memory. */
static struct record draft_lease(struct flight *flight) {
    struct core *core = flight->core;
    int64_t timeout = flight->applicant.origin->timeout;
    struct record lease =
        tierce__lease_now(&flight->route, flight->space->schema, random_next(&core->random) | 1,
                          (timeout + core->hub.timeout) / MILLISECOND + 1);
    flight->load.deadline = core_now(core) + timeout;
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
            min_i64(tierce__origin_usual_duration(flight->applicant.origin) / 4, CLAIM_PATIENCE);
    flight->token = lease.lease_token;
    return true;
}

/* A load that began before the lease was granted must not use it. */
void tierce__lease_came_late(struct flight *flight) {
    if (flight->state == FLIGHT_LOADING || flight->state == FLIGHT_DONE)
        tierce__lease_release(flight);
}

/* ---- Spending ---- */

static void on_spent(struct request *request, const redisReply *reply) {
    (void)reply;
    struct flight *flight = flight_of(request);
    flight->core->held_bytes -= flight->bytes.size;
    flight->core->needs_recheck |= flight->core->closing;
    tierce__flight_release(flight);
}

NOINLINE static void spend_lease(struct flight *flight, const char *operation,
                                 int64_t lifetime_ms) {
    struct request *request = prepare_record(flight, REQUEST_SPEND, lifetime_ms, on_spent);
    store_le(flight->check, sizeof flight->token, flight->token);
    flight->token = 0;
    request->operation = operation;
    request->check = (struct bytes){flight->check, sizeof flight->token};
    request->patience = lifetime_ms && has_company(flight) ? FILL_PATIENCE : 0;
    if (flight_submit(flight))
        flight->core->held_bytes += flight->bytes.size;
}

void tierce__lease_release(struct flight *flight) {
    if (!flight->token || expectation_open(&flight->request.expectation))
        return;
    flight->bytes.size = 0;
    spend_lease(flight, "release", 0);
}

void tierce__lease_fill(struct flight *flight, struct record *record) {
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
    if (!flight->bytes.size)
        spend_lease(flight, "drop", 0);
    else
        spend_lease(flight, "fill", tierce__keep_ms(flight->space, record));
}
