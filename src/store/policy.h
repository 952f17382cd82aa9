/* Which entries to keep: a FIFO window in front of a CLOCK, with TinyLFU admission
 * from one to the other, and a window that sizes itself. docs/l1.md has the rules.
 * The policy only chooses victims; the store removes them. */
#ifndef TIERCE_POLICY_H
#define TIERCE_POLICY_H

#include "store/arena.h"
#include "store/entry.h"
#include "store/history.h"

/* The queue that an entry is in. A retired one is in none, and waits for readers to let it go. */
enum place { PLACE_WINDOW, PLACE_MAIN, PLACE_ABSENT, PLACE_RETIRED };

struct weight {
    size_t entries, bytes;
};

struct victim {
    struct entry *entry;
    uint64_t hash;
};

/* A circular list of entries: the head's `prev` is the tail. */
struct queue {
    struct entry *head;
    struct weight weight;
    struct victim hashed; /* the head, once its hash is known */
};

struct policy {
    const struct arena *arena;
    struct store_config config;
    struct queue queues[PLACE_RETIRED];
    struct weight held; /* in all queues together */
    struct weight limit, window_limit, absent_limit;
    struct history history;
    double window_share;
};

/* A request for room. */
struct demand {
    struct weight coming; /* what is about to be added */
    enum place place;     /* the queue that it will join */
    unsigned spared;      /* entries passed over so far because they had hits */
};

static inline size_t block_bytes(const struct arena *arena, const struct entry *entry) {
    return arena_bytes(arena, arena_granules(arena, entry_size(entry)));
}

void tierce__policy_init(struct policy *policy, const struct store_config *config,
                         const struct arena *arena, struct region history);

/* Sets the limit on all entries together, and from it those of the window and of absent rows. */
void tierce__policy_set_limit(struct policy *policy, struct weight limit);

/* Whether an entry of this size may be kept at all. */
bool tierce__policy_accepts(const struct policy *policy, const struct demand *demand);

/* Counts a read of a key that was not held, and resizes the window if it was lately evicted. */
void tierce__policy_note_miss(struct policy *policy, uint64_t hash);

/* The entry of that queue which eviction will look at next. `entry` is NULL if it is empty. */
struct victim tierce__policy_head(struct policy *policy, enum place place);

/* The next entry that must go, which the caller removes; none once the demand is met. */
struct victim tierce__policy_victim(struct policy *policy, struct demand *demand);

void tierce__policy_add(struct policy *policy, struct entry *entry, enum place place);
void tierce__policy_remove(struct policy *policy, struct entry *entry);

/* The new entry takes the old one's position and hits. */
void tierce__policy_replace(struct policy *policy, struct entry *old, struct entry *entry);

#endif
