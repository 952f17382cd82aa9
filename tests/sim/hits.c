/* The library's own hit path, and the few functions of the runtime that it calls. */
#include "base/value.h"
#include "patches.h"
#include "runtime/hit.h"
#include "world.h"

static struct node *node_of(tierce *cache) {
    return CONTAINER_OF(cache, struct process, cache)->node;
}

struct timespec coarse_clock(const tierce_space *space) {
    const struct node *node = node_of(cache_of(space));
    int64_t time = now(node->world) + node->clock_offset, tick = node->world->plan.clock_tick;
    return clock_timespec(tick ? time - time % tick : time);
}

void tierce__enter(tierce *cache) {
    node_enter(node_of(cache));
}

void tierce__leave(tierce *cache, enum writer writer) {
    (void)writer;
    node_leave(node_of(cache));
}

/* No call may block here, so calls.c takes up what is not a hit. */
int tierce__read_missed(tierce_space *space, const struct key *key, tierce_value *value,
                        const struct read_order *order) {
    (void)space, (void)key, (void)value, (void)order;
    return TIERCE_MISS;
}

int tierce__get_many_missed(tierce_space *space, const tierce_id *ids, size_t count,
                            tierce_value *values, int *results) {
    (void)space, (void)ids, (void)count, (void)values, (void)results;
    return TIERCE_OK;
}

static void keep_view(const tierce_value *lent, void *user) {
    tierce_value *value = user;
    tierce__value_assign(value, (struct bytes){lent->data, lent->size});
    value->source = lent->source;
    value->stale = lent->stale;
    value->ttl_ms = lent->ttl_ms;
}

int try_hit(struct node *node, const struct row *row, enum role role, tierce_value *value) {
    tierce_space *space = node->spaces[row->space];
    tierce_id id = {row->id, strlen(row->id)};
    struct key key;
    int result;
    *value = (tierce_value){.data = value->data, .capacity = value->capacity};
    switch (role == ROLE_GET ? draw(node->world, 4) : 3) {
    case 0:
        return tierce_get(space, id.data, id.size, value);
    case 1:
        return tierce_view(space, id.data, id.size, keep_view, value);
    case 2:
        tierce_get_many(space, &id, 1, value, &result);
        return result;
    default:
        return tierce__hit(space, id.data, id.size, role, value, &key);
    }
}
