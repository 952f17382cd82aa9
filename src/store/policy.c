#include "store/policy.h"

#include <assert.h>

#define LEAST_WINDOW 0.01
#define MOST_WINDOW 0.90
#define WINDOW_STEP 3 /* entries by which the window grows or shrinks at a time */
#define ABSENT_DIVISOR 10

/* Without this limit, one put would visit the whole cache when every entry has hits. */
#define MOST_SPARED 1024

void tierce__policy_init(struct policy *policy, const struct store_config *config,
                         const struct arena *arena, struct region history) {
    *policy = (struct policy){.arena = arena,
                              .config = *config,
                              .history = {.region = history},
                              .window_share = LEAST_WINDOW};
}

static struct entry *entry_at(const struct policy *policy, uint32_t ref) {
    return arena_at(policy->arena->map, ref);
}

static void link_before(struct policy *policy, struct entry *entry, struct entry *next) {
    uint32_t ref = arena_ref(policy->arena->map, entry);
    struct queue *queue = &policy->queues[entry->place];
    if (next) {
        entry->next = arena_ref(policy->arena->map, next);
        entry->prev = next->prev;
        entry_at(policy, next->prev)->next = ref;
        next->prev = ref;
    } else {
        entry->next = entry->prev = ref;
        queue->head = entry;
    }
    size_t bytes = block_bytes(policy->arena, entry);
    queue->weight.entries++;
    queue->weight.bytes += bytes;
    policy->held.entries++;
    policy->held.bytes += bytes;
}

void tierce__policy_add(struct policy *policy, struct entry *entry, enum place place) {
    entry->place = (uint8_t)place;
    link_before(policy, entry, policy->queues[place].head);
}

void tierce__policy_remove(struct policy *policy, struct entry *entry) {
    assert(entry->place != PLACE_RETIRED);
    struct queue *queue = &policy->queues[entry->place];
    struct entry *next = entry_at(policy, entry->next);
    entry_at(policy, entry->prev)->next = entry->next;
    next->prev = entry->prev;
    if (queue->hashed.entry == entry)
        queue->hashed.entry = NULL;
    if (queue->head == entry)
        queue->head = next == entry ? NULL : next;
    size_t bytes = block_bytes(policy->arena, entry);
    queue->weight.entries--;
    queue->weight.bytes -= bytes;
    policy->held.entries--;
    policy->held.bytes -= bytes;
}

void tierce__policy_replace(struct policy *policy, struct entry *old, struct entry *entry) {
    entry->place = old->place;
    entry_set_hits(entry, entry_hits(old));
    link_before(policy, entry, old);
    if (policy->queues[old->place].head == old)
        policy->queues[old->place].head = entry;
    tierce__policy_remove(policy, old);
}

static bool exceeds(struct weight held, struct weight coming, struct weight limit) {
    return held.entries + coming.entries > limit.entries || held.bytes + coming.bytes > limit.bytes;
}

static void size_window(struct policy *policy) {
    policy->window_limit =
        (struct weight){(size_t)((double)policy->limit.entries * policy->window_share),
                        (size_t)((double)policy->limit.bytes * policy->window_share)};
}

void tierce__policy_set_limit(struct policy *policy, struct weight limit) {
    size_t absent_entries = limit.entries / ABSENT_DIVISOR;
    policy->limit = limit;
    policy->absent_limit =
        (struct weight){absent_entries ? absent_entries : 1, limit.bytes / ABSENT_DIVISOR};
    size_window(policy);
}

bool tierce__policy_accepts(const struct policy *policy, const struct demand *demand) {
    /* One value may not displace most of the cache. */
    return demand->coming.bytes <= (demand->place == PLACE_ABSENT ? policy->absent_limit.bytes
                                                                  : policy->limit.bytes / 3 * 2);
}

void tierce__policy_note_miss(struct policy *policy, uint64_t hash) {
    struct history *history = &policy->history;
    tierce__history_add(history, hash, 1);
    int direction = tierce__history_take_exit(history, EXIT_WINDOW, hash) -
                    tierce__history_take_exit(history, EXIT_MAIN, hash);
    if (!direction)
        return;
    double share = policy->window_share + direction * WINDOW_STEP / (double)history->entries;
    share = share > MOST_WINDOW ? MOST_WINDOW : share;
    policy->window_share = share < LEAST_WINDOW ? LEAST_WINDOW : share;
    size_window(policy);
}

struct victim tierce__policy_head(struct policy *policy, enum place place) {
    struct queue *queue = &policy->queues[place];
    struct entry *head = queue->head;
    if (head && queue->hashed.entry != head) {
        struct entry *next = entry_at(policy, head->next);
        __builtin_prefetch(next);
        __builtin_prefetch(next->bytes);
        queue->hashed = (struct victim){head, entry_hash(head, policy->config.seed)};
    }
    return queue->hashed;
}

static bool is_dead(const struct policy *policy, const struct entry *entry) {
    return policy->config.is_dead && policy->config.is_dead(entry, policy->config.owner);
}

/* Turns CLOCK's hand: a head with hits goes to the back, until one has none or is dead. */
static struct victim turn_hand(struct policy *policy, enum place place, struct demand *demand,
                               bool *dead) {
    struct queue *queue = &policy->queues[place];
    assert(queue->head);
    for (;; demand->spared++) {
        struct victim head = tierce__policy_head(policy, place);
        unsigned hits = entry_hits(head.entry);
        *dead = is_dead(policy, head.entry);
        if (*dead || !hits || demand->spared >= MOST_SPARED)
            return head;
        unsigned spent = place == PLACE_WINDOW ? hits : 1;
        tierce__history_add(&policy->history, head.hash, spent);
        entry_set_hits(head.entry, hits - spent);
        queue->head = entry_at(policy, head.entry->next);
    }
}

static struct victim note_eviction(struct policy *policy, struct victim victim) {
    enum exit exit = victim.entry->place == PLACE_WINDOW ? EXIT_WINDOW : EXIT_MAIN;
    tierce__history_note_exit(&policy->history, exit, victim.hash);
    return victim;
}

static bool window_is_over(const struct policy *policy, const struct demand *demand) {
    const struct queue *window = &policy->queues[PLACE_WINDOW];
    struct weight coming = demand->place == PLACE_WINDOW ? demand->coming : (struct weight){0};
    return window->head && exceeds(window->weight, coming, policy->window_limit);
}

/* The history is made when the cache first fills, since only then is its size in
 * entries known, and again if the sizes of values change that by much. */
static void fit_history(struct policy *policy) {
    size_t entries = policy->held.entries, made_for = policy->history.entries;
    if (!made_for || entries > made_for + made_for / 2 + 32 || entries + 32 < made_for / 2)
        tierce__history_resize(&policy->history, entries);
}

/* The cache is full: the window's head and the main part's victim compete. */
static struct victim choose(struct policy *policy, struct demand *demand) {
    bool dead = false;
    struct victim candidate = {0};
    bool has_main = policy->queues[PLACE_MAIN].head != NULL;
    if (!has_main || window_is_over(policy, demand)) {
        candidate = turn_hand(policy, PLACE_WINDOW, demand, &dead);
        if (dead)
            return candidate;
        if (!has_main)
            return note_eviction(policy, candidate);
    }
    struct victim victim = turn_hand(policy, PLACE_MAIN, demand, &dead);
    if (dead)
        return victim;
    bool victim_stays =
        candidate.entry && tierce__history_estimate(&policy->history, candidate.hash) <=
                               tierce__history_estimate(&policy->history, victim.hash);
    return note_eviction(policy, victim_stays ? candidate : victim);
}

struct victim tierce__policy_victim(struct policy *policy, struct demand *demand) {
    struct queue *window = &policy->queues[PLACE_WINDOW], *absent = &policy->queues[PLACE_ABSENT];
    struct weight coming = demand->place == PLACE_ABSENT ? demand->coming : (struct weight){0};
    if (absent->head && exceeds(absent->weight, coming, policy->absent_limit))
        return tierce__policy_head(policy, PLACE_ABSENT);

    struct weight held = policy->held;
    if (held.entries && exceeds(held, demand->coming, policy->limit)) {
        if (absent->head &&
            (held.entries == absent->weight.entries || is_dead(policy, absent->head)))
            return tierce__policy_head(policy, PLACE_ABSENT);
        fit_history(policy);
        return choose(policy, demand);
    }

    while (window_is_over(policy, demand)) {
        struct entry *head = window->head;
        if (policy->history.entries && entry_hits(head)) {
            bool dead;
            struct victim first = turn_hand(policy, PLACE_WINDOW, demand, &dead);
            if (dead)
                return first;
            head = first.entry;
        }
        /* There was no history to count its miss. Without this, any newcomer would outrank it. */
        if (!policy->history.entries && !entry_hits(head))
            entry_set_hits(head, 1);
        tierce__policy_remove(policy, head);
        tierce__policy_add(policy, head, PLACE_MAIN);
    }
    return (struct victim){0};
}
