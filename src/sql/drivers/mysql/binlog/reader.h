/* Reading little-endian numbers and texts. After a read past the end, all give nothing. */
#ifndef TIERCE_SQL_BINLOG_READER_H
#define TIERCE_SQL_BINLOG_READER_H

#include "base/bytes.h"

struct reader {
    struct bytes rest;
    bool has_failed;
};

static inline struct bytes read_bytes(struct reader *reader, uint64_t size) {
    reader->has_failed |= size > reader->rest.size;
    struct bytes taken = {reader->rest.data, reader->has_failed ? 0 : (size_t)size};
    reader->rest = bytes_after(reader->rest, taken.size);
    return taken;
}

/* Of at most 8 bytes. */
static inline uint64_t read_number(struct reader *reader, size_t size) {
    struct bytes bytes = read_bytes(reader, size);
    return load_le(bytes.data, bytes.size);
}

/* One byte, or a mark and then 2, 3 or 8. */
static inline uint64_t read_packed(struct reader *reader) {
    uint64_t first = read_number(reader, 1);
    reader->has_failed |= first == 251 || first == 255;
    return first < 251 ? first : read_number(reader, first == 252 ? 2 : first == 253 ? 3 : 8);
}

static inline struct bytes read_bitmap(struct reader *reader, size_t bits) {
    return read_bytes(reader, (bits + 7) / 8);
}

static inline bool has_bit(struct bytes bitmap, size_t index) {
    return index / 8 < bitmap.size && (unsigned char)bitmap.data[index / 8] >> (index % 8) & 1;
}

#endif
