/* A URL's dataset while its connections reach one server and another, on a virtual clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "sql/connect/datasets.h"

struct node {
    struct datasets datasets;
    int64_t now;
};

/* Each letter is a connection to that server. Returns the dataset at the end. */
static uint64_t reach(struct node *node, const char *servers) {
    node->datasets.may_rotate = true;
    for (; *servers; servers++)
        tierce__sql_datasets_note(&node->datasets, (uint64_t)*servers, node->now += 20 * SECOND);
    return tierce__sql_dataset_now(&node->datasets);
}

static void switchovers_never_form_a_rotation(void **state) {
    (void)state;
    struct node node = {0};
    for (int day = 0; day < 10; day++, node.now += 86400 * SECOND) {
        assert_int_equal(reach(&node, "aab"), 'b');
        assert_int_equal(reach(&node, "ba"), 'a');
    }
}

static void nodes_agree_on_a_rotation_and_keep_it(void **state) {
    (void)state;
    struct node one = {0};
    struct node other = {0};
    uint64_t rotation = reach(&one, "abcabcabc");
    assert_int_equal(reach(&other, "ccbacbbacab"), rotation);
    assert_not_in_range(rotation, 'a', 'c');
    one.now += 86400 * SECOND;
    for (const char *server = "bbbcca"; *server; server++)
        assert_int_equal(reach(&one, (char[]){*server, 0}), rotation);
}

static void a_stranger_is_not_taken_for_a_member(void **state) {
    (void)state;
    struct node node = {0};
    uint64_t rotation = reach(&node, "ababab");
    assert_int_equal(reach(&node, "z"), 'z');
    assert_int_equal(tierce__sql_dataset_of(&node.datasets, 'b'), rotation);
    for (int i = 0; i < 200; i++)
        reach(&node, "b");
    assert_int_equal(reach(&node, "b"), 'b');
}

static void a_remembered_dataset_yields_to_the_first_server(void **state) {
    (void)state;
    struct node node = {.datasets.remembered = 7};
    assert_int_equal(reach(&node, ""), 7);
    assert_int_equal(reach(&node, "a"), 'a');
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(switchovers_never_form_a_rotation),
        cmocka_unit_test(nodes_agree_on_a_rotation_and_keep_it),
        cmocka_unit_test(a_stranger_is_not_taken_for_a_member),
        cmocka_unit_test(a_remembered_dataset_yields_to_the_first_server),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
