/* What the two levels keep of a value that a flight has found or loaded. */
#include "core/read/private.h"

void tierce__keep_from_l2(struct flight *flight, struct copy *copy) {
    copy->terms.generation = flight->generation;
    bool alive = copy->terms.expires_at > core_now_ms(flight->core);
    if (!flight->detached && (alive || !copy->terms.absent) &&
        !tierce__copy_is_void(flight->space, copy))
        tierce__store_put(flight->core->store, &flight->key, copy);
}

NOINLINE static void fill(struct flight *flight, const struct copy *copy) {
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
    tierce__lease_fill(flight, kept ? &record : NULL);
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
    int64_t took_ms = core_now_ms(core) - flight->load_began_at / MILLISECOND;
    struct tag_ref refs[MOST_TAG_MARKS];
    struct copy copy = {
        .terms = {.generation = flight->generation,
                  .expires_at = core_now_ms(core) + life_ms,
                  .life_ms = life_ms,
                  .load_ms = (uint16_t)min_i64(took_ms, TERMS_NOT_LOADED_HERE),
                  .absent = absent},
        .value = value.data,
        .value_size = value.size,
        .tags = refs,
        .tag_count =
            tierce__tag_refs(refs, space, key_name(core, flight->redis_key),
                             (struct bytes){load->tags.data, load->tags.size}, load->families),
        .version = load->version,
    };
    tierce__set_checks(space, &copy.terms);
    bool overtaken = flight->overtaken || tierce__copy_is_void(space, &copy);
    if (!overtaken && !flight->detached) {
        if (life_ms)
            tierce__store_put(core->store, &flight->key, &copy);
        else
            tierce__store_remove(core->store, &flight->key);
        if (!absent && flight->checks_filter && space->filter)
            tierce__filter_found(space->filter, key_id(&flight->key));
    }
    if (!overtaken && flight->token)
        fill(flight, &copy);
    tierce__deliver(flight, &copy, TIERCE_SOURCE_ORIGIN);
    return !overtaken;
}
