/* Changes through Redis. A clear, a tag or a new era voids a record without touching it, so only a
 * node that has read the log can tell whether a key has a value. A key's changes go in rounds:
 *
 *   ask Redis for the record -> read the log to its end -> draft the changes -> swap the record
 *
 * The swap is the next round's question. If another node was faster it gives the record, and the
 * changes are drafted again. Calls that came meanwhile join in, so a busy key takes one round trip
 * for all of them. A swap is never sent twice: if its reply is lost, its calls fail. */
#include "base/integer.h"
#include "core/write/private.h"

enum {
    MOST_KEYS = 1024,  /* that are in a round at once */
    LOSSES_TO_BEAR = 3 /* in a row, before it reserves the record */
};

/* A node far from Redis would lose every race to a near one. So it writes a short lease with this
 * mark into the record, and the others wait. The token is odd, since nothing is handed over. */
#define RESERVATION (UINT64_C(0x52737276) << 32 | 1)
#define RESERVATION_MASK (UINT64_C(0xffffffff) << 32 | 1)

enum question { READ, RESERVE, SWAP, TAKE };

/* The changes of one key. */
struct contest {
    struct map_node node;
    struct list live;
    struct timer timer;
    tierce_space *space;
    struct bytes key;
    /* Its calls, from the oldest: those that the swap stands for, those that began before the
     * question, and the rest. */
    struct list sent, ready, waiting;

    struct request request;
    enum question question;
    bool is_asking, has_answer, is_over;
    const struct shard *asked_shard;
    struct swap swap;
    struct buffer seen, record;
    uint64_t sync, announcement; /* what it waits for before it uses the answer */
    uint64_t reservation;
    unsigned losses;
    char check[INTEGER_SIZE + 1 + RECORD_COMPARED_SIZE];
    char text[];
};

static struct swaps *swaps_of(const struct contest *contest) {
    return &contest->space->core->swaps;
}

static struct bytes bytes_in(const struct buffer *buffer) {
    return buffer->size ? (struct bytes){buffer->data, buffer->size} : bytes_of("");
}

static void put_back(struct list *older, struct list *newer) {
    list_splice(older, newer);
    list_splice(newer, older);
}

/* ---- Failing ---- */

static bool is_plain_delete(const struct change *change) {
    return always_deletes(change) && !change->value;
}

/* A plain delete can do without its answer. */
static void fail_change(struct change *change, int result, const char *why) {
    tierce_space *space = change->space;
    char text[KEY_SIZE];
    struct invalidation invalidation = {
        .target = TARGET_KEY, .name = key_name(space->core, redis_key(text, space, change->id))};
    if (!is_plain_delete(change))
        tierce__call_fail(&change->call, result, "%s, so %s %s %s", why, space->name,
                          tierce__quote(change->id.data, change->id.size).text,
                          result == TIERCE_EUNCERTAIN ? "may or may not have been changed"
                                                      : "was not changed");
    else if (tierce__log_invalidate(space->core, NULL, space, &invalidation))
        tierce__call_fail(&change->call, TIERCE_QUEUED, "%s", why);
    else
        tierce__call_fail(&change->call, TIERCE_ENOMEM,
                          "out of memory: the invalidation holds only on this node");
}

static void fail_all(struct list *calls, int result, const char *why) {
    while (!list_empty(calls))
        fail_change(change_at(calls->next), result, why);
}

static void announce(struct contest *contest) {
    contest->announcement = tierce__log_announce(
        contest->space, key_name(contest->space->core, contest->key), &contest->swap);
    contest->swap.deletes = false; /* one second delete is enough */
}

static void release(struct contest *contest) {
    tierce__buffer_free(&contest->seen);
    tierce__buffer_free(&contest->record);
    core_release(contest->space->core, contest);
}

static void end(struct contest *contest) {
    struct swaps *swaps = swaps_of(contest);
    tierce__map_remove(&swaps->by_key, &contest->node);
    list_remove(&contest->live);
    tierce__timer_stop(&contest->timer);
    contest->space->core->needs_recheck |= !list_empty(&swaps->crowded);
    contest->is_over = true;
    if (!contest->is_asking)
        release(contest);
}

static void give_up(struct contest *contest, int result, const char *why) {
    if (contest->question >= SWAP && contest->swap.may_land_until)
        announce(contest);
    fail_all(&contest->sent, TIERCE_EUNCERTAIN, why);
    fail_all(&contest->ready, result, why);
    fail_all(&contest->waiting, result, why);
    end(contest);
}

static void on_timeout(struct timer *timer) {
    struct contest *contest = CONTAINER_OF(timer, struct contest, timer);
    struct core *core = contest->space->core;
    const struct server *server = contest->request.server;
    if (server && core_now(core) < server_busy_until(server))
        tierce__timer_set(&core->timers, timer, server_busy_until(server));
    else
        give_up(contest, TIERCE_EREDIS, "Redis did not answer within redis_timeout");
}

static void allow_time(struct contest *contest) {
    struct core *core = contest->space->core;
    tierce__timer_set(&core->timers, &contest->timer, core_now(core) + core->hub.timeout);
}

/* ---- Asking ---- */

static void take_answer(struct contest *contest, const redisReply *reply) {
    struct core *core = contest->space->core;
    bool is_swapped = contest->question == SWAP && reply->type == REDIS_REPLY_INTEGER;
    struct buffer record = contest->record;
    tierce__buffer_reset(&contest->seen);
    if (is_swapped) {
        contest->record = contest->seen;
        contest->seen = record;
        contest->losses = 0;
    } else {
        buffer_append(&contest->seen, reply_bytes(reply).data, reply_bytes(reply).size);
    }
    if (contest->question == SWAP && !is_swapped) {
        LIST_EACH (struct change, change, &contest->sent, call.node)
            change->is_sent = false;
        put_back(&contest->sent, &contest->ready);
        contest->losses++;
    }
    contest->has_answer = core->needs_recheck = true;
    if (contest->sync && !contest->request.resends)
        return;
    if (is_swapped || contest->question == TAKE)
        announce(contest);
    struct route route = tierce__route(core, contest->key);
    contest->sync = tierce__route_sync(&route);
}

static void on_reply(struct request *request, const redisReply *reply) {
    static const char *const refusals[] = {"Redis took longer than redis_timeout", "Redis is full",
                                           "Redis refused the write"};
    struct contest *contest = CONTAINER_OF(request, struct contest, request);
    contest->is_asking = false;
    if (contest->is_over) {
        release(contest);
    } else if (!reply && contest->question < SWAP) { /* it can be asked again */
        put_back(&contest->ready, &contest->waiting);
        contest->space->core->needs_recheck = true;
    } else if (reply_failed(reply)) {
        give_up(contest, TIERCE_EREDIS,
                reply ? "Redis refused the request" : "the connection to Redis was lost");
    } else if (reply->type == REDIS_REPLY_INTEGER && reply->integer < 0) {
        contest->swap.may_land_until = 0;
        put_back(&contest->sent, &contest->ready);
        give_up(contest, TIERCE_EREDIS, refusals[min_i64(~reply->integer, 2)]);
    } else {
        contest->swap.may_land_until = 0;
        take_answer(contest, reply);
    }
}

/* A call owes its order to the writes that this node had begun before it. */
static bool may_join(const struct contest *contest, uint64_t unsent) {
    return !list_empty(&contest->waiting) &&
           (!unsent || unsent > change_at(contest->waiting.next)->writes_before);
}

static void move_first(struct list *to, struct list *from) {
    list_append(to, list_pop(from));
}

static void write_check(struct contest *contest, const struct route *route) {
    struct core *core = contest->space->core;
    int64_t deadline = core_now(core) + core->hub.timeout;
    struct bytes seen = bytes_in(&contest->seen);
    struct bytes digits =
        integer_write(contest->check, (deadline + route->server->least_offset) / MILLISECOND);
    size_t compared =
        contest->question == SWAP ? (size_t)min_i64((int64_t)seen.size, RECORD_COMPARED_SIZE) : 0;
    contest->check[INTEGER_SIZE] = ' ';
    memcpy(contest->check + INTEGER_SIZE + 1, seen.data, compared);
    contest->request.check = (struct bytes){digits.data, digits.size + 1 + compared};
    contest->swap.may_land_until = deadline + 2 * MILLISECOND;
    contest->swap.lineage = server_lineage(route->server);
}

/* The request carries `record`. On one connection, the poll that follows it needs no round trip of
 * its own. */
static void ask(struct contest *contest, const struct route *route, enum question question,
                int64_t lifetime_ms) {
    uint64_t unsent = tierce__unsent(route, contest->space, contest->key).oldest;
    while (may_join(contest, unsent))
        move_first(&contest->ready, &contest->waiting);
    contest->question = question;
    contest->request = (struct request){
        .done = on_reply,
        .class = question == READ ? REQUEST_GET : REQUEST_SWAP,
        .key = contest->key,
        .slot = route->slot,
        .operation = question == RESERVE                                        ? "reserve"
                     : question == SWAP                                         ? "swap"
                     : question == TAKE && change_at(contest->sent.next)->value ? "take"
                                                                                : "drop",
        .check = bytes_of(""),
        .record = question == TAKE ? bytes_of("") : bytes_in(&contest->record),
        .lifetime_ms = lifetime_ms};
    if (question >= SWAP)
        write_check(contest, route);
    LIST_EACH (struct change, change, &contest->sent, call.node)
        change->is_sent = true;
    contest->asked_shard = route->shard;
    contest->is_asking = tierce__server_submit(route->server, &contest->request);
    assert(contest->is_asking); /* the route is up */
    contest->has_answer = false;
    contest->sync = contest->announcement = 0;
    allow_time(contest);
    if (!tierce__route_keeps_order(route))
        return;
    contest->sync = tierce__route_sync(route);
    if (question >= SWAP) {
        int64_t may_land_until = contest->swap.may_land_until;
        contest->swap.may_land_until = 0;
        announce(contest);
        contest->swap.may_land_until = may_land_until;
    }
}

static void reserve(struct contest *contest, const struct route *route) {
    struct core *core = contest->space->core;
    int64_t length = min_i64(10 * route->server->link.round_trip, core->hub.timeout);
    contest->reservation = RESERVATION | (random_next(&core->random) & ~RESERVATION_MASK);
    struct record lease =
        tierce__lease_now(route, 0, contest->reservation, length / MILLISECOND + 2);
    tierce__buffer_reset(&contest->record);
    tierce__record_write_lease(&contest->record, &lease);
    if (contest->record.failed)
        give_up(contest, TIERCE_ENOMEM, "there is no memory");
    else
        ask(contest, route, RESERVE, 0);
}

/* ---- Drafting ---- */

/* `record` is zeroed if it cannot be read. */
static struct draft draft_of(const struct contest *contest, const struct route *route,
                             struct record *record, bool is_whole) {
    struct bytes seen = bytes_in(&contest->seen);
    if (!(is_whole ? tierce__record_read : tierce__record_read_head)(record, contest->key, seen))
        *record = (struct record){0};
    return (struct draft){.present = tierce__record_has_value(route, contest->space, record),
                          .written = record->kind == RECORD_WRITTEN,
                          .exact_life = record->exact_life,
                          .life_ms = record->life_ms,
                          .left_ms = tierce__life_left_ms(route, record),
                          .version = record->version,
                          .value = record->value};
}

/* Returns how long Redis is to keep it. */
static int64_t write_record(struct contest *contest, const struct route *route,
                            const struct draft *draft, const struct record *earlier) {
    struct record record = tierce__record_now(route, contest->space->schema);
    int64_t now_ms = server_earliest_ms(route->server);
    record.kind = draft->written ? RECORD_WRITTEN : RECORD_LOADED;
    record.exact_life = draft->exact_life && draft->written;
    record.version = draft->version;
    record.life_ms = draft->life_ms;
    /* A record's birth must go with its stamp, so a lifetime that is kept begins anew, shorter. */
    if (!draft->renewed && !life_is_endless(draft->written, draft->exact_life, draft->life_ms))
        record.life_ms = min_i64(earlier->end - now_ms, earlier->life_ms);
    record.end = now_ms + record.life_ms;
    record.families = draft->tags ? 0 : earlier->families;
    record.tags = draft->tags ? bytes_in(draft->tags) : earlier->tags;
    record.value = draft->value;
    tierce__record_write(&contest->record, contest->key, &record);
    return tierce__keep_ms(contest->space, &record);
}

static void conclude_all(struct list *calls) {
    while (!list_empty(calls))
        tierce__change_conclude(change_at(calls->next));
}

/* False if no change needs a swap, and so all have ended. */
static bool swap_ready(struct contest *contest, const struct route *route) {
    struct record seen;
    char number[LONGEST_FLOAT];
    struct draft draft = draft_of(contest, route, &seen, true);
    draft.number = number;
    if (seen.kind && tierce__has_unsent_tag(route, contest->space, &seen)) {
        ask(contest, route, READ, 0); /* other nodes still count it as a value */
        return true;
    }
    LIST_EACH (struct change, change, &contest->ready, call.node)
        tierce__draft_change(&draft, change);
    if (!draft.changed) {
        conclude_all(&contest->ready);
        return false;
    }
    bool yields = (seen.lease_token & RESERVATION_MASK) == RESERVATION &&
                  seen.lease_token != contest->reservation && tierce__lease_left_ms(route, &seen);
    if (yields || (contest->losses >= LOSSES_TO_BEAR && seen.kind && !seen.lease_token &&
                   contest->question != RESERVE)) {
        reserve(contest, route);
        return true;
    }
    tierce__buffer_reset(&contest->record);
    int64_t lifetime_ms = draft.present ? write_record(contest, route, &draft, &seen) : 0;
    if (contest->record.failed) {
        give_up(contest, TIERCE_ENOMEM, "there is no memory");
        return true;
    }
    contest->swap.deletes = draft.deleted;
    list_splice(&contest->sent, &contest->ready);
    ask(contest, route, SWAP, lifetime_ms);
    return true;
}

/* The record was deleted before it could be judged. */
static void judge_taken(struct contest *contest, const struct route *route) {
    struct record record;
    LIST_EACH (struct change, change, &contest->sent, call.node) {
        struct draft draft = draft_of(contest, route, &record, change->value);
        tierce__draft_change(&draft, change);
    }
    tierce__buffer_reset(&contest->seen);
}

/* True once the answer is used up, and nothing new has been asked. */
static bool use_answer(struct contest *contest, const struct route *route, uint64_t unsent) {
    if (contest->seen.failed) {
        give_up(contest, TIERCE_ENOMEM, "there is no memory");
        return false;
    }
    if (route->shard != contest->asked_shard) { /* the ring has changed */
        contest->asked_shard = route->shard;
        contest->sync = tierce__route_sync(route);
        put_back(&contest->ready, &contest->waiting);
    }
    if ((unsent && unsent <= contest->announcement) ||
        !tierce__route_is_synced(route, contest->sync))
        return false;
    if (contest->question == TAKE)
        judge_taken(contest, route);
    conclude_all(&contest->sent);
    if (!list_empty(&contest->ready) && swap_ready(contest, route))
        return false;
    contest->has_answer = false;
    allow_time(contest);
    return true;
}

static void advance(struct contest *contest) {
    tierce_space *space = contest->space;
    if (space->closed) {
        give_up(contest, TIERCE_ECLOSED, "the space was closed");
        return;
    }
    if (contest->is_asking)
        return;
    struct route route = tierce__route(space->core, contest->key);
    if (route.reach == REACH_DOWN)
        give_up(contest, TIERCE_EREDIS, "Redis is away");
    if (route.reach != REACH_UP || tierce__coverage_is_unknown(space, route.index))
        return;
    if (is_uncovered(space, route.index)) {
        give_up(contest, TIERCE_EREDIS, "no feed vouches for what Redis holds");
        return;
    }
    uint64_t unsent = tierce__unsent(&route, space, contest->key).oldest;
    if (contest->has_answer && !use_answer(contest, &route, unsent))
        return;
    if (list_empty(&contest->waiting)) {
        end(contest);
    } else if (may_join(contest, unsent)) {
        bool deletes = contest->swap.deletes = always_deletes(change_at(contest->waiting.next));
        if (deletes) /* which needs no look at the record first */
            move_first(&contest->sent, &contest->waiting);
        ask(contest, &route, deletes ? TAKE : READ, 0);
    }
}

/* ---- The contests of a cache ---- */

static struct contest *find(const struct swaps *swaps, struct bytes key, uint64_t hash) {
    for (struct map_node *node = map_first(&swaps->by_key, hash); node; node = map_next(node))
        if (bytes_equal(CONTAINER_OF(node, struct contest, node)->key, key))
            return CONTAINER_OF(node, struct contest, node);
    return NULL;
}

static struct contest *open_contest(tierce_space *space, struct bytes key, uint64_t hash) {
    struct contest *contest = core_allocate(space->core, sizeof *contest + key.size);
    if (!contest)
        return NULL;
    contest->space = space;
    contest->key = (struct bytes){memcpy(contest->text, key.data, key.size), key.size};
    contest->timer.fire = on_timeout;
    list_init(&contest->sent);
    list_init(&contest->ready);
    list_init(&contest->waiting);
    tierce__map_add(&swaps_of(contest)->by_key, &contest->node, hash);
    list_append(&swaps_of(contest)->live, &contest->live);
    allow_time(contest);
    return contest;
}

/* False if it must wait for room. */
static bool enter(struct change *change) {
    tierce_space *space = change->space;
    struct core *core = space->core;
    char text[KEY_SIZE];
    struct bytes key = redis_key(text, space, change->id);
    uint64_t hash = hash_bytes(key.data, key.size, core->store_seed);
    struct contest *contest = find(&core->swaps, key, hash);
    bool is_new = !contest;
    size_t count = core->swaps.by_key.count;
    if (is_new && (count == MOST_KEYS || count * (sizeof *contest + key.size) > core->share / 4))
        return false;
    if (is_new && !(contest = open_contest(space, key, hash))) {
        fail_change(change, TIERCE_ENOMEM, "there is no memory");
        return true;
    }
    list_remove(&change->call.node);
    list_append(&contest->waiting, &change->call.node);
    if (is_new)
        advance(contest);
    return true;
}

static void on_deadline(struct timer *timer) {
    struct change *change = CONTAINER_OF(timer, struct change, call.timer);
    fail_change(change, change->is_sent ? TIERCE_EUNCERTAIN : TIERCE_ETIMEDOUT,
                "other writes came first for all of load_timeout");
}

void tierce__swaps_add(struct change *change) {
    struct core *core = change->call.core;
    char text[KEY_SIZE];
    if (!tierce__log_can_reach(core, redis_key(text, change->space, change->id))) {
        fail_change(change, TIERCE_EREDIS, "Redis is away");
        return;
    }
    bool is_first = list_empty(&core->swaps.crowded);
    change->writes_before = tierce__log_write_count(core);
    tierce__call_wait(&change->call, &core->swaps.crowded, change->space->timeout, on_deadline);
    if (is_first)
        enter(change);
}

void tierce__swaps_recheck(struct core *core) {
    struct swaps *swaps = &core->swaps;
    LIST_EACH (struct contest, contest, &swaps->live, live)
        advance(contest);
    while (!list_empty(&swaps->crowded) && enter(change_at(swaps->crowded.next)))
        continue;
}

void tierce__swaps_refuse(struct core *core) {
    LIST_EACH (struct contest, contest, &core->swaps.live, live)
        give_up(contest, TIERCE_ECLOSED, "the cache is closing");
    fail_all(&core->swaps.crowded, TIERCE_ECLOSED, "the cache is closing");
}
