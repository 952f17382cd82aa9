/* Snapshots and inspection. */
#include "runtime/hit.h"

static int check_sized(const void *sized, const char *type) {
    if (sized && *(const size_t *)sized < sizeof(size_t))
        return tierce__fail(TIERCE_EINVAL, "%s.size is not set: start from TIERCE_INIT", type);
    return TIERCE_OK;
}

/* Fills as much of the caller's struct as both sides know. */
static void give(void *to, const void *from, size_t size) {
    size_t theirs = to ? *(size_t *)to : sizeof theirs;
    if (to)
        memcpy((char *)to + sizeof theirs, (const char *)from + sizeof theirs,
               (theirs < size ? theirs : size) - sizeof theirs);
}

static int begin(tierce *cache, const tierce_snapshot *snapshot) {
    int result = tierce__check_cache(cache);
    if (result == TIERCE_OK && (result = check_sized(snapshot, "tierce_snapshot")) == TIERCE_OK)
        tierce__enter(cache);
    return result;
}

static int end(tierce *cache, tierce_snapshot *to, const tierce_snapshot *from) {
    tierce__leave(cache, IO_THREAD_WRITES);
    give(to, from, sizeof *from);
    return TIERCE_OK;
}

int tierce_stats(tierce *cache, tierce_snapshot *snapshot) {
    tierce_snapshot whole = {0};
    int result = begin(cache, snapshot);
    if (result < 0)
        return result;
    tierce__stats_of_cache(&cache->core, &whole);
    for (size_t i = 0; i < cache->core.space_count; i++)
        tierce__count_hits(cache->core.spaces[i], &whole);
    return end(cache, snapshot, &whole);
}

int tierce_space_stats(tierce_space *space, tierce_snapshot *snapshot) {
    tierce_snapshot whole = {0};
    int result = tierce__check_space(space);
    if (result < 0 || (result = begin(cache_of(space), snapshot)) < 0)
        return result;
    tierce__stats_of_space(space, &whole);
    tierce__count_hits(space, &whole);
    return end(cache_of(space), snapshot, &whole);
}

int tierce_space_describe(tierce_space *space, tierce_space_info *info) {
    tierce_space_info whole = {0};
    int result = tierce__check_space(space);
    if (result < 0 || (result = check_sized(info, "tierce_space_info")) < 0 ||
        (result = begin(cache_of(space), NULL)) < 0)
        return result;
    tierce__describe_symptoms(space->account, &whole);
    tierce__leave(cache_of(space), IO_THREAD_WRITES);
    give(info, &whole, sizeof whole);
    return TIERCE_OK;
}

int tierce_origin_stats(tierce_origin *origin, tierce_snapshot *snapshot) {
    if (!origin)
        return tierce__fail(TIERCE_EINVAL, "the origin is NULL");
    tierce_snapshot whole = {0};
    tierce *cache = CONTAINER_OF(origin->core, tierce, core);
    int result = begin(cache, snapshot);
    if (result < 0)
        return result;
    tierce__origin_stats(origin, &whole);
    return end(cache, snapshot, &whole);
}

int tierce_shard_stats(tierce *cache, size_t index, tierce_snapshot *snapshot,
                       tierce_shard_info *info) {
    tierce_snapshot whole = {0};
    tierce_shard_info whole_info = {0};
    int result = check_sized(info, "tierce_shard_info");
    if (result < 0 || (result = begin(cache, snapshot)) < 0)
        return result;
    const struct core *core = &cache->core;
    if (index >= tierce__shard_count(core)) {
        tierce__leave(cache, IO_THREAD_WRITES);
        return tierce__fail(TIERCE_EINVAL, "there is no shard %zu", index);
    }
    tierce__describe_shard(core, index, &whole, &whole_info);
    give(info, &whole_info, sizeof whole_info);
    return end(cache, snapshot, &whole);
}

tierce_space *tierce_space_at(tierce *cache, size_t index) {
    if (begin(cache, NULL) < 0)
        return NULL;
    tierce_space *found = NULL;
    for (size_t i = 0; !found && i < cache->core.space_count; i++)
        if (!cache->core.spaces[i]->closed && index-- == 0)
            found = cache->core.spaces[i];
    tierce__leave(cache, IO_THREAD_WRITES);
    return found;
}

tierce_origin *tierce_origin_at(tierce *cache, size_t index) {
    if (begin(cache, NULL) < 0)
        return NULL;
    tierce_origin *found = NULL;
    LIST_EACH (tierce_origin, origin, &cache->core.origins, node)
        found = index-- ? found : origin;
    tierce__leave(cache, IO_THREAD_WRITES);
    return found;
}

int tierce_inspect(tierce_space *space, const char *id, size_t id_len, tierce_key_info *info) {
    int result = tierce__check_key(space, id, id_len);
    if (result < 0 || (result = check_sized(info, "tierce_key_info")) < 0)
        return result;
    tierce_key_info whole = {0};
    struct sleeper sleeper;
    struct inspection inspection = {.call.mailbox = &sleeper.mailbox,
                                    .space = space,
                                    .key = space_key(space, (struct bytes){id, id_len}),
                                    .info = &whole};
    tierce__enter_blocking(cache_of(space), &sleeper, NULL, 0);
    tierce__inspect(&inspection);
    sleeper.deadline = NEVER;
    tierce__await(cache_of(space), &sleeper, THIS_THREAD_WRITES, NULL, NULL);
    give(info, &whole, sizeof whole);
    return tierce__result_of(&inspection.call);
}
