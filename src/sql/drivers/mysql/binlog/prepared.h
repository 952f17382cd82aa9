/* An XA transaction's rows are in the binlog from its PREPARE, but count at its COMMIT, which may
 * come much later. So the events that matter are kept until then. */
#ifndef TIERCE_SQL_BINLOG_PREPARED_H
#define TIERCE_SQL_BINLOG_PREPARED_H

#include "base/buffer.h"
#include "base/bytes.h"

/* Start from {0}. Whatever is not kept whole is not kept at all. */
struct prepared_events {
    bool is_keeping;
    uint64_t xid;          /* a hash of the present one's name */
    struct buffer current; /* each event after its type and its size */
    struct buffer kept;
    size_t kept_bytes;
};

void tierce__prepared_begin(struct prepared_events *prepared);
void tierce__prepared_add(struct prepared_events *prepared, unsigned type, struct bytes event);
void tierce__prepared_name(struct prepared_events *prepared, struct bytes xid);
void tierce__prepared_end(struct prepared_events *prepared, bool awaits_commit);

/* Moves that transaction's events into `events`. False if they were not kept. */
bool tierce__prepared_take(struct prepared_events *prepared, struct bytes xid,
                           struct buffer *events);

/* Takes the first off such events. */
struct bytes tierce__prepared_next(struct bytes *events, unsigned *type);

/* Forgets them all. It can be used again. */
void tierce__prepared_free(struct prepared_events *prepared);

#endif
