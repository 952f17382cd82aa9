#include "redis/record.h"

#include "base/hash.h"
#include "tierce.h"

static const char magic[2] = {'T', 'c'};

/* Tag families have a format of their own, so that an older node takes such a record for a miss. */
enum { FORMAT_PLAIN = 1, FORMAT_WITH_FAMILIES = 2 };

static uint32_t checksum(struct bytes key, struct bytes bytes) {
    uint64_t seed = hash_bytes(key.data, key.size, 0) + (unsigned char)bytes.data[3] +
                    (bytes.data[2] == FORMAT_WITH_FAMILIES ? 256 : 0);
    struct bytes covered = bytes_after(bytes, RECORD_PRINT_SIZE);
    /* XXH3 is slower with a seed on long input, so the seed is added afterwards. */
    return (uint32_t)(hash_bytes(covered.data, covered.size, 0) + seed);
}

enum { LEASE_SIZE = 20 };

static void store_lease(char to[LEASE_SIZE], const struct record *record) {
    store_le(to, 4, (uint64_t)record->lease_ms);
    store_le(to + 4, 8, record->lease_token);
    store_le(to + 12, 8, (uint64_t)record->lease_end);
}

void tierce__record_write_lease(struct buffer *out, const struct record *record) {
    char lease[LEASE_SIZE];
    store_lease(lease, record);
    buffer_append(out, lease, sizeof lease);
}

void tierce__record_write(struct buffer *out, struct bytes key, const struct record *record) {
    size_t families_size = record->families ? sizeof record->families : 0;
    size_t tags_size = record->tags.size + (record->kind == RECORD_WRITTEN && !record->exact_life);
    size_t size = RECORD_HEADER_SIZE + families_size + tags_size + record->value.size;
    if (!buffer_reserve(out, size))
        return;
    char *header = out->data + out->size;
    memcpy(header, magic, sizeof magic);
    header[2] = families_size ? FORMAT_WITH_FAMILIES : FORMAT_PLAIN;
    header[3] = (char)record->kind;
    store_lease(header + 4, record);
    store_le(header + 28, 4, record->ring_version);
    store_le(header + 32, 8, record->era);
    store_le(header + 40, 8, record->schema);
    store_le(header + 48, 8, record->version);
    store_le(header + 56, 8, record->stamp);
    store_le(header + 64, 8, (uint64_t)record->end);
    store_le(header + 72, 8, (uint64_t)record->life_ms);
    store_le(header + 80, 2, tags_size);
    if (families_size)
        store_le(header + RECORD_HEADER_SIZE, families_size, record->families);
    out->size += RECORD_HEADER_SIZE + families_size;
    if (tags_size > record->tags.size)
        buffer_byte(out, 0);
    buffer_append(out, record->tags.data, record->tags.size);
    buffer_append(out, record->value.data, record->value.size);
    store_le(header + 24, 4, checksum(key, (struct bytes){header, size}));
}

static bool tags_are_whole(struct bytes tags) {
    for (size_t count = 0; tags.size; count++) {
        if (count == TIERCE_MAX_TAGS || (unsigned char)tags.data[0] >= tags.size)
            return false;
        tags_next(&tags);
    }
    return true;
}

static bool is_kind(char kind) {
    return kind == RECORD_LOADED || kind == RECORD_WRITTEN || kind == RECORD_ABSENT ||
           kind == RECORD_LEASE;
}

static bool is_time(int64_t ms) {
    return ms >= 0 && ms < INT64_C(1) << 48;
}

bool tierce__record_read_head(struct record *record, struct bytes key, struct bytes bytes) {
    const char *header = bytes.data;
    if (bytes.size < RECORD_HEADER_SIZE || memcmp(header, magic, sizeof magic) != 0 ||
        (header[2] != FORMAT_PLAIN && header[2] != FORMAT_WITH_FAMILIES) || !is_kind(header[3]))
        return false;
    struct bytes body = bytes_after(bytes, RECORD_HEADER_SIZE);
    size_t tags_size = load_le(header + 80, 2);
    size_t families_size = header[2] == FORMAT_WITH_FAMILIES ? sizeof record->families : 0;
    if (families_size + tags_size > body.size)
        return false;
    uint64_t families = families_size ? load_le(body.data, sizeof families) : 0;
    body = bytes_after(body, families_size);
    bool has_empty_tag = tags_size && !body.data[0];
    if ((has_empty_tag && header[3] != RECORD_WRITTEN) || (families_size && !families))
        return false; /* no node writes those */
    *record = (struct record){
        .kind = (enum record_kind)header[3],
        .lease_ms = (int64_t)load_le(header + 4, 4),
        .lease_token = load_le(header + 8, 8),
        .lease_end = (int64_t)load_le(header + 16, 8),
        .ring_version = (uint32_t)load_le(header + 28, 4),
        .era = load_le(header + 32, 8),
        .schema = load_le(header + 40, 8),
        .version = load_le(header + 48, 8),
        .stamp = load_le(header + 56, 8),
        .end = (int64_t)load_le(header + 64, 8),
        .life_ms = (int64_t)load_le(header + 72, 8),
        .exact_life = header[3] == RECORD_WRITTEN && !has_empty_tag,
        .families = families,
        .tags = bytes_after((struct bytes){body.data, tags_size}, has_empty_tag),
        .value = bytes_after(body, tags_size),
        .key = key,
    };
    return is_time(record->lease_end) && is_time(record->end) && record->life_ms >= 0 &&
           record->life_ms <= TIERCE_MAX_TTL_MS && tags_are_whole(record->tags);
}

bool tierce__record_read(struct record *record, struct bytes key, struct bytes bytes) {
    return bytes.size >= RECORD_HEADER_SIZE &&
           load_le(bytes.data + 24, 4) == checksum(key, bytes) &&
           tierce__record_read_head(record, key, bytes);
}

struct bytes tierce__swap_check(struct swap_check *check, int64_t deadline_ms, struct bytes seen) {
    size_t compared = seen.size < RECORD_COMPARED_SIZE ? seen.size : RECORD_COMPARED_SIZE;
    memset(check->bytes, '0', SWAP_DEADLINE_SIZE);
    decimal_before(check->bytes + SWAP_DEADLINE_SIZE,
                   is_time(deadline_ms) ? (uint64_t)deadline_ms : 0);
    memcpy(check->bytes + SWAP_DEADLINE_SIZE, seen.data, compared);
    return (struct bytes){check->bytes, SWAP_DEADLINE_SIZE + compared};
}
