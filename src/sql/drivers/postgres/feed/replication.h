/* One open feed: the replication connection, with an ordinary one beside it to the same primary.
 * Each file calls only those that are listed before it here. */
#ifndef TIERCE_SQL_POSTGRES_REPLICATION_H
#define TIERCE_SQL_POSTGRES_REPLICATION_H

#include "sql/drivers/postgres/feed/feed.h"
#include "sql/drivers/postgres/feed/pgoutput.h"

struct replication {
    struct stream stream;
    struct connection *primary;
    struct session session;
    struct pgoutput decoder;
    char *message; /* libpq's */
    uint64_t received, acknowledged;
    int64_t asked_at; /* for progress, with nothing heard since; or 0 */
    uint64_t crashes; /* changes when the server recovers from one */
    char standby_names[REPLY_TEXT_SIZE];
    bool drops_slot; /* as it closes, since the next leader could not use it */
    int64_t tidied_at;
    char idle_slots[REPLY_TEXT_SIZE];
};

static inline struct replication *replication_of(const struct stream *stream) {
    return CONTAINER_OF(stream, struct replication, stream);
}

/* ---- own_slot.c ---- */

void tierce__postgres_name_place(const struct stream *stream, uint64_t position,
                                 char place[PLACE_SIZE]);
/* 0 unless the place is one of this stream's. */
uint64_t tierce__postgres_position_at(const struct stream *stream, const char *place);

/* Sets `has_resumed` if the slot that the place names can go on from there. */
enum outcome tierce__postgres_try_to_resume(struct replication *replication, const char *place);
enum outcome tierce__postgres_create_slot(struct replication *replication,
                                          const struct stream_order *order);
void tierce__postgres_drop_own_slot(struct replication *replication);

/* ---- stream.c ---- */

enum outcome tierce__postgres_begin_copy(struct replication *replication, const char *publication);
enum outcome tierce__postgres_acknowledge(struct stream *stream, const char *place,
                                          bool wants_progress);
enum outcome tierce__postgres_read_stream(struct stream *stream, struct message *message);

/* ---- samples.c ---- */

enum outcome tierce__postgres_sample_primary(struct stream *stream, struct sample *sample);
enum outcome tierce__postgres_flush_primary(struct stream *stream);

#endif
