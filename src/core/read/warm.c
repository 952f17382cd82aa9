/* Lists of ids that are read in the background, a window at a time. */
#include "core/read/private.h"

enum { MOST_IN_ONE_STEP = 512 };
#define PAUSE (20 * MILLISECOND)

/* Each id follows two bytes with its length. */
struct warm_list {
    struct list node;
    size_t size, read, left;
    char bytes[];
};

static void drop_first(tierce_space *space) {
    struct warm_list *list = CONTAINER_OF(list_pop(&space->warming), struct warm_list, node);
    space->stats.warm_pending -= list->left;
    space->core->warm_bytes -= list->size;
    core_release(space->core, list);
}

void tierce__warm_stop(tierce_space *space) {
    while (!list_empty(&space->warming))
        drop_first(space);
}

int tierce__warm(tierce_space *space, const tierce_id *ids, size_t count) {
    struct core *core = space->core;
    if (space->closed)
        return tierce__fail(TIERCE_ECLOSED, "the space %s is closed", space->name);
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        int result = tierce__check_id_of(space, (struct bytes){ids[i].data, ids[i].size});
        if (result < 0)
            return result;
        size += 2 + ids[i].size;
    }
    if (!count)
        return TIERCE_OK;
    if (core->warm_bytes + size > (size_t)core->options.memory_bytes / 4)
        return tierce__fail(TIERCE_ETOOBIG,
                            "the ids that wait to be warmed would take over a quarter of `memory`");
    struct warm_list *list = core_allocate(core, sizeof *list + size);
    if (!list)
        return tierce__out_of_memory();
    *list = (struct warm_list){.left = count};
    for (size_t i = 0; i < count; i++) {
        store_le(list->bytes + list->size, 2, ids[i].size);
        memcpy(list->bytes + list->size + 2, ids[i].data, ids[i].size);
        list->size += 2 + ids[i].size;
    }
    list_append(&space->warming, &list->node);
    space->stats.warm_pending += count;
    core->warm_bytes += size;
    return TIERCE_OK;
}

/* As many as can start at once, so that none waits in the queue or is shed there. */
static size_t window_of(const tierce_space *space) {
    const tierce_origin *origin = space->origin;
    size_t calls =
        origin->options.max_load_rate > 0
            ? 1
            : ((size_t)(space->max_loads ? space->max_loads : origin->options.max_loads) + 1) / 2;
    size_t window =
        space->options.load_many ? (size_t)space->options.max_batch * (calls > 1 ? 2 : 1) : calls;
    return space_has_loader(space) ? window : MOST_IN_ONE_STEP / 4;
}

static bool must_wait(const tierce_space *space) {
    return tierce__origin_is_busy(space->account) || tierce__origin_is_sparing(space->account) ||
           tierce__origin_is_resting(space->account) || space->core->mode == TIERCE_MODE_BYPASS;
}

static void warm_space(tierce_space *space) {
    struct core *core = space->core;
    size_t window = window_of(space);
    if (core->flights->warming > window / 2) /* so that whole batches go */
        return;
    struct timer *timer = &core->flights->warm_timer;
    for (size_t looked = 0; !list_empty(&space->warming) && core->flights->warming < window;
         looked++) {
        if (looked == MOST_IN_ONE_STEP || must_wait(space)) {
            timer_set_by(&core->timers, timer, core_now(core) + (must_wait(space) ? PAUSE : 1));
            return;
        }
        struct warm_list *list = CONTAINER_OF(space->warming.next, struct warm_list, node);
        const char *entry = list->bytes + list->read;
        struct key key = space_key(space, (struct bytes){entry + 2, load_le(entry, 2)});
        if (tierce__judge(space, &key).standing == COPY_FRESH || tierce__flight_find(core, &key)) {
            space->stats.warm_pending--;
        } else if (!tierce__read_behind(space, &key, false, true)) {
            timer_set_by(&core->timers, timer, core_now(core) + PAUSE);
            return;
        }
        list->read += 2 + (size_t)key.id_len;
        if (!--list->left)
            drop_first(space);
    }
}

void tierce__warm_more(struct core *core) {
    if (timer_armed(&core->flights->warm_timer))
        return;
    for (size_t i = 0; i < core->space_count; i++)
        if (!list_empty(&core->spaces[i]->warming))
            warm_space(core->spaces[i]);
}
