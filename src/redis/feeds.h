/* The script lua/feeds.lua. A feed is named by its source, and a space by a hash of its name and
 * its origin's. Times are microseconds of the server's clock. */
#ifndef TIERCE_REDIS_FEEDS_H
#define TIERCE_REDIS_FEEDS_H

#include "redis/poll.h"

enum wish {
    WISH_WATCH, /* and give up the lead */
    WISH_LEAD,  /* if nobody else does */
    WISH_HOLD   /* the election was on another shard */
};

/* All after `wish` counts only from the leader. */
struct feed_claim {
    uint64_t source;
    const char *node; /* one line */
    enum wish wish;
    int64_t watermark; /* or 0 */
    const char *position;
    struct bytes spaces; /* that the watermark is for, from tierce__feeds_list_space */
};

/* `followed` is from tierce__feeds_list_followed. As many claims as it says must follow. */
void tierce__feeds_write(struct link *link, const struct log_keys *keys, int64_t lease_us,
                         struct bytes followed, size_t claims);
void tierce__feeds_write_claim(struct link *link, const struct feed_claim *claim);

void tierce__feeds_list_space(struct buffer *list, uint64_t space);
/* With a source of 0, any feed counts. */
void tierce__feeds_list_followed(struct buffer *list, uint64_t source, uint64_t space);

struct feeds_reply {
    struct bytes era;
    const redisReply *standings;  /* one for each claim */
    const redisReply *watermarks; /* one for each followed space; 0 if no feed lists it */
};

/* False too if the log has not begun. */
bool tierce__feeds_read(struct feeds_reply *told, const redisReply *reply);

struct feed_standing {
    struct bytes leader, position;
};

bool tierce__feeds_find(const struct feeds_reply *told, uint64_t source,
                        struct feed_standing *standing);

#endif
