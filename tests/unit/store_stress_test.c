/* Readers check every byte that they pin, while a writer grows, churns and squeezes the store. */
#include "base/list.h"
#include "store_fixture.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "store/parts.h"

#define READERS 4
#define KEYS 6000
#define BUDGET (512 * KIB)

struct race {
    struct store *store;
    atomic_bool over;
    atomic_ulong hits, faults;
    _Atomic uint64_t least_version[KEYS]; /* raised once a put has returned */
};

struct runner {
    struct race *race;
    struct reader *reader;
    uint64_t random;
    pthread_t thread;
};

static unsigned some_key(uint64_t *random) {
    uint64_t bits = random_next(random);
    return (unsigned)(bits % KEYS) >> (bits >> 61);
}

static const struct entry *pin(struct runner *runner, unsigned n) {
    struct race *race = runner->race;
    uint64_t least = atomic_load_explicit(&race->least_version[n], memory_order_acquire);
    const struct entry *entry = tierce__reader_pin(runner->reader, KEY(race->store, n));
    if (entry && tierce__entry_copy(entry).version < least)
        race->faults++;
    return entry;
}

static void check_and_unpin(struct runner *runner, const struct entry *entry, unsigned n) {
    if (!entry)
        return;
    if (!is_intact(entry, n))
        runner->race->faults++;
    entry_touch(entry);
    tierce__reader_unpin(runner->reader);
    atomic_fetch_add_explicit(&runner->race->hits, 1, memory_order_relaxed);
}

static void pin_briefly(struct runner *runner, unsigned n) {
    struct name name;
    const struct key *key = name_of(&name, runner->race->store, n);
    const struct bucket *home = table_home(runner->reader->index, key->hash);
    const struct entry *entry = reader_find(runner->reader, READER_BRIEF, home, key, true);
    if (entry && !is_intact(entry, n))
        runner->race->faults++;
    reader_clear(runner->reader, READER_BRIEF);
}

static void *read_until_over(void *user) {
    struct runner *runner = user;
    for (unsigned i = 0; !atomic_load_explicit(&runner->race->over, memory_order_relaxed); i++) {
        unsigned outer = some_key(&runner->random), inner = some_key(&runner->random);
        const struct entry *held = pin(runner, outer);
        check_and_unpin(runner, pin(runner, inner), inner);
        pin_briefly(runner, some_key(&runner->random));
        if (i % 1024 == 0)
            sched_yield();
        check_and_unpin(runner, held, outer);
    }
    return NULL;
}

static void write_once(struct race *race, uint64_t version, uint64_t *random) {
    unsigned n = some_key(random);
    uint64_t dice = random_next(random);
    size_t largest = version / 8000 % 2 ? 40 * KIB : 64;
    struct entry *entry = tierce__store_find(race->store, KEY(race->store, n));
    if (entry)
        tierce__entry_renew(entry, (int64_t)version, version);
    if (dice % 8)
        put_version(race->store, n, (dice >> 8) % largest >> (dice >> 61), version);
    else
        tierce__store_remove(race->store, KEY(race->store, n));
    atomic_store_explicit(&race->least_version[n], version, memory_order_release);
    if (version % 1500 == 0)
        tierce__store_charge(race->store, (version % 3000 ? 1 : -1) * (ptrdiff_t)(BUDGET / 3));
}

static void run_race(void (*midway)(void), bool ends_fenced) {
    struct race *race = calloc(1, sizeof *race);
    assert_non_null(race);
    race->store = new_store(BUDGET, 0);
    struct runner runners[READERS];
    for (uint64_t i = 0; i < READERS; i++) {
        runners[i] = (struct runner){race, tierce__reader_new(race->store), i << 40, 0};
        assert_int_equal(pthread_create(&runners[i].thread, NULL, read_until_over, &runners[i]), 0);
    }
    uint64_t random = UINT64_C(1) << 50;
    for (uint64_t version = 1; version < 60000 || race->hits < 100000; version++) {
        write_once(race, version, &random);
        if (version == 30000 && midway)
            midway();
    }
    race->over = true;
    for (int i = 0; i < READERS; i++)
        pthread_join(runners[i].thread, NULL);
    assert_int_equal(race->faults, 0);
    assert_true(race->store->readers.fenced || !ends_fenced);
    tierce__store_free(race->store);
    free(race);
}

/* For the rest of this thread's life, as a sandbox would. */
static void refuse_membarrier(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_membarrier, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
    struct sock_fprog program = {COUNT_OF(rules), rules};
    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
    assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

static void readers_see_whole_and_current_values(void **state) {
    (void)state;
    run_race(NULL, false);
}

static void also_when_membarrier_is_taken_away(void **state) {
    (void)state;
    run_race(refuse_membarrier, true);
}

static void also_when_membarrier_is_refused_from_the_start(void **state) {
    (void)state;
    refuse_membarrier();
    run_race(NULL, true);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(readers_see_whole_and_current_values),
        cmocka_unit_test(also_when_membarrier_is_taken_away),
        cmocka_unit_test(also_when_membarrier_is_refused_from_the_start),
    };
    if (EMULATED) /* qemu has no seccomp */
        cmocka_set_skip_filter("also_when_membarrier_*");
    return cmocka_run_group_tests(tests, NULL, NULL);
}
