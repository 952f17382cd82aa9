/* What a loader calls. Until it completes a load, the load is its own and needs no lock. */
#include "options/options.h"
#include "runtime/cache.h"

tierce_id tierce_load_id(const tierce_load *load) {
    return load->id;
}

int64_t tierce_load_time_left_ms(const tierce_load *load) {
    return max_i64(load->deadline - clock_now(), 0) / MILLISECOND;
}

void *tierce_load_thread_data(const tierce_load *load) {
    const struct job *job = tierce__current_job(load->core);
    return job ? job->thread_data : NULL;
}

static int spoil_on_error(tierce_load *load, int result) {
    if (result < 0)
        load->spoiled = result;
    return result;
}

int tierce_load_ttl(tierce_load *load, int64_t ttl_ms) {
    load->ttl_ms = ttl_ms;
    return spoil_on_error(load, tierce__check_ttl(ttl_ms));
}

int tierce_load_tag(tierce_load *load, const char *tag, size_t tag_len) {
    return spoil_on_error(load, tierce__tags_add(&load->tags, (struct bytes){tag, tag_len}));
}

int tierce_load_tag_prefix(tierce_load *load, const char *prefix, size_t prefix_len) {
    if (prefix_len && !prefix)
        return spoil_on_error(load, tierce__fail(TIERCE_EINVAL, "the prefix of a tag is NULL"));
    load->families |= tierce__prefix_families((struct bytes){prefix, prefix_len});
    return TIERCE_OK;
}

void tierce_load_dataset(tierce_load *load, uint64_t dataset) {
    load->dataset = dataset;
}

void tierce_load_no_rows(tierce_load *load) {
    load->has_no_rows = true;
}

void tierce_load_version(tierce_load *load, uint64_t version) {
    load->version = version;
}

/* With `fallback`, the load fails and that read is answered without it. */
FLATTEN NOINLINE static int complete(tierce_load *load, enum outcome outcome, struct bytes data,
                                     struct read *fallback) {
    if (!load)
        return tierce__fail(TIERCE_EINVAL, "the load is NULL");
    tierce *cache = CONTAINER_OF(load->core, tierce, core);
    int result = tierce__check_cache(cache);
    if (result < 0)
        return result;
    tierce__enter(cache);
    if (UNLIKELY(cache->holders)) {
        tierce__let_go(cache);
        return tierce__fail(TIERCE_ECLOSED, "the cache was closed before the load was completed");
    }
    /* Closing waits for loaders anyway, and must now wait for this thread too. */
    bool outside_loader = !tierce__current_job(&cache->core);
    cache->calls_begun += outside_loader;
    /* The rest of a batch follows at once, and one wake-up and one fill serve it all.
     * `open` counts this load, and the loader itself. */
    bool more_follow = load->job && load->job->open > 2;
    if (fallback)
        tierce__load_fall_back(load, data, fallback);
    result =
        fallback ? tierce__result_of(&fallback->call) : tierce__load_complete(load, outcome, data);
    if (more_follow)
        tierce__leave_for_now(cache);
    else
        tierce__leave(cache, EITHER_THREAD_WRITES);
    if (outside_loader)
        atomic_fetch_add_explicit(&cache->calls_ended, 1, memory_order_release);
    return result;
}

int tierce_load_value(tierce_load *load, const void *data, size_t size) {
    if (size && !data)
        return complete(load, OUTCOME_REJECTED, bytes_of("the loader's value is NULL"), NULL);
    return complete(load, OUTCOME_VALUE, (struct bytes){size ? data : "", size}, NULL);
}

int tierce_load_absent(tierce_load *load) {
    return complete(load, OUTCOME_ABSENT, bytes_of(""), NULL);
}

int tierce_load_fail(tierce_load *load, const char *why) {
    return complete(load, OUTCOME_FAILED, bytes_of(why ? why : "the loader gave no cause"), NULL);
}

int tierce_load_fall_back(tierce_load *load, const char *why, tierce_value *value) {
    struct mailbox mailbox = {0};
    list_init(&mailbox.ended);
    struct read read = {.call.mailbox = &mailbox, .value = value};
    return complete(load, OUTCOME_FAILED, bytes_of(why ? why : "the loader gave no cause"),
                    value ? &read : NULL);
}

int tierce_load_unreachable(tierce_load *load, const char *why) {
    return complete(load, OUTCOME_UNREACHABLE, bytes_of(why ? why : "the loader gave no cause"),
                    NULL);
}

int tierce_load_reject(tierce_load *load, const char *why) {
    return complete(load, OUTCOME_REJECTED, bytes_of(why ? why : "the loader gave no cause"), NULL);
}

int tierce__load_abandon(tierce_load *load) {
    return complete(load, OUTCOME_ABANDONED, bytes_of(""), NULL);
}
