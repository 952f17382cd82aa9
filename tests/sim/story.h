/* What stories on the virtual clock are told with. The oracle judges each of them too. */
#ifndef TIERCE_STORY_H
#define TIERCE_STORY_H

#include <setjmp.h>
#include <stdarg.h>

#include "world.h"

#include <cmocka.h>

#define TTL_MS 10000
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)

static inline struct plan quiet_plan(void) {
    return (struct plan){.shards = 1,
                         .load_time = MILLISECOND,
                         .space_count = 1,
                         .spaces[0] = {.name = "order",
                                       .rows = 6,
                                       .options = {.ttl_ms = TTL_MS,
                                                   .jitter_percent = TIERCE_OFF,
                                                   .refresh_ahead_percent = TIERCE_OFF,
                                                   .second_delete_ms = TIERCE_OFF}}};
}

/* TIERCE_TRACE=1 shows what happens. */
static inline struct world *begin(const struct plan *plan) {
    return world_new(plan, interpreter_new(NULL), getenv("TIERCE_TRACE") ? stdout : NULL);
}

static inline void end(struct world *world) {
    struct interpreter *interpreter = world->interpreter;
    assert_string_equal(world->complaint, "");
    struct history *history = world_end(world);
    assert_int_equal(oracle_judge(history, stderr).violations, 0);
    history_free(history);
    interpreter_free(interpreter);
}

static inline struct node *connected(struct node *node) {
    world_run(node->world, 10 * MILLISECOND);
    return node;
}

static inline struct machine *primary(struct world *world) {
    return world->seats[0][0].primary;
}

static inline struct answer awaited(struct world *world, const struct answer *answer) {
    while (!answer->ended)
        world_run(world, 20 * MICROSECOND);
    world_run(world, MICROSECOND); /* for what it sent without waiting */
    return *answer;
}

static inline struct answer get(struct node *node, int id) {
    struct answer answer = {0};
    call_read(node, row_at(node->world, 0, id), (struct read_plan){.answer = &answer});
    return awaited(node->world, &answer);
}

/* TIERCE_MISS if the read needs the lock. */
static inline int hit(struct node *node, int id, enum role role) {
    return try_hit(node, row_at(node->world, 0, id), role, &node->value);
}

static inline void cut_from(struct node *node, int shard, int64_t duration) {
    struct machine *machine = node->world->seats[shard][0].primary;
    fault_hinder(node->world,
                 (struct hindrance){.node = node, .machine = machine, .directions = BOTH_WAYS},
                 duration);
}

static inline void tell(struct node *node, struct write_plan plan) {
    struct answer answer = {0};
    plan.answer = &answer;
    call_write(node, plan);
    assert_int_equal(awaited(node->world, &answer).result, TIERCE_OK);
    world_run(node->world, MILLISECOND);
}

static inline void change(struct node *node, int id) {
    struct row *row = row_at(node->world, 0, id);
    row_commit(node->world, row, false, 0);
    tell(node, (struct write_plan){.kind = EVENT_INVALIDATE, .row = row});
}

/* Its kind is 0 if the machine has none. */
static inline struct record record_of(struct machine *machine, int id) {
    char key[32];
    snprintf(key, sizeof key, "tierce:order:%d", id);
    const struct buffer *bytes = fake_string(machine_fake(machine), bytes_of(key));
    struct record stored = {0};
    if (bytes)
        assert_true(
            tierce__record_read(&stored, bytes_of(key), (struct bytes){bytes->data, bytes->size}));
    return stored;
}

#define EXPECT(node, id, wanted_version, wanted_source)                                            \
    do {                                                                                           \
        struct answer given = get(node, id);                                                       \
        assert_int_equal(given.result, TIERCE_OK);                                                 \
        assert_int_equal(given.event.version, wanted_version);                                     \
        assert_int_equal(given.event.source, TIERCE_SOURCE_##wanted_source);                       \
        assert_false(given.event.stale);                                                           \
        world_run((node)->world, MILLISECOND);                                                     \
    } while (0)

#endif
