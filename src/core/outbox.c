#include "core/outbox.h"

#include <stdlib.h>

#include "core/call.h"
#include "core/marks.h"
#include "core/write.h"

#define RETRY_PAUSE (50 * MILLISECOND)
enum { MOST_COLLAPSED = 32 };

static uint64_t hash_of(const struct shard *shard, enum target target, struct bytes name) {
    return tierce__store_key(shard->core->store, (uint16_t)target, name.data, name.size).hash;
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

void tierce__outbox_wait(struct item *item, struct call *call) {
    struct ticket *ticket =
        call->ticket.call ? core_allocate(call->core, sizeof *ticket) : &call->ticket;
    if (!ticket) {
        call->result = TIERCE_QUEUED;
        return;
    }
    *ticket = (struct ticket){.call = call, .next = call->ticket.next};
    if (ticket != &call->ticket)
        call->ticket.next = ticket;
    list_append(&item->next.tickets, &ticket->node);
    call->tickets_open++;
}

void tierce__write_end(struct call *call, int result) {
    list_remove(&call->ticket.node);
    while (call->ticket.next) {
        struct ticket *ticket = call->ticket.next;
        call->ticket.next = ticket->next;
        list_remove(&ticket->node);
        core_release(call->core, ticket);
    }
    struct setting *setting = call->setting;
    if (setting) {
        setting->call = NULL;
        call->setting = NULL;
        if (result == TIERCE_QUEUED && setting->item->next.setting == setting)
            tierce__intent_unset(setting->item, &setting->item->next);
    }
    if (result == TIERCE_QUEUED && !call->error[0])
        strcpy(call->error, "Redis did not take it within redis_timeout");
    tierce__call_end(call, result);
}

void tierce__setting_free(struct core *core, struct setting *setting) {
    if (setting->call)
        setting->call->setting = NULL;
    if (setting->item)
        core->other_bytes -= sizeof *setting + setting->size;
    free(setting->tags.data);
    free(setting);
}

void tierce__intent_unset(struct item *item, struct intent *intent) {
    if (intent->setting->call)
        intent->setting->call->result = TIERCE_QUEUED;
    tierce__setting_free(item->shard->core, intent->setting);
    intent->setting = NULL;
    intent->first = true;
    intent->again_at =
        tierce__repeat_later(item->shard->core, item->space,
                             &(struct invalidation){.target = TARGET_KEY, .name = item_name(item)});
}

/* ---- Items ---- */

static size_t size_of(size_t name_size) {
    return sizeof(struct item) + name_size;
}

static size_t *bytes_of_space(struct core *core, tierce_space *space) {
    return space ? &space->item_bytes : &core->spaceless_item_bytes;
}

static void enter(struct shard *shard, struct item *item) {
    struct outbox *outbox = &shard->outbox;
    item->shard = shard;
    tierce__map_add(&outbox->items, &item->node, hash_of(shard, item->target, item_name(item)));
    list_append(&outbox->by_age, &item->by_age);
    outbox->modules += item->target == TARGET_MODULE;
    outbox->tags += item->target == TARGET_TAG;
    outbox->bytes += size_of(item->name_size);
    shard->core->item_bytes += size_of(item->name_size);
    *bytes_of_space(shard->core, item->space) += size_of(item->name_size);
}

static void drop(struct item *item) {
    struct core *core = item->shard->core;
    struct outbox *outbox = &item->shard->outbox;
    tierce__map_remove(&outbox->items, &item->node);
    list_remove(&item->by_age);
    list_remove(&item->place);
    outbox->modules -= item->target == TARGET_MODULE;
    outbox->tags -= item->target == TARGET_TAG;
    outbox->bytes -= size_of(item->name_size);
    core->item_bytes -= size_of(item->name_size);
    *bytes_of_space(core, item->space) -= size_of(item->name_size);
    core->stirred = true;
    free(item);
}

static void make_ready(struct item *item) {
    if (!item->dispatch && !list_linked(&item->place))
        list_append(&item->shard->outbox.ready, &item->place);
    shard_wants_sync(item->shard);
}

static struct item *open_item(struct shard *shard, tierce_space *space, enum target target,
                              struct bytes name) {
    struct core *core = shard->core;
    struct item *item = tierce__outbox_find(shard, target, name);
    if (!item) {
        if (!(item = malloc(size_of(name.size))))
            return NULL;
        *item = (struct item){.space = space,
                              .born = core->write_count + 1,
                              .target = target,
                              .name_size = (uint16_t)name.size};
        memcpy(item->name, name.data, name.size);
        list_init(&item->next.tickets);
        enter(shard, item);
    } else if (space && item->space != space) { /* it has been opened since */
        *bytes_of_space(core, item->space) -= size_of(name.size);
        *bytes_of_space(core, item->space = space) += size_of(name.size);
    }
    if (intent_is_empty(&item->next)) {
        item->next.number = ++core->write_count;
        item->next.since = core_now(core);
    }
    make_ready(item);
    return item;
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
    next->again_at = max_i64(next->again_at, older->again_at);
    list_splice(&next->tickets, &older->tickets);
    if (heir->born > next->number) {
        heir->born = 0;
        list_remove(&heir->by_age);
        list_append(heir->shard->outbox.by_age.next, &heir->by_age);
    }
}

static void hand_over(struct item *item, struct item *heir) {
    if (item->next.setting)
        tierce__intent_unset(item, &item->next);
    inherit(heir, &item->next);
    heir->not_before = heir->target == TARGET_KEY ? max_i64(heir->not_before, item->not_before) : 0;
    item->next.first = item->next.again = false;
    if (!item->dispatch)
        drop(item);
}

/* What to clear in place of an invalidation. A key's space may be open only on other nodes, and is
 * then under the first part of its name. */
static struct bytes module_over(const struct shard *shard, const tierce_space *space,
                                const struct invalidation *invalidation) {
    struct bytes name = invalidation->name;
    if (space)
        return space_name(space);
    struct bytes first = bytes_split(&name, ':');
    bool has_room =
        shard->outbox.modules < MOST_COLLAPSED || tierce__outbox_find(shard, TARGET_MODULE, first);
    return invalidation->target == TARGET_KEY && has_room ? first : bytes_of("");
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

struct bytes tierce__item_scope(const struct item *item) {
    struct bytes name = item_name(item);
    if (item->target != TARGET_KEY)
        return item->target == TARGET_MODULE ? name : bytes_of("");
    return item->space ? space_name(item->space) : bytes_split(&name, ':');
}

static bool is_full(struct core *core, tierce_space *space) {
    return !has_fair_room(*bytes_of_space(core, space), core->item_bytes,
                          core->share - core->backlog_bytes);
}

struct item *tierce__outbox_open(struct shard *shard, tierce_space *space, struct bytes name) {
    return is_full(shard->core, space) ? NULL : open_item(shard, space, TARGET_KEY, name);
}

struct item *tierce__outbox_add(struct shard *shard, tierce_space *space,
                                const struct invalidation *invalidation) {
    struct item *item = tierce__outbox_find(shard, invalidation->target, invalidation->name);
    if (!item && shard->outbox.modules)
        item = find_collapsed(shard, module_over(shard, space, invalidation));
    if (!item || !item->stands_for_keys || intent_is_empty(&item->next))
        item = item || !is_full(shard->core, space)
                   ? open_item(shard, space, invalidation->target, invalidation->name)
                   : NULL;
    if (!item && !(item = collapse(shard, module_over(shard, space, invalidation))))
        return NULL;
    if (invalidation->again) {
        item->next.again = true;
        return item;
    }
    item->next.first = true;
    item->next.again_at = max_i64(item->next.again_at, invalidation->again_at);
    if (item->next.setting)
        tierce__setting_free(shard->core, item->next.setting);
    item->next.setting = NULL;
    return item;
}

void tierce__item_done(struct item *item, struct intent *sent) {
    for (struct list *node; (node = list_pop(&sent->tickets));) {
        struct call *call = CONTAINER_OF(node, struct ticket, node)->call;
        if (!--call->tickets_open)
            tierce__write_end(call, call->result);
    }
    item->dispatch = NULL;
    item->delayed = false;
    item->shard->core->stirred = true;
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
        item->target == TARGET_KEY ? shard_of(item->shard->core, item_name(item)) : NULL;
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
    if (sent->setting)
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
    shard_wants_sync(shard);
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
    for (struct list *node = intent->tickets.next; copy && node != &intent->tickets;
         node = node->next)
        tierce__outbox_wait(copy, CONTAINER_OF(node, struct ticket, node)->call);
}

void tierce__outbox_reroute(struct shard *shard, struct shard *const *added, size_t added_count) {
    /* The clear that a full outbox became is on its shard alone, and must outlive that. */
    struct shard *const *heirs = shard->retired ? shard->core->members : added;
    size_t heir_count = shard->retired ? shard->core->ring->count : added_count;
    tierce__dispatches_restart(shard);
    struct list *all = &shard->outbox.by_age;
    for (struct list *node = all->next, *next; node != all; node = next) {
        struct item *item = item_by_age(node);
        next = node->next;
        for (size_t i = 0; item->target != TARGET_KEY && i < heir_count; i++) {
            copy_mark(item, &item->next, heirs[i]);
            if (item->dispatch)
                copy_mark(item, &item->dispatch->intent, heirs[i]);
        }
        /* Until its dispatch is over, the key's new shard must know of it too. */
        struct shard *owner =
            item->target == TARGET_KEY ? shard_of(shard->core, item_name(item)) : shard;
        if (owner != shard && item->dispatch)
            tierce__outbox_add(
                owner, item->space,
                &(struct invalidation){.target = TARGET_KEY, .name = item_name(item)});
        reroute(item);
    }
}

/* ---- Questions ---- */

static bool replaces_record(const struct intent *intent) {
    return intent->first || intent->setting;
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

struct unsent tierce__outbox_unsent(const struct shard *shard, const tierce_space *space,
                                    struct bytes name) {
    struct bytes module = space_name(space);
    for (bool more = shard->outbox.modules; more; more = module_above(&module))
        if (blocks(shard, TARGET_MODULE, module))
            return (struct unsent){.oldest = 1};
    const struct item *item = tierce__outbox_find(shard, TARGET_KEY, name);
    return (struct unsent){oldest_write(item), .lands_soon = item && !item->delayed};
}

bool tierce__outbox_blocks_tags(const struct shard *shard, const struct record *record) {
    struct tag_name name;
    for (struct bytes tags = record->tags; shard->outbox.tags && tags.size;)
        if (blocks(shard, TARGET_TAG, tierce__tag_name(&name, tags_next(&tags))))
            return true;
    return shard->outbox.tags && record->families;
}

static const struct intent *oldest_intent(const struct item *item) {
    return item->dispatch ? &item->dispatch->intent : &item->next;
}

bool tierce__outbox_holds(const struct shard *shard, uint64_t number) {
    const struct list *all = &shard->outbox.by_age;
    for (const struct list *node = all->next; node != all && item_by_age(node)->born <= number;
         node = node->next) {
        const struct item *item = item_by_age(node);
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
    outbox->items.tally = &shard->core->other_bytes;
}

size_t tierce__outbox_free(struct shard *shard) {
    size_t count = shard->outbox.items.count;
    for (struct list *node; (node = list_pop(&shard->outbox.by_age));) {
        struct item *item = item_by_age(node);
        if (item->next.setting)
            tierce__setting_free(shard->core, item->next.setting);
        drop(item);
    }
    tierce__timer_stop(&shard->outbox.retry);
    tierce__map_free(&shard->outbox.items, NULL);
    return count;
}
