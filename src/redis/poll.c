#include "redis/poll.h"

#include <stdio.h>

#include "redis/script.h"

enum { LOG_FORMAT = 1, LOG_LENGTH = 100000, CAPITAL = 'a' - 'A', FIXED_ARGUMENTS = 21 };

enum { NONCE_LINK = 15 }; /* an entry's nonce begins with so much of the end of the one before */

void tierce__log_keys_init(struct log_keys *keys, const char *key_namespace) {
    snprintf(keys->entries, sizeof keys->entries, "%s:{log}:entries", key_namespace);
    snprintf(keys->state, sizeof keys->state, "%s:{log}:state", key_namespace);
    snprintf(keys->debts, sizeof keys->debts, "%s:{log}:debts", key_namespace);
    snprintf(keys->tags, sizeof keys->tags, "%s:{log}:tags", key_namespace);
    snprintf(keys->elsewhere, sizeof keys->elsewhere, "%s:{elsewhere}", key_namespace);
}

static char kind_of(const struct invalidation *invalidation) {
    return (char)(invalidation->target - (invalidation->again ? CAPITAL : 0));
}

static bool read_kind(struct invalidation *invalidation, char kind) {
    invalidation->again = kind < 'a';
    invalidation->target = (enum target)(kind | CAPITAL);
    return memchr("kmtKMT", kind, 6);
}

void tierce__batch_add(struct buffer *batch, const struct invalidation *invalidation) {
    char header[3] = {kind_of(invalidation)};
    store_le(header + 1, 2, invalidation->name.size);
    if (!batch->size)
        buffer_byte(batch, LOG_FORMAT);
    buffer_append(batch, header, sizeof header);
    buffer_append(batch, invalidation->name.data, invalidation->name.size);
}

bool tierce__batch_next(struct bytes *batch, struct invalidation *invalidation) {
    if (batch->size < 3 || !read_kind(invalidation, batch->data[0]))
        return false;
    invalidation->name = (struct bytes){batch->data + 3, load_le(batch->data + 1, 2)};
    if (invalidation->name.size > batch->size - 3)
        return false;
    *batch = bytes_after(*batch, 3 + invalidation->name.size);
    return true;
}

bool tierce__batch_open(struct bytes *batch) {
    if (!batch->size)
        return true;
    if (batch->data[0] != LOG_FORMAT)
        return false;
    *batch = bytes_after(*batch, 1);
    struct bytes rest = *batch;
    for (struct invalidation each; tierce__batch_next(&rest, &each);)
        continue;
    return !rest.size;
}

bool tierce__mark_from_field(struct invalidation *mark, struct bytes field) {
    if (!field.size || !read_kind(mark, field.data[0]))
        return false;
    mark->name = bytes_after(field, 1);
    return mark->target != TARGET_KEY;
}

bool tierce__exact_marks_next(struct bytes *list, struct exact_mark_entry *entry) {
    if (!list->size)
        return false;
    struct bytes words = bytes_split(list, ',');
    uint64_t check = 0;
    entry->reach.has_check = bytes_to_number(bytes_split(&words, ' '), &check);
    entry->reach.hash.check = (uint32_t)check;
    return bytes_to_number(bytes_split(&words, ' '), &entry->first) &&
           bytes_to_number(words, &entry->again);
}

static void write_mark_field(struct buffer *out, char kind, struct bytes name, struct bytes check) {
    resp_header(out, '$', 1 + name.size);
    buffer_byte(out, kind);
    buffer_append(out, name.data, name.size);
    buffer_text(out, "\r\n");
    resp_bytes(out, check);
}

/* A tag gets a field for its slot and one for its family, so that the state has no field for each
 * pair of them. Its check goes with the first. */
static void write_mark_fields(struct buffer *out, const struct invalidation *mark) {
    struct bytes name = mark->name;
    if (mark->target == TARGET_TAG) {
        struct bytes rest = name;
        size_t slot_size = bytes_split(&rest, ':').size, family_size = bytes_split(&rest, ':').size;
        size_t colon = slot_size < name.size;
        write_mark_field(out, kind_of(mark), (struct bytes){name.data, slot_size + colon},
                         bytes_split(&rest, ':'));
        name = (struct bytes){name.data + slot_size, colon + family_size};
    }
    write_mark_field(out, kind_of(mark), name, bytes_of(""));
}

static void write_flags(struct buffer *out, const struct poll_request *request) {
    char flags[] = {request->ring_complete ? 'c' : '-', request->trusted_here ? 't' : '-',
                    request->records_outlive ? 'o' : '-', request->is_first ? 'f' : '-',
                    request->counts_as_reader ? 'r' : '-'};
    resp_bytes(out, (struct bytes){flags, sizeof flags});
}

/* "<run> <epoch>", or nothing. */
static void write_identity(struct buffer *out, struct identity identity) {
    char text[2 * DECIMAL_SIZE + 1];
    char *end = text + sizeof text;
    char *start = decimal_before(end, identity.epoch);
    *--start = ' ';
    start = identity.run || identity.epoch ? decimal_before(start, identity.run) : end;
    resp_bytes(out, (struct bytes){start, (size_t)(end - start)});
}

static void write_hex(struct buffer *out, uint64_t number) {
    char text[16];
    for (size_t i = sizeof text; i--; number >>= 4)
        text[i] = "0123456789abcdef"[number & 15];
    resp_bytes(out, (struct bytes){text, sizeof text});
}

static void write_debt(struct buffer *out, const struct debt_note *debt) {
    write_hex(out, debt->name);
    if (debt->settled)
        resp_text(out, "");
    else
        resp_number(out, (uint64_t)(debt->due_in / MICROSECOND));
    resp_bytes(out, debt->scope);
}

static void call_on_log(struct link *link, enum script script, const struct log_keys *keys,
                        size_t arguments) {
    tierce__script_call(link, script, 4, arguments);
    resp_text(&link->out, keys->entries);
    resp_text(&link->out, keys->state);
    resp_text(&link->out, keys->debts);
    resp_text(&link->out, keys->tags);
}

void tierce__poll_write(struct link *link, const struct poll_request *request) {
    struct bytes batch = request->batch;
    tierce__batch_open(&batch);
    size_t count = 0;
    size_t marks = 0;
    struct invalidation each;
    for (struct bytes rest = batch; tierce__batch_next(&rest, &each); count++)
        marks += each.target == TARGET_TAG ? 2 : each.target == TARGET_MODULE;

    struct buffer *out = &link->out;
    struct bytes ring = request->ring;
    size_t debts = 0;
    for (const struct debt_note *debt = request->debts; debt; debt = debt->next)
        debts++;
    call_on_log(link, SCRIPT_POLL, request->keys,
                FIXED_ARGUMENTS + 3 * debts + request->slot_count + 2 * marks);
    resp_text(out, request->place->era);
    resp_number(out, request->place->cursor);
    resp_number(out, request->place->last_seen_entry);
    resp_text(out, request->place->last_seen_nonce);
    resp_number(out, request->same_history);
    write_hex(out, request->nonce);
    resp_number(out, LOG_LENGTH);
    resp_bytes(out, bytes_split(&ring, '\n'));
    resp_bytes(out, request->offered);
    resp_number(out, count);
    resp_bytes(out, request->batch);
    write_flags(out, request);
    write_identity(out, request->server);
    write_identity(out, request->testimony.server);
    resp_number(out, (uint64_t)request->testimony.until);
    resp_number(out, (uint64_t)request->patience_us);
    write_hex(out, request->writer);
    resp_number(out, (uint64_t)(request->grace / MICROSECOND));
    resp_number(out, debts);
    resp_number(out, request->slot_count);
    resp_number(out, request->log_bytes);
    for (const struct debt_note *debt = request->debts; debt; debt = debt->next)
        write_debt(out, debt);
    for (size_t i = 0; i < request->slot_count; i++)
        resp_number(out, request->slots[i]);
    while (marks && tierce__batch_next(&batch, &each))
        if (each.target != TARGET_KEY)
            write_mark_fields(out, &each);
}

static bool read_nonce(char *to, const redisReply *reply) {
    struct bytes text = reply_bytes(reply);
    if (!text.size || text.size >= NONCE_SIZE)
        return false;
    memcpy(to, text.data, text.size);
    return true;
}

static struct arrears read_arrears(redisReply *const *fields) {
    int64_t age_us = min_i64(max_i64(reply_number(fields[0]), 0), NEVER / SECOND);
    return (struct arrears){age_us * MICROSECOND, reply_number(fields[1]) == 1};
}

bool tierce__poll_read(struct poll_reply *polled, const redisReply *reply) {
    if (reply_count(reply) != 15)
        return false;
    redisReply **field = reply->element;
    *polled = (struct poll_reply){
        .server_time = reply_number(field[0]),
        .place.cursor = (uint64_t)reply_number(field[2]),
        .place.last_seen_entry = (uint64_t)reply_number(field[3]),
        .appended = (uint64_t)reply_number(field[5]),
        .same_ring = field[6]->type == REDIS_REPLY_INTEGER,
        .ring = reply_bytes(field[6]),
        .gap = reply_number(field[7]) != 0,
        .news = field[8],
        .ring_complete = reply_number(field[9]) == 1,
        .doubted = reply_number(field[10]) != 0,
        .arrears = read_arrears(field + 11),
        .exact_marks = field[13],
        .readers = (uint32_t)min_i64(max_i64(reply_number(field[14]), 0), UINT16_MAX),
    };
    return polled->server_time > 0 && polled->server_time < NEVER / MICROSECOND * 3 &&
           read_nonce(polled->place.era, field[1]) &&
           read_nonce(polled->place.last_seen_nonce, field[4]);
}

bool tierce__poll_entry(struct log_entry *entry, const struct poll_reply *polled, size_t index) {
    if (3 * index + 2 >= reply_count(polled->news))
        return false;
    redisReply *const *fields = polled->news->element + 3 * index;
    *entry = (struct log_entry){.position = (uint64_t)reply_number(fields[0]),
                                .time = reply_number(fields[1]),
                                .batch = reply_bytes(fields[2])};
    return true;
}

void tierce__tail_write(struct link *link, const struct log_keys *keys, uint64_t cursor,
                        int64_t blocks_for) {
    struct buffer *out = &link->out;
    resp_array(out, 8);
    resp_text(out, "XREAD");
    resp_text(out, "COUNT");
    resp_number(out, LOG_PAGE);
    resp_text(out, "BLOCK");
    resp_number(out, (uint64_t)(blocks_for / MILLISECOND));
    resp_text(out, "STREAMS");
    resp_text(out, keys->entries);
    resp_number(out, cursor);
}

static const redisReply *element(const redisReply *reply, size_t index) {
    return index < reply_count(reply) ? reply->element[index] : NULL;
}

/* The reply is [[log, [[id, [n, nonce, p, before, t, time, d, batch]]]]]. */
bool tierce__tail_entry(struct log_entry *entry, const redisReply *reply, size_t index) {
    const redisReply *pair = element(element(element(reply, 0), 1), index);
    const redisReply *fields = element(pair, 1);
    struct bytes id = reply_bytes(element(pair, 0));
    *entry = (struct log_entry){.nonce = reply_bytes(element(fields, 1)),
                                .position_before = (uint64_t)reply_number(element(fields, 3)),
                                .time = reply_number(element(fields, 5)),
                                .batch = reply_bytes(element(fields, 7))};
    return bytes_to_number(bytes_split(&id, '-'), &entry->position);
}

bool tierce__place_advance(struct log_place *place, const struct log_entry *entry) {
    struct bytes last = bytes_of(place->last_seen_nonce);
    if (!entry->batch.size || entry->position_before != place->cursor ||
        entry->nonce.size != NONCE_SIZE - 1 || last.size < NONCE_LINK ||
        !bytes_start_with(entry->nonce, bytes_after(last, last.size - NONCE_LINK)))
        return false;
    place->cursor = place->last_seen_entry = entry->position;
    *(char *)mempcpy(place->last_seen_nonce, entry->nonce.data, entry->nonce.size) = '\0';
    return true;
}

void tierce__takeover_write(struct link *link, const struct takeover_request *request) {
    call_on_log(link, SCRIPT_DEBTS, request->keys, 3);
    write_hex(&link->out, request->name);
    resp_number(&link->out, (uint64_t)(request->grace / MICROSECOND));
    resp_number(&link->out, request->most_taken);
}

bool tierce__takeover_read(struct takeover_reply *takeover, const redisReply *reply) {
    if (reply_count(reply) != 3)
        return false;
    const redisReply *page = reply->element[2];
    *takeover =
        (struct takeover_reply){read_arrears(reply->element), .has_page = reply_count(page) == 2};
    if (takeover->has_page) {
        takeover->scope = reply_bytes(page->element[0]);
        takeover->batches = page->element[1]->type == REDIS_REPLY_ARRAY ? page->element[1] : NULL;
    }
    return takeover->scope.size <= TIERCE_MAX_NAME + 1 + TIERCE_MAX_ID;
}
