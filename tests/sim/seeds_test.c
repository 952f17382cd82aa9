/* Many seeds keep every promise, and any one of them replays exactly. */
#include <inttypes.h>
#include <setjmp.h>
#include <stdarg.h>

#include "world.h"

#include <cmocka.h>

static struct outcome_of_seed run_or_fail(uint64_t seed, struct seed_options options) {
    struct outcome_of_seed outcome = run_seed(seed, &options);
    if (outcome.judgement.violations) {
        options.trace = options.report = stdout;
        run_seed(seed, &options);
        fail_msg("seed %" PRIu64 " breaks %s; replay it with: tierce-sim --seed %" PRIu64 "%s%s",
                 seed, outcome.judgement.first, seed, options.alone ? " --alone" : "",
                 options.follows   ? " --follow"
                 : options.changes ? " --changes"
                                   : "");
    }
    return outcome;
}

static void no_seed_breaks_a_promise_without_redis(void **state) {
    for (uint64_t seed = 1; seed <= SEEDS / 2; seed++)
        assert_true(run_or_fail(seed, (struct seed_options){.alone = true, .interpreter = *state})
                        .judgement.answers > 0);
}

static void no_seed_breaks_a_promise(void **state) {
    size_t answers = 0, after_writes = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct outcome_of_seed outcome =
            run_or_fail(seed, (struct seed_options){.interpreter = *state});
        assert_true(outcome.nodes >= 3 && outcome.operations >= 200 && outcome.faults >= 1);
        answers += outcome.judgement.answers;
        after_writes += outcome.judgement.answers_after_writes;
    }
    /* A cache that only gave errors would break no promise. */
    assert_true(answers >= (size_t)150 * SEEDS && after_writes >= answers / 2);
}

static void no_seed_breaks_a_promise_with_a_feed(void **state) {
    size_t answers = 0;
    for (uint64_t seed = 1; seed <= SEEDS / 2; seed++) {
        struct seed_options options = {
            .alone = seed % 8 == 0, .follows = true, .interpreter = *state};
        answers += run_or_fail(seed, options).judgement.answers;
    }
    assert_true(answers >= (size_t)50 * SEEDS);
}

static char *trace_of(uint64_t seed, struct interpreter *interpreter, uint64_t *digest) {
    char *text;
    size_t size;
    FILE *trace = open_memstream(&text, &size);
    *digest =
        run_seed(seed, &(struct seed_options){.interpreter = interpreter, .trace = trace}).digest;
    fclose(trace);
    return text;
}

static void no_seed_breaks_a_promise_with_changes(void **state) {
    size_t ordered = 0;
    for (uint64_t seed = 1; seed <= SEEDS / 4; seed++) {
        struct seed_options options = {
            .alone = seed % 8 == 0, .interpreter = *state, .changes = true};
        ordered += run_or_fail(seed, options).judgement.ordered_changes;
    }
    /* The oracle excuses changes near a fault. A seed leaves it nearly forty to judge. */
    assert_true(ordered >= (size_t)20 * (SEEDS / 4));
}

static void a_seed_replays_exactly_with_or_without_its_trace(void **state) {
    for (uint64_t seed = 1; seed <= 20; seed++) {
        uint64_t first, second;
        struct interpreter *fresh = sabotage_begin(NULL);
        char *one = trace_of(seed, *state, &first), *other = trace_of(seed, fresh, &second);
        assert_string_equal(one, other);
        assert_int_equal(first, second);
        assert_int_equal(first,
                         run_seed(seed, &(struct seed_options){.interpreter = fresh}).digest);
        interpreter_free(fresh);
        free(one);
        free(other);
    }
}

static void a_history_is_judged_the_same_as_text(void **state) {
    (void)state;
    struct interpreter *interpreter = sabotage_begin("detach");
    size_t violations = 0;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        FILE *text = tmpfile();
        struct judgement direct =
            run_seed(seed, &(struct seed_options){.interpreter = interpreter, .history = text})
                .judgement;
        struct history *history = history_new();
        rewind(text);
        assert_true(history_read(history, text, stderr));
        struct judgement from_text = oracle_judge(history, NULL);
        assert_int_equal(from_text.violations, direct.violations);
        assert_int_equal(from_text.answers, direct.answers);
        violations += direct.violations;
        history_free(history);
        fclose(text);
    }
    sabotage_choose(NULL);
    interpreter_free(interpreter);
    assert_true(violations > 0);
}

int main(void) {
    struct interpreter *interpreter = sabotage_begin(NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(no_seed_breaks_a_promise, interpreter),
        cmocka_unit_test_prestate(no_seed_breaks_a_promise_without_redis, interpreter),
        cmocka_unit_test_prestate(no_seed_breaks_a_promise_with_a_feed, interpreter),
        cmocka_unit_test_prestate(a_seed_replays_exactly_with_or_without_its_trace, interpreter),
        cmocka_unit_test_prestate(no_seed_breaks_a_promise_with_changes, interpreter),
        cmocka_unit_test(a_history_is_judged_the_same_as_text),
    };
    int failed = cmocka_run_group_tests(tests, NULL, NULL);
    interpreter_free(interpreter);
    return failed;
}
