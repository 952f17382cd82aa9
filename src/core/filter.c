#include "core/filter.h"

#include <stdio.h>

#include "core/core.h"
#include "core/guard.h"
#include "core/marks.h"
#include "core/outbox.h"
#include "core/scan.h"

#define PAUSE (100 * MILLISECOND)
#define LEASE (3 * SECOND) /* renewed while the scan runs */
#define LONGEST_BACKOFF (60 * SECOND)

/* The record's value: probes (4 bytes), room (8), each shard's era and cursor (8 + 8), the bits. */
enum { SHAPE_SIZE = 12, PLACE_SIZE = 16, DOUBTS_PER_SECOND = 3 };

enum stage { STAGE_RESTING, STAGE_READING, STAGE_LEASING, STAGE_SCANNING, STAGE_REPLAYING };

struct filter {
    tierce_space *space;
    struct core *core;
    struct bloom bloom;
    uint64_t id, distrusted_id; /* of scans */
    int64_t ends_at;
    struct rate doubts;

    /* The making of the next one. */
    enum stage stage;
    struct timer timer;
    struct bloom next;
    uint64_t next_id;
    int64_t next_ends_at;
    uint64_t cursors[MAX_SHARDS];
    tierce_scan *scan;
    struct buffer named; /* hashes of the ids invalidated during the scan */
    uint64_t last_count;
    int64_t scan_again_at, backoff;
    size_t replayed; /* shards */
    struct expectation replay;

    struct request request;
    struct buffer record;
    char check[RECORD_PRINT_SIZE];
    uint64_t token;
    char key[2 * NAME_SIZE + 16];
    size_t charged;
};

static size_t shard_count(const struct core *core) {
    return core->ring ? core->ring->count : 0;
}

static void recharge(struct filter *filter) {
    const tierce_scan *scan = filter->scan;
    size_t bytes = filter->bloom.size + filter->next.size + filter->named.capacity +
                   filter->record.capacity + (scan ? scan->most_hash_bytes : 0);
    filter->core->other_bytes += bytes - filter->charged;
    filter->charged = bytes;
    filter->space->stats.filter_bytes = filter->bloom.size;
}

static void drop(struct bloom *bloom) {
    free(bloom->bits);
    *bloom = (struct bloom){0};
}

/* Gives up what is being made, and starts again after a pause. */
static void rest(struct filter *filter, int64_t pause) {
    filter->stage = STAGE_RESTING;
    drop(&filter->next);
    tierce__buffer_free(&filter->named);
    if (filter->scan)
        atomic_store(&filter->scan->cancelled, true);
    recharge(filter);
    tierce__timer_set(&filter->core->timers, &filter->timer, core_now(filter->core) + pause);
}

void tierce__filter_lose(tierce_space *space) {
    struct filter *filter = space->filter;
    if (!filter)
        return;
    drop(&filter->bloom);
    rest(filter, 0);
    if (filter->scan && !filter->scan->job->has_permit) {
        list_remove(&filter->scan->job->node);
        tierce__job_returned(filter->scan->job, TIERCE_ECANCELED);
    }
}

static void install(struct filter *filter) {
    if (!filter->bloom.bits)
        tierce__notice(&filter->core->notices, TIERCE_LOG_INFO,
                       "the key filter of %s is on, with %zu bytes", filter->space->name,
                       (size_t)filter->next.size);
    drop(&filter->bloom);
    filter->bloom = filter->next;
    filter->next = (struct bloom){0};
    filter->id = filter->next_id;
    filter->ends_at = filter->next_ends_at;
    filter->backoff = 0;
    int64_t life = from_ms(filter->space->options.filter_rebuild_ms);
    rest(filter, max_i64(filter->ends_at - life / 5 - core_now(filter->core), PAUSE / 10));
}

/* ---- Answering ---- */

bool tierce__filter_is_ready(const struct filter *filter) {
    const struct core *core = filter->core;
    return filter->bloom.bits && core_now(core) < filter->ends_at &&
           core_now_ms(core) <
               atomic_load_explicit(&core->confirmed_until_ms, memory_order_relaxed);
}

void tierce__filter_add(struct filter *filter, struct bytes id) {
    uint64_t hash = bloom_hash(id);
    if (filter->bloom.bits) {
        bloom_add(&filter->bloom, hash);
        if (!filter->bloom.room && filter->distrusted_id != filter->id &&
            filter->stage == STAGE_RESTING) {
            filter->distrusted_id = filter->id; /* still right, but it lets too much through */
            rest(filter, 0);
        }
    }
    if (filter->next.bits) {
        bloom_add(&filter->next, hash);
    } else if (filter->stage == STAGE_SCANNING) {
        hash = htole64(hash);
        buffer_append(&filter->named, &hash, sizeof hash);
        if (filter->named.failed || filter->named.size > filter->core->share)
            rest(filter, SECOND);
        recharge(filter);
    }
}

enum filter_answer tierce__filter_ask(struct filter *filter, struct bytes id) {
    struct core *core = filter->core;
    if (!tierce__filter_is_ready(filter) || bloom_has(&filter->bloom, bloom_hash(id)))
        return FILTER_PASSES;
    if (core->item_bytes) { /* a filter from elsewhere knows nothing of this node's outbox */
        char text[KEY_SIZE];
        struct bytes name = key_name(core, redis_key(text, filter->space, id));
        if (tierce__outbox_blocks(shard_of(core, name), filter->space, name))
            return FILTER_PASSES;
    }
    return !tierce__guard_is_busy(filter->space->origin) &&
                   !tierce__guard_is_sparing(filter->space->origin) &&
                   rate_take(&filter->doubts, core_now(core))
               ? FILTER_DOUBTS
               : FILTER_REFUSES;
}

void tierce__filter_found(struct filter *filter, struct bytes id) {
    if (!filter->bloom.bits || bloom_has(&filter->bloom, bloom_hash(id)))
        return;
    tierce__notice(
        &filter->core->notices, TIERCE_LOG_WARNING,
        "the key filter of %s is off: it lacks %s, which was inserted without an invalidation",
        filter->space->name, tierce__quote(id.data, id.size).text);
    filter->distrusted_id = filter->id;
    tierce__filter_lose(filter->space);
}

/* ---- The record ---- */

static struct filter *filter_of(struct request *request) {
    return CONTAINER_OF(request, struct filter, request);
}

static struct route route_of(const struct filter *filter) {
    return tierce__route(filter->core, bytes_of(filter->key));
}

static bool is_asking(const struct filter *filter) {
    return expectation_open(&filter->request.expectation) || expectation_open(&filter->replay);
}

static void on_written(struct request *request, const redisReply *reply) {
    (void)reply;
    tierce__buffer_free(&filter_of(request)->record);
    recharge(filter_of(request));
}

/* Checked by the lease's token, unless the caller has put `check_size` bytes in `check`. */
static bool change(struct filter *filter, const char *operation, const struct record *record,
                   size_t check_size, void (*done)(struct request *, const redisReply *)) {
    struct route route = route_of(filter);
    if (route.reach != REACH_UP || is_asking(filter))
        return false;
    tierce__buffer_free(&filter->record);
    tierce__record_write(&filter->record, bytes_of(filter->key), record);
    recharge(filter);
    filter->request = (struct request){.done = done,
                                       .class = REQUEST_CHANGE,
                                       .key = bytes_of(filter->key),
                                       .slot = route.slot,
                                       .operation = operation,
                                       .check = {filter->check, check_size},
                                       .record = {filter->record.data, filter->record.size},
                                       .lifetime_ms = max_i64(record->life_ms, record->lease_ms)};
    return !filter->record.failed && tierce__server_submit(route.server, &filter->request);
}

static bool fill(struct filter *filter, const char *operation, const struct record *record) {
    store_le(filter->check, sizeof filter->token, filter->token);
    return filter->token && change(filter, operation, record, sizeof filter->token, on_written);
}

static struct record lease_record(const struct filter *filter) {
    struct route route = route_of(filter);
    if (route.reach != REACH_UP)
        return (struct record){0};
    struct record lease = tierce__record_now(&route, filter->space->schema);
    lease.kind = RECORD_LEASE;
    lease.lease_token = filter->token;
    lease.lease_ms = LEASE / MILLISECOND;
    lease.lease_end = server_latest_ms(route.server) + lease.lease_ms;
    return lease;
}

static void share(struct filter *filter) {
    const struct core *core = filter->core;
    struct route route = route_of(filter);
    struct buffer value = {0};
    size_t header_size = SHAPE_SIZE + shard_count(core) * PLACE_SIZE;
    if (route.reach != REACH_UP || !buffer_reserve(&value, header_size + filter->bloom.size))
        return;
    store_le(value.data, 4, filter->bloom.probes);
    store_le(value.data + 4, 8, filter->bloom.room);
    for (size_t i = 0; i < shard_count(core); i++) {
        store_le(value.data + SHAPE_SIZE + i * PLACE_SIZE, 8, core->members[i]->era);
        store_le(value.data + SHAPE_SIZE + i * PLACE_SIZE + 8, 8, filter->cursors[i]);
    }
    value.size = header_size;
    buffer_append(&value, filter->bloom.bits, filter->bloom.size);
    struct record record = tierce__record_now(&route, filter->space->schema);
    record.kind = RECORD_LOADED;
    record.version = filter->id;
    record.life_ms = filter->space->options.filter_rebuild_ms;
    record.end = server_earliest_ms(route.server) + record.life_ms;
    record.value = (struct bytes){value.data, value.size};
    fill(filter, "fill", &record);
    tierce__buffer_free(&value);
}

/* ---- Scanning ---- */

static size_t most_bytes(const struct filter *filter) {
    const struct core *core = filter->core;
    int64_t left = core->options.memory_bytes / 3; /* the next one is built beside it */
    for (size_t i = 0; i < core->space_count; i++)
        left -= core->spaces[i] == filter->space ? 0 : (int64_t)core->spaces[i]->stats.filter_bytes;
    return (size_t)max_i64(left, 0);
}

static void start_scan(struct filter *filter) {
    struct core *core = filter->core;
    tierce_space *space = filter->space;
    struct job *job = calloc(1, sizeof *job + sizeof(tierce_scan));
    if (!job) {
        rest(filter, SECOND);
        return;
    }
    tierce_scan *scan = filter->scan = (tierce_scan *)(job + 1);
    *job = (struct job){.origin = space->origin,
                        .space = space,
                        .scan = scan,
                        .user = space->options.user,
                        .started_at = core_now(core),
                        .revision = space->revision,
                        .open = 1};
    scan->scanner = space->options.scan;
    scan->job = job;
    scan->error_ppm = space->options.filter_error_ppm;
    scan->most_bytes = most_bytes(filter);
    struct bloom plan = bloom_plan(filter->last_count, scan->error_ppm);
    if (filter->last_count && plan.size <= scan->most_bytes)
        filter->next.size = (scan->bloom = plan).size; /* charged from now */
    else
        scan->most_hash_bytes = (size_t)core->options.memory_bytes / 8;
    for (size_t i = 0; i < shard_count(core); i++)
        filter->cursors[i] = core->members[i]->place.cursor;
    filter->stage = STAGE_SCANNING;
    space->jobs++;
    recharge(filter);
    tierce__timer_set(&core->timers, &filter->timer, core_now(core) + LEASE / 3);
    tierce__guard_enter_scan(job);
}

void tierce__filter_scanned(tierce_scan *scan, int result) {
    tierce_space *space = scan->job->space;
    struct filter *filter = space->filter;
    struct core *core = space->core;
    bool wanted = !atomic_load(&scan->cancelled);
    filter->scan = NULL;
    filter->next = scan->bloom;
    /* However often it is lost, scans take at most a fifth of one permit's time. */
    filter->scan_again_at = core_now(core) + 4 * (core_now(core) - scan->job->started_at);
    if (wanted && (result == TIERCE_OK || result == TIERCE_ETOOBIG))
        filter->last_count = scan->count;
    if (wanted && result == TIERCE_OK && filter->next.bits) {
        bloom_add_all(&filter->next, filter->named.data, filter->named.size);
        filter->next_id = random_next(&core->random) | 1;
        filter->next_ends_at = core_now(core) + from_ms(space->options.filter_rebuild_ms);
        install(filter);
        if (filter->token)
            share(filter);
    } else if (wanted && result == TIERCE_OK) { /* only counted */
        rest(filter, PAUSE);
        start_scan(filter);
        return;
    } else {
        filter->backoff = !wanted ? 0
                          : result == TIERCE_ETOOBIG
                              ? from_ms(space->options.filter_rebuild_ms)
                              : min_i64(2 * filter->backoff + SECOND, LONGEST_BACKOFF);
        if (wanted)
            tierce__notice(&core->notices, TIERCE_LOG_ERROR,
                           "the key filter of %s cannot be built: %s", space->name,
                           scan->error[0] ? scan->error : tierce_result_text(result));
        rest(filter, filter->backoff);
        fill(filter, "release", &(struct record){0});
    }
    filter->token = 0;
}

static void on_lease(struct request *request, const redisReply *reply) {
    struct filter *filter = filter_of(request);
    int64_t outcome = reply_number(reply);
    if (outcome != 1)
        filter->token = 0;
    if (filter->stage != STAGE_LEASING)
        fill(filter, "release", &(struct record){0});
    else if (!reply || outcome == 0)
        rest(filter, PAUSE);
    else
        start_scan(filter);
}

/* ---- Taking another node's ---- */

static void distrust_next(struct filter *filter) {
    filter->distrusted_id = filter->next_id;
    rest(filter, 0);
}

static void replay(struct filter *filter) {
    struct core *core = filter->core;
    size_t *index = &filter->replayed;
    while (*index < shard_count(core) &&
           filter->cursors[*index] >= core->members[*index]->place.cursor)
        ++*index;
    if (*index == shard_count(core)) {
        install(filter);
        return;
    }
    struct shard *shard = core->members[*index];
    struct server *server = shard->deployment.primary;
    if (tierce__shard_reach(shard, server) != REACH_UP) {
        rest(filter, PAUSE);
        return;
    }
    struct log_place place = {.cursor = filter->cursors[*index]};
    memcpy(place.era, shard->place.era, sizeof place.era);
    tierce__sync_write(&server->link, &(struct sync_request){.keys = &core->log_keys,
                                                             .place = &place,
                                                             .nonce = random_next(&core->random),
                                                             .log_length = core->log_length});
    tierce__link_expect(&server->link, &filter->replay);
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
        if (each.target == TARGET_KEY && bytes_start_with(each.name, prefix))
            bloom_add(&filter->next, bloom_hash(bytes_after(each.name, prefix.size)));
    }
    return true;
}

static void on_replay(struct expectation *expectation, const redisReply *reply) {
    struct filter *filter = CONTAINER_OF(expectation, struct filter, replay);
    struct sync_reply sync;
    if (filter->stage != STAGE_REPLAYING)
        return;
    if (!tierce__sync_read(&sync, reply)) {
        rest(filter, PAUSE);
        return;
    }
    bool whole = !sync.gap && reply_count(sync.news);
    for (size_t i = 2; whole && i < reply_count(sync.news); i += 3)
        whole = replay_batch(filter, reply_bytes(sync.news->element[i]));
    filter->cursors[filter->replayed] = sync.place.cursor;
    if (whole)
        replay(filter);
    else
        distrust_next(filter);
}

static bool take_shared(struct filter *filter, const struct route *route,
                        const struct record *record) {
    const struct core *core = filter->core;
    const char *value = record->value.data;
    size_t header_size = SHAPE_SIZE + shard_count(core) * PLACE_SIZE;
    int64_t left_ms = min_i64(record->end - server_latest_ms(route->server), record->life_ms);
    if (record->kind != RECORD_LOADED || record->version == filter->distrusted_id ||
        record->version == (filter->bloom.bits ? filter->id : 0) ||
        record->ring_version != core->ring->version ||
        left_ms <= filter->space->options.filter_rebuild_ms / 5 ||
        record->value.size <= header_size ||
        record->value.size - header_size > most_bytes(filter) || load_le(value, 4) - 1 >= 32)
        return false;
    for (size_t i = 0; i < shard_count(core); i++) {
        if (load_le(value + SHAPE_SIZE + i * PLACE_SIZE, 8) != core->members[i]->era)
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
    filter->next_ends_at = core_now(core) + from_ms(left_ms);
    filter->stage = STAGE_REPLAYING;
    filter->replayed = 0;
    recharge(filter);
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
        rest(filter, PAUSE);
        return;
    }
    bool ours = tierce__record_read(&record, request->key, seen) &&
                tierce__record_is_ours(&route, filter->space->schema, &record);
    if (ours && take_shared(filter, &route, &record))
        return;
    if ((ours && tierce__lease_left_ms(&route, &record)) ||
        core_now(filter->core) < filter->scan_again_at) {
        rest(filter, seen.size > RECORD_HEADER_SIZE
                         ? max_i64(filter->scan_again_at - core_now(filter->core), PAUSE)
                         : PAUSE);
        return;
    }
    size_t check_size = seen.size < RECORD_PRINT_SIZE ? seen.size : RECORD_PRINT_SIZE;
    memcpy(filter->check, seen.data, check_size);
    filter->token = random_next(&filter->core->random) | 1;
    filter->stage = STAGE_LEASING;
    struct record lease = lease_record(filter);
    if (!change(filter, "lease", &lease, check_size, on_lease))
        rest(filter, PAUSE);
}

static void on_timer(struct timer *timer) {
    struct filter *filter = CONTAINER_OF(timer, struct filter, timer);
    struct core *core = filter->core;
    if (core->closing || filter->space->closed || !filter->space->options.scan)
        return;
    if (filter->stage == STAGE_SCANNING) {
        struct record lease = filter->token ? lease_record(filter) : (struct record){0};
        fill(filter, "fill", &lease);
        tierce__timer_set(&core->timers, timer, core_now(core) + LEASE / 3);
    } else if (filter->scan || is_asking(filter) ||
               (core->ring ? route_of(filter).reach != REACH_UP
                           : core_now(core) < filter->scan_again_at)) {
        rest(filter, PAUSE / 4);
    } else if (!core->ring) {
        start_scan(filter);
    } else {
        struct route route = route_of(filter);
        filter->stage = STAGE_READING;
        filter->request = (struct request){.done = on_read,
                                           .class = REQUEST_GET,
                                           .key = bytes_of(filter->key),
                                           .slot = route.slot};
        tierce__server_submit(route.server, &filter->request);
    }
}

int tierce__filter_open(tierce_space *space) {
    if (space->filter)
        return TIERCE_OK;
    struct filter *filter = space->filter = calloc(1, sizeof *filter);
    if (!filter)
        return tierce__out_of_memory();
    filter->space = space;
    filter->core = space->core;
    filter->timer.fire = on_timer;
    filter->replay.done = on_replay;
    rate_set(&filter->doubts, DOUBTS_PER_SECOND);
    snprintf(filter->key, sizeof filter->key, "%s:{filter}:%s", space->core->key_namespace,
             space->name);
    return TIERCE_OK;
}

void tierce__filter_free(tierce_space *space) {
    struct filter *filter = space->filter;
    if (!filter)
        return;
    drop(&filter->bloom);
    drop(&filter->next);
    tierce__buffer_free(&filter->named);
    tierce__buffer_free(&filter->record);
    free(filter);
}
