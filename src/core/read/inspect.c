/* Where a key is cached, and in what state. It changes nothing. */
#include "core/read/private.h"

/* It outlives its inspection if Redis is slow. */
struct inspection_request {
    struct request request;
    struct inspection *inspection;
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
    struct tag_ref refs[MOST_TAG_MARKS];
    struct copy copy = tierce__record_copy(&route, space, &record, refs);
    const char *state = copy.terms.expires_at > core_now_ms(space->core) ? "fresh" : "expired";
    if (!ours)
        state = record.schema == space->schema ? "of an earlier era" : "of another schema";
    else if (info->in_outbox || tierce__record_is_void(&route, space, &record))
        state = "invalidated";
    info->l2 = describe(space->core, &copy, state);
    info->version = record.version;
    while (record.tags.size) {
        struct bytes tag = tags_next(&record.tags);
        memcpy(info->tags[info->tag_count++], tag.data, tag.size);
    }
}

static void on_reply(struct request *request, const redisReply *reply) {
    struct inspection_request *asked = CONTAINER_OF(request, struct inspection_request, request);
    struct inspection *inspection = asked->inspection;
    if (inspection && !reply_failed(reply))
        describe_record(inspection->info, inspection->space, request->key, reply_bytes(reply));
    if (inspection)
        tierce__call_end(&inspection->call, TIERCE_OK);
    free(asked);
}

static void on_timeout(struct timer *timer) {
    CONTAINER_OF(timer, struct inspection, call.timer)->request->inspection = NULL;
    tierce__call_end(call_of_timer(timer), TIERCE_OK);
}

static void ask_redis(struct inspection *inspection) {
    struct core *core = inspection->call.core;
    struct inspection_request *asked = inspection->request = malloc(sizeof *asked);
    if (!asked) {
        tierce__call_fail(&inspection->call, TIERCE_ENOMEM, "out of memory");
        return;
    }
    struct bytes key = redis_key(asked->key, inspection->space, key_id(&inspection->key));
    struct route route = tierce__route(core, key);
    inspection->info->shard = route.index;
    inspection->info->in_outbox = tierce__unsent(&route, inspection->space, key).oldest != 0;
    asked->inspection = inspection;
    asked->request =
        (struct request){.done = on_reply, .class = REQUEST_GET, .key = key, .slot = route.slot};
    inspection->call.timer.fire = on_timeout;
    tierce__timer_set(&core->timers, &inspection->call.timer, core_now(core) + core->hub.timeout);
    if (route.reach != REACH_UP || !tierce__server_submit(route.server, &asked->request))
        on_reply(&asked->request, NULL);
}

void tierce__inspect(struct inspection *inspection) {
    static const char *const states[] = {
        [COPY_NONE] = "not cached",       [COPY_FRESH] = "fresh",
        [COPY_UNCHECKED] = "past l1_ttl", [COPY_UNCONFIRMED] = "unconfirmed",
        [COPY_EXPIRED] = "expired",       [COPY_VOID] = "invalidated"};
    tierce_key_info *info = inspection->info;
    struct core *core = inspection->space->core;
    if (!tierce__call_begin(&inspection->call, core, inspection->space))
        return;
    struct verdict verdict = tierce__judge(inspection->space, &inspection->key);
    const struct flight *flight = tierce__flight_find(core, &inspection->key);
    info->l1.state = states[verdict.standing];
    if (verdict.entry)
        info->l1 = describe(core, &verdict.copy, states[verdict.standing]);
    info->version = verdict.copy.version;
    info->loading = (flight && flight->state >= FLIGHT_QUEUED) ||
                    tierce__key_is_overdue(core, &inspection->key);
    info->l2.state = core->has_redis ? "Redis is unavailable" : "there is no Redis";
    if (core->has_redis)
        ask_redis(inspection);
    else
        tierce__call_end(&inspection->call, TIERCE_OK);
}
