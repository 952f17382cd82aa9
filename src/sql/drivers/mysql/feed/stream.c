/* The stream: where it begins, what it reads, and how far the server has got. The server keeps
 * nothing for it, so there is nothing to acknowledge or to drop. */
#include <inttypes.h>
#include <mysqld_error.h>
#include <stdio.h>
#include <stdlib.h>

#include "sql/drivers/mysql/feed/feed.h"
#include "sql/drivers/mysql/rules/rules.h"

#define LONGEST_SILENCE (60 * SECOND) /* a server says nothing while it looks for a GTID */
#define NO_IDS "-"

enum { MOST_CONVERSIONS = 1000, MOST_FOREIGN_CHANGES = 8 };

/* Only the server knows its character sets exactly. Past a limit, a clear is cheaper. */
static bool convert(const char *charset, struct bytes text, struct buffer *out, void *user) {
    struct dump *dump = user;
    struct buffer literal = {0};
    MYSQL_RES *rows = NULL;
    tierce__mysql_write_literal(&literal, charset, text);
    if (!literal.failed && dump->conversions++ < MOST_CONVERSIONS)
        tierce__mysql_ask(&dump->beside, &rows, "SELECT CONVERT(%s USING utf8mb4)", literal.data);
    MYSQL_ROW row = rows ? mysql_fetch_row(rows) : NULL;
    bool is_converted = row && row[0];
    if (is_converted)
        buffer_append(out, row[0], *mysql_fetch_lengths(rows));
    mysql_free_result(rows);
    tierce__buffer_free(&literal);
    return is_converted;
}

static enum outcome connect_stream(struct stream **stream, const struct stream_order *order) {
    struct dump *dump = calloc(1, sizeof *dump);
    if (!dump)
        return tierce__sql_no_memory();
    *stream = &dump->stream;
    dump->brief = order->brief;
    dump->binlog.rows.converter = (struct converter){convert, dump};
    enum outcome outcome = tierce__mysql_dump_connect(dump);
    dump->binlog.has_cascades = dump->server.logs_cascades;
    if (outcome != SQL_DONE || !dump->server.fault_count)
        return outcome;
    tierce__sql_fail(TIERCE_ELOAD, "%s", dump->server.faults[0].text);
    return SQL_FAILED;
}

static void adopt(struct stream *stream, const struct rulebook *book) {
    tierce__binlog_adopt(&dump_of(stream)->binlog, book->particulars);
}

static void close_stream(struct stream *stream) {
    struct dump *dump = dump_of(stream);
    tierce__mysql_dump_close(dump);
    tierce__mysql_end_free(&dump->end);
    tierce__binlog_free(&dump->binlog);
    free(dump);
}

/* ---- Samples ---- */

/* Loads are asked first. What they have and the feed's server then lacks will never be in the feed,
 * as after a write to a replica. */
static enum outcome find_end(struct dump *dump, uint64_t *foreign) {
    struct gtids seen = {0};
    enum outcome outcome = tierce__mysql_ask_loads(dump, &seen);
    if (outcome == SQL_DONE)
        outcome = tierce__mysql_find_end(&dump->beside, &dump->server, &dump->end);
    *foreign = tierce__gtids_lacking(&dump->end.held, &seen) ^ dump->end.unlogged;
    tierce__buffer_free(&seen.ranges);
    return outcome;
}

static enum outcome sample_server(struct stream *stream, struct sample *sample) {
    struct dump *dump = dump_of(stream);
    uint64_t before = dump->end.position, foreign;
    enum outcome outcome = find_end(dump, &foreign);
    if (outcome != SQL_DONE)
        return outcome;
    *sample = (struct sample){dump->end.position, .is_flushed = true,
                              .has_gap = foreign != dump->foreign};
    dump->foreign_changes = sample->has_gap ? dump->foreign_changes + 1 : 0;
    dump->foreign = foreign;
    dump->conversions = 0;
    if ((stream->is_spoiled = dump->end.position < before))
        tierce__sql_fail(TIERCE_ELOAD, "the binlog was reset");
    else if (dump->foreign_changes > MOST_FOREIGN_CHANGES)
        tierce__sql_fail(TIERCE_ELOAD,
                         "loads keep seeing writes that are not in the binlog that it "
                         "reads; give the primary's url under follow");
    else
        return SQL_DONE;
    return SQL_FAILED;
}

/* ---- Places ---- */

struct place {
    uint64_t server, position, time, foreign;
    char ids[PLACE_SIZE];  /* to go on from on another server */
    char read[PLACE_SIZE]; /* or ""; all that the last leader had read when it lost the server */
};

static void name_place(const struct stream *stream, uint64_t position, char place[PLACE_SIZE]) {
    const struct dump *dump = dump_of(stream);
    const struct buffer *ids = &dump->end.restart;
    bool has_ids = dump->server.has_gtids && ids->size && ids->size < PLACE_SIZE - 100;
    snprintf(place, PLACE_SIZE, "%" PRIx64 " %" PRIx64 " %" PRIx32 " %" PRIx64 " %s",
             dump->server.name.hash, position, dump->end.time, dump->foreign,
             has_ids ? ids->data : NO_IDS);
}

/* No server has what does not fit. */
static void name_read(const struct stream *stream, char text[PLACE_SIZE]) {
    struct buffer ids = {0};
    tierce__gtids_write(&ids, &dump_of(stream)->binlog.gtids);
    snprintf(text, PLACE_SIZE, "%s",
             ids.failed || ids.size >= PLACE_SIZE ? "?"
             : ids.size                           ? ids.data
                                                  : "");
    tierce__buffer_free(&ids);
}

static bool read_place(const char *text, struct place *place) {
    uint64_t *numbers[] = {&place->server, &place->position, &place->time, &place->foreign};
    struct bytes rest = bytes_of(text);
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        *numbers[i] = strtoull(bytes_split(&rest, ' ').data, NULL, 16);
    struct bytes ids = bytes_split(&rest, ' ');
    snprintf(place->ids, PLACE_SIZE, "%.*s", (int)ids.size, ids.data);
    snprintf(place->read, PLACE_SIZE, "%s", rest.data);
    return ids.size && strspn(place->ids, "0123456789abcdefghijklmnopqrstuvwxyz_-:,") == ids.size;
}

static bool server_has(const struct dump *dump, const char *text) {
    struct gtids ids = {0};
    bool has =
        tierce__gtids_read(&ids, bytes_of(text)) && !tierce__gtids_lacking(&dump->end.held, &ids);
    tierce__buffer_free(&ids.ranges);
    return has;
}

/* ---- Starting ---- */

/* On the same server a restart shows in the stream. A request takes only 32 bits of an offset. */
static bool has_position(const struct dump *dump, const struct place *place) {
    return place->foreign == dump->foreign && place->position <= dump->end.position &&
           offset_of(place->position) <= UINT32_MAX &&
           (!strcmp(place->ids, NO_IDS) || server_has(dump, place->ids));
}

/* Another server's positions are its own, so there only global ids will do. */
static bool has_taken_over(const struct dump *dump, const struct place *place) {
    return dump->server.has_gtids && dump->server.logs_replicated && !dump->foreign &&
           server_has(dump, place->ids) && server_has(dump, place->read);
}

static enum outcome try_to_resume(struct dump *dump, const struct stream_order *order) {
    struct place place;
    if (!read_place(order->place, &place) ||
        (*order->read != '?' && !server_has(dump, order->read)))
        return SQL_DONE;
    bool is_same_server = place.server == dump->server.name.hash;
    if (is_same_server ? !has_position(dump, &place)
                       : *order->read == '?' || !has_taken_over(dump, &place))
        return SQL_DONE;
    dump->binlog.resumed_at = is_same_server ? (uint32_t)place.time : 0;
    enum outcome outcome =
        tierce__mysql_dump_begin(dump, is_same_server ? NULL : place.ids, place.position);
    dump->stream.has_resumed = outcome == SQL_DONE;
    if (dump->stream.has_resumed && strcmp(place.ids, NO_IDS) != 0)
        tierce__gtids_read(&dump->binlog.gtids, bytes_of(place.ids));
    return dump->packets.error == ER_MASTER_FATAL_ERROR_READING_BINLOG ? SQL_DONE : outcome;
}

/* Each commit must either come in the stream, or be waited for before the clear. MySQL lists a GTID
 * some time after it is in the binlog, so there the ids say where to begin. MariaDB lists it at
 * once, so its ids are asked for again after the position. */
static enum outcome start_anew(struct dump *dump) {
    uint64_t position = dump->end.position;
    enum outcome outcome = SQL_DONE;
    if (dump->server.is_mariadb)
        outcome = tierce__mysql_find_end(&dump->beside, &dump->server, &dump->end);
    if (outcome != SQL_DONE)
        return outcome;
    if (dump->server.has_gtids &&
        !tierce__gtids_read(&dump->binlog.gtids, bytes_of(dump->end.restart.data)))
        return tierce__sql_no_memory();
    dump->binlog.resumed_at = 0;
    dump->binlog.began_at = position;
    dump->stream.skipped = (struct horizon){.up_to = position};
    bool is_by_ids = dump->server.has_gtids && !dump->server.is_mariadb;
    return tierce__mysql_dump_begin(dump, is_by_ids ? dump->end.restart.data : NULL, position);
}

static enum outcome start_stream(struct stream *stream, const struct stream_order *order) {
    struct dump *dump = dump_of(stream);
    enum outcome outcome;
    if ((outcome = find_end(dump, &dump->foreign)) || (outcome = try_to_resume(dump, order)))
        return outcome;
    return stream->has_resumed ? SQL_DONE : start_anew(dump);
}

/* ---- Reading ---- */

static enum outcome read_stream(struct stream *stream, struct message *message) {
    struct dump *dump = dump_of(stream);
    stream->has_unread = false;
    while (!tierce__binlog_next(&dump->binlog, message)) {
        struct bytes event;
        bool is_cut;
        enum outcome outcome = tierce__packets_next(&dump->packets, &event, &is_cut);
        stream->is_spoiled = dump->packets.error == ER_MASTER_FATAL_ERROR_READING_BINLOG;
        if (outcome != SQL_DONE)
            return outcome;
        message->kind = MESSAGE_NONE;
        if (!event.data && clock_now() < dump->packets.heard_at + LONGEST_SILENCE)
            return SQL_DONE;
        if (!event.data ||
            (stream->is_spoiled = !tierce__binlog_take(&dump->binlog, event, is_cut))) {
            tierce__sql_fail(TIERCE_ELOAD, "the server %s",
                             event.data ? "sent an event that cannot be read" : "has gone silent");
            return SQL_LOST;
        }
    }
    return SQL_DONE;
}

static enum outcome drop_slots(const tierce_sql *primary, size_t *count) {
    (void)primary;
    *count = 0;
    return SQL_DONE;
}

const struct feed_driver tierce__mysql_feed = {
    .trace = tierce__mysql_trace,
    .derive = tierce__mysql_derive,
    .sees = tierce__mysql_sees,
    .connect = connect_stream,
    .adopt = adopt,
    .start = start_stream,
    .close = close_stream,
    .read = read_stream,
    .sample = sample_server,
    .name_place = name_place,
    .name_read = name_read,
    .drop_slots = drop_slots,
};
