/* A feed that this node may lead. */
#ifndef TIERCE_LOG_FEED_H
#define TIERCE_LOG_FEED_H

#include "core/log/private.h"

/* What the leader has vouched for. It holds in a shard once that has every write up to its last. */
struct report {
    uint64_t number, last_write; /* there is no report 0 */
    int64_t as_of;
    char position[TIERCE_MAX_POSITION];
};

struct fed_space {
    tierce_space *space;
    uint64_t left_out_of; /* the last report that is not for it */
};

struct feed {
    struct list node;
    struct log *log;
    struct mailbox *mailbox;
    uint64_t source;
    char name[NAME_SIZE]; /* of this node, which no other has */
    bool stands, leads, was_confirmed;
    int64_t heard_at; /* when the election's last result was asked for */
    char leader[NAME_SIZE], position[TIERCE_MAX_POSITION];

    /* New reports replace `newest`, so that `awaited` can be reached however fast they come. */
    struct report reached, awaited, newest;
    uint64_t report_count;
    int64_t asked_at;
    int64_t first_rung_at, last_rung_at; /* of the syncs on other nodes that have no answer yet */
    uint64_t tells_after;                /* the round that stores their answer, or 0 */

    size_t space_count;
    struct fed_space spaces[];
};

#endif
