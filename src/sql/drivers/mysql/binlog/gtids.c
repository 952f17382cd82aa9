#include "sql/drivers/mysql/binlog/gtids.h"

#include <inttypes.h>

#include "base/hash.h"
#include "sql/follow/region.h"
#include "sql/text.h"

enum { UUID_TEXT_SIZE = 36 };

static int compare_sources(const struct gtid_range *a, const struct gtid_range *b) {
    return memcmp(&a->source, &b->source, sizeof a->source);
}

/* Whether `a` comes before `b`, with a gap between them. */
static bool is_apart(const struct gtid_range *a, const struct gtid_range *b) {
    int order = compare_sources(a, b);
    return order ? order < 0 : b->first && a->last < b->first - 1;
}

/* The index of the first that is not wholly before `range`. */
static size_t place_of(const struct gtids *set, const struct gtid_range *range) {
    size_t low = 0, high = ITEM_COUNT(set->ranges, struct gtid_range);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (is_apart(&ITEM(set->ranges, struct gtid_range, middle), range))
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void tierce__gtids_add(struct gtids *set, const struct gtid_range *range) {
    if (!buffer_reserve(&set->ranges, sizeof *range))
        return;
    struct gtid_range *ranges = (struct gtid_range *)set->ranges.data, merged = *range;
    size_t count = ITEM_COUNT(set->ranges, *range), start = place_of(set, range), end = start;
    for (; end < count && !is_apart(&merged, &ranges[end]); end++) {
        merged.first = ranges[end].first < merged.first ? ranges[end].first : merged.first;
        merged.last = ranges[end].last > merged.last ? ranges[end].last : merged.last;
    }
    memmove(ranges + start + 1, ranges + end, (count - end) * sizeof *range);
    ranges[start] = merged;
    set->ranges.size = (count + 1 - (end - start)) * sizeof *range;
}

/* ---- As text ---- */

static bool read_count(struct bytes text, uint64_t *number) {
    *number = 0;
    for (size_t i = 0; i < text.size; i++)
        if (!is_digit(text.data[i]) || __builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, text.data[i] - '0', number))
            return false;
    return text.size;
}

static bool read_uuid(struct bytes text, char uuid[GTID_UUID_SIZE]) {
    size_t digits = 0;
    for (size_t i = 0; text.size == UUID_TEXT_SIZE && i < text.size; i++) {
        int value = hex_value(text.data[i]);
        if (value >= 0 && digits < 2 * (size_t)GTID_UUID_SIZE)
            uuid[digits / 2] = (char)((unsigned char)uuid[digits / 2] << 4 | value);
        digits += value >= 0;
    }
    return digits == 2 * (size_t)GTID_UUID_SIZE;
}

/* "uuid:1-5:7:tag:1-2" */
static bool read_mysql(struct gtids *set, struct bytes text) {
    struct gtid_range range = {0};
    if (!read_uuid(bytes_split(&text, ':'), range.source.uuid))
        return false;
    while (text.size) {
        struct bytes piece = bytes_split(&text, ':');
        if (piece.size && piece.size <= LONGEST_GTID_TAG && starts_word(*piece.data)) {
            memset(range.source.tag, 0, LONGEST_GTID_TAG);
            memcpy(range.source.tag, piece.data, piece.size);
            continue;
        }
        if (!read_count(bytes_split(&piece, '-'), &range.first) || !range.first)
            return false;
        range.last = range.first;
        if (piece.size && (!read_count(piece, &range.last) || range.last < range.first))
            return false;
        tierce__gtids_add(set, &range);
    }
    return true;
}

/* "domain-server-number" */
static bool read_mariadb(struct gtids *set, struct bytes text) {
    uint64_t domain, server, last;
    if (!read_count(bytes_split(&text, '-'), &domain) ||
        !read_count(bytes_split(&text, '-'), &server) || !read_count(text, &last))
        return false;
    tierce__gtids_add(set, &(struct gtid_range){
                               {.domain = (uint32_t)domain, .server = (uint32_t)server}, 0, last});
    return true;
}

bool tierce__gtids_read(struct gtids *set, struct bytes text) {
    while (text.size) {
        struct bytes entry = bytes_split(&text, ',');
        while (entry.size && is_space(*entry.data))
            entry = bytes_after(entry, 1);
        if (entry.size &&
            !(memchr(entry.data, ':', entry.size) ? read_mysql : read_mariadb)(set, entry))
            return false;
    }
    return !set->ranges.failed;
}

static void write_source(struct buffer *text, const struct gtid_source *source) {
    for (size_t i = 0; i < GTID_UUID_SIZE; i++)
        tierce__buffer_format(text, "%s%02x", i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "",
                              (unsigned char)source->uuid[i]);
    tierce__buffer_format(text, "%s%.*s", *source->tag ? ":" : "", LONGEST_GTID_TAG, source->tag);
}

void tierce__gtids_write(struct buffer *text, const struct gtids *set) {
    const struct gtid_range *before = NULL;
    for (EACH_ITEM(struct gtid_range, range, set->ranges)) {
        bool is_new = !before || compare_sources(before, range);
        buffer_text(text, before && is_new ? "," : "");
        before = range;
        if (!range->first) {
            tierce__buffer_format(text, "%" PRIu32 "-%" PRIu32 "-%" PRIu64, range->source.domain,
                                  range->source.server, range->last);
            continue;
        }
        if (is_new)
            write_source(text, &range->source);
        tierce__buffer_format(text, ":%" PRIu64 "-%" PRIu64, range->first, range->last);
    }
}

/* Only a set with tags is in the format that has them, which older servers do not know. */
void tierce__gtids_encode(struct buffer *out, const struct gtids *set) {
    const struct gtid_range *ranges = (const struct gtid_range *)set->ranges.data;
    size_t count = ITEM_COUNT(set->ranges, *ranges);
    uint64_t sources = 0;
    bool has_tags = false;
    for (size_t i = 0; i < count; i++) {
        sources += !i || compare_sources(&ranges[i - 1], &ranges[i]);
        has_tags |= *ranges[i].source.tag != '\0';
    }
    buffer_le(out, 8, has_tags ? UINT64_C(1) << 56 | sources << 8 | 1 : sources);
    for (size_t start = 0, end = 0; start < count; start = end) {
        while (end < count && !compare_sources(&ranges[start], &ranges[end]))
            end++;
        const struct gtid_source *source = &ranges[start].source;
        size_t tag_size = strnlen(source->tag, LONGEST_GTID_TAG);
        buffer_append(out, source->uuid, GTID_UUID_SIZE);
        if (has_tags)
            buffer_byte(out, (char)(tag_size << 1));
        buffer_append(out, source->tag, tag_size);
        buffer_le(out, 8, end - start);
        for (size_t i = start; i < end; i++) {
            buffer_le(out, 8, ranges[i].first);
            buffer_le(out, 8, ranges[i].last + 1);
        }
    }
}

/* ---- Comparing ---- */

static uint64_t hash_gap(struct gtid_range gap, uint64_t last, uint64_t hash) {
    gap.last = last;
    return hash_bytes(&gap, sizeof gap, hash) | 1;
}

uint64_t tierce__gtids_lacking(const struct gtids *whole, const struct gtids *part) {
    size_t count = ITEM_COUNT(whole->ranges, struct gtid_range);
    uint64_t hash = 0;
    for (EACH_ITEM(struct gtid_range, wanted, part->ranges)) {
        struct gtid_range rest = *wanted;
        bool is_covered = false;
        for (size_t i = place_of(whole, wanted); i < count && !is_covered; i++) {
            const struct gtid_range *held = &ITEM(whole->ranges, struct gtid_range, i);
            if (compare_sources(held, wanted) || held->first > rest.last)
                break;
            if (held->first > rest.first)
                hash = hash_gap(rest, held->first - 1, hash);
            is_covered = held->last >= rest.last;
            rest.first = held->last + 1;
        }
        if (!is_covered)
            hash = hash_gap(rest, rest.last, hash);
    }
    return hash;
}

bool tierce__gtids_reach(const struct gtids *applied, const struct gtids *wanted, uint32_t own) {
    for (EACH_ITEM(struct gtid_range, range, wanted->ranges)) {
        bool is_reached = range->source.server == own;
        for (EACH_ITEM(struct gtid_range, last, applied->ranges))
            is_reached |= last->source.domain == range->source.domain && last->last >= range->last;
        if (!is_reached)
            return false;
    }
    return true;
}
