/* An L2 record: one Redis string. Numbers are little-endian, and times are
 * milliseconds of the server's clock. The scripts in lua/ know these offsets too.
 *
 *   0 "Tc", format, kind     24 checksum (4)       48 version    72 life
 *   4 lease length (4)       28 ring version (4)   56 stamp      80 size of the tags (2)
 *   8 lease token            32 era                64 end        82 tags, then the value
 *  16 lease end              40 schema
 *
 * The checksum covers the key, the kind and everything from 28 on, so that a
 * lease can come and go in place. Each tag follows one byte with its length. */
#ifndef TIERCE_RECORD_H
#define TIERCE_RECORD_H

#include "base/buffer.h"
#include "base/bytes.h"

enum {
    RECORD_HEADER_SIZE = 82,
    RECORD_PRINT_SIZE = 28, /* the start, which differs between any two states of a record */
    TAG_SLOTS = 16384,
};

enum record_kind {
    RECORD_LEASE = 'L', /* no value yet */
    RECORD_LOADED = 'V',
    RECORD_WRITTEN = 'W', /* by `set` */
    RECORD_ABSENT = 'A',
};

struct record {
    enum record_kind kind;
    uint32_t ring_version;
    uint64_t lease_token; /* 0: no lease */
    int64_t lease_ms, lease_end;
    uint64_t era, schema, version, stamp;
    int64_t end, life_ms;
    struct bytes tags, value;
};

void tierce__record_write(struct buffer *out, struct bytes key, const struct record *record);

/* False if the bytes are foreign or damaged. The record points into them. */
bool tierce__record_read(struct record *record, struct bytes key, struct bytes bytes);

/* Adds a tag to a record's list of them, unless it is there. */
int tierce__tags_add(struct buffer *tags, struct bytes tag);

/* Takes the next tag off a list that is not empty. */
static inline struct bytes tags_next(struct bytes *tags) {
    struct bytes tag = {tags->data + 1, (unsigned char)tags->data[0]};
    *tags = bytes_after(*tags, tag.size + 1);
    return tag;
}

uint16_t tierce__tag_slot(struct bytes tag);

#endif
