/* The origin: rows with their versions, and the loaders that read them. */
#include "core/filter/private.h"
#include "core/read/private.h"
#include "world.h"

enum { PADDING = 200 };

/* ---- Rows ---- */

const char *tag_name(int tag) {
    return (const char *[TAGS]){"red", "green", "blue"}[tag];
}

static int64_t add_version(struct world *world, struct row *row, int64_t begin,
                           struct version version) {
    char tags[32] = "";
    for (int tag = 0, size = 0; tag < TAGS; tag++)
        if (version.tags >> tag & 1)
            size += sprintf(tags + size, "%s%s", size ? "," : "", tag_name(tag));
    *PUSH(row->versions) = version;
    record(world, &(struct event){.kind = EVENT_COMMIT,
                                  .begin = begin,
                                  .end = version.visible_at,
                                  .name = row->name,
                                  .version = (int64_t)row->versions.count,
                                  .absent = version.absent,
                                  .tags = version.tags ? tags : NULL});
    return (int64_t)row->versions.count;
}

struct row *row_at(struct world *world, int space, int id) {
    struct row **row = &world->rows[space][id];
    const struct space_plan *plan = &world->plan.spaces[space];
    if (*row)
        return *row;
    *row = world_alloc(world, sizeof **row);
    snprintf((*row)->name, sizeof(*row)->name, "%s:%d", plan->name, id);
    (*row)->id = (*row)->name + strlen(plan->name) + 1;
    (*row)->space = space;
    if (id < plan->rows)
        add_version(world, *row, 0, (struct version){.tags = 1U << id % TAGS});
    return *row;
}

struct row *row_named(struct world *world, struct bytes name) {
    for (int space = 0; space < world->plan.space_count; space++) {
        struct bytes start = bytes_of(world->plan.spaces[space].name);
        uint64_t id;
        if (bytes_start_with(name, start) && name.size > start.size &&
            bytes_to_number(bytes_after(name, start.size + 1), &id))
            return row_at(world, space, (int)id);
    }
    return NULL;
}

int64_t row_commit(struct world *world, struct row *row, bool absent, unsigned tags) {
    int64_t begin = instant(world);
    int64_t visible_at = begin + draw(world, world->plan.replica_lag);
    if (row->versions.count)
        visible_at = max_i64(visible_at, row->versions.at[row->versions.count - 1].visible_at);
    *PUSH(world->commits) = (struct commit){row, visible_at};
    return add_version(world, row, begin, (struct version){visible_at, absent, tags});
}

/* What a query gives now: from the primary, or from the replica. */
static int64_t visible_version(struct world *world, const struct row *row) {
    size_t version = row->versions.count;
    bool from_replica = world->plan.replica_lag && chance(world, 80);
    while (from_replica && version && row->versions.at[version - 1].visible_at > now(world))
        version--;
    return (int64_t)version;
}

static bool exists(const struct row *row, int64_t version) {
    return version && !row->versions.at[version - 1].absent;
}

struct bytes row_value(struct world *world, const struct row *row, int64_t version) {
    struct buffer *value = &world->value;
    value->size = 0;
    buffer_text(value, row->name);
    buffer_byte(value, ' ');
    buffer_decimal(value, (uint64_t)version);
    for (int64_t i = 0; i < version % 3 * PADDING; i++)
        buffer_byte(value, ' ');
    return (struct bytes){value->data, value->size};
}

int64_t row_version_in(const struct row *row, struct bytes value) {
    uint64_t version;
    bool own = word_is(bytes_split(&value, ' '), row->name) &&
               bytes_to_number(bytes_split(&value, ' '), &version);
    return own ? (int64_t)version : -1;
}

/* ---- Loaders ---- */

struct query {
    tierce_load *load;
    struct row *row;
    struct event event;
};

struct work {
    struct list place;
    struct node *node;
    struct job *job;
    struct operation *lender;
    int space;
    bool fetched;
    bool returned; /* from its loader, which will complete the loads later */
    int scanned;   /* the scanner's result */
    int64_t duration, gives_up_at;
    size_t count;
    struct query queries[];
};

struct job *work_job(const struct work *work) {
    return work->job;
}

static bool is_troubled(const struct world *world, int space, int64_t until) {
    return now(world) < until && (world->troubled_space < 0 || world->troubled_space == space);
}

int origin_scan(tierce_scan *scan, void *user) {
    struct world *world = user;
    int result = TIERCE_OK;
    for (int id = 0; id < ROWS && result == TIERCE_OK; id++) {
        const struct row *row = world->rows[scan->job->space->index][id];
        if (row && exists(row, visible_version(world, row)))
            result = tierce_scan_id(scan, row->id, strlen(row->id));
    }
    return is_troubled(world, scan->job->space->index, world->failing_until)
               ? tierce_scan_fail(scan, "no database")
               : result;
}

static void record_load(struct work *work, struct query *query, int result) {
    struct world *world = work->node->world;
    query->event.result = result;
    query->event.end = instant(world);
    if (flight_of_load(query->load)->state == FLIGHT_DONE)
        query->event.end = max_i64(min_i64(now(world), work->gives_up_at), query->event.begin);
    if (!exists(query->row, query->event.version))
        query->event.version = 0;
    record(world, &query->event);
}

static void complete(struct work *work, struct query *query, bool fails) {
    struct world *world = work->node->world;
    tierce_load *load = query->load;
    int64_t version = query->event.version;
    for (int tag = 0; version && tag < TAGS; tag++)
        if (query->row->versions.at[version - 1].tags >> tag & 1)
            tierce__tags_add(&load->tags, bytes_of(tag_name(tag)));
    load->version = world->plan.versioned_loads ? (uint64_t)version : 0;
    query->event.unreachable = fails && world->is_unreachable;
    record_load(work, query, fails ? TIERCE_ELOAD : TIERCE_OK);
    if (fails)
        tierce__load_complete(load, world->is_unreachable ? OUTCOME_UNREACHABLE : OUTCOME_FAILED,
                              bytes_of("no database"));
    else if (exists(query->row, version))
        tierce__load_complete(load, OUTCOME_VALUE, row_value(world, query->row, version));
    else
        tierce__load_complete(load, OUTCOME_ABSENT, bytes_of(""));
}

static void loader_returns(struct work *work, int result) {
    struct operation *lender = work->lender;
    work->returned = true;
    work->lender = NULL;
    tierce__job_returned(work->job, result);
    if (lender)
        call_resume(lender);
}

static void on_answer(void *subject) {
    struct work *work = subject;
    struct node *node = work->node;
    bool fails = is_troubled(node->world, work->space, node->world->failing_until) &&
                 chance(node->world, 80);
    list_remove(&work->place);
    for (size_t i = work->count; i--;) { /* the one that stands for the permit goes last */
        node_enter(node);
        complete(work, &work->queries[i], fails);
        node_leave(node);
    }
    if (work->returned)
        return;
    node_enter(node);
    loader_returns(work, work->count ? TIERCE_OK : work->scanned);
    node_leave(node);
}

static void on_query(void *subject) {
    struct work *work = subject;
    struct node *node = work->node;
    struct world *world = node->world;
    for (size_t i = 0; i < work->count; i++)
        work->queries[i].event.version = visible_version(world, work->queries[i].row);
    if (!work->count)
        work->scanned = tierce__scan_run(work->job->scan);
    if (work->count && !work->returned && chance(world, 10)) {
        node_enter(node);
        loader_returns(work, TIERCE_PENDING);
        node_leave(node);
    }
    if (!work->fetched || chance(world, 90)) /* some clients never come back */
        later(world, node, work->duration, on_answer, work);
}

void work_resume(struct work *work) {
    later(work->node->world, work->node, draw(work->node->world, 100 * MICROSECOND), on_query,
          work);
}

static void on_start(void *subject) {
    struct work *work = subject;
    struct world *world = work->node->world;
    int space = work->count ? work->queries[0].row->space : -1;
    if (space < 0 || work->fetched || !world->plan.spaces[space].nests || chance(world, 50)) {
        work_resume(work);
        return;
    }
    /* Now and then its own space, where it may meet its own key, or one that reads it. */
    struct row *inner = row_at(world, chance(world, 80) ? 0 : space, (int)draw(world, 3));
    call_read(work->node, inner, (struct read_plan){.parent = work, .borrows = chance(world, 50)});
}

void work_start(struct node *node, struct job *job, struct operation *lender) {
    struct world *world = node->world;
    struct work *work = world_alloc(world, sizeof *work + job->count * sizeof(struct query));
    int64_t usual = is_troubled(world, job->space->index, world->slow_until)
                        ? world->slow_load_time
                        : world->plan.load_time;
    *work = (struct work){.node = node,
                          .job = job,
                          .lender = lender,
                          .space = job->space->index,
                          .fetched = job->fetched,
                          .returned = job->fetched,
                          .duration = draw_time(world, usual / 8, usual),
                          .gives_up_at = NEVER,
                          .count = job->count};
    list_append(&node->works, &work->place);
    bool nested = job->parent && job->parent->origin == job->origin;
    for (size_t i = 0; i < job->count; i++) {
        tierce_load *load = job->loads[i];
        struct row *row = row_named(world, key_name(node->core, flight_of_load(load)->redis_key));
        work->queries[i] = (struct query){load,
                                          row,
                                          {.kind = EVENT_LOAD,
                                           .node = node->number,
                                           .begin = instant(world),
                                           .name = row->name,
                                           .deadline = load->deadline - node->clock_offset,
                                           .free = i || nested}};
        world->loads++;
        TRACE(world, "node %d begins to load %s", node->number, row->name);
    }
    /* A fetched load gives up its permit when its lease ends. */
    if (job->fetched)
        work->gives_up_at =
            work->queries[0].event.deadline + (node->core->log->ring ? node->core->hub.timeout : 0);
    later(world, node, draw(world, 100 * MICROSECOND), on_start, work);
}

bool works_running(const struct node *node) {
    for (const struct list *at = node->works.next; at != &node->works; at = at->next)
        if (!CONTAINER_OF(at, struct work, place)->returned)
            return true;
    return false;
}

/* The newest first, since a nested one points to its parent. The core frees the rest. */
void works_abandon(struct node *node) {
    while (!list_empty(&node->works)) {
        struct work *work = CONTAINER_OF(node->works.prev, struct work, place);
        list_remove(&work->place);
        for (size_t i = 0; i < work->count; i++)
            record_load(work, &work->queries[i], TIERCE_ECLOSED);
        if (!work->returned)
            tierce__job_returned(work->job, TIERCE_ECLOSED);
    }
}
