/* A shard's outbox: one item for each name that this node has written, until Redis has it. */
#include "core/log/private.h"

#define RETRY_PAUSE (50 * MILLISECOND)
enum { MOST_COLLAPSED = 32 };

static uint64_t hash_of(const struct shard *shard, enum target target, struct bytes name) {
    return hash_bytes(name.data, name.size, shard->core->store_seed + target);
}

static struct item *item_by_age(const struct list *node) {
    return CONTAINER_OF(node, struct item, by_age);
}

struct item *tierce__outbox_find(const struct shard *shard, enum target target, struct bytes name) {
    const struct map *items = &shard->outbox.items;
    struct map_node *node = items->count ? map_first(items, hash_of(shard, target, name)) : NULL;
    for (; node; node = map_next(node)) {
        struct item *item = CONTAINER_OF(node, struct item, node);
        if (item->target == target && bytes_equal(item_name(item), name))
            return item;
    }
    return NULL;
}

/* ---- Waiting calls ---- */

void tierce__pending_set_free(struct pending_set *set) {
    if (set->write)
        set->write->set = NULL;
    if (set->item)
        set->item->shard->core->held_bytes -= sizeof *set + set->size;
    free(set->tags.data);
    free(set);
}

void tierce__intent_unset(struct item *item, struct intent *intent) {
    if (intent->set->write)
        intent->set->write->call.result = TIERCE_QUEUED;
    tierce__pending_set_free(intent->set);
    intent->set = NULL;
    intent->first = true;
    intent->again_at = tierce__plan_second_delete(
        item->shard->log, item->space,
        &(struct invalidation){.target = TARGET_KEY, .name = item_name(item)});
}

static void on_write_end(struct call *call, int result) {
    struct write *write = CONTAINER_OF(call, struct write, call);
    list_remove(&write->ticket.node);
    for (struct ticket *ticket; (ticket = write->ticket.next);) {
        write->ticket.next = ticket->next;
        list_remove(&ticket->node);
        core_release(call->core, ticket);
    }
    struct pending_set *set = write->set;
    if (set) {
        set->write = NULL;
        if (result == TIERCE_QUEUED && set->item->next.set == set)
            tierce__intent_unset(set->item, &set->item->next);
    }
    if (result == TIERCE_QUEUED && !call->error[0])
        strcpy(call->error, "Redis did not take it within redis_timeout");
}

/* Makes the write wait for the item's next intent. */
static void give_ticket(struct item *item, struct write *write) {
    struct ticket *ticket =
        write->ticket.write ? core_allocate(write->call.core, sizeof *ticket) : &write->ticket;
    if (!ticket) {
        write->call.result = TIERCE_QUEUED;
        return;
    }
    *ticket = (struct ticket){.write = write, .next = write->ticket.next};
    if (ticket != &write->ticket)
        write->ticket.next = ticket;
    list_append(&item->next.tickets, &ticket->node);
    write->tickets_open++;
    write->call.on_end = on_write_end;
}

/* ---- Items ---- */

/* `sign` is 1 as the item comes, and -1 as it goes. */
static void count_item(const struct item *item, size_t sign) {
    struct shard *shard = item->shard;
    size_t bytes = sign * (sizeof *item + item->name_size);
    shard->outbox.modules += item->target == TARGET_MODULE ? sign : 0;
    shard->outbox.tags += item->target == TARGET_TAG ? sign : 0;
    shard->outbox.bytes += bytes;
    shard->log->item_bytes += bytes;
    writes_of(shard->log, item->space)->item_bytes += bytes;
}

static void drop(struct item *item) {
    assert(!item->dispatch && list_empty(&item->next.tickets));
    tierce__map_remove(&item->shard->outbox.items, &item->node);
    list_remove(&item->by_age);
    list_remove(&item->place);
    count_item(item, (size_t)-1);
    item->shard->core->needs_recheck = true;
    core_release(item->shard->core, item);
}

static void make_ready(struct item *item) {
    if (!item->dispatch && !list_linked(&item->place))
        list_append(&item->shard->outbox.ready, &item->place);
    shard_needs_poll(item->shard);
}

static struct item *open_item(struct shard *shard, tierce_space *space, enum target target,
                              struct bytes name) {
    struct item *item = tierce__outbox_find(shard, target, name);
    if (item) {
        count_item(item, (size_t)-1);
    } else if ((item = core_allocate(shard->core, sizeof *item + name.size))) {
        *item = (struct item){.shard = shard,
                              .born = shard->log->write_count + 1,
                              .target = target,
                              .name_size = (uint16_t)name.size};
        memcpy(item->name, name.data, name.size);
        list_init(&item->next.tickets);
        tierce__map_add(&shard->outbox.items, &item->node, hash_of(shard, target, name));
        list_append(&shard->outbox.by_age, &item->by_age);
    } else {
        return NULL;
    }
    item->space = space ? space : item->space; /* which may have been opened since */
    count_item(item, 1);
    if (intent_is_empty(&item->next)) {
        item->next.number = ++shard->log->write_count;
        item->next.since = core_now(shard->core);
    }
    make_ready(item);
    return item;
}

/* Only a key's item can leave its record alone, and only for swaps on one server. */
static void note_swap(struct item *item, uint64_t lineage) {
    struct intent *next = &item->next;
    next->first |= item->target != TARGET_KEY || (next->swapped_on && next->swapped_on != lineage);
    next->swapped_on = item->target == TARGET_KEY ? lineage : 0;
}

/* `heir` takes over an older intent, which must not be a `set`, and its place in line. */
static void inherit(struct item *heir, struct intent *older) {
    struct intent *next = &heir->next;
    if (intent_is_empty(next) || older->number < next->number) {
        next->number = older->number;
        next->since = older->since;
    }
    next->first |= older->first;
    next->again |= older->again;
    if (older->swapped_on)
        note_swap(heir, older->swapped_on);
    next->again_at = max_i64(next->again_at, older->again_at);
    list_splice(&next->tickets, &older->tickets);
    if (heir->born > next->number) {
        heir->born = 0;
        list_remove(&heir->by_age);
        list_append(heir->shard->outbox.by_age.next, &heir->by_age);
    }
}

static void hand_over(struct item *item, struct item *heir) {
    if (item->next.set)
        tierce__intent_unset(item, &item->next);
    inherit(heir, &item->next);
    heir->not_before = heir->target == TARGET_KEY ? max_i64(heir->not_before, item->not_before) : 0;
    item->next.first = item->next.again = false;
    item->next.swapped_on = 0;
    if (!item->dispatch)
        drop(item);
}

struct bytes tierce__scope_of(const tierce_space *space, enum target target, struct bytes name) {
    if (target != TARGET_KEY)
        return target == TARGET_MODULE ? name : bytes_of("");
    /* A space that is open only on other nodes lies under the first part of the key's name. */
    return space ? space_name(space) : bytes_split(&name, ':');
}

/* What a full outbox clears in place of an invalidation. */
static struct bytes module_over(const struct shard *shard, const tierce_space *space,
                                const struct invalidation *invalidation) {
    struct bytes scope = tierce__scope_of(space, invalidation->target, invalidation->name);
    bool has_room =
        shard->outbox.modules < MOST_COLLAPSED || tierce__outbox_find(shard, TARGET_MODULE, scope);
    return space || has_room ? scope : bytes_of("");
}

static struct item *collapse(struct shard *shard, struct bytes module) {
    struct item *clear = open_item(shard, NULL, TARGET_MODULE, module);
    if (!clear)
        return NULL;
    clear->stands_for_keys = true;
    clear->next.again = true;
    shard->stats.outbox_collapses++;
    struct bytes what = module.size ? module : bytes_of("every space");
    tierce__notice(&shard->core->notices, TIERCE_LOG_WARNING,
                   "the outbox is full: %.*s will be cleared in place of its keys", (int)what.size,
                   what.data);
    struct list *all = &shard->outbox.by_age;
    for (struct list *node = all->next, *next; node != all; node = next) {
        struct item *item = item_by_age(node);
        next = node->next;
        if (next == &clear->by_age) /* which may move to the front */
            next = next->next;
        bool covered = !module.size ||
                       (item->target == TARGET_KEY && module_contains(module, item_name(item)));
        if (item != clear && covered && !intent_is_empty(&item->next))
            hand_over(item, clear);
    }
    return clear;
}

static struct item *find_collapsed(const struct shard *shard, struct bytes module) {
    struct item *clear = tierce__outbox_find(shard, TARGET_MODULE, module);
    return clear && clear->stands_for_keys && !intent_is_empty(&clear->next) ? clear : NULL;
}

static bool is_full(const struct log *log, const tierce_space *space) {
    return !has_fair_room(writes_of(log, space)->item_bytes, log->item_bytes + log->backlog_bytes,
                          log->core->share);
}

bool tierce__outbox_add(struct shard *shard, struct write *write, tierce_space *space,
                        const struct invalidation *invalidation) {
    struct item *item = tierce__outbox_find(shard, invalidation->target, invalidation->name);
    if (!item && shard->outbox.modules)
        item = find_collapsed(shard, module_over(shard, space, invalidation));
    if (!item || !item->stands_for_keys || intent_is_empty(&item->next))
        item = item || !is_full(shard->log, space)
                   ? open_item(shard, space, invalidation->target, invalidation->name)
                   : NULL;
    if (!item && !(item = collapse(shard, module_over(shard, space, invalidation))))
        return false;
    if (write)
        give_ticket(item, write);
    item->next.again |= invalidation->again;
    item->next.first |= !invalidation->again;
    item->next.again_at = max_i64(item->next.again_at, invalidation->again_at);
    if (item->next.set && !invalidation->again) {
        tierce__pending_set_free(item->next.set);
        item->next.set = NULL;
    }
    return true;
}

bool tierce__outbox_announce(struct shard *shard, tierce_space *space,
                             const struct invalidation *invalidation, const struct swap *swap) {
    struct item *item = open_item(shard, space, TARGET_KEY, invalidation->name);
    if (!item)
        return false;
    note_swap(item, swap->lineage);
    item->next.again_at = max_i64(item->next.again_at, invalidation->again_at);
    item->not_before = max_i64(item->not_before, swap->may_land_until);
    return true;
}

int tierce__log_set(struct write *write, tierce_space *space, struct bytes name,
                    struct pending_set *set) {
    struct core *core = space->core;
    struct item *item = is_full(core->log, space)
                            ? NULL
                            : open_item(shard_of(core->log, name), space, TARGET_KEY, name);
    if (!item)
        return TIERCE_QUEUED;
    struct pending_set *earlier = item->next.set;
    if (earlier && set->version && set->version < earlier->version)
        return TIERCE_OVERTAKEN;
    if (earlier) {
        /* That one would have replaced the record, whatever its version. */
        item->next.first |= !earlier->version && set->version;
        tierce__pending_set_free(earlier);
    }
    set->write = write;
    set->item = item;
    set->deadline = core_now(core) + core->hub.timeout;
    set->generation = core->generation;
    core->held_bytes += sizeof *set + set->size;
    item->next.set = write->set = set;
    give_ticket(item, write);
    return TIERCE_OK;
}

/* ---- After a dispatch, or a change of the ring ---- */

void tierce__item_done(struct item *item, struct intent *sent) {
    for (struct list *node; (node = list_pop(&sent->tickets));) {
        struct write *write = CONTAINER_OF(node, struct ticket, node)->write;
        if (!--write->tickets_open)
            tierce__call_end(&write->call, write->call.result);
    }
    item->dispatch = NULL;
    item->delayed = false;
    item->shard->core->needs_recheck = true;
    if (intent_is_empty(&item->next))
        drop(item);
    else
        make_ready(item);
}

void tierce__item_delay(struct item *item) {
    struct outbox *outbox = &item->shard->outbox;
    struct timers *timers = &item->shard->core->timers;
    item->delayed = true;
    list_append(&outbox->delayed, &item->place);
    timer_set_by(timers, &outbox->retry, timers->now + RETRY_PAUSE);
}

static void reroute(struct item *item) {
    struct shard *owner =
        item->target == TARGET_KEY ? shard_of(item->shard->log, item_name(item)) : NULL;
    if (owner && owner != item->shard && !intent_is_empty(&item->next)) {
        struct item *heir = open_item(owner, item->space, TARGET_KEY, item_name(item));
        if (heir)
            hand_over(item, heir);
    } else if (!owner && item->shard->retired && !item->dispatch) {
        item->next.first = item->next.again = false;
        tierce__item_done(item, &item->next);
    }
}

void tierce__item_failed(struct item *item, struct intent *sent) {
    if (sent->set)
        tierce__intent_unset(item, sent);
    inherit(item, sent);
    item->dispatch = NULL;
    tierce__item_delay(item);
    reroute(item);
}

void tierce__outbox_retry(struct shard *shard) {
    if (list_empty(&shard->outbox.delayed))
        return;
    list_splice(&shard->outbox.ready, &shard->outbox.delayed);
    shard_needs_poll(shard);
}

static void on_retry(struct timer *timer) {
    tierce__outbox_retry(CONTAINER_OF(timer, struct shard, outbox.retry));
}

static void copy_mark(struct item *item, struct intent *intent, struct shard *to) {
    if (intent_is_empty(intent))
        return;
    struct item *copy = open_item(to, NULL, item->target, item_name(item));
    struct intent bare = *intent;
    list_init(&bare.tickets);
    if (copy)
        inherit(copy, &bare);
    LIST_EACH (struct ticket, ticket, &intent->tickets, node)
        if (copy)
            give_ticket(copy, ticket->write);
}

void tierce__outbox_reroute(struct shard *shard, struct shard *const *added, size_t added_count) {
    /* The clear that a full outbox became is on its shard alone, and must outlive that. */
    struct shard *const *heirs = shard->retired ? shard->log->members : added;
    size_t heir_count = shard->retired ? shard->log->ring->count : added_count;
    LIST_EACH (struct item, item, &shard->outbox.by_age, by_age) {
        for (size_t i = 0; item->target != TARGET_KEY && i < heir_count; i++) {
            copy_mark(item, &item->next, heirs[i]);
            if (item->dispatch)
                copy_mark(item, &item->dispatch->intent, heirs[i]);
        }
        /* Until its dispatch is over, the key's new shard must know of it too. */
        struct shard *owner =
            item->target == TARGET_KEY ? shard_of(shard->log, item_name(item)) : shard;
        if (owner != shard && item->dispatch)
            tierce__outbox_add(
                owner, NULL, item->space,
                &(struct invalidation){.target = TARGET_KEY, .name = item_name(item)});
        reroute(item);
    }
}

/* ---- Questions ---- */

uint64_t tierce__log_write_count(const struct core *core) {
    return core->log->write_count;
}

static bool replaces_record(const struct intent *intent) {
    return intent->first || intent->set || intent->swapped_on;
}

/* The number of its oldest write that makes a record untrue, or 0. */
static uint64_t oldest_write(const struct item *item) {
    if (item && item->dispatch && replaces_record(&item->dispatch->intent))
        return item->dispatch->intent.number;
    return item && replaces_record(&item->next) ? item->next.number : 0;
}

static bool blocks(const struct shard *shard, enum target target, struct bytes name) {
    return oldest_write(tierce__outbox_find(shard, target, name));
}

struct unsent tierce__unsent(const struct route *route, const tierce_space *space,
                             struct bytes key) {
    const struct shard *shard = route->shard;
    struct bytes module = space_name(space);
    for (bool more = shard->outbox.modules; more; more = module_above(&module))
        if (blocks(shard, TARGET_MODULE, module))
            return (struct unsent){.oldest = 1};
    const struct item *item = tierce__outbox_find(shard, TARGET_KEY, key_name(shard->core, key));
    return (struct unsent){oldest_write(item), .lands_soon = item && !item->delayed};
}

bool tierce__has_unsent_tag(const struct route *route, const tierce_space *space,
                            const struct record *record) {
    const struct shard *shard = route->shard;
    struct tag_name name;
    for (struct bytes tags = record->tags; shard->outbox.tags && tags.size;)
        if (blocks(shard, TARGET_TAG, tierce__tag_name(&name, tags_next(&tags))))
            return true;
    for (int64_t parts = 1; shard->outbox.tags && parts <= prefix_count(space); parts++)
        if (blocks(shard, TARGET_TAG,
                   tierce__key_prefix_name(
                       &name, key_prefix(space, key_name(shard->core, record->key), parts))))
            return true;
    return shard->outbox.tags && record->families;
}

static const struct intent *oldest_intent(const struct item *item) {
    return item->dispatch ? &item->dispatch->intent : &item->next;
}

bool tierce__outbox_holds(const struct shard *shard, uint64_t number) {
    LIST_EACH (struct item, item, &shard->outbox.by_age, by_age) {
        if (item->born > number)
            break;
        if (oldest_intent(item)->number <= number ||
            (!intent_is_empty(&item->next) && item->next.number <= number))
            return true;
    }
    return false;
}

int64_t tierce__outbox_age(const struct shard *shard) {
    const struct list *all = &shard->outbox.by_age;
    return list_empty(all) ? 0
                           : core_now(shard->core) - oldest_intent(item_by_age(all->next))->since;
}

void tierce__outbox_init(struct shard *shard) {
    struct outbox *outbox = &shard->outbox;
    list_init(&outbox->by_age);
    list_init(&outbox->ready);
    list_init(&outbox->delayed);
    list_init(&outbox->sent);
    outbox->retry.fire = on_retry;
    outbox->items.tally = &shard->core->held_bytes;
}

size_t tierce__outbox_free(struct shard *shard) {
    size_t count = shard->outbox.items.count;
    LIST_EACH (struct item, item, &shard->outbox.by_age, by_age) {
        if (item->next.set)
            tierce__pending_set_free(item->next.set);
        drop(item);
    }
    tierce__timer_stop(&shard->outbox.retry);
    tierce__map_free(&shard->outbox.items, NULL);
    return count;
}
