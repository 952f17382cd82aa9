/* Each read tries the short way first: straight-line code for the usual hit, which gives up at
 * anything else. The long way goes on from its hash and time, and handles every case that needs no
 * lock.
 *
 * A hit is as slow as its chain of dependent loads, and the processor overlaps it with the next
 * only as far as the instructions that wait on that chain fit its queues. So the short way is
 * compiled once for each class of id length, and asks for the bucket before it reads the clock. */
#include "runtime/hit.h"

#include "base/value.h"
#include "core/hit.h"
#include "runtime/threads.h"
#include "store/kept.h"

enum {
    GROUP = 32, /* ids of a batch whose cache misses overlap */
    CHUNK = 16,
    MOST_CHUNKS = 12
};

/* Never early, since the coarse clock lags by less than the slack. */
INLINE int64_t coarse_now_ms(const tierce_space *space) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
    return time.tv_sec * 1000 +
           ((uint32_t)time.tv_nsec + cache_of(space)->coarse_slack) / (uint32_t)MILLISECOND;
}

INLINE bool is_id(const char *id, size_t id_len) {
    return id && id_len - 1 < TIERCE_MAX_ID;
}

INLINE struct key key_of(const tierce_space *space, const char *id, size_t id_len) {
    return (struct key){id, hash_bytes(id, id_len, space->seed), (uint16_t)id_len, space->index};
}

INLINE const struct table_index *index_of(const tierce_space *space) {
    return store_index(space->core->store);
}

INLINE void count_hit(struct thread_state *state, const struct entry *entry) {
    entry_touch(entry);
    count_one(&state->hits);
}

INLINE void describe(tierce_value *value, const struct entry *entry, int64_t life_ms,
                     int64_t now_ms) {
    int64_t ttl_ms = (int64_t)entry->expires_at - now_ms;
    value->size = entry->value_size;
    value->source = TIERCE_SOURCE_L1;
    value->stale = false;
    value->ttl_ms = ttl_ms;
    value->age_ms = life_ms - ttl_ms;
}

typedef signed char chunk __attribute__((vector_size(CHUNK)));

/* The size arrives with a cache miss, and a store whose address depends on it holds up the
 * caller's next loads. So a short value goes in whole chunks, the last with zeros after its end.
 * That reads a little past the entry, but inside the arena, and what it finds is masked. */
INLINE void copy_value(char *to, const char *from, size_t size) {
    static const signed char masks[2 * CHUNK] = {-1, -1, -1, -1, -1, -1, -1, -1,
                                                 -1, -1, -1, -1, -1, -1, -1, -1};
    if (UNLIKELY(size >= (size_t)MOST_CHUNKS * CHUNK)) {
        to[size] = '\0';
        memcpy(to, from, size);
        return;
    }
    size_t at = 0;
#pragma GCC unroll 12
    for (; at < (size_t)(MOST_CHUNKS - 1) * CHUNK; at += CHUNK) {
        if (size < at + CHUNK)
            break;
        memcpy(to + at, from + at, CHUNK);
    }
    chunk last = ~(chunk){0}, mask;
    memcpy(&last, from + at, SANITIZED ? size % CHUNK : CHUNK);
    memcpy(&mask, masks + CHUNK - size % CHUNK, CHUNK);
    last &= mask;
    memcpy(to + at, &last, CHUNK);
}

/* ---- The long way ---- */

static const struct read_order plain_get = {.role = ROLE_GET};

/* What the short way has worked out. The time is 0 if it gave up before that. */
struct start {
    uint64_t hash;
    int64_t now_ms;
};

/* An answer that needs no lock. */
struct found {
    struct key key;
    struct reader *reader; /* set while it has `entry` pinned */
    const struct entry *entry;
    int64_t now_ms;
    bool is_stale;
};

NOINLINE static int start_late(tierce_space *space, const char *id, size_t id_len,
                               struct start *start) {
    int result = tierce__check_key(space, id, id_len);
    if (result < 0)
        return result;
    if (!own_state(space))
        tierce__thread_state_open(space);
    *start = (struct start){key_of(space, id, id_len).hash, coarse_now_ms(space)};
    return TIERCE_OK;
}

/* TIERCE_ABSENT comes without an entry if the key filter has refused the id. */
INLINE int find(tierce_space *space, const char *id, size_t id_len, enum role role,
                struct start start, struct found *found) {
    if (UNLIKELY(!start.now_ms || space->has_no_ids)) {
        struct start late = {0};
        int result = start_late(space, id, id_len, &late);
        if (result < 0)
            return result;
        assert(space);
        start = late;
    }
    struct key key = found->key = (struct key){id, start.hash, (uint16_t)id_len, space->index};
    struct thread_state *state = own_state(space);
    if (UNLIKELY(!state))
        return TIERCE_MISS;
    if (UNLIKELY(sampler_is_due(&state->sampler, hits_counted(state), start.now_ms)))
        tierce__sample(space, state, &(struct key){id, key.hash, key.id_len, key.space},
                       start.now_ms);
    struct gate gate = core_gate(space, found->now_ms = start.now_ms);
    const struct entry *entry = gate.open ? tierce__reader_pin(state->reader, &key) : NULL;
    if (entry && ((found->is_stale = core_serves_stale(space, entry, gate, role)) ||
                  core_is_fresh(space, entry, gate))) {
        count_hit(state, entry);
        if (found->is_stale || entry->absent)
            count_one(entry->absent ? &state->absent : &state->stale);
        found->reader = state->reader;
        found->entry = entry;
        return entry->absent ? TIERCE_ABSENT : TIERCE_OK;
    }
    sampler_note_miss(&state->sampler);
    if (entry) {
        tierce__reader_unpin(state->reader);
    } else if (core_refuses(space, state->reader, &key, gate, role)) {
        count_one(&state->filtered);
        return TIERCE_ABSENT;
    }
    return TIERCE_MISS;
}

INLINE void describe_found(tierce_value *value, const struct found *found) {
    describe(value, found->entry, entry_life_ms(found->entry), found->now_ms);
    value->stale = found->is_stale;
    value->ttl_ms = max_i64(value->ttl_ms, 0);
}

INLINE void unpin(const struct found *found) {
    if (found->reader)
        tierce__reader_unpin(found->reader);
}

INLINE int copy_long(tierce_space *space, const char *id, size_t id_len, enum role role,
                     tierce_value *value, struct start start, struct key *key) {
    if (UNLIKELY(!value))
        return tierce__fail(TIERCE_EINVAL, "the value is NULL");
    struct found found = {0};
    int result = find(space, id, id_len, role, start, &found);
    const struct entry *entry = found.entry;
    if (entry && (entry->value_size | (CHUNK - 1)) < value->capacity)
        copy_value(value->data, entry_value(entry), entry->value_size);
    else if (entry &&
             !tierce__value_assign(value, (struct bytes){entry_value(entry), entry->value_size}))
        result = tierce__out_of_memory();
    if (entry && result >= 0)
        describe_found(value, &found);
    else if (result == TIERCE_ABSENT)
        value_empty(value);
    else
        *key = found.key;
    unpin(&found);
    return result;
}

FLATTEN NOINLINE static int hit_long(tierce_space *space, const char *id, size_t id_len,
                                     enum role role, tierce_value *value, struct start start,
                                     struct key *key) {
    return copy_long(space, id, id_len, role, value, start, key);
}

FLATTEN NOINLINE static int get_long(tierce_space *space, const char *id, size_t id_len,
                                     tierce_value *value, struct start start,
                                     const struct read_order *order) {
    struct key key;
    int result = copy_long(space, id, id_len, order->role, value, start, &key);
    return result == TIERCE_MISS ? tierce__read_missed(space, &key, value, order) : result;
}

NOINLINE static int view_long(tierce_space *space, const char *id, size_t id_len,
                              tierce_viewer viewer, void *user, struct start start) {
    if (!viewer)
        return tierce__fail(TIERCE_EINVAL, "the viewer is NULL");
    tierce_value lent = {0};
    AT_EXIT(tierce_value_free) tierce_value loaded = {0};
    AT_EXIT(unpin) struct found found = {0};
    int result = find(space, id, id_len, ROLE_GET, start, &found);
    if (result == TIERCE_MISS)
        result = tierce__read_missed(space, &found.key, &loaded, &plain_get);
    if (found.entry) {
        lent.data = (char *)entry_value(found.entry);
        describe_found(&lent, &found);
    }
    if (result == TIERCE_OK)
        viewer(found.entry ? &lent : &loaded, user);
    return result;
}

FLATTEN int tierce__hit_kept(tierce_space *space, const char *id, size_t id_len, bool would_fetch,
                             tierce_value *value, uintptr_t *object) {
    struct start start = {0};
    if (LIKELY(is_id(id, id_len) && own_state(space))) {
        start.hash = key_of(space, id, id_len).hash;
        __builtin_prefetch(table_home(index_of(space), start.hash));
        start.now_ms = coarse_now_ms(space);
    }
    struct found found = {0};
    int result = find(space, id, id_len, would_fetch ? ROLE_FETCH : ROLE_PEEK, start, &found);
    if (LIKELY(result == TIERCE_OK && found.entry)) {
        const struct entry *entry = found.entry;
        *object = atomic_load_explicit(&entry_kept(entry)->object, memory_order_relaxed);
        if (UNLIKELY(*object <= KEPT_NOTHING) &&
            !tierce__value_assign(value, (struct bytes){entry_value(entry), entry->value_size}))
            result = tierce__out_of_memory();
    }
    unpin(&found);
    return result;
}

/* ---- The short way ---- */

/* The caller clears the pin, whatever this returns. */
INLINE const struct entry *find_fresh(const tierce_space *space, struct thread_state *state,
                                      size_t depth, const struct bucket *home,
                                      const struct key *key, struct gate gate) {
    if (UNLIKELY(!gate.open) ||
        UNLIKELY(sampler_is_due(&state->sampler, hits_counted(state), gate.now_ms)))
        return NULL;
    const struct entry *entry = reader_find(state->reader, depth, home, key, true);
    return UNLIKELY(!entry || !core_is_fresh(space, entry, gate)) ? NULL : entry;
}

INLINE bool copy_short(const tierce_space *space, struct thread_state *state,
                       const struct bucket *home, const struct key *key, struct gate gate,
                       tierce_value *value) {
    struct reader *reader = state->reader;
    const struct entry *entry = find_fresh(space, state, READER_BRIEF, home, key, gate);
    if (UNLIKELY(!entry || (entry->value_size | (CHUNK - 1)) >= value->capacity)) {
        reader_clear(reader, READER_BRIEF);
        return false;
    }
    size_t size = entry->value_size;
    char *to = value->data;
    describe(value, entry, entry->life, gate.now_ms);
    count_hit(state, entry);
    copy_value(to, entry->bytes + key->id_len, size);
    reader_clear(reader, READER_BRIEF);
    return true;
}

struct view {
    struct reader *reader;
    unsigned depth;
};

INLINE void end_view(const struct view *view) {
    view->reader->depth = view->depth;
    reader_clear(view->reader, view->depth);
}

INLINE bool view_short(const tierce_space *space, struct thread_state *state,
                       const struct bucket *home, const struct key *key, struct gate gate,
                       tierce_viewer viewer, void *user) {
    struct reader *reader = state->reader;
    unsigned depth = reader->depth;
    if (UNLIKELY(depth == READER_DEPTH))
        return false;
    AT_EXIT(end_view) const struct view view = {reader, depth};
    const struct entry *entry = find_fresh(space, state, view.depth, home, key, gate);
    if (LIKELY(entry)) {
        tierce_value lent;
        lent.data = (char *)entry->bytes + key->id_len;
        lent.capacity = 0;
        describe(&lent, entry, entry->life, gate.now_ms);
        count_hit(state, entry);
        reader->depth = depth + 1;
        viewer(&lent, user);
    }
    return entry;
}

/* Where a value goes: one of the first two is set. */
struct destination {
    tierce_value *value;
    tierce_viewer viewer;
    void *user;
};

/* True for a hit. */
INLINE bool read_one_class(const tierce_space *space, const char *id, size_t id_len,
                           struct destination to, struct start *start) {
    struct thread_state *state = own_state(space);
    if (UNLIKELY(!state))
        return false;
    struct key key = key_of(space, id, id_len);
    const struct bucket *home = table_home(index_of(space), key.hash);
    __builtin_prefetch(home);
    struct gate gate = core_gate(space, coarse_now_ms(space));
    *start = (struct start){key.hash, gate.now_ms};
    return to.value ? copy_short(space, state, home, &key, gate, to.value)
                    : view_short(space, state, home, &key, gate, to.viewer, to.user);
}

INLINE bool read_short(const tierce_space *space, const char *id, size_t id_len,
                       struct destination to, struct start *start) {
    if (UNLIKELY(!space) || UNLIKELY(!id) || UNLIKELY(!to.value && !to.viewer))
        return false;
    /* NOLINTBEGIN(bugprone-branch-clone): each copy is compiled for its lengths. */
    if (LIKELY(id_len > 8 && id_len <= 16))
        return read_one_class(space, id, id_len, to, start);
    if (id_len >= 4 && id_len <= 8)
        return read_one_class(space, id, id_len, to, start);
    if (id_len > 32 && id_len <= 48)
        return read_one_class(space, id, id_len, to, start);
    /* NOLINTEND(bugprone-branch-clone) */
    return is_id(id, id_len) && read_one_class(space, id, id_len, to, start);
}

FLATTEN NOINLINE int tierce__hit(tierce_space *space, const char *id, size_t id_len, enum role role,
                                 tierce_value *value, struct key *key) {
    struct start start = {0};
    if (LIKELY(read_short(space, id, id_len, (struct destination){.value = value}, &start)))
        return TIERCE_OK;
    return hit_long(space, id, id_len, role, value, start, key);
}

FLATTEN int tierce_get(tierce_space *space, const char *id, size_t id_len, tierce_value *value) {
    struct start start = {0};
    if (LIKELY(read_short(space, id, id_len, (struct destination){.value = value}, &start)))
        return TIERCE_OK;
    return get_long(space, id, id_len, value, start, &plain_get);
}

FLATTEN int tierce_get_with(tierce_space *space, const char *id, size_t id_len,
                            tierce_loader loader, void *user, tierce_value *value) {
    if (UNLIKELY(!loader))
        return tierce__fail(TIERCE_EINVAL, "the loader is NULL");
    struct start start = {0};
    if (LIKELY(read_short(space, id, id_len, (struct destination){.value = value}, &start)))
        return TIERCE_OK;
    return get_long(space, id, id_len, value, start,
                    &(struct read_order){.role = ROLE_LEND, .loader = loader, .user = user});
}

FLATTEN int tierce_view(tierce_space *space, const char *id, size_t id_len, tierce_viewer viewer,
                        void *user) {
    struct start start = {0};
    if (LIKELY(read_short(space, id, id_len, (struct destination){.viewer = viewer, .user = user},
                          &start)))
        return TIERCE_OK;
    return view_long(space, id, id_len, viewer, user, start);
}

/* ---- Batches: all the buckets are asked for, then all the entries, and then they are read ---- */

static bool hit_long_in_batch(tierce_space *space, tierce_id id, tierce_value *value, int *result,
                              struct start start) {
    struct key key;
    *result = hit_long(space, id.data, id.size, ROLE_GET, value, start, &key);
    return *result == TIERCE_OK || *result == TIERCE_ABSENT;
}

FLATTEN static bool hit_group(tierce_space *space, struct thread_state *state, const tierce_id *ids,
                              size_t count, tierce_value *values, int *results) {
    const struct table_index *index = index_of(space);
    uint64_t hashes[GROUP];
    const struct bucket *homes[GROUP];
    for (size_t i = 0; i < count; i++) {
        bool valid = is_id(ids[i].data, ids[i].size);
        hashes[i] = UNLIKELY(!valid) ? 0 : key_of(space, ids[i].data, ids[i].size).hash;
        homes[i] = table_home(index, hashes[i]);
        __builtin_prefetch(homes[i]);
    }
    struct gate gate = core_gate(space, coarse_now_ms(space));
    for (size_t i = 0; i < count; i++)
        reader_prefetch_likely(index, homes[i], hashes[i]);
    bool all_hit = true;
    for (size_t i = 0; i < count; i++) {
        struct key key = {ids[i].data, hashes[i], (uint16_t)ids[i].size, space->index};
        results[i] = TIERCE_OK;
        bool valid = is_id(key.id, ids[i].size);
        if (UNLIKELY(!valid || !copy_short(space, state, homes[i], &key, gate, &values[i])))
            all_hit &= hit_long_in_batch(space, ids[i], &values[i], &results[i],
                                         (struct start){hashes[i], valid ? gate.now_ms : 0});
    }
    return all_hit;
}

static int get_many(tierce_space *space, const tierce_id *ids, size_t count, tierce_value *values,
                    int *results) {
    bool all_hit = true;
    for (size_t at = 0, taken; at < count; at += taken) {
        struct thread_state *state = space ? own_state(space) : NULL;
        taken = state ? (size_t)min_i64((int64_t)(count - at), GROUP) : 1;
        all_hit &=
            state ? hit_group(space, state, ids + at, taken, values + at, results + at)
                  : hit_long_in_batch(space, ids[at], values + at, results + at, (struct start){0});
    }
    return all_hit ? TIERCE_OK : tierce__get_many_missed(space, ids, count, values, results);
}

/* False only if none does. */
static bool may_lie_in_values(const tierce_id *ids, const tierce_value *values, size_t count) {
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    for (size_t i = 0; i < count; i++) {
        uintptr_t id = (uintptr_t)ids[i].data;
        lowest = id < lowest ? id : lowest;
        highest = id > highest ? id : highest;
    }
    for (size_t i = 0; i < count; i++)
        if ((uintptr_t)values[i].data <= highest &&
            (uintptr_t)values[i].data + values[i].capacity > lowest)
            return true;
    return false;
}

NOINLINE static int get_many_by_copies(tierce_space *space, const tierce_id *ids, size_t count,
                                       tierce_value *values, int *results) {
    size_t size = count * sizeof *ids;
    for (size_t i = 0; i < count; i++)
        size += is_id(ids[i].data, ids[i].size) ? ids[i].size : 0;
    AT_EXIT(free_block) tierce_id *copies = malloc(size);
    for (size_t i = 0; !copies && i < count; i++)
        results[i] = TIERCE_ENOMEM;
    if (!copies)
        return tierce__out_of_memory();
    char *text = (char *)(copies + count);
    for (size_t i = 0; i < count; i++) {
        copies[i] = ids[i];
        if (is_id(ids[i].data, ids[i].size)) {
            copies[i].data = text;
            text = mempcpy(text, ids[i].data, ids[i].size);
        }
    }
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyser does not know AT_EXIT. */
    return get_many(space, copies, count, values, results);
}

int tierce_get_many(tierce_space *space, const tierce_id *ids, size_t count, tierce_value *values,
                    int *results) {
    if (count && (!ids || !values || !results))
        return tierce__fail(TIERCE_EINVAL, "the ids, the values or the results are NULL");
    return may_lie_in_values(ids, values, count)
               ? get_many_by_copies(space, ids, count, values, results)
               : get_many(space, ids, count, values, results);
}
