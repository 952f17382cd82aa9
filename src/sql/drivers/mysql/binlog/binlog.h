/* The events of MySQL's and MariaDB's binary log, as messages. Nothing here does any I/O. */
#ifndef TIERCE_SQL_BINLOG_H
#define TIERCE_SQL_BINLOG_H

#include "sql/drivers/mysql/binlog/gtids.h"
#include "sql/drivers/mysql/binlog/prepared.h"
#include "sql/drivers/mysql/binlog/rows.h"

/* A position is the number of a file, and below that the offset in it. */
enum { OFFSET_BITS = 36 };

static inline uint64_t offset_of(uint64_t position) {
    return position & ((UINT64_C(1) << OFFSET_BITS) - 1);
}

/* 0 if that is no file of a binlog. */
uint64_t tierce__binlog_position(struct bytes file, uint64_t offset);

/* Start from {0}, and adopt layouts before the first event. */
struct binlog {
    bool has_cascades; /* the server logs the rows that a foreign key changes */
    uint32_t
        resumed_at; /* or 0; the server's time then, so a later file is not the one it was in */

    uint64_t position;     /* past the last event */
    uint64_t began_at;     /* past the first event of the last transaction */
    struct gtids gtids;    /* of all the transactions so far */
    struct buffer xa_ends; /* the name of each committed XA transaction, and a NUL */

    /* The rest is the decoder's own. */
    const struct layouts *layouts;
    uint64_t layouts_hash;
    bool has_checksums, has_format, ends_statement;
    unsigned owed; /* a bit for each kind of message that the event has yet to give */
    struct buffer tables, outlines;
    struct rows rows;
    struct prepared_events prepared;
    struct buffer committed;
    struct bytes to_replay;
};

void tierce__binlog_free(struct binlog *binlog);

/* They must last until the next are adopted. */
void tierce__binlog_adopt(struct binlog *binlog, const struct layouts *layouts);

/* The event must last until it has given all its messages. `is_cut`: this is only its start. False
 * if the stream cannot be followed past it. */
bool tierce__binlog_take(struct binlog *binlog, struct bytes event, bool is_cut);

/* False once it needs the next event. */
bool tierce__binlog_next(struct binlog *binlog, struct message *message);

/* Whether the event begins a transaction that has no global id. */
bool tierce__binlog_is_anonymous(struct bytes event);

#endif
