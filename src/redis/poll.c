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

static const redisReply *element(const redisReply *reply, size_t index) {
    return index < reply_count(reply) ? reply->element[index] : NULL;
}

static bool take_nonce(struct bytes *summary, char to[NONCE_SIZE]) {
    struct bytes text = bytes_split(summary, ',');
    if (!text.size || text.size >= NONCE_SIZE)
        return false;
    memcpy(to, text.data, text.size);
    return true;
}

static bool take_number(struct bytes *summary, uint64_t *number) {
    return bytes_to_number(bytes_split(summary, ','), number);
}

static struct arrears arrears_of(int64_t age_us, bool overdue) {
    return (struct arrears){min_i64(max_i64(age_us, 0), NEVER / SECOND) * MICROSECOND, overdue};
}

/* From the state's `.debts`. */
static struct arrears arrears_at(uint64_t now, struct bytes debts) {
    uint64_t due, late_at;
    bool has_any = bytes_to_number(bytes_split(&debts, ' '), &due) &&
                   bytes_to_number(bytes_split(&debts, ' '), &late_at);
    return arrears_of(has_any && due < now ? (int64_t)(now - due) : 0, has_any && late_at <= now);
}

static bool has_flag(struct bytes flags, char flag) {
    return memchr(flags.data, flag, flags.size);
}

/* The usual reply is one string, the summary, since an array costs Redis several times as much. */
bool tierce__poll_read(struct poll_reply *polled, const redisReply *reply) {
    struct bytes rest = reply_bytes(reply_count(reply) ? reply->element[0] : reply);
    *polled = (struct poll_reply){.news = element(reply, 1),
                                  .exact_marks = element(reply, 2),
                                  .ring = reply_bytes(element(reply, 3))};
    struct log_place *place = &polled->place;
    uint64_t now, readers;
    if (!take_number(&rest, &now) || !now || now >= NEVER / MICROSECOND * 3 ||
        !take_nonce(&rest, place->era) || !take_number(&rest, &place->cursor) ||
        !take_number(&rest, &place->last_seen_entry) ||
        !take_nonce(&rest, place->last_seen_nonce) || !take_number(&rest, &readers))
        return false;
    polled->server_time = (int64_t)now;
    polled->readers = readers < UINT16_MAX ? (uint32_t)readers : UINT16_MAX;
    polled->arrears = arrears_at(now, bytes_split(&rest, ','));
    polled->appended = has_flag(rest, 'a') ? place->last_seen_entry : 0;
    polled->same_ring = !has_flag(rest, 'r');
    polled->ring_complete = !has_flag(rest, 'p');
    polled->gap = has_flag(rest, 'g');
    polled->doubted = has_flag(rest, 'd');
    return true;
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
    *takeover = (struct takeover_reply){
        arrears_of(reply_number(reply->element[0]), reply_number(reply->element[1]) == 1),
        .has_page = reply_count(page) == 2};
    if (takeover->has_page) {
        takeover->scope = reply_bytes(page->element[0]);
        takeover->batches = page->element[1]->type == REDIS_REPLY_ARRAY ? page->element[1] : NULL;
    }
    return takeover->scope.size <= TIERCE_MAX_NAME + 1 + TIERCE_MAX_ID;
}
