#include "sql/drivers/mysql/binlog/prepared.h"

#include "base/hash.h"
#include "sql/drivers/mysql/binlog/reader.h"
#include "sql/follow/region.h"

enum { MOST_BYTES = 16 << 20, MOST_TRANSACTIONS = 4096 };

struct transaction {
    uint64_t xid;
    struct buffer events;
};

void tierce__prepared_begin(struct prepared_events *prepared) {
    tierce__buffer_free(&prepared->current);
    prepared->is_keeping = true;
    prepared->xid = 0;
}

void tierce__prepared_add(struct prepared_events *prepared, unsigned type, struct bytes event) {
    prepared->is_keeping &=
        prepared->kept_bytes + prepared->current.size + event.size <= MOST_BYTES;
    if (!prepared->is_keeping)
        return;
    buffer_le(&prepared->current, 1, type);
    buffer_le(&prepared->current, 4, event.size);
    buffer_append(&prepared->current, event.data, event.size);
}

void tierce__prepared_name(struct prepared_events *prepared, struct bytes xid) {
    struct buffer namesake = {0};
    tierce__prepared_take(prepared, xid, &namesake);
    tierce__buffer_free(&namesake);
    prepared->xid = hash_bytes(xid.data, xid.size, 0);
}

void tierce__prepared_end(struct prepared_events *prepared, bool awaits_commit) {
    struct transaction transaction = {prepared->xid, prepared->current};
    if (awaits_commit && prepared->is_keeping && !transaction.events.failed &&
        ITEM_COUNT(prepared->kept, transaction) < MOST_TRANSACTIONS &&
        buffer_reserve(&prepared->kept, sizeof transaction)) {
        buffer_append(&prepared->kept, &transaction, sizeof transaction);
        prepared->kept_bytes += transaction.events.size;
        prepared->current = (struct buffer){0};
    }
    tierce__buffer_free(&prepared->current);
    prepared->is_keeping = false;
}

bool tierce__prepared_take(struct prepared_events *prepared, struct bytes xid,
                           struct buffer *events) {
    uint64_t hash = hash_bytes(xid.data, xid.size, 0);
    tierce__buffer_free(events);
    for (EACH_ITEM(struct transaction, each, prepared->kept)) {
        if (each->xid != hash)
            continue;
        *events = each->events;
        prepared->kept_bytes -= events->size;
        prepared->kept.size -= sizeof *each;
        *each = ITEM(prepared->kept, struct transaction, ITEM_COUNT(prepared->kept, *each));
        return true;
    }
    return false;
}

struct bytes tierce__prepared_next(struct bytes *events, unsigned *type) {
    struct reader reader = {.rest = *events};
    *type = (unsigned)read_number(&reader, 1);
    struct bytes event = read_bytes(&reader, read_number(&reader, 4));
    *events = reader.rest;
    return event;
}

void tierce__prepared_free(struct prepared_events *prepared) {
    for (EACH_ITEM(struct transaction, each, prepared->kept))
        tierce__buffer_free(&each->events);
    tierce__buffer_free(&prepared->kept);
    tierce__buffer_free(&prepared->current);
    *prepared = (struct prepared_events){0};
}
