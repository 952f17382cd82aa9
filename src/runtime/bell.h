/* How a blocked caller sleeps. One reply from Redis ends the calls of many threads. Woken one at a
 * time, each would take the waker's processor or interrupt another. So 32 threads share a futex,
 * their bell, and one system call wakes any set of them. */
#ifndef TIERCE_BELL_H
#define TIERCE_BELL_H

#include <stdatomic.h>
#include <stdint.h>

enum { BELLS = 16, THREADS_OF_A_BELL = 32 };

struct listener {
    atomic_bool called;
    uint32_t place; /* threads that share one wake each other in vain, and sleep again */
};

/* The threads that are to be woken. It starts as zeros. */
struct peal {
    uint32_t threads[BELLS];
};

/* On the thread that will wait, before any other can call it. */
void tierce__listener_init(struct listener *listener);
void tierce__listener_wait(struct listener *listener);

/* Before a wait that may be shorter than a sleep and its wake-up: waits awake for that long. A
 * thread for which this keeps failing seldom tries it. */
void tierce__listener_linger(const struct listener *listener);

/* From here on the listener may be gone. It is sure to wake only once the peal has rung. */
void tierce__peal_add(struct peal *peal, struct listener *listener);
void tierce__peal_ring(const struct peal *peal);

#endif
