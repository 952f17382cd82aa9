/* The key filter's record in Redis: its lease, its fill, and catching up from it. */
#include "core/filter/private.h"

/* The record's value: probes (4 bytes), room (8), each shard's era and cursor (8 + 8), the bits. */
enum { SHAPE_SIZE = 12, PLACE_SIZE = 16 };

static struct filter *filter_of(struct request *request) {
    return CONTAINER_OF(request, struct filter, request);
}

static struct route route_of(const struct filter *filter) {
    return tierce__route(filter->core, bytes_of(filter->key));
}

static uint64_t schema_of(const struct filter *filter) {
    return filter->space->schema + (uint64_t)filter->space->options.filter_parts;
}

static bool is_asking(const struct filter *filter) {
    return expectation_open(&filter->request.expectation) || expectation_open(&filter->replay);
}

static void on_written(struct request *request, const redisReply *reply) {
    (void)reply;
    tierce__buffer_free(&filter_of(request)->record);
    tierce__filter_recharge(filter_of(request));
}

/* Checked by the lease's token, unless the caller has put `check_size` bytes in `check`. */
static bool change(struct filter *filter, enum request_class class, const char *operation,
                   const struct record *record, size_t check_size,
                   void (*done)(struct request *, const redisReply *)) {
    struct route route = route_of(filter);
    if (route.reach != REACH_UP || is_asking(filter))
        return false;
    tierce__buffer_free(&filter->record);
    tierce__record_write(&filter->record, bytes_of(filter->key), record);
    tierce__filter_recharge(filter);
    filter->request = (struct request){.done = done,
                                       .class = class,
                                       .key = bytes_of(filter->key),
                                       .slot = route.slot,
                                       .operation = operation,
                                       .check = {filter->check, check_size},
                                       .record = {filter->record.data, filter->record.size},
                                       .lifetime_ms = max_i64(record->life_ms, record->lease_ms)};
    return !filter->record.failed && tierce__server_submit(route.server, &filter->request);
}

static void fill(struct filter *filter, const char *operation, const struct record *record) {
    store_le(filter->check, sizeof filter->token, filter->token);
    if (filter->token)
        change(filter, REQUEST_SPEND, operation, record, sizeof filter->token, on_written);
}

static struct record lease_record(const struct filter *filter) {
    struct route route = route_of(filter);
    return route.reach != REACH_UP ? (struct record){0}
                                   : tierce__lease_now(&route, schema_of(filter), filter->token,
                                                       FILTER_LEASE / MILLISECOND);
}

void tierce__filter_renew_lease(struct filter *filter) {
    struct record lease = filter->token ? lease_record(filter) : (struct record){0};
    fill(filter, "fill", &lease);
}

void tierce__filter_unlease(struct filter *filter) {
    fill(filter, "release", &(struct record){0});
}

void tierce__filter_share(struct filter *filter) {
    const struct core *core = filter->core;
    struct route route = route_of(filter);
    struct buffer value = {0};
    size_t header_size = SHAPE_SIZE + tierce__shard_count(core) * PLACE_SIZE;
    if (route.reach != REACH_UP || !tierce__buffer_grow(&value, header_size + filter->bloom.size))
        return;
    store_le(value.data, 4, filter->bloom.probes);
    store_le(value.data + 4, 8, filter->bloom.room);
    for (size_t i = 0; i < tierce__shard_count(core); i++) {
        store_le(value.data + SHAPE_SIZE + i * PLACE_SIZE, 8, tierce__shard_position(core, i).era);
        store_le(value.data + SHAPE_SIZE + i * PLACE_SIZE + 8, 8, filter->cursors[i]);
    }
    value.size = header_size;
    buffer_append(&value, filter->bloom.bits, filter->bloom.size);
    struct record record = tierce__record_now(&route, schema_of(filter));
    record.kind = RECORD_LOADED;
    record.version = filter->id;
    record.life_ms = filter->space->options.filter_rebuild_ms;
    record.end = server_earliest_ms(route.server) + record.life_ms;
    record.value = (struct bytes){value.data, value.size};
    fill(filter, "fill", &record);
    tierce__buffer_free(&value);
}

static void on_lease(struct request *request, const redisReply *reply) {
    struct filter *filter = filter_of(request);
    int64_t outcome = reply_number(reply);
    if (outcome != 1)
        filter->token = 0;
    if (filter->stage != STAGE_LEASING)
        tierce__filter_unlease(filter);
    else if (!reply || outcome == 0)
        tierce__filter_rest(filter, FILTER_PAUSE);
    else
        filter->start_scan(filter);
}

/* ---- Taking another node's ---- */

static void on_replay(struct expectation *expectation, const redisReply *reply);

static void distrust_next(struct filter *filter) {
    filter->distrusted_id = filter->next_id;
    tierce__filter_rest(filter, 0);
}

static void replay(struct filter *filter) {
    struct core *core = filter->core;
    size_t *index = &filter->replayed;
    while (*index < tierce__shard_count(core) &&
           filter->cursors[*index] >= tierce__shard_position(core, *index).cursor)
        ++*index;
    filter->replay.done = on_replay;
    if (*index == tierce__shard_count(core))
        tierce__filter_install(filter);
    else if (!tierce__shard_replay(core, *index, filter->cursors[*index], &filter->replay))
        tierce__filter_rest(filter, FILTER_PAUSE);
}

/* False if the space was cleared in this batch. */
static bool replay_batch(struct filter *filter, struct bytes batch) {
    struct bytes prefix =
        key_name(filter->core, (struct bytes){filter->space->prefix, filter->space->prefix_size});
    if (!tierce__batch_open(&batch))
        return false;
    for (struct invalidation each; tierce__batch_next(&batch, &each);) {
        if (each.target == TARGET_MODULE && module_contains(each.name, space_name(filter->space)))
            return false;
        struct bytes name =
            each.target == TARGET_TAG ? tierce__tag_reach(each.name).key_prefix : each.name;
        if (each.target != TARGET_MODULE && bytes_start_with(name, prefix))
            bloom_add(&filter->next,
                      tierce__filter_hash_to_add(filter, bytes_after(name, prefix.size)));
    }
    return true;
}

static void on_replay(struct expectation *expectation, const redisReply *reply) {
    struct filter *filter = CONTAINER_OF(expectation, struct filter, replay);
    struct poll_reply polled;
    if (filter->stage != STAGE_REPLAYING)
        return;
    if (!tierce__poll_read(&polled, reply)) {
        tierce__filter_rest(filter, FILTER_PAUSE);
        return;
    }
    bool whole = !polled.gap && reply_count(polled.news);
    for (size_t i = 2; whole && i < reply_count(polled.news); i += 3)
        whole = replay_batch(filter, reply_bytes(polled.news->element[i]));
    filter->cursors[filter->replayed] = polled.place.cursor;
    if (whole)
        replay(filter);
    else
        distrust_next(filter);
}

static bool take_shared(struct filter *filter, const struct route *route,
                        const struct record *record) {
    const struct core *core = filter->core;
    const char *value = record->value.data;
    size_t header_size = SHAPE_SIZE + tierce__shard_count(core) * PLACE_SIZE;
    int64_t left_ms = tierce__life_left_ms(route, record);
    if (record->kind != RECORD_LOADED || record->version == filter->distrusted_id ||
        record->version == (filter->bloom.bits ? filter->id : 0) ||
        record->ring_version != route->ring_version ||
        left_ms <= filter->space->options.filter_rebuild_ms / 5 ||
        record->value.size <= header_size ||
        record->value.size - header_size > tierce__filter_most_bytes(filter) ||
        load_le(value, 4) - 1 >= 32)
        return false;
    for (size_t i = 0; i < tierce__shard_count(core); i++) {
        if (load_le(value + SHAPE_SIZE + i * PLACE_SIZE, 8) != tierce__shard_position(core, i).era)
            return false;
        filter->cursors[i] = load_le(value + SHAPE_SIZE + i * PLACE_SIZE + 8, 8);
    }
    struct bloom bloom = {.size = record->value.size - header_size,
                          .probes = (uint32_t)load_le(value, 4),
                          .room = load_le(value + 4, 8)};
    if (!(bloom.bits = malloc(bloom.size)))
        return false;
    memcpy(bloom.bits, value + header_size, bloom.size);
    filter->next = bloom;
    filter->next_id = record->version;
    filter->next.ends_at = core_now(core) + from_ms(left_ms);
    filter->stage = STAGE_REPLAYING;
    filter->replayed = 0;
    tierce__filter_recharge(filter);
    replay(filter);
    return true;
}

static void on_read(struct request *request, const redisReply *reply) {
    struct filter *filter = filter_of(request);
    if (filter->stage != STAGE_READING)
        return;
    struct route route = route_of(filter);
    struct bytes seen = reply_bytes(reply);
    struct record record;
    if (reply_failed(reply) || route.reach != REACH_UP) {
        tierce__filter_rest(filter, FILTER_PAUSE);
        return;
    }
    bool ours = tierce__record_read(&record, request->key, seen) &&
                tierce__record_is_ours(&route, schema_of(filter), &record);
    if (ours && take_shared(filter, &route, &record))
        return;
    if ((ours && tierce__lease_left_ms(&route, &record)) ||
        core_now(filter->core) < filter->scan_again_at) {
        tierce__filter_rest(
            filter, seen.size > RECORD_HEADER_SIZE
                        ? max_i64(filter->scan_again_at - core_now(filter->core), FILTER_PAUSE)
                        : FILTER_PAUSE);
        return;
    }
    size_t check_size = seen.size < RECORD_PRINT_SIZE ? seen.size : RECORD_PRINT_SIZE;
    memcpy(filter->check, seen.data, check_size);
    filter->token = random_next(&filter->core->random) | 1;
    filter->stage = STAGE_LEASING;
    struct record lease = lease_record(filter);
    if (!change(filter, REQUEST_CHANGE, "lease", &lease, check_size, on_lease))
        tierce__filter_rest(filter, FILTER_PAUSE);
}

bool tierce__filter_look(struct filter *filter) {
    struct route route = route_of(filter);
    if (route.reach != REACH_UP || is_asking(filter))
        return false;
    filter->stage = STAGE_READING;
    filter->request = (struct request){
        .done = on_read, .class = REQUEST_GET, .key = bytes_of(filter->key), .slot = route.slot};
    return tierce__server_submit(route.server, &filter->request);
}
