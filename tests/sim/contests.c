/* The calls of contests, and the faults that strike while a swap is on its way. */
#include "contests.h"

#include "base/integer.h"
#include "traffic.h"

enum { LAST_LOOKS = 5 };

static const char *const contest_tags[] = {"contest"};

struct turn {
    struct world *world;
    struct contest *contest;
    struct node *node;
    int64_t pace, faults_until;
    int left;
};

static tierce_space *space_of(struct node *node, bool is_marked) {
    const char *name = is_marked ? "marked" : "blind";
    tierce_space *space = tierce__space_of(node->core, bytes_of(is_marked ? "marked:" : "blind:"));
    const tierce_space_options *first = &node->world->plan.spaces[0].options;
    if (!space &&
        tierce__space_open(
            node->core, &space, name,
            TIERCE_SPACE_OPTIONS(.second_delete_ms = first->second_delete_ms,
                                 .load_timeout_ms = node->world->plan.origin.load_timeout_ms),
            0) < 0)
        abort();
    return space;
}

static void on_moved(struct node *node, int result, const tierce_value *value, void *subject) {
    struct move *move = subject;
    move->result = result;
    move->end = instant(node->world);
    move->stale = value->stale;
    if (result >= 0 && value->size &&
        !integer_read((struct bytes){value->data, value->size}, &move->answer))
        complain(node->world, "node %d gave a value that no call wrote", node->number);
    TRACE(node->world, "node %d: move %d ends with %s and %llx", node->number, move->kind,
          tierce_result_name(result), (long long)move->answer);
}

static struct move *begin_move(struct contest *contest, struct node *node, enum move_kind kind) {
    struct move *move = &contest->moves[contest->count++];
    bool adds = kind == MOVE_INCREMENT || kind == MOVE_INCREMENT_EXISTING;
    *move = (struct move){.kind = kind,
                          .node = node->number,
                          .begin = instant(node->world),
                          .number = adds ? INT64_C(1) << 2 * contest->count
                                         : (int64_t)contest->count << (2 * MOST_MOVES + 2),
                          .answer = NO_VALUE};
    TRACE(node->world, "node %d begins move %d on %s, with %llx", node->number, kind, contest->id,
          (long long)move->number);
    return move;
}

static void make_move(struct contest *contest, struct node *node, enum move_kind kind) {
    static const tierce_change changes[MOVE_READ] = {
        [MOVE_ADD] = {.only_if = TIERCE_IF_ABSENT},
        [MOVE_REPLACE] = {.only_if = TIERCE_IF_PRESENT},
        [MOVE_INCREMENT] = {.action = TIERCE_ACTION_INCREMENT},
        [MOVE_INCREMENT_EXISTING] = {.action = TIERCE_ACTION_INCREMENT,
                                     .only_if = TIERCE_IF_PRESENT},
        [MOVE_EXPIRE] = {.action = TIERCE_ACTION_EXPIRE},
        [MOVE_TAKE] = {.action = TIERCE_ACTION_DELETE},
        [MOVE_DELETE] = {.action = TIERCE_ACTION_DELETE},
    };
    struct move *move = begin_move(contest, node, kind);
    node_enter(node);
    struct write_order order = {kind == MOVE_SET ? WRITE_SET : WRITE_CHANGE,
                                space_of(node, contest->is_marked), .name = bytes_of(contest->id)};
    if (kind == MOVE_READ) {
        call_peek_for(node, order.space, order.name, on_moved, move);
        node_leave(node);
        return;
    }
    char digits[INTEGER_SIZE];
    tierce_change change = changes[kind];
    order.value = integer_write(digits, move->number);
    order.options = TIERCE_SET_OPTIONS(.ttl_ms = chance(node->world, 50) ? TIERCE_FOREVER : 600000,
                                       .tags = contest_tags, .tag_count = contest->is_marked);
    order.change = &change;
    change.size = sizeof change;
    change.data = order.value.data;
    change.data_size = order.value.size;
    change.by = move->number;
    change.options = order.options;
    call_write_for(node, order, kind != MOVE_DELETE, on_moved, move);
    node_leave(node);
}

static void make_mark(struct contests *contests, struct node *node) {
    struct move *move = begin_move(&contests->marks, node, MOVE_MARK);
    node_enter(node);
    struct write_order order = {WRITE_SPACE, .space = space_of(node, true)};
    if (chance(node->world, 50))
        order = (struct write_order){WRITE_TAG, .name = bytes_of(contest_tags[0])};
    call_write_for(node, order, false, on_moved, move);
    node_leave(node);
}

static void disturb(void *subject) {
    struct turn *turn = subject;
    struct world *world = turn->world;
    int64_t kind = draw(world, 4), duration = draw_time(world, 8 * MILLISECOND, 500 * MILLISECOND);
    struct seat *seat = &world->seats[0][0];
    if (kind == 0 && !seat->changing) {
        fault_replace(world, seat,
                      (struct succession){.restart = true,
                                          .lost = 1 + draw(world, 4 * world->plan.latency),
                                          .downtime = duration / 8});
    } else if (kind <= 1) {
        network_reset_node(turn->node, 100);
        note_fault(world, FAULT_REDIS, turn->node, 0);
    } else {
        fault_hinder(
            world,
            (struct hindrance){.node = turn->node, .directions = kind == 2 ? REQUESTS : REPLIES},
            duration);
        if (node_takes_calls(turn->node) && turn->contest->count < MOST_MOVES)
            make_move(turn->contest, turn->node, MOVE_TAKE); /* which is sent without a look */
    }
}

static void take_turn(void *subject) {
    struct turn *turn = subject;
    struct world *world = turn->world;
    struct contest *contest = turn->contest;
    struct node *node = turn->node && node_takes_calls(turn->node) && chance(world, 40)
                            ? turn->node
                            : any_node(world);
    int64_t kind = draw(world, MOVE_READ + 7);
    kind = kind < MOVE_READ + 4 ? min_i64(kind, MOVE_READ) : MOVE_INCREMENT;
    if (kind == MOVE_SET || kind == MOVE_MARK)
        kind = !contest->is_marked                         ? MOVE_SET
               : world->contests->marks.count < MOST_MARKS ? MOVE_MARK
                                                           : MOVE_ADD;
    if (node && kind == MOVE_MARK)
        make_mark(world->contests, node);
    else if (node && contest->count < MOST_MOVES)
        make_move(contest, node,
                  turn->left > LAST_LOOKS ? (enum move_kind)kind
                  : turn->left % 2        ? MOVE_ADD
                                          : MOVE_READ);
    if (node && world->plan.shards && now(world) < turn->faults_until && chance(world, 1)) {
        struct turn *copy = world_alloc(world, sizeof *copy);
        *copy = (struct turn){world, contest, .node = node};
        later(world, node, draw(world, 4 * world->plan.latency), disturb, copy);
    }
    turn->node = node;
    /* The last few look at what has become of it. */
    if (--turn->left)
        later(world, NULL, draw(world, turn->left <= LAST_LOOKS ? 120 * MILLISECOND : turn->pace),
              take_turn, turn);
}

void contest_later(struct world *world, int64_t delay, int64_t faults_until) {
    struct contests *contests = world->contests;
    if (!contests)
        return;
    struct contest *contest = *PUSH(contests->all) = must(calloc(1, sizeof *contest));
    snprintf(contest->id, sizeof contest->id, "c%zu", contests->all.count);
    contest->is_marked = chance(world, 50);
    struct turn *turn = world_alloc(world, sizeof *turn);
    *turn = (struct turn){world, contest, .faults_until = faults_until};
    turn->pace = draw_time(world, world->plan.latency / 4, 20 * MILLISECOND);
    turn->left = 10 + (int)draw(world, 10);
    later(world, NULL, max_i64(delay, 0), take_turn, turn);
}

struct contests *contests_new(const struct plan *plan) {
    struct contests *contests = must(calloc(1, sizeof *contests));
    *contests = (struct contests){.calm_at = NEVER,
                                  .marks.id = "every key",
                                  .load_timeout = from_ms(plan->origin.load_timeout_ms),
                                  .hides_info = plan->hides_info};
    return contests;
}

void contests_free(struct contests *contests) {
    for (size_t i = 0; i < contests->all.count; i++)
        free(contests->all.at[i]);
    free((void *)contests->all.at);
    free(contests);
}
