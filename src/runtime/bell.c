#include "runtime/bell.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

#define LINGERING (40 * MICROSECOND)
enum { MOST_SKIPPED = 255 };

/* Each counts its rings. They belong to no cache, since a woken thread may close its own. */
static _Atomic uint32_t bells[BELLS];

static uint32_t bell_of(const struct listener *listener) {
    return listener->place / THREADS_OF_A_BELL % BELLS;
}

static uint32_t bit_of(const struct listener *listener) {
    return 1U << listener->place % THREADS_OF_A_BELL;
}

void tierce__listener_init(struct listener *listener) {
    static _Atomic uint32_t places;
    static _Thread_local struct {
        bool is_set;
        uint32_t place;
    } own __attribute__((tls_model("initial-exec")));
    if (!own.is_set)
        own.place = places++;
    own.is_set = true;
    listener->place = own.place;
    atomic_init(&listener->called, false);
}

void tierce__listener_wait(struct listener *listener) {
    _Atomic uint32_t *bell = &bells[bell_of(listener)];
    for (uint32_t rings = *bell; !listener->called; rings = *bell)
        syscall(SYS_futex, bell, FUTEX_WAIT_BITSET_PRIVATE, rings, NULL, NULL, bit_of(listener));
}

void tierce__listener_linger(const struct listener *listener) {
    static _Thread_local struct {
        int64_t after_failure, left;
    } skips __attribute__((tls_model("initial-exec")));
    if (skips.left) {
        skips.left--;
        return;
    }
    for (int64_t until = clock_now() + LINGERING; clock_now() < until;)
        if (listener->called) {
            skips.after_failure -= skips.after_failure > 0;
            return;
        }
    skips.left = skips.after_failure = min_i64(2 * skips.after_failure + 1, MOST_SKIPPED);
}

void tierce__peal_add(struct peal *peal, struct listener *listener) {
    peal->threads[bell_of(listener)] |= bit_of(listener);
    listener->called = true;
}

void tierce__peal_ring(const struct peal *peal) {
    for (size_t i = 0; i < BELLS; i++) {
        if (!peal->threads[i])
            continue;
        bells[i]++;
        syscall(SYS_futex, &bells[i], FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL,
                peal->threads[i]);
    }
}
