#include <math.h>
#include <stdio.h>

#include "check.h"
#include "redis/ring.h"

static char names[MAX_SHARDS][32];

static struct ring draft_of(size_t count) {
    struct ring draft = {.version = 1, .count = count};
    for (size_t i = 0; i < count; i++) {
        snprintf(names[i], sizeof names[i], "redis://cache-%zu:6379", i);
        draft.members[i] = (struct ring_member){bytes_of(names[i]), bytes_of(names[i]), 1, 1};
    }
    return draft;
}

static struct ring *ring_of(size_t count) {
    struct ring draft = draft_of(count);
    return tierce__ring_make(&draft);
}

TEST(shares_are_even_and_a_change_moves_only_one_members_keys) {
    struct ring *smaller = ring_of(2);
    for (size_t count = 3; count <= 32; count++) {
        struct ring *ring = ring_of(count);
        double squares = 0;
        for (size_t i = 0; i < count; i++)
            squares += pow(ring->shares[i] * (double)count - 1, 2);
        assert_true(sqrt(squares / (double)count) < 0.015);

        size_t moved = 0;
        for (size_t node = 0; node < VIRTUAL_NODES; node++) {
            struct bytes owner = ring->members[ring->owners[node]].name;
            if (bytes_equal(owner, smaller->members[smaller->owners[node]].name))
                continue;
            assert_true(bytes_equal(owner, bytes_of(names[count - 1])));
            moved++;
        }
        assert_true((double)moved / VIRTUAL_NODES <= 1.1 / (double)count);
        tierce__ring_free(smaller);
        smaller = ring;
    }
    tierce__ring_free(smaller);
}

TEST(a_weight_multiplies_the_share) {
    struct ring draft = draft_of(3);
    draft.members[1].weight = 3;
    struct ring *ring = tierce__ring_make(&draft);
    assert_true(fabs(ring->shares[1] - 0.6) < 0.005);
    tierce__ring_free(ring);
}

TEST(the_order_of_the_list_does_not_matter) {
    struct ring *ring = ring_of(3);
    struct ring draft = draft_of(3);
    struct ring_member first = draft.members[0];
    draft.members[0] = draft.members[2];
    draft.members[2] = first;
    struct ring *other = tierce__ring_make(&draft);
    assert_int_equal(ring->checksum, other->checksum);
    assert_memory_equal(ring->owners, other->owners, VIRTUAL_NODES);
    tierce__ring_free(ring);
    tierce__ring_free(other);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(shares_are_even_and_a_change_moves_only_one_members_keys),
        cmocka_unit_test(a_weight_multiplies_the_share),
        cmocka_unit_test(the_order_of_the_list_does_not_matter),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
