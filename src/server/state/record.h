/* The format of every file in state_dir: a header, then records. Numbers are little-endian.
 *
 *   header  "TIERCE" | version: 2
 *   record  checksum: 8 | kind: 1 | name size: 1 | data size: 2 | name | NUL | data
 *
 * The checksum is XXH3 of the rest of the record. */
#ifndef TIERCE_SERVER_RECORD_H
#define TIERCE_SERVER_RECORD_H

#include "base/buffer.h"
#include "server/text.h"

enum { RECORDS_HEADER_SIZE = 8 };

enum record_kind {
    RECORD_NONE,
    RECORD_KEY = 'K',     /* name: a space; data: an id */
    RECORD_PREFIX = 'P',  /* name: a space; data: the first parts of its ids */
    RECORD_TAG = 'T',     /* data: the tag */
    RECORD_CLEAR = 'C',   /* name: a space or a module */
    RECORD_DATASET = 'D', /* data: the hash of a database's URL, then its dataset */
    RECORD_MODE = 'M'     /* name: the mode; data: its end, as Unix milliseconds in decimal */
};

struct journal_record {
    enum record_kind kind;
    const char *name;
    struct bytes data;
};

struct record_reader {
    const struct buffer *file;
    size_t at;
    bool damaged; /* a record was lost, and not as a crash in mid-write loses the last */
};

void records_begin(struct buffer *file);
void records_add(struct buffer *file, const struct journal_record *record);

/* Reads a file and checks its header. One that does not exist has no records. */
int records_load(int folder, const char *name, struct buffer *file);

/* The record points into the file. */
bool records_next(struct record_reader *reader, struct journal_record *record);

#endif
