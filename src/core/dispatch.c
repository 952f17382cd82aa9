/* Sending the outbox: each item's record is changed first, and then the log is told. */
#include <stdio.h>
#include <stdlib.h>

#include "core/backlog.h"
#include "core/debts.h"
#include "core/freshness.h"
#include "core/marks.h"
#include "core/outbox.h"
#include "core/write.h"

enum { MOST_DISPATCHED = 512, MOST_BATCH_BYTES = 16 * 1024 };
#define JOURNAL_TIME (60 * SECOND)

static struct dispatch *dispatch_at(struct list *node) {
    return CONTAINER_OF(node, struct dispatch, node);
}

static struct invalidation invalidation_of(const struct dispatch *dispatch) {
    return (struct invalidation){.target = dispatch->item->target,
                                 .again = !dispatch->intent.first && !dispatch->intent.setting,
                                 .name = item_name(dispatch->item)};
}

static void close_dispatch(struct dispatch *dispatch) {
    struct item *item = dispatch->item;
    struct intent *intent = &dispatch->intent;
    struct core *core = item->shard->core;
    list_remove(&dispatch->node);
    item->shard->outbox.dispatches--;
    item->shard->outbox.settings_sent -= intent->setting != NULL;
    if (dispatch->failed) {
        tierce__item_failed(item, intent);
    } else {
        if (intent->setting)
            tierce__setting_free(core, intent->setting);
        tierce__item_done(item, intent);
    }
    free(dispatch->record.data);
    core_release(core, dispatch);
}

static void note_reply(struct dispatch *dispatch, bool failed) {
    dispatch->failed |= failed;
    if (--dispatch->open || dispatch->appending)
        return;
    if (dispatch->failed)
        close_dispatch(dispatch);
    else
        shard_wants_sync(dispatch->item->shard);
}

static void on_deletion(struct request *request, const redisReply *reply) {
    note_reply(CONTAINER_OF(request, struct dispatch, deletion), reply_failed(reply));
}

static void explain_refusal(struct call *call, const redisReply *refusal) {
    struct bytes why = {refusal->str, refusal->len};
    snprintf(call->error, sizeof call->error, "%s: %.*s",
             memmem(why.data, why.size, "OOM", 3) ? "Redis is full" : "Redis refused it",
             (int)why.size, why.data);
    make_one_line(call->error);
}

static void on_change(struct request *request, const redisReply *reply) {
    struct dispatch *dispatch = CONTAINER_OF(request, struct dispatch, change);
    struct setting *setting = dispatch->intent.setting;
    int64_t outcome = reply_number(reply);
    if (setting && !reply)
        dispatch->item->not_before = setting->deadline + 2 * MILLISECOND;
    if (setting && outcome == 0) {
        dispatch->overtaken = true;
        if (setting->call)
            setting->call->result = TIERCE_OVERTAKEN;
    }
    if (setting && setting->call && outcome < 0 && reply && reply->str)
        explain_refusal(setting->call, reply);
    note_reply(dispatch, outcome < 0);
}

static void submit(struct dispatch *dispatch, const struct route *route, struct request *request) {
    request->key = dispatch->key;
    request->slot = route->slot;
    if (tierce__server_submit(route->server, request))
        dispatch->open++;
    else
        dispatch->failed = true;
}

/* False if the value can no longer be written, or was voided while it waited. */
static bool prepare_set(struct dispatch *dispatch, const struct route *route) {
    struct setting *setting = dispatch->intent.setting;
    tierce_space *space = dispatch->item->space;
    struct core *core = space->core;
    struct record record = tierce__record_now(route, space->schema);
    record.kind = RECORD_WRITTEN;
    record.version = setting->version;
    record.life_ms = setting->ttl_ms;
    record.exact_life = setting->exact_life;
    record.end = server_earliest_ms(route->server) + record.life_ms;
    record.tags = (struct bytes){setting->tags.data, setting->tags.size};
    record.value = (struct bytes){setting->value, setting->size};
    uint16_t slots[MOST_TAG_MARKS];
    struct copy copy = tierce__record_copy(route, space, &record, slots);
    copy.terms.generation = setting->generation;
    if (core_now(core) >= setting->deadline || tierce__copy_is_void(space, &copy))
        return false;
    setting->generation = core->generation;
    tierce__record_write(&dispatch->record, dispatch->key, &record);

    char *end = dispatch->deadline + sizeof dispatch->deadline;
    const char *deadline = decimal_before(
        end, (uint64_t)((setting->deadline + route->server->least_offset) / MILLISECOND));
    dispatch->change.operation = "set";
    dispatch->change.check = (struct bytes){deadline, (size_t)(end - deadline)};
    dispatch->change.record = (struct bytes){dispatch->record.data, dispatch->record.size};
    dispatch->change.lifetime_ms = tierce__keep_ms(space, &record);
    return !dispatch->record.failed;
}

static void change_record(struct dispatch *dispatch, const struct route *route) {
    struct intent *intent = &dispatch->intent;
    dispatch->deletion = (struct request){.done = on_deletion, .class = REQUEST_DELETE};
    dispatch->change =
        (struct request){.done = on_change, .class = REQUEST_CHANGE, .operation = "again"};
    if (intent->setting && !prepare_set(dispatch, route))
        tierce__intent_unset(dispatch->item, intent);
    route->shard->outbox.settings_sent += intent->setting != NULL;
    /* One step, so that no reader finds the key empty between an invalidation and its `set`. */
    if (intent->setting && (intent->first || intent->again))
        dispatch->change.operation = "replace";
    submit(dispatch, route,
           intent->first && !intent->setting ? &dispatch->deletion : &dispatch->change);
}

static void send_item(struct item *item) {
    struct shard *shard = item->shard;
    struct core *core = shard->core;
    struct dispatch *dispatch =
        core_allocate(core, sizeof *dispatch + core->namespace_size + item->name_size);
    if (!dispatch) {
        tierce__item_delay(item);
        return;
    }
    *dispatch = (struct dispatch){.item = item, .intent = item->next};
    dispatch->key = key_of_name(dispatch->text, core, item_name(item));
    struct route route = {.shard = shard,
                          .slot = deployment_slot(&shard->deployment, dispatch->key)};
    route.server = deployment_server(&shard->deployment, route.slot);
    if (item->target == TARGET_KEY &&
        (!route.server || !route.server->verified_at || core_now(core) < item->not_before)) {
        if (core_now(core) >= item->not_before)
            shard->outbox.stranded_at = core_now(core);
        core_release(core, dispatch);
        tierce__item_delay(item);
        return;
    }
    list_take(&dispatch->intent.tickets, &item->next.tickets);
    item->next.setting = NULL;
    item->next.again_at = 0;
    if (dispatch->intent.again_at <= core_now(core)) /* this one is as good as a second */
        dispatch->intent.again_at = 0;
    item->next.first = item->next.again = item->stands_for_keys = false;
    item->dispatch = dispatch;
    list_append(&shard->outbox.sent, &dispatch->node);
    shard->outbox.dispatches++;
    if (item->target == TARGET_KEY)
        change_record(dispatch, &route);
    if (dispatch->failed && !dispatch->open)
        close_dispatch(dispatch);
}

static bool has_room_to_dispatch(const struct shard *shard) {
    const struct core *core = shard->core;
    return shard->outbox.dispatches * sizeof(struct dispatch) <= core->share / core->ring->count;
}

void tierce__dispatch_all(struct shard *shard, struct buffer *batch) {
    struct outbox *outbox = &shard->outbox;
    for (size_t count = 0, bytes = 0; count < MOST_DISPATCHED && has_room_to_dispatch(shard) &&
                                      bytes < MOST_BATCH_BYTES && !list_empty(&outbox->ready);
         count++) {
        struct item *item = CONTAINER_OF(list_pop(&outbox->ready), struct item, place);
        bytes += item->name_size;
        send_item(item);
    }
    /* One connection keeps the order by itself. Across shards the append waits. */
    bool in_order = !deployment_is_sharded(&shard->deployment);
    for (struct list *node = outbox->sent.next; node != &outbox->sent; node = node->next) {
        struct dispatch *dispatch = dispatch_at(node);
        if (dispatch->failed || (dispatch->open && !in_order))
            continue;
        struct invalidation invalidation = invalidation_of(dispatch);
        tierce__batch_add(batch, &invalidation);
        dispatch->appending = true;
        if (dispatch->intent.again_at)
            tierce__debts_incur(shard, dispatch->item->space, tierce__item_scope(dispatch->item),
                                dispatch->intent.again_at);
    }
    if (!list_empty(&outbox->ready))
        shard_wants_sync(shard);
}

static void keep_value(struct dispatch *dispatch) {
    const struct item *item = dispatch->item;
    tierce_space *space = item->space;
    struct route route = {.shard = item->shard, .server = dispatch->change.server};
    struct record record;
    uint16_t slots[MOST_TAG_MARKS];
    if (dispatch->overtaken || !intent_is_empty(&item->next) ||
        !tierce__record_read(&record, dispatch->key, dispatch->change.record))
        return;
    struct copy copy = tierce__record_copy(&route, space, &record, slots);
    copy.terms.generation = dispatch->intent.setting->generation;
    struct key key = space_key(space, bytes_after(dispatch->key, space->prefix_size));
    tierce__store_put(space->core->store, &key, &copy);
}

static void keep_in_journal(struct shard *shard, const struct invalidation *invalidation) {
    struct core *core = shard->core;
    struct invalidation oldest;
    while (shard->journal.bytes > core->share / 4 ||
           tierce__backlog_peek(&shard->journal, &oldest) <= core_now(core))
        tierce__backlog_pop(core, &shard->journal);
    tierce__backlog_push(core, &shard->journal, core_now(core) + JOURNAL_TIME, invalidation);
}

static void finish(struct dispatch *dispatch, uint64_t position) {
    struct shard *shard = dispatch->item->shard;
    struct invalidation invalidation = invalidation_of(dispatch);
    /* A node skips its own log entries, and this stands in for them. */
    tierce__apply_here(shard->core, &invalidation);
    if (invalidation.target != TARGET_KEY)
        tierce__mark_shard(shard, &invalidation, position);
    else if (shard->deployment.slots)
        keep_in_journal(shard, &invalidation);
    if (dispatch->intent.setting)
        keep_value(dispatch);
}

void tierce__dispatches_appended(struct shard *shard, uint64_t position) {
    struct list *sent = &shard->outbox.sent;
    for (struct list *node = sent->next, *next; node != sent; node = next) {
        struct dispatch *dispatch = dispatch_at(node);
        next = node->next;
        if (!dispatch->appending)
            continue;
        dispatch->appending = false;
        dispatch->failed |= !position;
        if (dispatch->open)
            continue; /* its change was sent again, after the append, so it needs another */
        if (!dispatch->failed)
            finish(dispatch, position);
        close_dispatch(dispatch);
    }
}

void tierce__dispatches_append_again(struct shard *shard) {
    struct list *sent = &shard->outbox.sent;
    for (struct list *node = sent->next, *next; node != sent; node = next) {
        struct dispatch *dispatch = dispatch_at(node);
        next = node->next;
        dispatch->appending = false;
        if (dispatch->failed && !dispatch->open)
            close_dispatch(dispatch);
    }
    shard_wants_sync(shard);
}

void tierce__dispatches_restart(struct shard *shard) {
    struct list *sent = &shard->outbox.sent;
    for (struct list *node = sent->next, *next; node != sent; node = next) {
        struct dispatch *dispatch = dispatch_at(node);
        next = node->next;
        dispatch->failed = true;
        if (!dispatch->open && !dispatch->appending)
            close_dispatch(dispatch);
    }
}
