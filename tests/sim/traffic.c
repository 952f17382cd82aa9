#include "traffic.h"

#include "contests.h"

#define CALM_TIME (400 * MILLISECOND)

struct node *any_node(struct world *world) {
    int first = (int)draw(world, world->node_count);
    for (int i = 0; i < world->node_count; i++) {
        struct node *node = world->nodes[1 + (first + i) % world->node_count];
        if (node_takes_calls(node))
            return node;
    }
    return NULL;
}

static void read_row(struct node *node, struct row *row) {
    struct world *world = node->world;
    static const enum role roles[] = {ROLE_PEEK, ROLE_LEND, ROLE_FETCH};
    int64_t kind = draw(world, 12);
    struct read_plan plan = {.role = kind < 3 ? roles[kind] : ROLE_GET};
    plan.impatient = plan.role == ROLE_FETCH && chance(world, 30);
    plan.refreshes = plan.role == ROLE_FETCH && chance(world, 50);
    plan.timeout_ms = kind == 3 ? 1 + (int)draw(world, 150) : 0;
    plan.cancel_after = kind == 4 ? 1 + draw(world, 20 * MILLISECOND) : 0;
    plan.borrows = !plan.cancel_after && !node->batching && chance(world, 50);
    call_read(node, row, plan);
}

/* The last of each kind does not exist at first. */
static struct row *hot_row(struct world *world, int space, int64_t number) {
    return row_at(world, space, 2 * (int)number);
}

void read_space(struct node *node, int space, int stride) {
    node->batching = true;
    for (int id = 0; id < USED_ROWS; id += stride)
        call_read(node, row_at(node->world, space, id), (struct read_plan){0});
    node->batching = false;
}

static void warm_space(struct node *node, int space) {
    static const tierce_id ids[] = {{"0", 1}, {"1", 1}, {"2", 1}, {"7", 1}};
    node_enter(node);
    tierce__warm(node->spaces[space], ids, COUNT_OF(ids));
    node_leave(node);
}

struct errand {
    struct node *node;
    struct write_plan plan;
};

static void run_errand(void *subject) {
    struct errand *errand = subject;
    if (node_takes_calls(errand->node))
        call_write(errand->node, errand->plan);
}

/* Commits, and tells the cache at once or a little later. */
static void write_row(struct node *node, struct row *row) {
    struct world *world = node->world;
    const struct version *last =
        row->versions.count ? &row->versions.at[row->versions.count - 1] : NULL;
    unsigned old_tags = last ? last->tags : 0;
    int64_t kind = draw(world, 20);
    bool absent = kind >= 5 && chance(world, 15);
    unsigned tags = chance(world, 70) ? old_tags : (unsigned)draw(world, 1 << TAGS);
    int64_t version = row_commit(world, row, absent, tags);
    if (world->plan.follows)
        return;

    struct errand *errand = world_alloc(world, sizeof *errand);
    errand->node = node;
    if (kind < 5)
        errand->plan = (struct write_plan){
            .kind = EVENT_SET, .row = row, .version = version, .versioned = chance(world, 50)};
    else if (kind < 8 && old_tags)
        errand->plan =
            (struct write_plan){.kind = EVENT_TAG, .name = tag_name(__builtin_ctz(old_tags))};
    else if (kind == 8)
        errand->plan = (struct write_plan){.kind = EVENT_CLEAR,
                                           .name = row->space < 2 && chance(world, 30)
                                                       ? "shop"
                                                       : world->plan.spaces[row->space].name};
    else
        errand->plan = (struct write_plan){.kind = EVENT_INVALIDATE, .row = row};
    if (errand->plan.versioned && version > 1 && !row->versions.at[version - 2].absent &&
        chance(world, 30)) { /* a slow writer brings the version before */
        struct errand *slow = world_alloc(world, sizeof *slow);
        *slow = *errand;
        slow->plan.version--;
        later(world, node, draw(world, 100 * MILLISECOND), run_errand, slow);
    }
    if (chance(world, 70))
        run_errand(errand);
    else
        later(world, node, draw_time(world, 100 * MICROSECOND, 50 * MILLISECOND), run_errand,
              errand);
}

static struct row *any_row(struct world *world) {
    int space = (int)draw(world, world->plan.space_count);
    return hot_row(world, space, draw(world, HOT_ROWS));
}

struct row *row_for_fault(struct world *world) {
    int space = (int)draw(world, world->plan.space_count);
    return chance(world, 30) ? any_row(world)
                             : row_at(world, space, 1 + 2 * (int)draw(world, QUIET_ROWS));
}

/* Calls on one row in quick succession, which is where races are. */
struct burst {
    struct world *world;
    struct row *row;
    struct node *node;
    int64_t pace;
    int left, write_percent;
};

static void go_on_bursting(void *subject) {
    struct burst *burst = subject;
    struct world *world = burst->world;
    if (!burst->node || !node_takes_calls(burst->node) || chance(world, 55))
        burst->node = any_node(world);
    struct node *node = burst->node;
    int64_t kind = draw(world, 100);
    if (node && kind < burst->write_percent)
        write_row(node, burst->row);
    else if (node && kind < burst->write_percent + 8)
        call_sync(node, burst->row);
    else if (node && kind < 95)
        read_row(node, kind < 85 ? burst->row : any_row(world));
    else if (node && kind < 98)
        read_space(node, burst->row->space, 2);
    else if (node && kind < 99)
        warm_space(node, burst->row->space);
    else if (node)
        call_write(node, (struct write_plan){.kind = EVENT_FLUSH});
    if (--burst->left)
        later(world, NULL, draw(world, burst->pace), go_on_bursting, burst);
}

struct burst *plan_burst(struct world *world, int64_t delay) {
    struct burst *burst = world_alloc(world, sizeof *burst);
    burst->world = world;
    burst->row = any_row(world);
    burst->pace = draw_time(world, world->plan.latency, 100 * MILLISECOND);
    burst->left = 3 + (int)draw(world, 9);
    burst->write_percent = chance(world, 65) ? 30 : 0;
    later(world, NULL, max_i64(delay, 0), go_on_bursting, burst);
    return burst;
}

void write_under_fault(struct node *node, struct row *row, int64_t duration) {
    for (int after = 0; after < 2; after++) {
        struct burst *burst = plan_burst(node->world, after * (duration + 20 * MILLISECOND));
        burst->row = row;
        burst->pace = duration / 3;
        burst->write_percent = 0;
    }
    write_row(node, row);
}

static void go_on_sweeping(void *subject) {
    struct node *node = subject;
    for (int space = 0; node_takes_calls(node) && space < node->world->plan.space_count; space++)
        read_space(node, space, 1);
}

void read_all_later(struct node *node, int64_t delay) {
    later(node->world, node, delay, go_on_sweeping, node);
}

void read_everything(struct world *world) {
    for (int i = 1; i <= world->node_count; i++)
        go_on_sweeping(world->nodes[i]);
}

/* The oracle excuses least when no fault is near. */
void run_calm_traffic(struct world *world) {
    for (int i = 0; i < 4; i++)
        plan_burst(world, draw(world, CALM_TIME / 2))->pace = CALM_TIME / 12;
    for (int i = 0; world->contests && i < 3; i++) {
        world->contests->calm_at = now(world);
        contest_later(world, draw(world, CALM_TIME / 4), 0);
    }
    world_run(world, CALM_TIME * 3 / 2);
}

/* One row is written far faster than it loads, always in the same way. All nodes read it. */
void run_busy_key(struct world *world) {
    struct row *row = any_row(world);
    struct node *writer = any_node(world), *eager = any_node(world);
    int64_t pace = max_i64(world->plan.load_time / (2 + draw(world, 8)), 3 * world->plan.latency);
    bool by_tag = row->versions.count && row->versions.at[row->versions.count - 1].tags & 1 &&
                  chance(world, 50);
    for (int i = 0; i < 40; i++) {
        row_commit(world, row, false, 1);
        call_write(writer, by_tag ? (struct write_plan){.kind = EVENT_TAG, .name = tag_name(0)}
                                  : (struct write_plan){.kind = EVENT_INVALIDATE, .row = row});
        call_read(eager, row, (struct read_plan){0});
        world_run(world, pace / 2);
        if (i % 4 == 0)
            call_read(any_node(world), row, (struct read_plan){0});
        world_run(world, pace / 2);
    }
}

/* The second space's queries fail or hang, while both it and the first miss. */
void run_bad_neighbour(struct world *world) {
    struct node *node = any_node(world);
    fault_origin(world, 1, chance(world, 50), SECOND / 2);
    for (int i = 0; i < 24; i++) {
        call_read(node, row_at(world, 1, USED_ROWS + i), (struct read_plan){0});
        if (i % 8 == 7)
            call_read(node, row_at(world, 0, USED_ROWS + i), (struct read_plan){0});
        world_run(world, 20 * MILLISECOND);
    }
}
