/* A compact queue of invalidations, each with the time at which it falls due. */
#include "core/log/private.h"

/* Each entry is its time (8 bytes), its target, its length (2) and its name. */
enum { ENTRY_HEADER = 11, CHUNK_BYTES = 2000 };
_Static_assert(CHUNK_BYTES >= ENTRY_HEADER + KEY_SIZE, "any name fits in a chunk");

struct chunk {
    struct list node;
    size_t read, used;
    char bytes[CHUNK_BYTES];
};

static struct chunk *chunk_at(const struct list *node) {
    return CONTAINER_OF(node, struct chunk, node);
}

bool tierce__backlog_push(struct log *log, struct backlog *backlog, int64_t due_at,
                          const struct invalidation *invalidation) {
    size_t size = ENTRY_HEADER + invalidation->name.size;
    struct chunk *chunk = chunk_at(backlog->chunks.prev);
    if (list_empty(&backlog->chunks) || chunk->used + size > CHUNK_BYTES) {
        if (!has_fair_room(backlog->bytes, log->backlog_bytes, log->core->share / 2) ||
            !(chunk = core_allocate(log->core, sizeof *chunk)))
            return false;
        list_append(&backlog->chunks, &chunk->node);
        backlog->bytes += sizeof *chunk;
        log->backlog_bytes += sizeof *chunk;
    }
    char *entry = chunk->bytes + chunk->used;
    store_le(entry, 8, (uint64_t)due_at);
    entry[8] = (char)invalidation->target;
    store_le(entry + 9, 2, invalidation->name.size);
    memcpy(entry + ENTRY_HEADER, invalidation->name.data, invalidation->name.size);
    chunk->used += size;
    return true;
}

int64_t tierce__backlog_peek(const struct backlog *backlog, struct invalidation *invalidation) {
    if (list_empty(&backlog->chunks))
        return NEVER;
    const struct chunk *chunk = chunk_at(backlog->chunks.next);
    const char *entry = chunk->bytes + chunk->read;
    *invalidation = (struct invalidation){.target = (enum target)entry[8],
                                          .name = {entry + ENTRY_HEADER, load_le(entry + 9, 2)}};
    return (int64_t)load_le(entry, 8);
}

void tierce__backlog_pop(struct log *log, struct backlog *backlog) {
    struct chunk *chunk = chunk_at(backlog->chunks.next);
    assert(!list_empty(&backlog->chunks));
    chunk->read += ENTRY_HEADER + load_le(chunk->bytes + chunk->read + 9, 2);
    if (chunk->read < chunk->used)
        return;
    list_pop(&backlog->chunks);
    backlog->bytes -= sizeof *chunk;
    log->backlog_bytes -= sizeof *chunk;
    core_release(log->core, chunk);
}

void tierce__backlog_free(struct log *log, struct backlog *backlog) {
    for (struct list *node; (node = list_pop(&backlog->chunks));)
        core_release(log->core, chunk_at(node));
    log->backlog_bytes -= backlog->bytes;
    backlog->bytes = 0;
}
