/* Rows of `./dev bench all`. A part prints each as a line with tabs between:
 * the work, the unit, Tierce's figures, the baseline's name, its figures. */
#ifndef TIERCE_BENCH_ROWS_H
#define TIERCE_BENCH_ROWS_H

#include "support/nodes.h"

#define BENCH_ROUNDS 5

struct bench_figures {
    double rounds[BENCH_ROUNDS];
    size_t count;
};

/* False for a row that `./dev bench all --rows` leaves out. */
bool bench_wanted(const char *work);

void bench_print_row(const char *work, const char *unit, const struct bench_figures *ours,
                     const char *baseline, const struct bench_figures *theirs);

/* One thread of one side. */
struct bench_hand {
    void *user;
    size_t thread;
    size_t at; /* the step's own, and kept between steps */
    tierce_value value;
};

/* Does a microsecond of work or more, and returns how many operations that was. */
typedef size_t bench_step(struct bench_hand *hand);

struct bench_side {
    const char *name;
    bench_step *step;
    void *user;
};

/* The sides take turns. Prints the elapsed time for each operation, of all threads together. */
void bench_compare(const char *work, size_t threads, struct bench_side ours,
                   struct bench_side theirs);

/* Every value is `size` bytes, and begins with its id. */
static inline void bench_check_value(const char *value, size_t value_size, const char *id,
                                     size_t size) {
    if (value_size != size || __builtin_memcmp(value, id, BENCH_ID_SIZE) != 0)
        bench_fail("a wrong value for %.*s", BENCH_ID_SIZE, id);
}

/* Such a value, in a buffer of this thread's that lasts until its next call. Up to 1 MiB. */
const char *bench_value(const char *id);

/* Loads such a value, of the size that `size` points to. An id that starts with '-' has no row. */
int bench_load(tierce_load *load, const char *id, size_t id_len, void *size);

#endif
