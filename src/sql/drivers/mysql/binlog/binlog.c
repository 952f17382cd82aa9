#include "sql/drivers/mysql/binlog/binlog.h"

#include "base/list.h"
#include "sql/drivers/mysql/binlog/statements.h"

enum event_type {
    EVENT_QUERY = 2,
    EVENT_STOP = 3,
    EVENT_ROTATE = 4,
    EVENT_INTVAR = 5,
    EVENT_APPEND_BLOCK = 9,
    EVENT_RAND = 13,
    EVENT_USER_VAR = 14,
    EVENT_FORMAT = 15,
    EVENT_XID = 16,
    EVENT_BEGIN_LOAD = 17,
    EVENT_TABLE_MAP = 19,
    EVENT_OLD_INSERT = 23, /* each insert's is followed by an update's and a delete's */
    EVENT_HEARTBEAT = 27,
    EVENT_IGNORABLE = 28,
    EVENT_ROWS_QUERY = 29,
    EVENT_INSERT = 30,
    EVENT_GTID = 33,
    EVENT_ANONYMOUS_GTID = 34,
    EVENT_PREVIOUS_GTIDS = 35,
    EVENT_CONTEXT = 36,
    EVENT_VIEW_CHANGE = 37,
    EVENT_XA_PREPARE = 38,
    EVENT_PARTIAL_UPDATE = 39,
    EVENT_COMPRESSED_TRANSACTION = 40,
    EVENT_TAGGED_GTID = 42,
    /* MariaDB's. */
    EVENT_ANNOTATION = 160,
    EVENT_CHECKPOINT = 161,
    EVENT_DOMAIN_GTID = 162,
    EVENT_GTID_LIST = 163,
    EVENT_ENCRYPTION = 164,
    EVENT_FIRST_COMPRESSED_ROWS = 166,
    EVENT_LAST_COMPRESSED_ROWS = 171
};

enum { TYPE_OFFSET = 4, HEADER_SIZE = 19, CHECKSUM_SIZE = 4, SERVER_VERSION_SIZE = 50 };
enum { IS_PREPARED_XA = 0x40 };

#define OWED(kind) (1U << (kind))
#define OWES_ALL_OBSCURE (1U << 16)

struct event {
    uint32_t time, server;
    unsigned type;
    bool is_cut;
    struct bytes body;
};

/* How a table was stored when its rows last came. */
struct outline_seen {
    uint64_t table, outline;
};

uint64_t tierce__binlog_position(struct bytes file, uint64_t offset) {
    const char *dot = file.size ? memrchr(file.data, '.', file.size) : NULL;
    uint64_t number;
    if (!dot || !bytes_to_number(bytes_after(file, (size_t)(dot + 1 - file.data)), &number) ||
        number >> (64 - OFFSET_BITS) || offset != offset_of(offset))
        return 0;
    return number << OFFSET_BITS | offset;
}

void tierce__binlog_free(struct binlog *binlog) {
    tierce__buffer_free(&binlog->gtids.ranges);
    tierce__buffer_free(&binlog->xa_ends);
    tierce__buffer_free(&binlog->tables);
    tierce__buffer_free(&binlog->outlines);
    tierce__buffer_free(&binlog->committed);
    tierce__rows_free(&binlog->rows);
    tierce__prepared_free(&binlog->prepared);
}

bool tierce__binlog_is_anonymous(struct bytes event) {
    return event.size > TYPE_OFFSET && event.data[TYPE_OFFSET] == EVENT_ANONYMOUS_GTID;
}

/* ---- What an event owes ---- */

static void owe_for_table(struct binlog *binlog, enum message_kind kind, const uint64_t *tables,
                          size_t count) {
    binlog->owed |= OWED(kind);
    buffer_append(&binlog->tables, tables, count * sizeof *tables);
    binlog->owed |= binlog->tables.failed ? OWES_ALL_OBSCURE : 0;
}

/* An XA transaction that holds it is as obscure at its commit. */
static void owe_obscure(struct binlog *binlog) {
    binlog->owed |= OWES_ALL_OBSCURE;
    binlog->prepared.is_keeping = false;
}

/* What is kept for XA would be read by other layouts than it was chosen by. */
void tierce__binlog_adopt(struct binlog *binlog, const struct layouts *layouts) {
    bool is_same = binlog->layouts && binlog->layouts_hash == layouts->hash;
    binlog->layouts = layouts;
    binlog->layouts_hash = layouts->hash;
    tierce__rows_refit(&binlog->rows, layouts);
    if (!is_same)
        tierce__prepared_free(&binlog->prepared);
}

/* ---- Files ---- */

static bool take_rotation(struct binlog *binlog, struct bytes body) {
    struct reader reader = {.rest = body};
    uint64_t offset = read_number(&reader, 8);
    binlog->position = tierce__binlog_position(reader.rest, offset);
    return !reader.has_failed && binlog->position;
}

/* A restart may have undone commits that loads have seen, or kept some that the binlog has lost. */
static bool take_format(struct binlog *binlog, const struct event *event) {
    struct reader reader = {.rest = event->body};
    uint64_t version = read_number(&reader, 2);
    read_bytes(&reader, SERVER_VERSION_SIZE);
    bool follows_restart = read_number(&reader, 4);
    if (version != 4 || read_number(&reader, 1) != HEADER_SIZE || reader.rest.size <= CHECKSUM_SIZE)
        return false;
    binlog->has_checksums = reader.rest.data[reader.rest.size - CHECKSUM_SIZE - 1];
    if (binlog->has_format ? follows_restart
                           : binlog->resumed_at && event->time > binlog->resumed_at)
        binlog->owed |= OWED(MESSAGE_GAP);
    binlog->has_format = true;
    return true;
}

/* An event has only the low 32 bits of its end, and one transaction can make a file longer. */
static void advance(struct binlog *binlog, uint32_t end) {
    uint32_t step = end - (uint32_t)binlog->position;
    if (end && (step <= INT32_MAX || end > offset_of(binlog->position)))
        binlog->position += step;
}

/* ---- Transactions ---- */

/* The number of ones at the low end of its first byte says how many bytes follow that. */
static uint64_t read_varying(struct reader *reader) {
    unsigned first = (unsigned)read_number(reader, 1), more = (unsigned)__builtin_ctz(~first);
    uint64_t rest = read_number(reader, more);
    return more == 8 ? rest : rest << (7 - more) | first >> (more + 1);
}

/* After a version and two sizes, each field follows its number. */
static void read_tagged_gtid(struct reader *reader, struct gtid_range *gtid) {
    for (int i = 0; i < 5; i++) /* and the flags */
        read_varying(reader);
    bool is_known = read_varying(reader) == 1;
    for (size_t i = 0; i < GTID_UUID_SIZE; i++)
        gtid->source.uuid[i] = (char)read_varying(reader);
    is_known &= read_varying(reader) == 2;
    gtid->first = gtid->last = read_varying(reader) >> 1;
    is_known &= read_varying(reader) == 3;
    struct bytes tag = read_bytes(reader, read_varying(reader));
    reader->has_failed |= !is_known || tag.size > LONGEST_GTID_TAG;
    if (!reader->has_failed)
        memcpy(gtid->source.tag, tag.data, tag.size);
}

static bool take_beginning(struct binlog *binlog, const struct event *event) {
    struct reader reader = {.rest = event->body};
    struct gtid_range gtid = {0};
    binlog->prepared.is_keeping = false;
    if (event->type == EVENT_DOMAIN_GTID) {
        gtid.last = read_number(&reader, 8);
        gtid.source.domain = (uint32_t)read_number(&reader, 4);
        gtid.source.server = event->server;
        if (read_number(&reader, 1) & IS_PREPARED_XA)
            tierce__prepared_begin(&binlog->prepared);
    } else if (event->type == EVENT_TAGGED_GTID) {
        read_tagged_gtid(&reader, &gtid);
    } else if (event->type == EVENT_GTID) {
        read_bytes(&reader, 1);
        struct bytes uuid = read_bytes(&reader, GTID_UUID_SIZE);
        memcpy(gtid.source.uuid, uuid.data, uuid.size);
        gtid.first = gtid.last = read_number(&reader, 8);
    }
    if (event->type != EVENT_ANONYMOUS_GTID && !reader.has_failed)
        tierce__gtids_add(&binlog->gtids, &gtid);
    rows_forget_maps(&binlog->rows);
    binlog->began_at = binlog->position;
    binlog->owed |= OWED(MESSAGE_BEGIN);
    return !reader.has_failed && !binlog->gtids.ranges.failed;
}

static void take_xa_commit(struct binlog *binlog, struct bytes xid) {
    buffer_append(&binlog->xa_ends, xid.data, xid.size);
    buffer_byte(&binlog->xa_ends, '\0');
    binlog->owed |= OWED(MESSAGE_BEGIN); /* again, since it is now waited for by its name too */
    if (tierce__prepared_take(&binlog->prepared, xid, &binlog->committed))
        binlog->to_replay = (struct bytes){binlog->committed.data, binlog->committed.size};
    else
        owe_obscure(binlog);
}

static void owe_for_named(struct binlog *binlog, enum message_kind kind, struct bytes statement) {
    binlog->owed |= OWED(kind);
    for (size_t i = 0; i < binlog->layouts->count; i++) {
        const struct layout *table = &binlog->layouts->tables[i];
        if (tierce__binlog_names(statement, table))
            owe_for_table(binlog, kind, table->reach,
                          kind == MESSAGE_EMPTIED ? 1 : table->reach_count);
    }
}

static void take_query(struct binlog *binlog, const struct event *event) {
    struct reader reader = {.rest = event->body, .has_failed = event->is_cut};
    read_bytes(&reader, 8);
    uint64_t schema_size = read_number(&reader, 1);
    read_bytes(&reader, 2);
    read_bytes(&reader, read_number(&reader, 2) + schema_size + 1);
    struct bytes xid = {"", 0};
    switch (reader.has_failed ? DEED_UNKNOWN : tierce__binlog_deed(reader.rest, &xid)) {
    case DEED_NONE:
        break;
    case DEED_ADMINISTERS:
        binlog->owed |= OWED(MESSAGE_ALTERED);
        break;
    case DEED_ALTERS:
        owe_for_named(binlog, MESSAGE_ALTERED, reader.rest);
        break;
    case DEED_EMPTIES:
        owe_for_named(binlog, MESSAGE_EMPTIED, reader.rest);
        break;
    case DEED_XA_START:
        tierce__prepared_begin(&binlog->prepared);
        break;
    case DEED_XA_END:
        tierce__prepared_name(&binlog->prepared, xid);
        break;
    case DEED_XA_COMMIT:
        take_xa_commit(binlog, xid);
        break;
    case DEED_XA_ROLLBACK:
        tierce__prepared_take(&binlog->prepared, xid, &binlog->committed);
        break;
    case DEED_WRITES:
        owe_obscure(binlog);
        break;
    case DEED_UNKNOWN:
        owe_obscure(binlog);
        binlog->owed |= OWED(MESSAGE_ALTERED);
    }
}

/* ---- Rows ---- */

/* A session can alter a table and keep that out of the binlog, as a rolling change of schema does.
 */
static void compare_outline(struct binlog *binlog, const struct layout *layout, uint64_t outline) {
    for (EACH_ITEM(struct outline_seen, seen, binlog->outlines)) {
        if (seen->table != layout->id)
            continue;
        if (seen->outline != outline)
            binlog->owed |= OWED(MESSAGE_ALTERED);
        seen->outline = outline;
        return;
    }
    buffer_append(&binlog->outlines, &(struct outline_seen){layout->id, outline},
                  sizeof(struct outline_seen));
    binlog->owed |= OWED(MESSAGE_ALTERED);
}

static void take_map(struct binlog *binlog, const struct event *event) {
    uint64_t outline = 0;
    const struct table_map *map =
        tierce__rows_map(&binlog->rows, event->body, binlog->layouts, &outline);
    if (!map)
        owe_obscure(binlog);
    if (!map || !map->layout)
        return;
    compare_outline(binlog, map->layout, outline);
    tierce__prepared_add(&binlog->prepared, event->type, event->body);
}

static void take_rows(struct binlog *binlog, const struct event *event) {
    static const enum row_change changes[] = {ROWS_INSERTED, ROWS_UPDATED, ROWS_DELETED};
    unsigned type = event->type;
    bool is_compressed = type >= EVENT_FIRST_COMPRESSED_ROWS, has_extras = type >= EVENT_INSERT;
    enum row_change change = is_compressed || type == EVENT_PARTIAL_UPDATE
                                 ? ROWS_PARTLY_UPDATED
                                 : changes[type - (has_extras ? EVENT_INSERT : EVENT_OLD_INSERT)];
    const struct table_map *map =
        tierce__rows_open(&binlog->rows, event->body, change, has_extras, &binlog->ends_statement);
    if (!map)
        owe_obscure(binlog);
    if (!map || !map->layout)
        return;
    binlog->rows.reader.has_failed |= is_compressed || event->is_cut;
    binlog->owed |= OWED(MESSAGE_ROW);
    binlog->prepared.is_keeping &= !event->is_cut;
    tierce__prepared_add(&binlog->prepared, type, event->body);
}

/* After the last row of an event. */
static void end_rows(struct binlog *binlog) {
    const struct rows *rows = &binlog->rows;
    const struct layout *layout = ITEM(rows->maps, struct table_map, rows->map).layout;
    binlog->owed &= ~OWED(MESSAGE_ROW);
    if (layout && rows->reader.has_failed)
        owe_for_table(binlog, MESSAGE_OBSCURE, layout->reach, layout->reach_count);
    else if (layout && rows->cascades && !binlog->has_cascades)
        owe_for_table(binlog, MESSAGE_CASCADED, layout->reach + 1, layout->reach_count - 1);
}

/* ---- Any event ---- */

static bool dispatch(struct binlog *binlog, const struct event *event) {
    if (binlog->ends_statement)
        rows_forget_maps(&binlog->rows);
    binlog->ends_statement = false;
    binlog->tables.size = 0;
    switch (event->type) {
    case EVENT_ROTATE:
        return take_rotation(binlog, event->body);
    case EVENT_FORMAT:
        return take_format(binlog, event);
    case EVENT_GTID:
    case EVENT_ANONYMOUS_GTID:
    case EVENT_TAGGED_GTID:
    case EVENT_DOMAIN_GTID:
        return take_beginning(binlog, event);
    case EVENT_QUERY:
        take_query(binlog, event);
        return !binlog->xa_ends.failed;
    case EVENT_TABLE_MAP:
        take_map(binlog, event);
        return true;
    case EVENT_OLD_INSERT ... EVENT_OLD_INSERT + 2:
    case EVENT_INSERT ... EVENT_INSERT + 2:
    case EVENT_PARTIAL_UPDATE:
    case EVENT_FIRST_COMPRESSED_ROWS ... EVENT_LAST_COMPRESSED_ROWS:
        take_rows(binlog, event);
        return true;
    case EVENT_XA_PREPARE: /* with a first byte, it is a commit in one phase */
        tierce__prepared_end(&binlog->prepared, event->body.size && !*event->body.data);
        return true;
    case EVENT_STOP:
    case EVENT_INTVAR:
    case EVENT_APPEND_BLOCK:
    case EVENT_RAND:
    case EVENT_USER_VAR:
    case EVENT_XID:
    case EVENT_BEGIN_LOAD:
    case EVENT_HEARTBEAT:
    case EVENT_IGNORABLE:
    case EVENT_ROWS_QUERY:
    case EVENT_PREVIOUS_GTIDS:
    case EVENT_CONTEXT:
    case EVENT_VIEW_CHANGE:
    case EVENT_ANNOTATION:
    case EVENT_CHECKPOINT:
    case EVENT_GTID_LIST:
    case EVENT_ENCRYPTION:
        return true;
    default: /* it may hide the end of an XA transaction, and any but MySQL's may hide DDL */
        tierce__prepared_free(&binlog->prepared);
        binlog->owed |= OWES_ALL_OBSCURE;
        binlog->owed |= event->type == EVENT_COMPRESSED_TRANSACTION ? 0 : OWED(MESSAGE_ALTERED);
        return true;
    }
}

bool tierce__binlog_take(struct binlog *binlog, struct bytes bytes, bool is_cut) {
    struct reader reader = {.rest = bytes};
    struct event event = {.time = (uint32_t)read_number(&reader, 4), .is_cut = is_cut};
    event.type = (unsigned)read_number(&reader, 1);
    event.server = (uint32_t)read_number(&reader, 4);
    uint64_t size = read_number(&reader, 4);
    uint32_t end = (uint32_t)read_number(&reader, 4);
    read_bytes(&reader, 2);
    size_t trailer =
        binlog->has_checksums && !is_cut && event.type != EVENT_FORMAT ? CHECKSUM_SIZE : 0;
    if (reader.has_failed || (!is_cut && size != bytes.size) || reader.rest.size < trailer)
        return false;
    event.body = (struct bytes){reader.rest.data, reader.rest.size - trailer};
    binlog->owed = OWED(MESSAGE_PROGRESS);
    advance(binlog, end);
    return dispatch(binlog, &event);
}

static bool pay(struct binlog *binlog, unsigned debt) {
    bool was_owed = binlog->owed & debt;
    binlog->owed &= ~debt;
    return was_owed;
}

static bool next_of_event(struct binlog *binlog, struct message *message) {
    static const enum message_kind of_tables[] = {MESSAGE_OBSCURE, MESSAGE_CASCADED,
                                                  MESSAGE_EMPTIED, MESSAGE_ALTERED, MESSAGE_GAP};
    *message = (struct message){MESSAGE_BEGIN, .position = binlog->began_at};
    if (pay(binlog, OWED(MESSAGE_BEGIN)))
        return true;
    if (binlog->owed & OWED(MESSAGE_ROW)) {
        if (tierce__rows_next(&binlog->rows, message))
            return true;
        end_rows(binlog);
    }
    *message = (struct message){.kind = MESSAGE_OBSCURE};
    if (pay(binlog, OWES_ALL_OBSCURE))
        return true;
    message->tables = (const uint64_t *)binlog->tables.data;
    message->table_count = ITEM_COUNT(binlog->tables, uint64_t);
    for (size_t i = 0; i < COUNT_OF(of_tables); i++)
        if (pay(binlog, OWED(message->kind = of_tables[i])))
            return true;
    return false;
}

bool tierce__binlog_next(struct binlog *binlog, struct message *message) {
    if (!binlog->owed)
        return false;
    while (binlog->owed != OWED(MESSAGE_PROGRESS) || binlog->to_replay.size) {
        if (next_of_event(binlog, message))
            return true;
        if (!binlog->to_replay.size)
            break;
        struct event event = {0};
        event.body = tierce__prepared_next(&binlog->to_replay, &event.type);
        dispatch(binlog, &event);
    }
    binlog->owed = 0;
    *message = (struct message){MESSAGE_PROGRESS, .position = binlog->position};
    return true;
}
