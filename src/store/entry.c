#include "store/entry.h"

#include <assert.h>

static size_t version_offset(const struct entry *entry) {
    return entry_copy_size(entry) - sizeof(uint64_t);
}

static void copy_bytes(char *to, const void *from, size_t size) {
    if (size)
        memcpy(to, from, size);
}

void tierce__entry_init(struct entry *entry, const struct key *key, const struct copy *copy) {
    /* A size that overflowed its bit field would later free a block of another length. */
    assert(key->id_len < 1 << 14 && copy->tag_count < 1 << 7);
    const struct terms *terms = &copy->terms;
    uint64_t life = terms->life_ms > 0 ? (uint64_t)terms->life_ms : 0;
    bool coarse_life = life > UINT32_MAX;
    if (coarse_life)
        life = ((life - 1) >> ENTRY_COARSE_LIFE_SHIFT) + 1;
    /* Fields are set one by one: copying a struct just built on the stack stalls the processor. */
    entry->load_ms = terms->load_ms;
    entry->value_size = (uint32_t)copy->value_size;
    atomic_init(&entry->recheck_at, terms->recheck_at);
    atomic_init(&entry->generation, terms->generation);
    bool written = terms->written, absent = terms->absent, versioned = copy->version != 0;
    uint64_t look_at = (uint64_t)terms->look_at, expires_at = (uint64_t)terms->expires_at;
    bool exact_life = terms->exact_life;
    uint16_t id_len = key->id_len;
    entry->tag_count = copy->tag_count;
    entry->exact_life = exact_life;
    entry->written = written;
    entry->versioned = versioned;
    entry->look_at_high = look_at >> 32;
    entry->expires_at = expires_at;
    entry->id_len = id_len;
    entry->absent = absent;
    entry->coarse_life = coarse_life;
    entry->space = key->space;
    entry->life = (uint32_t)life;
    entry->look_at_low = (uint32_t)look_at;
    atomic_init(&entry->hits, 0);
    copy_bytes(entry->bytes, key->id, key->id_len);
    copy_bytes(entry->bytes + key->id_len, copy->value, copy->value_size);
    copy_bytes((char *)entry_tags(entry), copy->tags, copy->tag_count * sizeof *copy->tags);
    if (copy->version)
        memcpy((char *)entry + version_offset(entry), &copy->version, sizeof copy->version);
}

struct copy tierce__entry_copy(const struct entry *entry) {
    const char *start = (const char *)entry;
    return (struct copy){
        .terms = {.generation = entry_generation(entry),
                  .recheck_at = entry_recheck_at(entry),
                  .look_at = entry_look_at(entry),
                  .expires_at = entry->expires_at,
                  .life_ms = entry_life_ms(entry),
                  .load_ms = entry->load_ms,
                  .absent = entry->absent,
                  .written = entry->written,
                  .exact_life = entry->exact_life},
        .value = entry_value(entry),
        .value_size = entry->value_size,
        .tags = entry_tags(entry),
        .tag_count = entry->tag_count,
        .version = entry->versioned ? word_at(start + version_offset(entry), sizeof(uint64_t)) : 0};
}

void tierce__entry_renew(struct entry *entry, int64_t recheck_at, uint64_t generation) {
    atomic_store_explicit(&entry->recheck_at, recheck_at, memory_order_release);
    atomic_store_explicit(&entry->generation, generation, memory_order_release);
}
