/* Users' calls. Each has a thread of its own, as a small state machine. */
#include "world.h"

struct operation {
    union {
        struct call call;
        struct read read;
        union write_call write;
        struct ring_change change;
    };
    struct mailbox mailbox;
    struct list place;
    struct node *node;
    struct row *row;
    struct event event;
    tierce_value value;
    struct work *parent;
    struct answer *answer;
    struct spare *carried; /* its thread reads this connection */
    struct timer give_back, cancel;
    bool loading; /* or runs a loader */
    call_done *done;
    void *subject;
};

static void take_value(struct node *node, const struct row *row, struct event *event,
                       const tierce_value *value) {
    if (event->result != TIERCE_OK && event->result != TIERCE_ABSENT)
        return;
    event->source = (int)value->source;
    event->stale = value->stale;
    event->ttl_ms = value->ttl_ms;
    if (event->result == TIERCE_OK && value->source != TIERCE_SOURCE_FALLBACK &&
        (event->version = row_version_in(row, (struct bytes){value->data, value->size})) < 0)
        complain(node->world, "node %d gave %s the value of another key", node->number, row->name);
}

static void conclude(struct node *node, struct event *event, struct answer *answer) {
    event->node = node->number;
    event->end = instant(node->world);
    record(node->world, event);
    if (answer)
        *answer = (struct answer){true, event->result, *event, event->ttl_ms};
}

static void finish(struct operation *operation, int result) {
    struct event *event = &operation->event;
    event->result = result;
    if (result == TIERCE_ECANCELED)
        event->timeout_ms = (int)((now(operation->node->world) - event->begin) / MILLISECOND + 1);
    if (event->kind == EVENT_READ && !operation->done) {
        tierce__read_finish(&operation->read);
        take_value(operation->node, operation->row, event, &operation->value);
    }
    if (result < 0)
        TRACE(operation->node->world, "node %d: %s", operation->node->number,
              operation->call.error);
    if (operation->done)
        operation->done(operation->node, result, &operation->value, operation->subject);
    else
        conclude(operation->node, event, operation->answer);
    list_remove(&operation->place);
    tierce__timer_stop(&operation->give_back);
    tierce__timer_stop(&operation->cancel);
    tierce_value_free(&operation->value);
    free(operation);
}

/* The loop of a blocking call, up to where its thread would sleep. Inside a step. */
void call_resume(struct operation *operation) {
    struct node *node = operation->node;
    struct world *world = node->world;
    struct call *call = &operation->call;
    operation->loading = false;
    tierce__core_settle(node->core);
    if (operation->mailbox.borrowed) {
        operation->carried = operation->mailbox.borrowed;
        operation->mailbox.borrowed = NULL;
        network_send(node, &operation->carried->link);
        tierce__timer_set(&world->timers, &operation->give_back,
                          now(world) + node->core->hub.timeout);
    } else if (!call->ended) {
        operation->mailbox.asleep = true;
    } else if (call->result == TIERCE_LOAD && operation->read.role != ROLE_FETCH) {
        list_remove(&call->node);
        operation->loading = operation->event.lent = true;
        work_start(node, operation->read.job, operation);
    } else {
        struct work *parent = operation->parent;
        struct row *synced = operation->event.kind == EVENT_SYNC ? operation->row : NULL;
        if (operation->event.kind == EVENT_READ && operation->read.job &&
            operation->read.role == ROLE_FETCH)
            work_start(node, operation->read.job, NULL);
        finish(operation, call->result);
        if (synced && node_takes_calls(node))
            call_read(node, synced, (struct read_plan){0});
        if (parent)
            work_resume(parent);
    }
}

static void give_back(struct operation *operation) {
    tierce__timer_stop(&operation->give_back);
    tierce__server_give_back(operation->carried);
    operation->carried = NULL;
    call_resume(operation);
}

static void on_give_back(struct timer *timer) {
    struct operation *operation = CONTAINER_OF(timer, struct operation, give_back);
    struct node *node = operation->node;
    if (node_defers(node, timer))
        return;
    node_enter(node);
    give_back(operation);
    node_leave(node);
}

static void on_cancel(struct timer *timer) {
    struct operation *operation = CONTAINER_OF(timer, struct operation, cancel);
    struct node *node = operation->node;
    if (node_defers(node, timer))
        return;
    node_enter(node);
    tierce__cancel(&operation->call);
    node_leave(node);
}

void calls_wake(struct node *node) {
    struct core *core = node->core;
    for (struct list *at = node->operations.next, *next; at != &node->operations; at = next) {
        struct operation *operation = CONTAINER_OF(at, struct operation, place);
        next = at->next;
        if (operation->carried && (operation->carried->link.state != LINK_READY ||
                                   list_empty(&operation->carried->link.expected)))
            give_back(operation);
    }
    while (core->woken) {
        struct mailbox *mailbox = core_take_woken(core);
        call_resume(CONTAINER_OF(mailbox, struct operation, mailbox));
    }
}

/* Whatever the core now says to them, nobody hears. */
void calls_abandon(struct node *node) {
    node->core->woken = NULL;
    for (struct list *at; (at = list_pop(&node->operations));) {
        struct operation *operation = CONTAINER_OF(at, struct operation, place);
        operation->mailbox.asleep = false;
        int result =
            operation->call.ended && operation->done ? operation->call.result : TIERCE_ECLOSED;
        tierce__cancel(&operation->call);
        operation->event.lent = true; /* which has no deadline */
        strcpy(operation->call.error, "the process ended");
        finish(operation, result);
    }
}

static struct operation *begin(struct node *node, struct event event) {
    struct operation *operation = must(malloc(sizeof *operation));
    *operation = (struct operation){
        .node = node, .event = event, .give_back.fire = on_give_back, .cancel.fire = on_cancel};
    list_init(&operation->mailbox.ended);
    call_init(&operation->call, offsetof(struct operation, mailbox), &operation->mailbox);
    list_append(&node->operations, &operation->place);
    node_enter(node);
    return operation;
}

/* ---- Reads ---- */

static bool hit(struct node *node, const struct row *row, struct event *event,
                const struct read_plan *plan) {
    if ((event->result = try_hit(node, row, plan->role, &node->value)) == TIERCE_MISS)
        return false;
    take_value(node, row, event, &node->value);
    conclude(node, event, plan->answer);
    return true;
}

void call_read(struct node *node, struct row *row, struct read_plan plan) {
    struct world *world = node->world;
    tierce_space *space = node->spaces[row->space];
    struct key key = space_key(space, bytes_of(row->id));
    world->operations++;
    node_report_progress(node);
    struct event event = {.kind = EVENT_READ,
                          .begin = instant(world),
                          .name = row->name,
                          .timeout_ms = plan.timeout_ms,
                          .nested = plan.parent};
    if (hit(node, row, &event, &plan)) {
        if (plan.parent)
            work_resume(plan.parent);
        return;
    }
    TRACE(world, "node %d begins to read %s, in role %d", node->number, row->name, plan.role);
    struct operation *operation = begin(node, event);
    struct read *read = &operation->read;
    read->role = plan.role;
    operation->row = row;
    operation->parent = plan.parent;
    operation->answer = plan.answer;
    read->space = space;
    read->key = key;
    read->value = &operation->value;
    read->parent = plan.parent ? work_job(plan.parent) : NULL;
    read->may_borrow = plan.borrows;
    read->impatient = plan.impatient;
    read->refreshes = plan.refreshes;
    if (plan.cancel_after)
        tierce__timer_set(&world->timers, &operation->cancel, now(world) + plan.cancel_after);
    tierce__read(read, from_ms(plan.timeout_ms));
    call_resume(operation);
    node_leave(node);
}

/* ---- Writes ---- */

static void start_write(struct node *node, union write_call *call, struct write_order order) {
    if (tierce__write_check(&order) < 0)
        abort();
    tierce__write(call, node->core, &order);
}

static void start_key_write(struct node *node, union write_call *call,
                            const struct write_plan *plan) {
    struct write_order order = {.kind = WRITE_KEY,
                                .space = node->spaces[plan->row->space],
                                .name = bytes_of(plan->row->id)};
    const char *tags[TAGS];
    tierce_set_options options = {.size = sizeof options,
                                  .version = plan->versioned ? (uint64_t)plan->version : 0,
                                  .tags = tags};
    if (plan->kind == EVENT_SET) {
        for (int tag = 0; tag < TAGS; tag++)
            if (plan->row->versions.at[plan->version - 1].tags >> tag & 1)
                tags[options.tag_count++] = tag_name(tag);
        order.kind = WRITE_SET;
        order.value = row_value(node->world, plan->row, plan->version);
        order.options = &options;
    }
    start_write(node, call, order);
}

static struct write_order clear_of(const struct node *node, const char *name) {
    for (int i = 0; i < node->world->plan.space_count; i++)
        if (!strcmp(node->spaces[i]->name, name))
            return (struct write_order){.kind = WRITE_SPACE, .space = node->spaces[i]};
    return (struct write_order){.kind = WRITE_MODULE, .name = bytes_of(name)};
}

void call_write(struct node *node, struct write_plan plan) {
    struct world *world = node->world;
    const char *name = plan.row ? plan.row->name : plan.name;
    world->operations++;
    TRACE(world, "node %d begins to write %s", node->number, name ? name : "out its outbox");
    struct operation *operation = begin(node, (struct event){.kind = plan.kind,
                                                             .begin = instant(world),
                                                             .name = name,
                                                             .version = plan.version,
                                                             .versioned = plan.versioned});
    union write_call *call = &operation->write;
    operation->answer = plan.answer;
    operation->event.at_once = name; /* as an async call promises, and the same code serves both */
    if (plan.row)
        start_key_write(node, call, &plan);
    else if (!name)
        start_write(node, call, (struct write_order){.kind = WRITE_FLUSH, .timeout_ms = 1000});
    else if (plan.kind == EVENT_TAG)
        start_write(node, call, (struct write_order){.kind = WRITE_TAG, .name = bytes_of(name)});
    else
        start_write(node, call, clear_of(node, name));
    call_resume(operation);
    node_leave(node);
}

void call_peek_for(struct node *node, tierce_space *space, struct bytes id, call_done *done,
                   void *subject) {
    struct operation *operation = begin(node, (struct event){.kind = EVENT_READ});
    operation->done = done;
    operation->subject = subject;
    operation->read.role = ROLE_PEEK;
    operation->read.space = space;
    operation->read.key = space_key(space, id);
    operation->read.value = &operation->value;
    tierce__read(&operation->read, 0);
    call_resume(operation);
    node_leave(node);
}

void call_write_for(struct node *node, struct write_order order, bool wants_value, call_done *done,
                    void *subject) {
    struct operation *operation = begin(node, (struct event){.kind = EVENT_SET});
    operation->done = done;
    operation->subject = subject;
    order.result = wants_value ? &operation->value : NULL;
    start_write(node, &operation->write, order);
    call_resume(operation);
    node_leave(node);
}

void call_sync(struct node *node, struct row *row) {
    TRACE(node->world, "node %d begins to sync", node->number);
    struct operation *operation =
        begin(node, (struct event){.kind = EVENT_SYNC, .begin = instant(node->world)});
    operation->row = row;
    start_write(node, &operation->write, (struct write_order){.kind = WRITE_SYNC});
    call_resume(operation);
    node_leave(node);
}

/* To the oracle it is a fault, for as long as it takes. */
void call_change_ring(struct node *node, int shard, bool adds, struct answer *answer) {
    struct world *world = node->world;
    const char *url = shard_url(world, shard);
    TRACE(world, "node %d %s %s", node->number, adds ? "adds" : "removes", url);
    struct operation *operation = begin(
        node, (struct event){.kind = EVENT_FAULT, .fault = FAULT_SPLIT, .begin = instant(world)});
    operation->answer = answer;
    *(adds ? &operation->change.added : &operation->change.removed) = url;
    tierce__change_ring(&operation->change, node->core);
    call_resume(operation);
    node_leave(node);
}
