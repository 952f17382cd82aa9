/* Where a key is cached, and in what state. It changes nothing. */
#include <stdlib.h>

#include "core/call.h"
#include "core/core.h"
#include "core/flight.h"
#include "core/marks.h"
#include "core/outbox.h"

/* It outlives its call if Redis is slow. */
struct inspection {
    struct request request;
    struct call *call;
    tierce_key_info *info;
    char key[KEY_SIZE];
};

static tierce_copy_info describe(const struct core *core, const struct copy *copy,
                                 const char *state) {
    int64_t left_ms = copy->terms.expires_at - core_now_ms(core);
    return (tierce_copy_info){.held = true,
                              .absent = copy->terms.absent,
                              .fresh = !strcmp(state, "fresh"),
                              .state = state,
                              .value_size = copy->value_size,
                              .age_ms = max_i64(copy->terms.life_ms - left_ms, 0),
                              .ttl_ms = max_i64(left_ms, 0)};
}

static void describe_record(tierce_key_info *info, const tierce_space *space, struct bytes key,
                            struct bytes seen) {
    struct route route = tierce__route(space->core, key);
    struct record record;
    info->l2.state = "not cached";
    if (!seen.size || !route.server)
        return;
    if (!tierce__record_read(&record, key, seen)) {
        info->l2.state = "not a record";
        return;
    }
    bool ours = tierce__record_is_ours(&route, space->schema, &record);
    info->lease_left_ms = ours ? tierce__lease_left_ms(&route, &record) : 0;
    if (record.kind == RECORD_LEASE)
        return;
    uint16_t slots[MOST_TAG_MARKS];
    struct copy copy = tierce__record_copy(&route, space, &record, slots);
    const char *state = copy.terms.expires_at > core_now_ms(space->core) ? "fresh" : "expired";
    if (!ours)
        state = record.schema == space->schema ? "of an earlier era" : "of another schema";
    else if (info->in_outbox || tierce__record_is_void(route.shard, space, &record))
        state = "invalidated";
    info->l2 = describe(space->core, &copy, state);
    info->version = record.version;
    while (record.tags.size) {
        struct bytes tag = tags_next(&record.tags);
        memcpy(info->tags[info->tag_count++], tag.data, tag.size);
    }
}

static void on_reply(struct request *request, const redisReply *reply) {
    struct inspection *inspection = CONTAINER_OF(request, struct inspection, request);
    struct call *call = inspection->call;
    if (call && !reply_failed(reply))
        describe_record(inspection->info, call->space, request->key, reply_bytes(reply));
    if (call)
        tierce__call_end(call, TIERCE_OK);
    free(inspection);
}

static void on_timeout(struct timer *timer) {
    struct call *call = CONTAINER_OF(timer, struct call, timer);
    call->inspection->call = NULL;
    tierce__call_end(call, TIERCE_OK);
}

static void ask_redis(struct call *call, tierce_key_info *info) {
    struct core *core = call->core;
    struct inspection *inspection = malloc(sizeof *inspection);
    if (!inspection) {
        tierce__call_fail(call, TIERCE_ENOMEM, "out of memory");
        return;
    }
    struct bytes key = redis_key(inspection->key, call->space, key_id(&call->key));
    struct route route = tierce__route(core, key);
    info->shard = tierce__ring_owner(core->ring, key_name(core, key));
    info->in_outbox =
        tierce__outbox_unsent(route.shard, call->space, key_name(core, key)).oldest != 0;
    inspection->call = call;
    inspection->info = info;
    inspection->request =
        (struct request){.done = on_reply, .class = REQUEST_GET, .key = key, .slot = route.slot};
    call->inspection = inspection;
    call->timer.fire = on_timeout;
    tierce__timer_set(&core->timers, &call->timer, core_now(core) + core->hub.timeout);
    if (route.reach != REACH_UP || !tierce__server_submit(route.server, &inspection->request))
        on_reply(&inspection->request, NULL);
}

void tierce__inspect(struct call *call, tierce_key_info *info) {
    static const char *const states[] = {
        [COPY_NONE] = "not cached",       [COPY_FRESH] = "fresh",
        [COPY_UNCHECKED] = "past l1_ttl", [COPY_UNCONFIRMED] = "unconfirmed",
        [COPY_EXPIRED] = "expired",       [COPY_VOID] = "invalidated"};
    struct core *core = call->space->core;
    if (!tierce__call_begin(call, core, call->space))
        return;
    struct verdict verdict = tierce__judge(call->space, &call->key);
    const struct flight *flight = tierce__flight_find(core, &call->key);
    info->l1.state = states[verdict.standing];
    if (verdict.entry)
        info->l1 = describe(core, &verdict.copy, states[verdict.standing]);
    info->version = verdict.copy.version;
    info->loading =
        (flight && flight->state >= FLIGHT_QUEUED) || tierce__key_is_overdue(core, &call->key);
    info->l2.state = core->ring ? "Redis is unavailable" : "there is no Redis";
    if (core->ring)
        ask_redis(call, info);
    else
        tierce__call_end(call, TIERCE_OK);
}
