#include "store/reader.h"

#include <errno.h>
#include <linux/membarrier.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

static bool membarrier(int command) {
    return syscall(SYS_membarrier, command, 0, 0) == 0;
}

void tierce__readers_init(struct readers *readers) {
    *readers = (struct readers){.fenced = !membarrier(MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED)};
}

void tierce__readers_destroy(struct readers *readers) {
    while (readers->first) {
        struct reader *reader = readers->first;
        readers->first = reader->next;
        free(reader);
    }
    free((void *)readers->pinned);
}

struct reader *tierce__readers_add(struct readers *readers, const struct table_index *index) {
    void *pinned =
        realloc((void *)readers->pinned, (readers->count + 1) * READER_PINS * sizeof(void *));
    if (!pinned)
        return NULL;
    readers->pinned = pinned;
    struct reader *reader = aligned_alloc(_Alignof(struct reader), sizeof *reader);
    if (!reader)
        return NULL;
    *reader = (struct reader){.entries = index->entries,
                              .index = index,
                              .fenced = readers->fenced,
                              .next = readers->first};
    readers->first = reader;
    readers->count++;
    return reader;
}

/* Runs if membarrier stops working, as when the process enters a sandbox after opening the cache.
 * A reader that missed the change has already stored its pin, and the pause lets that be seen. */
COLD static void start_fencing(struct readers *readers) {
    readers->fenced = true;
    for (struct reader *reader = readers->first; reader; reader = reader->next)
        atomic_store(&reader->fenced, true);
    struct timespec pause = clock_timespec(10 * MILLISECOND);
    while (nanosleep(&pause, &pause) != 0 && errno == EINTR)
        continue;
}

size_t tierce__readers_collect(struct readers *readers) {
    if (readers->first && !readers->fenced && !membarrier(MEMBARRIER_CMD_PRIVATE_EXPEDITED))
        start_fencing(readers);
    size_t count = 0;
    for (struct reader *reader = readers->first; reader; reader = reader->next)
        for (int depth = 0; depth < READER_PINS; depth++) {
            _Atomic(const void *) *pin = &reader->pins[depth];
            const void *entry = NULL;
            if (readers->fenced)
                atomic_compare_exchange_strong(pin, &entry, NULL);
            else
                entry = atomic_load_explicit(pin, memory_order_acquire);
            if (entry)
                readers->pinned[count++] = entry;
        }
    return count;
}
