/* What a cache owes its user while nothing is wrong: it loads a key once, keeps what it has, and
 * fails no read. Only a complete history can be judged so. */
#include "court.h"

/* An origin that was overloaded stays degraded for this long. */
#define ORIGIN_RECOVERY (3500 * MILLISECOND)
#define ROOM_FOR_ALL_FLIGHTS (256 << 10)
#define MODES (KIND(FAULT_BYPASS) | KIND(FAULT_CACHE_ONLY) | KIND(FAULT_DEGRADED))

/* Trouble on any node counts: it may hold a lease, or start a new era. */
static bool is_calm(const struct court *court, int64_t begin, int64_t end) {
    return !court_may_clear_for_lost_keys(court, begin, end) &&
           !court_troubled_until(court, TROUBLE | MODES | KIND(FAULT_CLOCK), 0, begin, end,
                                 from_ms(court->limits->recovery_ms)) &&
           !court_troubled_until(court, KIND(FAULT_START) | KIND(FAULT_STOP), 0, begin, end,
                                 from_ms(court->limits->prompt_ms));
}

/* True if nothing but age can have taken away what `maker` left, by the end of `later`. */
static bool is_undisturbed(const struct court *court, const struct event *maker,
                           const struct event *later, enum counted_writes counted) {
    int64_t begin = court_began(court, maker);
    int64_t end = later->kind == EVENT_LOAD ? later->begin : later->end;
    return is_calm(court, begin, end) && !court_was_written(court, maker, begin, end, counted) &&
           !court_was_written(court, later, begin, end, counted);
}

static int64_t least_life(const struct space_rules *space, bool absent) {
    return from_ms((absent ? space->absent_ttl_ms : space->ttl_ms) * (100 - space->jitter_percent) /
                   100);
}

/* The last load or `set` of the key that had surely stored its value before `later` began. */
static const struct event *last_maker(const struct court *court, const struct event *later) {
    const struct key *key = key_of(court, later);
    const events *lists[] = {&key->loads, &key->sets};
    const struct event *last = NULL;
    int64_t before =
        min_i64(court_began(court, later), later->begin) - from_ms(court->limits->prompt_ms);
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        for (size_t j = 0; j < lists[i]->count; j++) {
            const struct event *maker = lists[i]->at[j];
            if (maker->result == TIERCE_OK && maker->end < before &&
                (!last || maker->end > last->end))
                last = maker;
        }
    bool overdue = last && last->kind == EVENT_LOAD &&
                   last->end + from_ms(court->limits->prompt_ms) >= last->deadline;
    bool is_kept = court->limits->has_redis || court->limits->l1_holds_all;
    return overdue || !is_kept ? NULL : last;
}

/* True while less than this share of the life that `maker` gave its value has passed. */
static bool is_young(const struct court *court, const struct event *maker, int64_t at,
                     int64_t percent) {
    int64_t life = least_life(&key_of(court, maker)->space, !maker->version);
    int64_t born = maker->kind == EVENT_SET ? maker->begin : maker->end;
    return at + from_ms(court->limits->prompt_ms) < born + life * percent / 100;
}

static void judge_load(struct court *court, const struct event *load) {
    const struct event *maker = last_maker(court, load);
    if (maker &&
        is_young(court, maker, load->begin,
                 100 - key_of(court, load)->space.refresh_ahead_percent) &&
        is_undisturbed(court, maker, load, LATER_WRITES))
        court_convict(court, "waste", "a key was loaded again for no reason", load, maker);
}

static bool has_answer(const struct event *read) {
    return (read->result == TIERCE_OK || read->result == TIERCE_ABSENT) && !read->stale &&
           read->source != TIERCE_SOURCE_FALLBACK;
}

/* A node that has just fetched a value finds it in L1. */
static void judge_trip(struct court *court, const struct event *read, const struct event *before) {
    const struct space_rules *space = &key_of(court, read)->space;
    int64_t kept_ms = before->ttl_ms;
    if (space->l1_ttl_ms && court->limits->has_redis)
        kept_ms = min_i64(kept_ms, space->l1_ttl_ms);
    if (before->source != TIERCE_SOURCE_L1 &&
        read->begin + from_ms(court->limits->prompt_ms) < before->end + from_ms(kept_ms) &&
        is_undisturbed(court, before, read, LATER_WRITES))
        court_convict(court, "waste", "a value that its node had fetched was not in L1", read,
                      before);
}

static const struct event *read_before(const struct key *key, size_t index) {
    const struct event *read = key->reads.at[index];
    while (index--)
        if (key->reads.at[index]->node == read->node && key->reads.at[index]->end < read->begin &&
            key->reads.at[index]->source != TIERCE_SOURCE_L1 && has_answer(key->reads.at[index]))
            return key->reads.at[index];
    return NULL;
}

/* However sets race, a key that has only been set has a value. */
static void judge_nil(struct court *court, const struct event *read) {
    const struct event *maker = last_maker(court, read);
    if (maker && maker->kind == EVENT_SET && is_young(court, maker, read->end, 100) &&
        is_undisturbed(court, maker, read, ALL_BUT_SETS))
        court_convict(court, "nil", "a key that was set had no value", read, maker);
}

/* ---- P9 ---- */

static bool is_of_one_space(const struct court *court, const struct event *a,
                            const struct event *b) {
    return key_of(court, a)->space.name == key_of(court, b)->space.name;
}

/* True if, as this load began, the read's space could have no further permit or turn. One other
 * space that holds them all does not count: it must leave some. */
static bool is_full(const struct court *court, const struct event *load, const struct event *read) {
    const struct space_rules *space = &key_of(court, read)->space;
    const events *loads = &court->all[EVENT_LOAD];
    int64_t running = 0, own = 0, recent = 0;
    for (size_t i = 0; i < loads->count && loads->at[i]->begin <= load->begin; i++)
        if (court_share_permits(court, load, loads->at[i])) {
            running += loads->at[i]->end > load->begin;
            own += loads->at[i]->end > load->begin && is_of_one_space(court, loads->at[i], read);
            recent += loads->at[i]->begin > load->begin - SECOND / 10;
        }
    int64_t free = space->max_loads - running;
    return (own ? free <= 1 || own >= 3 * free : free <= 0 && space->max_loads < 4) ||
           (space->max_load_rate && recent >= space->max_load_rate / 10);
}

/* True if a load of the read's own space failed or was slow, or the origin was down or full. */
static bool is_excused(const struct court *court, const struct event *read) {
    const struct space_rules *space = &key_of(court, read)->space;
    int64_t longest =
        from_ms(space->load_timeout_ms) / 2 - from_ms(court->limits->prompt_ms) - LOOKING_AGAIN;
    const events *loads = &court->all[EVENT_LOAD];
    const struct event *last = NULL,
                       *last_own = NULL; /* a breaker stays open until a load succeeds */
    for (size_t i = 0; i < loads->count && loads->at[i]->begin <= read->end; i++) {
        const struct event *load = loads->at[i];
        bool is_here = court_share_permits(court, load, read),
             is_own = is_of_one_space(court, load, read);
        if (!is_here && load->name != read->name)
            continue;
        if (is_here && load->end < read->begin && (load->result >= 0 || load->unreachable) &&
            (!last || load->end > last->end))
            last = load;
        if (is_here && is_own && load->end < read->begin && !load->unreachable &&
            (!last_own || load->end > last_own->end))
            last_own = load;
        bool strained =
            load->unreachable || is_full(court, load, read) ||
            (is_own && (load->result < 0 || load->end - court_began(court, load) > longest));
        if (strained && load->end + ORIGIN_RECOVERY >= read->begin)
            return true;
    }
    return (last && last->unreachable) ||
           (last_own && (last_own->result < 0 || last_own->end > last_own->deadline));
}

/* A history has no scans, and a slow one for another space's filter may hold the only permit. */
static bool may_starve(const struct court *court, const char *name, const struct event *read) {
    const struct space_rules *own = &key_of(court, read)->space;
    for (size_t i = 0; own->max_loads == 1 && own->origin && i < court->history->spaces.count;
         i++) {
        const struct space_rules *other = &court->history->spaces.at[i];
        if (other->name == name && other->filter && other->origin == own->origin)
            return true;
    }
    return false;
}

static bool had_own_fault(const struct court *court, const struct event *read) {
    const events *faults = &court->all[EVENT_FAULT];
    for (size_t i = 0; i < faults->count && faults->at[i]->begin <= read->end; i++)
        if (faults->at[i]->fault == FAULT_ORIGIN &&
            faults->at[i]->end + ORIGIN_RECOVERY >= read->begin &&
            (!faults->at[i]->name || is_under(read->name, faults->at[i]->name) ||
             may_starve(court, faults->at[i]->name, read)))
            return true;
    return false;
}

/* The holder of its lease may wait in vain for a permit of its own node. That read is judged too.
 */
static bool waited_for_one_that_failed(const struct court *court, const struct event *read) {
    const events *reads = &key_of(court, read)->reads;
    for (size_t i = 0; i < reads->count; i++) {
        const struct event *other = reads->at[i];
        if (other->node != read->node && other->begin < read->begin && other->end > read->begin &&
            other->result < 0 && !other->timeout_ms)
            return true;
    }
    return false;
}

/* Writes to the key, and the faults of other spaces, excuse nothing. */
static void judge_failure(struct court *court, const struct event *read) {
    int64_t timeout = from_ms(key_of(court, read)->space.load_timeout_ms);
    bool has_room = court->limits->memory_bytes >= ROOM_FOR_ALL_FLIGHTS;
    if (has_room && !read->timeout_ms && !read->nested &&
        is_calm(court, read->begin - timeout, read->end) && !had_own_fault(court, read) &&
        !is_excused(court, read) && !waited_for_one_that_failed(court, read))
        court_convict(court, "P9", "a read failed although its own query was well", read, NULL);
}

static void judge_reads(struct court *court, const struct key *key) {
    for (size_t i = 0; i < key->reads.count; i++) {
        const struct event *read = key->reads.at[i], *before;
        if (read->result < 0 || read->source == TIERCE_SOURCE_FALLBACK)
            judge_failure(court, read);
        else if (key->space.loaderless && read->result == TIERCE_ABSENT &&
                 read->source == TIERCE_SOURCE_L1)
            judge_nil(court, read);
        else if (court->limits->l1_holds_all && has_answer(read) &&
                 read->source != TIERCE_SOURCE_L1 && (before = read_before(key, i)))
            judge_trip(court, read, before);
    }
}

static bool was_loaded(const struct key *key, int64_t begin, int64_t end) {
    for (size_t i = 0; i < key->loads.count; i++)
        if (key->loads.at[i]->end >= begin && key->loads.at[i]->begin <= end)
            return true;
    return false;
}

static void judge_version(struct court *court, const struct event *set) {
    const struct event *maker = last_maker(court, set);
    if (set->versioned && set->result == TIERCE_OK && maker && maker->versioned &&
        maker->version > set->version && is_young(court, maker, set->end, 100) &&
        !was_loaded(key_of(court, set), maker->begin, set->end) &&
        is_undisturbed(court, maker, set, ALL_BUT_VERSIONED_SETS))
        court_convict(court, "version", "a set replaced a higher version", set, maker);
}

void court_judge_calm(struct court *court) {
    for (size_t i = 0; i < court->history->names.count; i++) {
        const struct key *key = &court->keys[i];
        for (size_t j = 0; j < key->loads.count; j++)
            judge_load(court, key->loads.at[j]);
        for (size_t j = 0; j < key->sets.count; j++)
            judge_version(court, key->sets.at[j]);
        judge_reads(court, key);
    }
}
