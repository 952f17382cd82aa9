/* Sending the outbox: each item's record is changed first, and then the log is told. */
#include <stdio.h>

#include "core/log/private.h"

enum { MOST_DISPATCHED = 512, MOST_BATCH_BYTES = 16 * 1024 };
#define JOURNAL_TIME (60 * SECOND)

static struct invalidation invalidation_of(const struct dispatch *dispatch) {
    return (struct invalidation){.target = dispatch->item->target,
                                 .again = !dispatch->intent.first && !dispatch->intent.set &&
                                          !dispatch->intent.swapped_on,
                                 .name = item_name(dispatch->item)};
}

static void close_dispatch(struct dispatch *dispatch) {
    struct item *item = dispatch->item;
    struct intent *intent = &dispatch->intent;
    struct core *core = item->shard->core;
    assert(!dispatch->changing && !dispatch->appending);
    list_remove(&dispatch->node);
    item->shard->outbox.dispatches--;
    item->shard->outbox.sets_sent -= intent->set != NULL;
    if (dispatch->failed) {
        tierce__item_failed(item, intent);
    } else {
        if (intent->set)
            tierce__pending_set_free(intent->set);
        tierce__item_done(item, intent);
    }
    free(dispatch->record.data);
    core_release(core, dispatch);
}

static void explain_refusal(struct call *call, const redisReply *refusal) {
    struct bytes why = {refusal->str, refusal->len};
    snprintf(call->error, sizeof call->error, "%s: %.*s",
             memmem(why.data, why.size, "OOM", 3) ? "Redis is full" : "Redis refused it",
             (int)why.size, why.data);
    make_one_line(call->error);
}

static void on_change(struct request *request, const redisReply *reply) {
    struct dispatch *dispatch = CONTAINER_OF(request, struct dispatch, request);
    struct pending_set *set = dispatch->intent.set;
    int64_t outcome = reply_number(reply);
    if (set && !reply)
        dispatch->item->not_before = set->deadline + 2 * MILLISECOND;
    dispatch->overtaken |= set && outcome == 0;
    if (set && set->write && outcome == 0)
        set->write->call.result = TIERCE_OVERTAKEN;
    if (set && set->write && outcome < 0 && reply && reply->str)
        explain_refusal(&set->write->call, reply);
    dispatch->failed |= outcome < 0;
    dispatch->changing = false;
    if (dispatch->appending)
        return;
    if (dispatch->failed)
        close_dispatch(dispatch);
    else
        shard_needs_poll(dispatch->item->shard);
}

/* False if the value can no longer be written, or was voided while it waited. */
static bool prepare_set(struct dispatch *dispatch, const struct route *route) {
    struct pending_set *set = dispatch->intent.set;
    tierce_space *space = dispatch->item->space;
    struct core *core = space->core;
    struct record record = tierce__record_now(route, space->schema);
    record.kind = RECORD_WRITTEN;
    record.version = set->version;
    record.life_ms = set->ttl_ms;
    record.exact_life = set->exact_life;
    record.end = server_earliest_ms(route->server) + record.life_ms;
    record.tags = (struct bytes){set->tags.data, set->tags.size};
    record.value = (struct bytes){set->value, set->size};
    record.key = dispatch->key;
    struct tag_ref refs[MOST_TAG_MARKS];
    struct copy copy = tierce__record_copy(route, space, &record, refs);
    copy.terms.generation = set->generation;
    if (core_now(core) >= set->deadline || tierce__copy_is_void(space, &copy))
        return false;
    set->generation = core->generation;
    tierce__record_write(&dispatch->record, dispatch->key, &record);

    char *end = dispatch->deadline + sizeof dispatch->deadline;
    const char *deadline = decimal_before(
        end, (uint64_t)((set->deadline + route->server->least_offset) / MILLISECOND));
    /* One step, so that no reader finds the key empty between an invalidation and its `set`. */
    bool replaces = !set->version || dispatch->intent.first || dispatch->intent.again;
    dispatch->request.operation = replaces ? "replace" : "set";
    dispatch->request.check = (struct bytes){deadline, (size_t)(end - deadline)};
    dispatch->request.record = (struct bytes){dispatch->record.data, dispatch->record.size};
    dispatch->request.lifetime_ms = tierce__keep_ms(space, &record);
    return !dispatch->record.failed;
}

static void change_record(struct dispatch *dispatch, const struct route *route) {
    struct intent *intent = &dispatch->intent;
    struct request *request = &dispatch->request;
    dispatch->overtaken = intent->swapped_on; /* the swap may come after a `set` */
    intent->first |= intent->swapped_on && intent->swapped_on != server_lineage(route->server);
    if (!intent->first && !intent->again && !intent->set)
        return;
    *request = (struct request){.done = on_change, .key = dispatch->key, .slot = route->slot};
    if (intent->set && !prepare_set(dispatch, route))
        tierce__intent_unset(dispatch->item, intent);
    route->shard->outbox.sets_sent += intent->set != NULL;
    request->class = intent->set ? REQUEST_CHANGE : intent->first ? REQUEST_DELETE : REQUEST_AGAIN;
    dispatch->changing = tierce__server_submit(route->server, request);
    dispatch->failed = !dispatch->changing;
}

static void send_item(struct item *item) {
    struct shard *shard = item->shard;
    struct core *core = shard->core;
    char text[KEY_SIZE];
    struct bytes key = key_of_name(text, core, item_name(item));
    struct route route = tierce__route_in(shard, key);
    bool is_stranded = item->target == TARGET_KEY && (!route.server || !route.server->verified_at);
    if (is_stranded)
        shard->outbox.stranded_at = core_now(core);
    struct dispatch *dispatch = is_stranded || core_now(core) < item->not_before
                                    ? NULL
                                    : core_allocate(core, sizeof *dispatch + key.size);
    if (!dispatch) {
        tierce__item_delay(item);
        return;
    }
    dispatch->item = item;
    dispatch->intent = item->next;
    dispatch->key = (struct bytes){memcpy(dispatch->text, key.data, key.size), key.size};
    list_take(&dispatch->intent.tickets, &item->next.tickets);
    if (dispatch->intent.again_at <= core_now(core)) /* this one is as good as a second */
        dispatch->intent.again_at = 0;
    item->next = (struct intent){0};
    list_init(&item->next.tickets);
    item->stands_for_keys = false;
    item->dispatch = dispatch;
    list_append(&shard->outbox.sent, &dispatch->node);
    shard->outbox.dispatches++;
    if (item->target == TARGET_KEY)
        change_record(dispatch, &route);
    if (dispatch->failed)
        close_dispatch(dispatch);
}

static bool has_room_to_dispatch(const struct shard *shard) {
    const struct core *core = shard->core;
    return shard->outbox.dispatches * sizeof(struct dispatch) <=
           core->share / shard->log->ring->count;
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
    LIST_EACH (struct dispatch, dispatch, &outbox->sent, node) {
        if (dispatch->failed || (dispatch->changing && !in_order))
            continue;
        struct invalidation invalidation = invalidation_of(dispatch);
        tierce__batch_add(batch, &invalidation);
        dispatch->appending = true;
        if (dispatch->intent.again_at)
            tierce__debts_incur(dispatch->item, dispatch->intent.again_at);
    }
    if (!list_empty(&outbox->ready))
        shard_needs_poll(shard);
}

static void keep_value(struct dispatch *dispatch) {
    const struct item *item = dispatch->item;
    tierce_space *space = item->space;
    struct route route = {.shard = item->shard, .server = dispatch->request.server};
    struct record record;
    struct tag_ref refs[MOST_TAG_MARKS];
    if (dispatch->overtaken || !intent_is_empty(&item->next) ||
        !tierce__record_read_head(&record, dispatch->key, dispatch->request.record))
        return;
    struct copy copy = tierce__record_copy(&route, space, &record, refs);
    copy.terms.generation = dispatch->intent.set->generation;
    struct key key = space_key(space, id_in_name(space, item_name(item)));
    tierce__store_put(space->core->store, &key, &copy);
}

static void keep_in_journal(struct shard *shard, const struct invalidation *invalidation) {
    struct core *core = shard->core;
    struct invalidation oldest;
    while (shard->journal.bytes > core->share / 4 ||
           tierce__backlog_peek(&shard->journal, &oldest) <= core_now(core))
        tierce__backlog_pop(shard->log, &shard->journal);
    tierce__backlog_push(shard->log, &shard->journal, core_now(core) + JOURNAL_TIME, invalidation);
}

static void finish(struct dispatch *dispatch, uint64_t position) {
    struct shard *shard = dispatch->item->shard;
    struct invalidation invalidation = invalidation_of(dispatch);
    /* A node skips its own log entries, and this stands in for them. */
    shard->log->events->invalidated(shard->core, &invalidation);
    if (invalidation.target != TARGET_KEY)
        tierce__mark_shard(shard, &invalidation, position);
    else if (shard->deployment.slots)
        keep_in_journal(shard, &invalidation);
    if (dispatch->intent.set)
        keep_value(dispatch);
}

void tierce__dispatches_appended(struct shard *shard, uint64_t position) {
    LIST_EACH (struct dispatch, dispatch, &shard->outbox.sent, node) {
        if (!dispatch->appending)
            continue;
        dispatch->appending = false;
        dispatch->failed |= !position;
        if (dispatch->changing)
            continue; /* its change was sent again, after the append, so it needs another */
        if (!dispatch->failed)
            finish(dispatch, position);
        close_dispatch(dispatch);
    }
}

void tierce__dispatches_append_again(struct shard *shard) {
    LIST_EACH (struct dispatch, dispatch, &shard->outbox.sent, node) {
        dispatch->appending = false;
        if (dispatch->failed && !dispatch->changing)
            close_dispatch(dispatch);
    }
    shard_needs_poll(shard);
}

void tierce__dispatches_restart(struct shard *shard) {
    LIST_EACH (struct dispatch, dispatch, &shard->outbox.sent, node) {
        dispatch->failed = true;
        if (!dispatch->changing && !dispatch->appending)
            close_dispatch(dispatch);
    }
}
