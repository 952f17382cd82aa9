#include "store/history.h"

#include <assert.h>

#include "base/compiler.h"

#define ROWS 4
#define COLUMNS 32
#define BLOCK_WORDS 8
#define ENTRIES_PER_BLOCK 8 /* which gives each entry 16 counters */
#define MOST_COUNT 15
#define ADDITIONS_PER_ENTRY 10 /* after this many, all counts are halved */
#define HALVING_STEP 64        /* blocks halved at each addition, so that no writer pauses */
#define ENTRIES_PER_GHOST 20

static size_t blocks_for(size_t entries) {
    return entries / ENTRIES_PER_BLOCK + 1;
}

static size_t ghosts_for(size_t entries) {
    return entries / ENTRIES_PER_GHOST + 1;
}

size_t tierce__history_size(size_t entries) {
    return blocks_for(entries) * CACHE_LINE + EXITS * ghosts_for(entries) * sizeof(uint16_t);
}

COLD void tierce__history_resize(struct history *history, size_t entries) {
    assert(tierce__history_size(entries) <= history->region.size);
    tierce__region_zero(history->region, history->bytes);
    *history = (struct history){.region = history->region,
                                .entries = entries,
                                .blocks = blocks_for(entries),
                                .ghosts = ghosts_for(entries),
                                .bytes = tierce__history_size(entries)};
}

static size_t pick(uint64_t hash, size_t choices) {
    return (size_t)((hash >> 32) * choices >> 32);
}

static uint64_t *block_at(const struct history *history, size_t index) {
    return (uint64_t *)history->region.start + index * BLOCK_WORDS;
}

static uint8_t *block_of(const struct history *history, uint64_t hash) {
    return (uint8_t *)block_at(history, pick(hash, history->blocks));
}

/* Two rows share each half of a block: one has the low four bits of its bytes, and one the high. */
static uint8_t *byte_of(uint8_t *block, uint64_t hash, unsigned row) {
    return block + row / 2 * COLUMNS + (hash >> row * 5) % COLUMNS;
}

static unsigned shift_of(unsigned row) {
    return row % 2 * 4;
}

NOINLINE static void fade(struct history *history) {
    if (history->additions >= history->entries * ADDITIONS_PER_ENTRY) {
        history->additions = 0;
        history->unhalved = history->blocks;
    }
    for (int step = 0; history->unhalved && step < HALVING_STEP; step++) {
        uint64_t *block = block_at(history, --history->unhalved);
        for (int word = 0; word < BLOCK_WORDS; word++)
            block[word] = block[word] >> 1 & UINT64_C(0x7777777777777777);
    }
}

void tierce__history_add(struct history *history, uint64_t hash, unsigned count) {
    if (!history->entries)
        return;
    uint8_t *block = block_of(history, hash);
#pragma GCC unroll 4
    for (unsigned row = 0; row < ROWS; row++) {
        uint8_t *byte = byte_of(block, hash, row);
        unsigned room = MOST_COUNT - (*byte >> shift_of(row) & MOST_COUNT);
        *byte += (uint8_t)((count < room ? count : room) << shift_of(row));
    }
    history->additions += count;
    if (UNLIKELY(history->unhalved || history->additions >= history->entries * ADDITIONS_PER_ENTRY))
        fade(history);
}

unsigned tierce__history_estimate(const struct history *history, uint64_t hash) {
    unsigned least = MOST_COUNT;
    uint8_t *block = block_of(history, hash);
#pragma GCC unroll 4
    for (unsigned row = 0; row < ROWS; row++) {
        unsigned count = *byte_of(block, hash, row) >> shift_of(row) & MOST_COUNT;
        least = count < least ? count : least;
    }
    return least;
}

/* A ghost is the fingerprint of an evicted key. It lasts until another takes its slot, which is on
 * average after as many evictions as there are slots. */
static uint16_t *ghost_of(const struct history *history, enum exit exit, uint64_t hash) {
    uint16_t *ghosts = (uint16_t *)block_at(history, history->blocks);
    return &ghosts[pick(hash, history->ghosts) * EXITS + exit];
}

static uint16_t fingerprint(uint64_t hash) {
    return (uint16_t)(hash >> 16) | 1;
}

void tierce__history_prefetch(const struct history *history, uint64_t hash) {
    __builtin_prefetch(block_of(history, hash), 1);
    __builtin_prefetch(ghost_of(history, EXIT_WINDOW, hash), 1);
}

void tierce__history_note_exit(struct history *history, enum exit exit, uint64_t hash) {
    *ghost_of(history, exit, hash) = fingerprint(hash);
}

bool tierce__history_take_exit(struct history *history, enum exit exit, uint64_t hash) {
    if (!history->entries || *ghost_of(history, exit, hash) != fingerprint(hash))
        return false;
    *ghost_of(history, exit, hash) = 0;
    return true;
}
