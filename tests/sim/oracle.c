#include "oracle.h"

#include "base/bytes.h"
#include "court.h"

enum { MOST_REPORTED = 10 };

/* Second deletes wait this long for others, to go in one batch. */
#define BATCHING (6 * MILLISECOND)

void court_convict(struct court *court, const char *promise, const char *why,
                   const struct event *event, const struct event *against) {
    if (!court->judgement.violations++)
        court->judgement.first = promise;
    if (!court->report || court->judgement.violations > MOST_REPORTED)
        return;
    fprintf(court->report, "%s: %s\n    ", promise, why);
    event_print(court->report, event);
    if (against) {
        fputs("    ", court->report);
        event_print(court->report, against);
    }
}

/* ---- Faults ---- */

int64_t court_troubled_until(const struct court *court, unsigned kinds, int node, int64_t begin,
                             int64_t end, int64_t lingering) {
    int64_t until = 0;
    const events *faults = &court->all[EVENT_FAULT];
    for (size_t i = 0; i < faults->count && faults->at[i]->begin <= max_i64(end, until); i++) {
        const struct event *fault = faults->at[i];
        int64_t over = max_i64(fault->end, fault->healed) + lingering;
        if (kinds & KIND(fault->fault) && over >= begin &&
            (!node || !fault->node || fault->node == node || SPLITS & KIND(fault->fault)))
            until = max_i64(until, over);
    }
    return until;
}

static bool was_troubled(const struct court *court, int node, int64_t begin, int64_t end) {
    return court_troubled_until(court, TROUBLE, node, begin, end,
                                from_ms(court->limits->recovery_ms));
}

static bool was_in(const struct court *court, enum fault_kind kind, const struct event *event) {
    return court_troubled_until(court, KIND(kind), event->node, event->begin, event->end, 0);
}

/* A mode that ran out during a pause ends a moment after it. */
static bool may_be_cache_only(const struct court *court, const struct event *read) {
    int64_t since = was_in(court, FAULT_PAUSE, read) ? 0 : read->begin;
    return court_troubled_until(court, KIND(FAULT_CACHE_ONLY), read->node, since, read->end, 0);
}

/* True if the servers and every node but the writer were well from the write until then. */
static bool others_were_well(const struct court *court, const struct write *write, int64_t time) {
    const struct event *call = write->call;
    const events *faults = &court->all[EVENT_FAULT];
    int64_t since = call->begin - from_ms(court->limits->recovery_ms);
    for (size_t i = 0; i < faults->count && faults->at[i]->begin <= time; i++) {
        const struct event *fault = faults->at[i];
        if (KIND(fault->fault) & (TROUBLE | KIND(FAULT_CLOCK) | KIND(FAULT_STOP)) &&
            (fault->node != call->node || KIND(fault->fault) & SPLITS) &&
            max_i64(fault->end, fault->healed) >=
                (fault->fault == FAULT_STOP ? write->covers : since))
            return false;
    }
    return true;
}

int64_t court_reached_for(const struct court *court, const struct write *write, int64_t time) {
    int64_t reached = write->reached;
    if (write->taken_over && write->taken_over < reached && others_were_well(court, write, time))
        return write->taken_over;
    const events *faults = &court->all[EVENT_FAULT];
    for (size_t i = 0; i < faults->count; i++) {
        const struct event *fault = faults->at[i];
        if (fault->fault == FAULT_LOST && (!fault->node || fault->node == write->call->node) &&
            write->covers <= fault->end && reached >= fault->begin &&
            time >= max_i64(fault->from, fault->begin))
            reached = max_i64(reached, fault->healed ? fault->healed : NEVER);
    }
    return reached;
}

/* ---- Writes ---- */

/* A node that lives on owes Redis its queued writes soon after its trouble has ended. */
static int64_t owed_by(const struct court *court, int node, int64_t queued) {
    int64_t prompt = from_ms(court->limits->prompt_ms);
    int64_t recovery = from_ms(court->limits->recovery_ms);
    int64_t by =
        max_i64(queued + prompt, court_troubled_until(court, TROUBLE | KIND(FAULT_START), node,
                                                      queued, queued + prompt, recovery));
    bool stopped = court_troubled_until(court, KIND(FAULT_STOP), node, 0, by, 0);
    return court->limits->complete && !stopped ? by : NEVER;
}

/* The first time by which what the node had queued by `queued` has left it, or should have. */
static int64_t emptied_at(const struct court *court, const struct event *call, int64_t queued) {
    int64_t at = owed_by(court, call->node, queued);
    const events *drains = &court->all[EVENT_DRAINED], *flushes = &court->all[EVENT_FLUSH];
    for (size_t i = 0; i < drains->count && drains->at[i]->begin < at; i++)
        if (drains->at[i]->node == call->node && drains->at[i]->begin >= queued)
            at = min_i64(at, drains->at[i]->end);
    for (size_t i = 0; i < flushes->count && flushes->at[i]->begin < at; i++)
        if (flushes->at[i]->node == call->node && flushes->at[i]->result == TIERCE_OK &&
            flushes->at[i]->begin >= call->end)
            at = min_i64(at, flushes->at[i]->end);
    return at;
}

static int64_t second_delete_ms(const struct court *court, const struct event *call) {
    if (call->kind == EVENT_INVALIDATE || call->kind == EVENT_SET)
        return key_of(court, call)->space.second_delete_ms;
    int64_t longest = 0;
    for (size_t i = 0; i < court->history->spaces.count; i++) {
        const struct space_rules *space = &court->history->spaces.at[i];
        if (call->kind == EVENT_CLEAR && space->name == call->name)
            return space->second_delete_ms;
        longest = max_i64(longest, space->second_delete_ms);
    }
    return longest;
}

/* A debt serves the writes of a while, has a grace, and is then found by the next poll. */
static int64_t taken_over_by(const struct court *court, int64_t due, int64_t delay) {
    int64_t poll = min_i64(250 * MILLISECOND, court->max_lag / 4);
    int64_t grace = poll + from_ms(court->limits->redis_timeout_ms);
    return !court->limits->complete || !court->limits->has_redis || due >= NEVER / 2
               ? 0
               : due + max_i64(poll, delay / 4) + grace + poll +
                     8 * from_ms(court->limits->prompt_ms);
}

static void note_write(struct court *court, const struct event *call, writes *list) {
    bool holds = call->result >= 0;
    struct write first = {call, call->begin, holds ? call->end : NEVER, call->end, 0};
    if (call->result != TIERCE_OK)
        first.reached = holds ? emptied_at(court, call, call->end) : NEVER;
    if (call->at_once)
        first.here = call->begin;
    *PUSH(*list) = first;

    int64_t delay = from_ms(second_delete_ms(court, call));
    if (!delay || (call->kind == EVENT_SET && call->result == TIERCE_OK))
        return;
    /* A `set` gets a second delete only as it becomes an invalidation, some time before it
     * leaves the outbox. That one promises nothing, but it explains a load. */
    int64_t due = (call->kind == EVENT_SET ? first.reached : call->end) + delay + BATCHING;
    due = max_i64(due, court_troubled_until(court, KIND(FAULT_PAUSE) | KIND(FAULT_OVERFLOW),
                                            call->node, due, due, 1));
    due = min_i64(due + court->slack, NEVER);
    /* While it is queued its node still reads L2, so it holds there no sooner than in Redis. */
    int64_t reached = holds ? emptied_at(court, call, due) : NEVER;
    *PUSH(*list) = (struct write){call, call->begin + delay, reached, reached,
                                  taken_over_by(court, max_i64(due, first.reached), delay)};
}

bool commit_has_tag(const struct event *commit, const char *tag) {
    struct bytes tags = bytes_of(commit && commit->tags ? commit->tags : "");
    while (tags.size)
        if (bytes_equal(bytes_split(&tags, ','), bytes_of(tag)))
            return true;
    return false;
}

/* One version of a key, as something gave or stored it. */
struct copy {
    const struct event *event;
    const struct key *key;
    const struct event *commit; /* NULL: absent, before the first */
    int64_t version;
    int64_t outdated_at; /* when every loader saw a later one */
};

/* Steps back to the next version that it can be: an absent row names none, so it can be several.
 * Start from version NEVER. */
static bool identify(struct copy *copy, bool absent) {
    const events *commits = &copy->key->commits;
    bool known = absent && copy->version && (!commits->count || commits->at[0]->end);
    int64_t below = copy->version;
    copy->commit = NULL;
    copy->version = 0;
    for (size_t i = 0; i < commits->count && commits->at[i]->begin <= copy->event->end; i++)
        if (commits->at[i]->version < below &&
            (absent ? commits->at[i]->absent : commits->at[i]->version == copy->event->version)) {
            copy->commit = commits->at[i];
            copy->version = copy->commit->version;
            known = true;
        }
    copy->outdated_at = NEVER;
    for (size_t i = 0; i < commits->count; i++)
        if (commits->at[i]->version > copy->version)
            copy->outdated_at = min_i64(copy->outdated_at, commits->at[i]->end);
    return known;
}

static bool may_be_filtered(const struct event *read, const struct key *key) {
    return key->space.filter && read->result == TIERCE_ABSENT && read->source == TIERCE_SOURCE_L1;
}

static bool condemns(const struct court *court, const struct write *write,
                     const struct copy *copy) {
    const struct event *call = write->call;
    if (copy->outdated_at > write->covers || call->kind == EVENT_FAULT ||
        (call->kind == EVENT_TAG && !commit_has_tag(copy->commit, call->name)) ||
        (call->kind == EVENT_CLEAR && !is_under(copy->key->space.name, call->name)))
        return false;
    /* A refusal of the key filter has no tags. */
    if (call->kind == EVENT_TAG && may_be_filtered(copy->event, copy->key))
        return false;
    if (call->kind == EVENT_SET) {
        struct copy before = {.event = &(struct event){.version = call->version, .end = NEVER},
                              .key = copy->key,
                              .version = NEVER};
        /* While a replica lags, the next load may undo a `set`. */
        if (write->covers != call->begin || copy->version >= call->version ||
            !identify(&before, false) || before.commit->end > call->begin)
            return false;
    }
    /* `set` is a blind write: one that is not plainly earlier may bring its value back.
     * A second delete spares whatever it wrote. */
    for (size_t i = 0; i < copy->key->sets.count; i++) {
        const struct event *set = copy->key->sets.at[i];
        int64_t landed_by = set->end;
        if (set->result != TIERCE_OK && set->node != call->node)
            landed_by += from_ms(court->limits->redis_timeout_ms);
        /* Only its deadline, in the server's clock, stops one that is delivered late. */
        if (set->result != TIERCE_OK &&
            court_troubled_until(court, KIND(FAULT_CLOCK), 0, set->begin, copy->event->end,
                                 from_ms(court->limits->recovery_ms)))
            landed_by = NEVER;
        if (set->version == copy->version && set->begin <= copy->event->end &&
            (landed_by >= call->begin || write->covers != call->begin))
            return false;
    }
    return true;
}

/* ---- Reads: P1, P2, P3, P7, P10 and P11 ---- */

/* True if the write deleted the record, on the one server that every node was using. */
static bool deleted(const struct court *court, const struct write *write, int64_t reached,
                    int64_t time) {
    const struct event *call = write->call;
    return (call->kind == EVENT_INVALIDATE || call->kind == EVENT_SET) &&
           !court_troubled_until(court, KIND(FAULT_OVERFLOW), call->node, call->begin, reached,
                                 0) &&
           !court_troubled_until(court, SPLITS, 0, reached, time,
                                 court->max_lag + from_ms(court->limits->recovery_ms));
}

static bool was_informed(const struct court *court, const struct event *read,
                         const struct write *write, int64_t reached) {
    const events *reports = &court->all[EVENT_INFORMED];
    for (size_t i = 0; i < reports->count && reports->at[i]->begin < read->begin; i++) {
        const struct event *report = reports->at[i];
        if (report->node == read->node && report->from < write->covers && report->begin > reached &&
            report->end < read->begin)
            return true;
    }
    return false;
}

/* A deposed primary answers a sync as if nothing had happened. */
static bool had_synced(const struct court *court, const struct event *read,
                       const struct write *write, int64_t reached) {
    const events *syncs = &court->all[EVENT_SYNC];
    for (size_t i = 0; i < syncs->count && syncs->at[i]->begin < read->begin; i++) {
        const struct event *sync = syncs->at[i];
        if (sync->node == read->node && sync->result == TIERCE_OK && sync->begin > reached &&
            sync->end < read->begin &&
            !court_troubled_until(court, SPLITS, 0, write->covers, read->end,
                                  from_ms(court->limits->recovery_ms)))
            return true;
    }
    return false;
}

struct charge {
    const char *promise, *why; /* NULL: none */
    const struct event *write;
};

static struct charge charge_of(const struct court *court, const struct copy *copy,
                               const struct write *write) {
    const struct event *read = copy->event, *call = write->call;
    const struct limits *limits = court->limits;
    int64_t reached = court_reached_for(court, write, read->end);
    int64_t late = read->begin - reached - court->slack;
    if (read->node == call->node && read->begin > write->here)
        return (struct charge){"P1", "a node gave the older value after its own write", call};
    if (!read->stale && had_synced(court, read, write, reached))
        return (struct charge){"P10", "the older value was fresh after a sync", call};
    if (late <= 0)
        return (struct charge){0};
    /* It may have joined a GET that was older than the delete. */
    if (read->source == TIERCE_SOURCE_L2 && late > from_ms(limits->redis_timeout_ms) &&
        deleted(court, write, reached, read->end) &&
        !court_troubled_until(court, KIND(FAULT_PAUSE), read->node, reached, read->end, 0))
        return (struct charge){"P2", "Redis had the older value after the write reached it", call};
    if (!read->stale && late > court->max_lag)
        return (struct charge){"P3", "the older value was fresh after max_lag", call};
    /* After a gap a copy may be served stale, and trouble on any node may cause one. */
    if ((!read->stale || limits->log_holds_all) && limits->prompt_ms &&
        late > from_ms(limits->prompt_ms) &&
        !was_troubled(court, read->stale ? 0 : read->node, write->covers, read->end))
        return (struct charge){"P3", "a healthy node did not learn of a write promptly", call};
    if (was_informed(court, read, write, reached))
        return (struct charge){"P7", "a node gave a value that it knew to be invalidated", call};
    if (late - court->max_lag > from_ms(copy->key->space.stale_ms) &&
        !may_be_cache_only(court, read))
        return (struct charge){"P7", "an unconfirmed value outlasted the stale windows", call};
    return (struct charge){0};
}

/* In a followed space a commit needs no write. A watermark is a time in the server's clock, and is
 * worth as little as any write once Redis has lost data that no node saw. */
static struct charge charge_of_commit(const struct court *court, const struct copy *copy) {
    const struct event *read = copy->event;
    struct write commit = {&(struct event){0}, .covers = copy->outdated_at};
    int64_t since = copy->outdated_at - court->max_lag;
    int64_t late =
        read->begin - court->slack -
        max_i64(copy->outdated_at,
                court_troubled_until(court, KIND(FAULT_LOST), 0, copy->outdated_at, read->end, 0));
    if (read->stale || late <= 0 ||
        court_troubled_until(court, KIND(FAULT_CLOCK), 0, since, read->end, 0))
        return (struct charge){0};
    if (late > court->max_lag)
        return (struct charge){"P11", "the older value was fresh after max_lag", NULL};
    if (had_synced(court, read, &commit, copy->outdated_at))
        return (struct charge){"P11", "the older value was fresh after a sync", NULL};
    return (struct charge){0};
}

static struct charge first_charge(const struct court *court, const struct copy *copy) {
    int64_t begin = copy->event->begin;
    struct charge charge = {0};
    if (copy->key->space.followed && copy->outdated_at < begin)
        charge = charge_of_commit(court, copy);
    const writes *lists[] = {&copy->key->writes, &court->marks};
    for (size_t i = 0; copy->outdated_at < begin && i < COUNT_OF(lists); i++)
        for (size_t j = 0;
             !charge.promise && j < lists[i]->count && lists[i]->at[j].call->begin < begin; j++)
            if (condemns(court, &lists[i]->at[j], copy))
                charge = charge_of(court, copy, &lists[i]->at[j]);
    return charge;
}

/* True if one of these made the version at most `life` before the read. */
static bool was_made(const struct court *court, const events *makers, const struct event *read,
                     int64_t life) {
    for (size_t i = makers->count; i--;) {
        const struct event *maker = makers->at[i];
        int64_t latest = maker->end + (maker->kind == EVENT_SET && maker->result != TIERCE_OK
                                           ? from_ms(court->limits->redis_timeout_ms)
                                           : 0);
        if (maker->version == (read->result == TIERCE_OK ? read->version : 0) &&
            maker->begin <= read->end && (maker->kind == EVENT_SET || maker->result >= 0) &&
            (read->begin - latest <= life + court->slack + MILLISECOND ||
             court_troubled_until(court, KIND(FAULT_CLOCK), 0, maker->begin, read->end,
                                  from_ms(court->limits->recovery_ms))))
            return true;
    }
    return false;
}

static void judge_lifetime(struct court *court, const struct event *read, const struct key *key) {
    const struct space_rules *space = &key->space;
    bool absent = read->result == TIERCE_ABSENT;
    int64_t life = from_ms(absent ? space->absent_ttl_ms : space->ttl_ms);
    if (read->source == TIERCE_SOURCE_ORIGIN) /* it may have been handed over */
        life += LOOKING_AGAIN + from_ms(court->limits->prompt_ms);
    if (read->stale)
        life += may_be_cache_only(court, read) ? NEVER : from_ms(space->stale_ms);
    if (read->stale && (absent || !space->stale_ms))
        court_convict(court, "P7", "a stale answer where there is no stale window", read, NULL);
    else if (court->all[EVENT_LOAD].count && !may_be_filtered(read, key) &&
             !was_made(court, &key->loads, read, life) && !was_made(court, &key->sets, read, life))
        court_convict(court, "P7", "a value outlived its lifetime", read, NULL);
}

static bool was_written_before(const writes *list, const struct event *read) {
    return list->count && list->at[0].here < read->begin;
}

static void judge_read(struct court *court, const struct event *read) {
    const struct key *key = key_of(court, read);
    int64_t timeout_ms = key->space.load_timeout_ms;
    if (read->timeout_ms)
        timeout_ms = min_i64(timeout_ms, read->timeout_ms);
    if (!read->lent && read->end - read->begin > from_ms(timeout_ms) + court->overrun &&
        !was_in(court, FAULT_PAUSE, read))
        court_convict(court, "P6", "a read outlasted its deadline", read, NULL);

    bool absent = read->result == TIERCE_ABSENT;
    if (read->source == TIERCE_SOURCE_FALLBACK ||
        (absent ? key->space.loaderless : read->result != TIERCE_OK))
        return;
    court->judgement.answers++;
    court->judgement.answers_after_writes +=
        was_written_before(&key->writes, read) || was_written_before(&court->marks, read);
    struct copy copy = {.event = read, .key = key, .version = NEVER};
    if (!identify(&copy, absent)) {
        court_convict(court, "history", "a read gave what its row never was", read, NULL);
        return;
    }
    judge_lifetime(court, read, key);
    struct charge charge = first_charge(court, &copy);
    while (charge.promise && identify(&copy, absent))
        if (!first_charge(court, &copy).promise)
            return;
    if (charge.promise)
        court_convict(court, charge.promise, charge.why, read, charge.write);
}

static void judge_stored(struct court *court, const struct event *stored) {
    struct copy copy = {.event = stored, .key = key_of(court, stored), .version = NEVER};
    if (!identify(&copy, !stored->version)) {
        court_convict(court, "history", "Redis took what the row never was", stored, NULL);
        return;
    }
    for (size_t i = 0; i < copy.key->writes.count; i++) {
        const struct write *write = &copy.key->writes.at[i];
        int64_t reached = court_reached_for(court, write, stored->end);
        if (reached < stored->begin && condemns(court, write, &copy) &&
            deleted(court, write, reached, stored->end)) {
            court_convict(court, "P2", "the older value was put back into Redis", stored,
                          write->call);
            return;
        }
    }
}

/* ---- The sitting ---- */

static int by_beginning(const void *a, const void *b) {
    const struct event *one = *(const struct event *const *)a;
    const struct event *other = *(const struct event *const *)b;
    if (one->begin != other->begin)
        return one->begin < other->begin ? -1 : 1;
    return (one > other) - (one < other);
}

static bool names_a_key(enum event_kind kind) {
    return kind == EVENT_COMMIT || kind == EVENT_INVALIDATE || kind == EVENT_SET ||
           kind == EVENT_READ || kind == EVENT_LOAD || kind == EVENT_STORED;
}

static void file_event(struct court *court, const struct event *event) {
    struct key *key = key_of(court, event);
    for (size_t i = 0; !key->space.name && i < court->history->spaces.count; i++)
        if (is_under(event->name, court->history->spaces.at[i].name))
            key->space = court->history->spaces.at[i];
    if (event->end < event->begin || (names_a_key(event->kind) && !key->space.name)) {
        court_convict(court, "history", "it ends before it begins, or has no space", event, NULL);
        return;
    }
    *PUSH(court->all[event->kind]) = event;
    if (event->kind == EVENT_COMMIT)
        *PUSH(key->commits) = event;
    else if (event->kind == EVENT_SET)
        *PUSH(key->sets) = event;
    else if (event->kind == EVENT_LOAD)
        *PUSH(key->loads) = event;
    else if (event->kind == EVENT_READ)
        *PUSH(key->reads) = event;
}

static void judge_event(struct court *court, const struct event *event) {
    if (event->kind == EVENT_READ)
        judge_read(court, event);
    else if (event->kind == EVENT_STORED)
        judge_stored(court, event);
    else if (event->kind == EVENT_MEMORY && event->bytes > court->limits->memory_bytes)
        court_convict(court, "P8", "memory went past its budget", event, NULL);
    else if (event->kind == EVENT_MEMORY && event->uncounted)
        court_convict(court, "P8", "memory was not counted against the budget", event, NULL);
    else if (event->kind >= EVENT_INVALIDATE && event->kind <= EVENT_CLEAR && event->result >= 0 &&
             event->end - event->begin >
                 from_ms(court->limits->redis_timeout_ms) + court->overrun &&
             !was_in(court, FAULT_PAUSE, event))
        court_convict(court, "P6", "a write outlasted redis_timeout", event, NULL);
}

static void hear(struct court *court, const events *all) {
    for (size_t i = 0; i < all->count; i++)
        file_event(court, all->at[i]);
    if (court->judgement.violations)
        return;
    for (size_t i = 0; i < all->count; i++) {
        const struct event *event = all->at[i];
        if (event->kind >= EVENT_INVALIDATE && event->kind <= EVENT_CLEAR)
            note_write(court, event,
                       names_a_key(event->kind) ? &key_of(court, event)->writes : &court->marks);
        else if (event->kind == EVENT_FAULT && event->fault == FAULT_OVERFLOW) /* a clear */
            *PUSH(court->marks) = (struct write){event, event->begin, NEVER, event->end, 0};
    }
    for (size_t i = 0; i < all->count; i++)
        judge_event(court, all->at[i]);
    court_judge_loads(court);
    if (court->limits->complete) {
        court_judge_calm(court);
        court_judge_rates(court);
    }
}

struct judgement oracle_judge(struct history *history, FILE *report) {
    struct court court = {
        .history = history,
        .limits = &history->limits,
        .slack = from_ms(history->limits.slack_ms),
        .overrun = from_ms(history->limits.slack_ms + history->limits.overrun_ms) + MICROSECOND,
        .max_lag = from_ms(history->limits.max_lag_ms),
        .keys = must(calloc(history->names.count + 1, sizeof(struct key))),
        .report = report};
    events all = {0};
    for (size_t i = 0; i < history->events.count; i++)
        *PUSH(all) = &history->events.at[i];
    if (all.count)
        qsort(all.at, all.count, sizeof(const struct event *), by_beginning);
    hear(&court, &all);

    for (size_t i = 0; i < history->names.count; i++) {
        free(court.keys[i].commits.at);
        free(court.keys[i].sets.at);
        free(court.keys[i].loads.at);
        free(court.keys[i].reads.at);
        free(court.keys[i].writes.at);
    }
    for (size_t i = 0; i < EVENT_KINDS; i++)
        free(court.all[i].at);
    free(court.keys);
    free(court.marks.at);
    free(all.at);
    return court.judgement;
}
