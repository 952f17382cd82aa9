/* What the two levels keep of a value that a flight has found or loaded, and the log of a failure.
 */
#include "core/read/private.h"

#define REPORT_INTERVAL (10 * SECOND)

void tierce__keep_from_l2(struct flight *flight, struct copy *copy) {
    copy->terms.generation = flight->generation;
    bool alive = copy->terms.expires_at > core_now_ms(flight->core);
    if (!flight->detached && (alive || !copy->terms.absent) &&
        !tierce__copy_is_void(flight->space, copy))
        tierce__store_put(flight->core->store, &flight->key, copy);
}

static struct copy loaded_copy(const struct flight *flight, int64_t life_ms, struct bytes value,
                               struct tag_ref refs[MOST_TAG_MARKS]) {
    const struct core *core = flight->core;
    const tierce_load *load = &flight->load;
    int64_t took_ms = core_now_ms(core) - flight->load_began_at / MILLISECOND;
    return (struct copy){
        .terms = {.generation = flight->generation,
                  .expires_at = core_now_ms(core) + life_ms,
                  .life_ms = life_ms,
                  .load_ms = (uint16_t)min_i64(took_ms, TERMS_NOT_LOADED_HERE)},
        .value = value.data,
        .value_size = value.size,
        .tags = refs,
        .tag_count =
            tierce__tag_refs(refs, flight->space, key_name(core, flight->redis_key),
                             (struct bytes){load->tags.data, load->tags.size}, load->families),
        .version = load->version,
    };
}

bool tierce__take_handed_over(struct flight *flight, struct bytes seen) {
    struct record record;
    if (!tierce__record_read(&record, flight->redis_key, seen))
        return false;
    int64_t left_ms = tierce__lease_left_ms(&flight->route, &record);
    if (left_ms)
        flight->awaited_until = core_now(flight->core) + from_ms(left_ms);
    else if (record.kind != RECORD_LEASE &&
             record.value.size <= (size_t)flight->core->options.max_value_bytes &&
             tierce__record_is_ours(&flight->route, flight->space->schema, &record))
        tierce__deliver_handed_over(flight, &record);
    return !left_ms;
}

/* It is kept like an absent row, under a key of its own so that it replaces no stale copy. */
void tierce__remember_refusal(struct flight *flight, const char *why) {
    tierce_space *space = flight->space;
    struct tag_ref refs[MOST_TAG_MARKS];
    struct copy copy = loaded_copy(flight, tierce__draw_life_ms(space, true),
                                   (struct bytes){why, strlen(why) + 1}, refs);
    struct key key = refusal_key(space, &flight->key);
    copy.terms.absent = true;
    copy.terms.look_at = copy.terms.expires_at;
    if (flight->detached || !copy.terms.life_ms)
        return;
    space->has_refusals = true;
    tierce__store_put(flight->core->store, &key, &copy);
}

const char *tierce__recall_refusal(const struct flight *flight) {
    if (!flight->space->has_refusals || flight->core->mode == TIERCE_MODE_BYPASS)
        return NULL;
    struct key key = refusal_key(flight->space, &flight->key);
    struct verdict verdict = tierce__judge(flight->space, &key);
    return verdict.standing == COPY_FRESH ? verdict.copy.value : NULL;
}

NOINLINE static void fill(struct flight *flight, const struct copy *copy, bool overtaken) {
    struct record record = {
        .kind = copy->terms.absent ? RECORD_ABSENT : RECORD_LOADED,
        .version = copy->version,
        .life_ms = copy->terms.life_ms,
        .families = flight->load.families,
        .tags = {flight->load.tags.data, flight->load.tags.size},
        .value = {copy->value, copy->value_size},
    };
    /* Ids that do not exist are endless, and must not push real rows out of Redis. */
    bool kept =
        record.life_ms && (!copy->terms.absent ||
                           rate_take(&flight->core->flights->absent_fills, core_now(flight->core)));
    tierce__lease_spend(flight,
                        overtaken ? SPEND_RELEASE
                        : kept    ? SPEND_FILL
                                  : SPEND_DROP,
                        &record);
}

/* A loader's dataset is the database that it read. */
static void learn_dataset(tierce_space *space, uint64_t dataset) {
    if (space->dataset && space->dataset != dataset) {
        tierce__notice(&space->core->notices, TIERCE_LOG_WARNING,
                       "the space %s now loads from another dataset, and drops its copies",
                       space->name);
        tierce__mark_space(space, false);
        tierce__filter_lose(space);
    }
    if (space->dataset != dataset)
        tierce__space_set_dataset(space, dataset);
}

bool tierce__keep_loaded(struct flight *flight, bool absent, struct bytes value) {
    struct core *core = flight->core;
    tierce_space *space = flight->space;
    const tierce_load *load = &flight->load;
    if (load->dataset) {
        learn_dataset(space, load->dataset);
        flight->schema = space->schema;
    }
    int64_t life_ms = load->ttl_ms ? load->ttl_ms : tierce__draw_life_ms(space, absent);
    struct tag_ref refs[MOST_TAG_MARKS];
    struct copy copy = loaded_copy(flight, life_ms, value, refs);
    copy.terms.absent = absent;
    tierce__set_checks(space, &copy.terms);
    bool overtaken = flight->overtaken || tierce__copy_is_void(space, &copy);
    if (!overtaken && !flight->detached) {
        if (flight->has_earlier)
            tierce__compare_reload(flight, &copy);
        if (life_ms)
            tierce__store_put(core->store, &flight->key, &copy);
        else
            tierce__store_remove(core->store, &flight->key);
        if (flight->checks_filter && space->filter && !absent && !load->has_no_rows)
            tierce__filter_found(space->filter, key_id(&flight->key));
    }
    if (flight->token)
        fill(flight, &copy, overtaken);
    tierce__deliver(flight, &copy, TIERCE_SOURCE_ORIGIN);
    return !overtaken;
}

/* A load that always fails may never open a breaker, since one key does not. */
void tierce__report_failure(const struct flight *flight, const char *why) {
    tierce_space *space = flight->space;
    if (space->reported_at && core_now(flight->core) < space->reported_at + REPORT_INTERVAL)
        return;
    space->reported_at = core_now(flight->core);
    tierce__notice(&flight->core->notices, TIERCE_LOG_WARNING, "a load of %s %s from %s failed: %s",
                   space->name, tierce__quote(flight->key.id, flight->key.id_len).text,
                   flight->applicant.origin->name, why);
}
