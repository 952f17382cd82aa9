/* With any one of the faults of patches.cmake put into the library, some seed fails. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include "world.h"

#include <cmocka.h>

enum { MOST_SEEDS = 5000 };

static struct judgement judge(const struct sabotage *sabotage, bool is_on, uint64_t seed,
                              struct interpreter *interpreter) {
    sabotage_choose(is_on ? sabotage->name : NULL);
    struct seed_options options = {.follows = !strcmp(sabotage->verdict, "P11"),
                                   .changes = !strcmp(sabotage->verdict, "change"),
                                   .interpreter = interpreter};
    return run_seed(seed, &options).judgement;
}

static void the_oracle_notices(void **state) {
    const struct sabotage *sabotage = *state;
    struct interpreter *broken = sabotage_begin(sabotage->name), *whole = interpreter_new(NULL);
    struct judgement judgement = {0};
    uint64_t seed = 0;
    while (!judgement.violations ||
           !bytes_start_with(bytes_of(judgement.first), bytes_of(sabotage->verdict))) {
        assert_true(++seed <= MOST_SEEDS);
        judgement = judge(sabotage, true, seed, broken);
        if (!strcmp(sabotage->name, "lease") && !interpreter_has_cut(broken))
            fail_msg("the lease check is not in spend.lua as patches.c spells it");
    }
    print_message("with %s sabotaged, seed %" PRIu64 " fails: %s\n", sabotage->name, seed,
                  judgement.first);
    assert_int_equal(judge(sabotage, false, seed, whole).violations, 0);
    interpreter_free(broken);
    interpreter_free(whole);
}

int main(void) {
    int failed = 0;
    for (const struct sabotage *each = sabotages; each->name; each++) {
        const struct CMUnitTest tests[] = {
            {each->name, the_oracle_notices, .initial_state = (void *)each}};
        failed += cmocka_run_group_tests(tests, NULL, NULL);
    }
    return failed;
}
