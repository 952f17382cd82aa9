/* Values that reach Redis under a side key, which a script then renames. */
#include "fixture.h"

enum { LARGE = 100000 };

static int64_t renames(struct fixture *f) {
    return lab_redis_info(f->redis, "cmdstat_rename:calls=");
}

static size_t side_keys(struct fixture *f) {
    redisReply *keys = lab_redis_command(f->redis, "KEYS tierce:{tierce:*");
    size_t count = keys->elements;
    freeReplyObject(keys);
    return count;
}

static int set_large(struct node *node, const char *id, int version) {
    char *value = malloc(LARGE + 1);
    snprintf(value, LARGE + 1, "%s=v%-*d", id, LARGE - 2 - (int)strlen(id), version);
    int result = tierce_set(node->space, BYTES(id), value, LARGE,
                            TIERCE_SET_OPTIONS(.version = (uint64_t)version));
    free(value);
    return result;
}

static void assert_in_redis(struct node *reader, const char *id, int version) {
    struct answer answer = get(reader, id);
    assert_from(answer, version, TIERCE_SOURCE_L2);
    assert_int_equal(answer.size, LARGE);
}

static void fills_and_sets_arrive_whole_and_keep_their_lifetime(void **state) {
    struct fixture *f = *state;
    f->origin->value_size = LARGE;
    struct node *a = node_open(f), *b = node_open(f);
    cache_in_both_levels(a, "1");
    assert_ok(set_large(a, "2", 5));
    assert_result(set_large(b, "2", 4), TIERCE_OVERTAKEN);
    assert_in_redis(b, "1", 1);
    assert_in_redis(b, "2", 5);
    assert_int_equal(renames(f), 2);
    assert_int_equal(side_keys(f), 0);
    assert_true(lab_redis_integer(f->redis, "PTTL tierce:order:1") > 2 * PATIENCE_MS);
    assert_true(lab_redis_integer(f->redis, "PTTL tierce:order:2") > 2 * PATIENCE_MS);
}

static void a_fill_whose_lease_was_revoked_leaves_nothing(void **state) {
    struct fixture *f = *state;
    f->origin->value_size = LARGE;
    struct node *a = node_open(f), *b = node_open(f);
    f->origin->holds = 1;
    struct call *slow = get_in_thread(f, a, "1");
    EVENTUALLY(f->origin->held);
    commit(f, "1", 2);
    assert_ok(tierce_invalidate(b->space, BYTES("1")));
    origin_release(f->origin);
    finish(slow);
    assert_ok(tierce_sync(a->cache, 0));
    assert_fresh(get(b, "1"), 2);
    EVENTUALLY(side_keys(f) == 0);
}

static void without_the_right_to_rename_it_is_tried_once(void **state) {
    struct fixture *f = *state;
    f->origin->value_size = LARGE;
    assert_true(lab_redis_run(f->redis, "ACL SETUSER default -rename"));
    struct node *a = node_open(f), *b = node_open(f);
    assert_ok(set_large(a, "1", 5));
    assert_ok(set_large(a, "2", 6));
    cache_in_both_levels(a, "3");
    assert_in_redis(b, "1", 5);
    assert_in_redis(b, "2", 6);
    assert_in_redis(b, "3", 1);
    assert_int_equal(side_keys(f), 0);
    assert_true(lab_redis_says(f->redis, "errorstat_UNSTAGED:count=1\r", "INFO errorstats"));
}

static void a_full_redis_refuses_the_value_and_drops_the_old_one(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f);
    assert_ok(set_large(a, "1", 5));
    assert_true(lab_redis_run(f->redis, "CONFIG SET maxmemory 1 maxmemory-policy noeviction"));
    assert_refused(set_large(a, "1", 6), TIERCE_QUEUED, "Redis is full");
    assert_int_equal(lab_redis_integer(f->redis, "EXISTS tierce:order:1"), 0);
}

static void an_id_with_braces_is_stored_too(void **state) {
    struct fixture *f = *state;
    struct node *a = node_open(f), *b = node_open(f);
    const char *const ids[] = {"{a}b", "a}b", "{}", "a{b"};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        assert_ok(set_large(a, ids[i], 5));
        assert_in_redis(b, ids[i], 5);
    }
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(fills_and_sets_arrive_whole_and_keep_their_lifetime),
        CASE(a_fill_whose_lease_was_revoked_leaves_nothing),
        CASE(without_the_right_to_rename_it_is_tried_once),
        CASE(a_full_redis_refuses_the_value_and_drops_the_old_one),
        CASE(an_id_with_braces_is_stored_too),
    };
    return RUN_CASES(cases, argv);
}
