/* An L2 record: one Redis string. Numbers are little-endian, and times are
 * milliseconds of the server's clock. The scripts in lua/ know these offsets too.
 *
 *   0 "Tc", format, kind     24 checksum (4)       48 version    72 life
 *   4 lease length (4)       28 ring version (4)   56 stamp      80 size of the tags (2)
 *   8 lease token            32 era                64 end        82 tags, then the value
 *  16 lease end              40 schema
 *
 * The checksum covers the key, the kind and everything from 28 on, so that a
 * lease can come and go in place. Each tag follows one byte with its length. An empty first tag
 * says that `set` was given no lifetime. Format 2 has 8 bytes of tag families before the tags. */
#ifndef TIERCE_RECORD_H
#define TIERCE_RECORD_H

#include "redis/tags.h"

enum {
    RECORD_HEADER_SIZE = 82,
    RECORD_PRINT_SIZE = 28, /* these first bytes change whenever the record does */
    RECORD_COMPARED_SIZE =
        128, /* lua/swap.lua compares these, and the checksum stands for the rest */
    SWAP_DEADLINE_SIZE = 16,
};

enum record_kind {
    RECORD_LEASE = 'L', /* no value yet */
    RECORD_LOADED = 'V',
    RECORD_WRITTEN = 'W', /* stored by `set` */
    RECORD_ABSENT = 'A',
};

struct record {
    enum record_kind kind;
    uint32_t ring_version;
    uint64_t lease_token; /* 0: no lease */
    int64_t lease_ms, lease_end;
    uint64_t era, schema, version, stamp;
    int64_t end, life_ms;
    bool exact_life;   /* its writer gave the lifetime, so it is never served past its end */
    uint64_t families; /* invalidating any tag of these families voids it; a bit for each */
    struct bytes tags, value;
    struct bytes key; /* that it was read under */
};

void tierce__record_write(struct buffer *out, struct bytes key, const struct record *record);

/* False if the bytes are foreign or damaged. The record points into them. */
bool tierce__record_read(struct record *record, struct bytes key, struct bytes bytes);

/* The same for a record that is cut off after its tags, whose checksum cannot be checked. */
bool tierce__record_read_head(struct record *record, struct bytes key, struct bytes bytes);

/* Writes only the bytes of its lease, from offset 4. */
void tierce__record_write_lease(struct buffer *out, const struct record *record);

/* What lua/swap.lua is to find: a time before the deadline, and a record that begins as this one.
 */
struct swap_check {
    char bytes[SWAP_DEADLINE_SIZE + RECORD_COMPARED_SIZE];
};

struct bytes tierce__swap_check(struct swap_check *check, int64_t deadline_ms, struct bytes seen);

#endif
