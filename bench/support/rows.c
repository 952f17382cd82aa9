#include "support/rows.h"

#include <pthread.h>
#include <regex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TURN (15 * MILLISECOND)
#define CROWD_TURN (60 * MILLISECOND) /* for more threads than get a core at once */
#define MOST_VALUE ((size_t)1 << 20)

bool bench_wanted(const char *work) {
    const char *pattern = getenv("TIERCE_BENCH_ROWS");
    regex_t wanted;
    if (regcomp(&wanted, pattern ? pattern : "", REG_EXTENDED | REG_NOSUB) != 0)
        bench_fail("%s is not a regular expression", pattern);
    bool found = regexec(&wanted, work, 0, NULL, 0) == 0;
    regfree(&wanted);
    return found;
}

static void print_figures(const struct bench_figures *figures) {
    for (size_t i = 0; i < figures->count; i++)
        printf("%s%g", i ? " " : "", figures->rounds[i]);
}

void bench_print_row(const char *work, const char *unit, const struct bench_figures *ours,
                     const char *baseline, const struct bench_figures *theirs) {
    printf("%s\t%s\t", work, unit);
    print_figures(ours);
    printf("\t%s\t", baseline);
    print_figures(theirs);
    putchar('\n');
    fflush(stdout);
}

struct turn {
    struct bench_side side;
    struct bench_hand *hands;
    int64_t length;
    _Atomic int64_t ends_at;
    _Atomic size_t operations;
};

static void take_turn(size_t thread, void *user) {
    struct turn *turn = user;
    struct bench_hand hand = turn->hands[thread];
    size_t operations = 0;
    if (!turn->ends_at)
        turn->ends_at = clock_now() + turn->length;
    do
        operations += turn->side.step(&hand);
    while (clock_now() < turn->ends_at);
    turn->operations += operations;
    turn->hands[thread] = hand;
}

void bench_compare(const char *work, size_t threads, struct bench_side ours,
                   struct bench_side theirs) {
    if (!bench_wanted(work))
        return;
    struct bench_side sides[] = {ours, theirs};
    struct bench_figures figures[2] = {0};
    struct bench_hand *hands = bench_alloc(2 * threads, sizeof *hands);
    for (size_t i = 0; i < 2 * threads; i++)
        hands[i] = (struct bench_hand){.user = sides[i / threads].user, .thread = i % threads};
    for (size_t round = 0; round <= BENCH_ROUNDS; round++) /* the first warms up */
        for (size_t side = 0; side < 2; side++) {
            struct turn turn = {.side = sides[side],
                                .hands = hands + side * threads,
                                .length = threads > 2 || !round ? CROWD_TURN : TURN};
            double seconds = bench_threads(threads, take_turn, &turn);
            if (round)
                figures[side].rounds[figures[side].count++] =
                    seconds * (double)SECOND / (double)turn.operations;
        }
    for (size_t i = 0; i < 2 * threads; i++)
        tierce_value_free(&hands[i].value);
    free(hands);
    bench_print_row(work, "ns", &figures[0], theirs.name, &figures[1]);
}

static pthread_key_t value_key;

static void make_value_key(void) {
    pthread_key_create(&value_key, free);
}

const char *bench_value(const char *id) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    static _Thread_local char *value;
    if (!value) {
        pthread_once(&once, make_value_key);
        pthread_setspecific(value_key, value = bench_alloc(MOST_VALUE, 1));
    }
    return memcpy(value, id, BENCH_ID_SIZE);
}

int bench_load(tierce_load *load, const char *id, size_t id_len, void *size) {
    (void)id_len;
    return id[0] == '-' ? tierce_load_absent(load)
                        : tierce_load_value(load, bench_value(id), *(size_t *)size);
}
