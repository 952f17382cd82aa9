/* The oracle has teeth: without any one safeguard, some seed breaks a promise. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include "world.h"

#include <cmocka.h>

enum { MOST_SEEDS = 5000 };

static struct judgement judge_without(const char *safeguard, uint64_t seed,
                                      struct interpreter *interpreter) {
    take_out(safeguard);
    return run_seed(seed, &(struct seed_options){.interpreter = interpreter}).judgement;
}

static void taking_it_out_breaks_a_promise(void **state) {
    const char *safeguard = *state;
    struct interpreter *lacking = interpreter_without(safeguard), *whole = interpreter_new(NULL);
    struct judgement judgement = {0};
    uint64_t seed = 0;
    while (!judgement.violations || judgement.first[0] != 'P') {
        assert_true(++seed <= MOST_SEEDS);
        judgement = judge_without(safeguard, seed, lacking);
        if (!strcmp(safeguard, "lease") && !interpreter_has_cut(lacking))
            fail_msg("the lease check is not in spend.lua as seeds.c spells it");
    }
    print_message("without %s, seed %" PRIu64 " breaks %s\n", safeguard, seed, judgement.first);
    assert_int_equal(judge_without(NULL, seed, whole).violations, 0);
    interpreter_free(lacking);
    interpreter_free(whole);
}

int main(void) {
    int failed = 0;
    for (const char *const *each = safeguards; *each; each++) {
        const struct CMUnitTest tests[] = {
            {*each, taking_it_out_breaks_a_promise, .initial_state = (void *)*each}};
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed;
}
