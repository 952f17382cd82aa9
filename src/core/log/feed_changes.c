/* Turning the changes that a feed has read into invalidations. */
#include "core/log/feed.h"
#include "options/options.h"

enum { MOST_CHANGES_AT_ONCE = 512 };

static int check_change(const struct feed *feed, const tierce_feed_change *change) {
    if (change->space >= feed->space_count || change->kind > TIERCE_FEED_SPACE)
        return tierce__fail(TIERCE_EINVAL, "a change names no space of the feed, or no kind");
    return change->kind == TIERCE_FEED_SPACE
               ? TIERCE_OK
               : tierce__check_id_of(feed->spaces[change->space].space,
                                     (struct bytes){change->id.data, change->id.size});
}

/* TIERCE_BUSY if it must wait for room. */
static int send_change(struct log *log, tierce_space *space, const tierce_feed_change *change) {
    struct core *core = log->core;
    char text[KEY_SIZE];
    struct tag_name prefix;
    struct invalidation invalidation = {.target = TARGET_MODULE, .name = space_name(space)};
    bool is_crowded = log->item_bytes > core->share / 4;
    if (change->kind != TIERCE_FEED_SPACE) {
        struct bytes key = redis_key(text, space, (struct bytes){change->id.data, change->id.size});
        bool is_key = change->kind == TIERCE_FEED_KEY;
        if (tierce__log_can_reach(core, is_key ? key : bytes_of("")) &&
            ((is_crowded && !is_key) || tierce__log_holds_back(space, key_name(core, key).size)))
            return TIERCE_BUSY;
        /* A full outbox would make a clear of every space out of a prefix. */
        if (is_key)
            invalidation = (struct invalidation){TARGET_KEY, .name = key_name(core, key)};
        else if (!is_crowded && prefix_count(space))
            invalidation = (struct invalidation){
                TARGET_TAG, .name = tierce__key_prefix_name(&prefix, key_name(core, key))};
    }
    space->stats.invalidations++;
    return tierce__log_invalidate(core, NULL, invalidation.target == TARGET_TAG ? NULL : space,
                                  &invalidation)
               ? TIERCE_OK
               : tierce__out_of_memory();
}

int tierce__feed_send(struct feed *feed, const tierce_feed_change *changes, size_t count) {
    int taken = 0;
    for (; (size_t)taken < count && taken < MOST_CHANGES_AT_ONCE; taken++) {
        const tierce_feed_change *change = &changes[taken];
        int result = check_change(feed, change);
        if (result == TIERCE_OK)
            result = send_change(feed->log, feed->spaces[change->space].space, change);
        if (result != TIERCE_OK)
            return result < 0 ? result : taken;
    }
    return taken;
}
