/* A reload that finds a change which nobody announced is counted, and no other is. */
#include "fixture.h"

static tierce_space_info describe(tierce_space *space) {
    tierce_space_info info = TIERCE_INIT(tierce_space_info);
    assert_ok(tierce_space_describe(space, &info));
    return info;
}

static void await_reload(tierce_space *space, const char *id, int version) {
    EVENTUALLY(get_in(space, id).version == version);
}

/* Suspects are judged in order, so once this one is counted, all before it have been judged. */
static void forget_one(struct fixture *f, struct node *node, const char *id) {
    assert_fresh(get(node, id), 1);
    commit(f, id, 2);
    await_reload(node->space, id, 2);
    EVENTUALLY(strcmp(describe(node->space).changed_id, id) == 0);
    EVENTUALLY(node_logged(node, "found a change that nobody announced"));
}

static void changed_new_and_deleted_rows_count_without_redis(void **state) {
    struct fixture *f = *state;
    f->cache.redis = NULL;
    f->space.ttl_ms = f->space.absent_ttl_ms = 20;
    struct node *a = node_open(f);
    tierce_space *other = space_open(f, a, "other");
    const char *ids[] = {"changed", "missing", "deleted"};
    const int versions[] = {2, 1, 0};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        get(a, ids[i]);
        commit(f, ids[i], versions[i]);
        await_reload(a->space, ids[i], versions[i]);
    }
    EVENTUALLY(get_in(other, "same").version == 1 && describe(other).reloads >= 2);
    EVENTUALLY(stats(a).unannounced_changes == 3);

    tierce_space_info info = describe(a->space);
    assert_int_equal(info.unannounced_changes, 3);
    assert_true(info.reloads >= 3);
    assert_int_equal(info.changed_id_size, strlen("deleted"));
    assert_memory_equal(info.changed_id, "deleted", info.changed_id_size);
    assert_int_equal(describe(other).unannounced_changes, 0);
    EVENTUALLY(stats(a).flights == 0);
    assert_int_equal(stats(a).reloads, f->origin->loads - 4); /* each load but a key's first */
}

enum { BY_PREFIX = VOIDINGS, BY_SET, WAYS };

static void announce(struct node *node, tierce_space *space, const char *id, const char *tag,
                     int way) {
    char prefix[64];
    snprintf(prefix, sizeof prefix, "%s:7", tierce_space_name(space));
    if (way == BY_KEY)
        assert_ok(tierce_invalidate(space, BYTES(id)));
    else if (way == BY_TAG)
        assert_ok(tierce_invalidate_tag(node->cache, BYTES(tag)));
    else if (way == BY_CLEAR)
        assert_ok(tierce_clear(space));
    else if (way == BY_PREFIX)
        assert_ok(tierce_invalidate_prefix(node->cache, BYTES(prefix)));
    else
        assert_ok(tierce_set(space, BYTES(id), BYTES("spelled otherwise"), NULL));
}

/* Each story has a space and a tag of its own, so that none excuses another. */
static void an_announcement_before_or_just_after_the_reload_is_no_alarm(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 20;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *nodes[] = {node_open(f), node_open(f)};
    struct id names[4 * WAYS];
    f->space.parts = 2;
    for (int story = 0; story < 4 * WAYS; story++) {
        int way = story / 4, announcer = story % 2;
        bool is_late = story / 2 % 2;
        const char *name = (names[story] = numbered("story", story)).text;
        struct id id = numbered("7:", story);
        tierce_space *spaces[] = {space_open(f, nodes[0], name), space_open(f, nodes[1], name)};
        f->origin->tag = name;
        assert_fresh(get_in(spaces[0], id.text), 1);
        commit(f, id.text, 2);
        if (is_late)
            await_reload(spaces[0], id.text, 2);
        announce(nodes[announcer], spaces[announcer], id.text, name, way);
        if (way != BY_SET)
            await_reload(spaces[0], id.text, 2);
        EVENTUALLY(stats(nodes[0]).flights == 0);
    }
    f->origin->tag = NULL;
    forget_one(f, nodes[0], "forgotten");
    assert_int_equal(stats(nodes[0]).unannounced_changes, 1);
}

static void a_record_that_another_node_loaded_is_compared_too(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 20;
    struct node *a = node_open(f), *b = node_open(f);
    assert_fresh(get(a, "1"), 1);
    EVENTUALLY(inspect(b, "1").l2.held && !inspect(b, "1").l2.fresh);
    commit(f, "1", 2);
    assert_from(get(b, "1"), 2, TIERCE_SOURCE_ORIGIN);
    EVENTUALLY(stats(b).unannounced_changes == 1);
    assert_int_equal(loads_of(f, "1"), 2);
}

static void a_node_that_is_cut_off_waits_until_it_has_heard(void **state) {
    struct fixture *f = *state;
    f->space.ttl_ms = 20;
    f->space.second_delete_ms = TIERCE_OFF;
    struct node *a = node_open_relayed(f), *b = node_open(f);
    assert_fresh(get(a, "1"), 1);
    commit(f, "1", 2);
    await_reload(a->space, "1", 2);
    cut_off(a);
    assert_ok(tierce_invalidate(b->space, BYTES("1")));
    forget_one(f, b, "meanwhile");
    reconnect(a);
    forget_one(f, a, "afterwards");
    assert_int_equal(stats(a).unannounced_changes, 1);
}

int main(int argc, char **argv) {
    (void)argc;
    const struct CMUnitTest cases[] = {
        CASE(changed_new_and_deleted_rows_count_without_redis),
        CASE(an_announcement_before_or_just_after_the_reload_is_no_alarm),
        CASE(a_record_that_another_node_loaded_is_compared_too),
        CASE(a_node_that_is_cut_off_waits_until_it_has_heard),
    };
    return RUN_CASES(cases, argv);
}
