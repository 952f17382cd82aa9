/* Old values that a read gave or Redis took: P1, P2, P3, P7, P10 and P11. */
#include "court.h"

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

/* A mode that ran out during a pause ends a moment after it. */
static bool may_be_cache_only(const struct court *court, const struct event *read) {
    int64_t since = court_was_in(court, FAULT_PAUSE, read) ? 0 : read->begin;
    return court_troubled_until(court, KIND(FAULT_CACHE_ONLY), read->node, since, read->end, 0);
}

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
        !court_was_troubled(court, read->stale ? 0 : read->node, write->covers, read->end))
        return (struct charge){"P3", "a healthy node did not learn of a write promptly", call};
    if (was_informed(court, read, write, reached))
        return (struct charge){"P7", "a node gave a value that it knew to be invalidated", call};
    if (late - court->max_lag > from_ms(copy->key->space.stale_ms) &&
        !may_be_cache_only(court, read))
        return (struct charge){"P7", "an unconfirmed value outlasted the stale windows", call};
    return (struct charge){0};
}

/* True if Redis may have lost the commit's invalidation, and no node that saw it came back. */
static bool is_lost_for_good(const struct court *court, const struct copy *copy) {
    const events *faults = &court->all[EVENT_FAULT];
    for (size_t i = 0; i < faults->count; i++) {
        const struct event *fault = faults->at[i];
        if (fault->fault == FAULT_LOST && !fault->healed && copy->outdated_at <= fault->end &&
            copy->outdated_at + court->max_lag >= fault->begin && copy->event->end >= fault->from)
            return true;
    }
    return false;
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
    if (read->stale || late <= 0 || is_lost_for_good(court, copy) ||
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

void court_judge_read(struct court *court, const struct event *read) {
    const struct key *key = key_of(court, read);
    int64_t timeout_ms = key->space.load_timeout_ms;
    if (read->timeout_ms)
        timeout_ms = min_i64(timeout_ms, read->timeout_ms);
    if (!read->lent && read->end - read->begin > from_ms(timeout_ms) + court->overrun &&
        !court_was_in(court, FAULT_PAUSE, read))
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

void court_judge_stored(struct court *court, const struct event *stored) {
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
