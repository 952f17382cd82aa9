#include "base/hash.h"
#include "base/rate.h"
#include "base/timers.h"
#include "check.h"

enum { TIMERS = 64 };

static struct timer all[TIMERS];
static int64_t due[TIMERS]; /* NEVER while stopped */
static int64_t last_fired;

static void on_fire(struct timer *timer) {
    assert_int_equal(timer->at, due[timer - all]);
    assert_true(timer->at >= last_fired);
    last_fired = timer->at;
    due[timer - all] = NEVER;
}

TEST(timers_fire_in_order_whatever_is_set_or_stopped) {
    struct timers timers = {0};
    uint64_t random = 1;
    for (size_t i = 0; i < TIMERS; i++) {
        all[i].fire = on_fire;
        due[i] = NEVER;
    }
    for (int step = 0; step < 100000; step++) {
        size_t which = random_next(&random) % TIMERS;
        uint64_t action = random_next(&random) % 8;
        if (action < 5) {
            due[which] = timers.now + (int64_t)(random_next(&random) % 100);
            tierce__timer_set(&timers, &all[which], due[which]);
        } else if (action < 7) {
            due[which] = NEVER;
            tierce__timer_stop(&all[which]);
        } else {
            timers.now += 3;
            tierce__timers_run(&timers);
            assert_true(timers_next(&timers) > timers.now);
        }
        int64_t first = NEVER;
        for (size_t i = 0; i < TIMERS; i++)
            first = min_i64(first, due[i]);
        assert_int_equal(timers_next(&timers), first);
    }
}

TEST(a_rate_allows_its_number_and_a_tenth_at_the_start) {
    struct rate rate = {0};
    rate_set(&rate, 100);
    int allowed = 0;
    for (int64_t now = 50 * SECOND; now < 60 * SECOND; now += 100 * MICROSECOND)
        allowed += rate_take(&rate, now);
    assert_in_range(allowed, 1000, 1010);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(timers_fire_in_order_whatever_is_set_or_stopped),
        cmocka_unit_test(a_rate_allows_its_number_and_a_tenth_at_the_start),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
