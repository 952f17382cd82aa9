/* Adding or removing a shard. One shard decides on a change, by taking the first that reaches it.
 */
#include "core/log/private.h"

#define CHANGE_TIMEOUT (10 * SECOND)

static bool is_up(const struct shard *shard) {
    return shard->has_ring && !deployment_is_down(&shard->deployment);
}

static int check_up(const struct shard *shard) {
    if (is_up(shard))
        return TIERCE_OK;
    return tierce__fail(TIERCE_EREDIS, "the shard %s is not up: %s", shard->deployment.url.name,
                        tierce__deployment_problem(&shard->deployment));
}

static int draft_addition(struct log *log, struct ring *draft, const char *text) {
    struct ring_member member;
    int result = tierce__members_add_url(log, bytes_of(text), &member);
    for (size_t i = 0; result == TIERCE_OK && i < draft->count; i++)
        if (bytes_equal(draft->members[i].name, member.name) ||
            bytes_equal(draft->members[i].address, member.address))
            return tierce__fail(TIERCE_EINVAL, "%s is in the ring already", member.name.data);
    if (result < 0 || (result = tierce__members_check_room(log, draft->count + 1)) < 0)
        return result;
    member.added = draft->version;
    draft->members[draft->count++] = member;
    return TIERCE_OK;
}

/* `text` is a member's URL or its name. */
static size_t find_named(const struct ring *ring, const char *text) {
    struct url url;
    bool is_url = tierce__url_parse(&url, bytes_of(text)) == TIERCE_OK;
    return tierce__ring_find(ring, bytes_of(is_url ? url.name : text));
}

static int draft_removal(struct ring *draft, const char *text) {
    size_t index = find_named(draft, text);
    if (index == draft->count)
        return tierce__fail(TIERCE_EINVAL, "the ring has no member of that name");
    if (draft->count == 1)
        return tierce__fail(TIERCE_EINVAL, "the last member of a ring cannot be removed");
    /* Its keys go back to shards that may still hold them from before it came. */
    if (draft->members[index].added > draft->floor)
        draft->floor = draft->members[index].added;
    draft->members[index] = draft->members[--draft->count];
    return TIERCE_OK;
}

/* A shard that leaves must hear first, or nodes that reach only that one would go on using it.
 * Otherwise it is the first that stays, so that changes which race meet there. */
static struct shard *decider_of(const struct log *log, const struct ring *draft) {
    struct shard *first_to_stay = NULL;
    for (size_t i = 0; i < log->ring->count; i++) {
        bool stays = tierce__ring_find(draft, log->ring->members[i].name) < draft->count;
        if (!stays && is_up(log->members[i]))
            return log->members[i];
        if (stays && !first_to_stay)
            first_to_stay = log->members[i];
    }
    return first_to_stay;
}

/* TIERCE_PENDING while a new shard has not answered. It is tried first, since
 * the whole fleet would follow a mistyped address. */
static int propose(struct log *log, struct ring_change *change) {
    struct ring draft = *log->ring;
    draft.version++;
    int result = change->added ? draft_addition(log, &draft, change->added)
                               : draft_removal(&draft, change->removed);
    for (size_t i = 0; result == TIERCE_OK && i < draft.count; i++) {
        struct shard *shard = tierce__member_named(log, draft.members[i].name);
        if (shard && (result = check_up(shard)) == TIERCE_OK &&
            shard->testified_at < change->began_at) {
            if (!shard->doubted) /* it may have been given another ring since its last poll */
                shard_needs_poll(shard);
            result = TIERCE_PENDING;
        }
    }
    if (result != TIERCE_OK)
        return result;
    if (change->added) {
        if (!change->candidate &&
            !(change->candidate = tierce__member_start(log, &draft.members[draft.count - 1])))
            return TIERCE_ENOMEM;
        change->candidate->retired = change->candidate->on_trial = true;
        if (deployment_is_down(&change->candidate->deployment))
            return check_up(change->candidate);
        if (!change->candidate->era)
            return TIERCE_PENDING;
    }
    change->decider = decider_of(log, &draft);
    change->offered_under = log->ring_count;
    shard_needs_poll(change->decider);
    return (change->decider->proposal = tierce__ring_make(&draft)) ? TIERCE_PENDING : TIERCE_ENOMEM;
}

static int outcome_of(const struct log *log, const struct ring_change *change) {
    size_t index = find_named(log->ring, change->added ? change->added : change->removed);
    int result = (index < log->ring->count) == (change->added != NULL)
                     ? TIERCE_OK
                     : tierce__fail(TIERCE_EREDIS,
                                    "another change of the ring came first: look at it again");
    for (size_t i = 0; result == TIERCE_OK && i < log->ring->count; i++)
        result = check_up(log->members[i]);
    return result;
}

void tierce__advance_ring_change(struct log *log) {
    if (list_empty(&log->ring_changes) || (!log->ring_settled && !log->ring_stalled))
        return;
    struct ring_change *change =
        CONTAINER_OF(log->ring_changes.next, struct ring_change, call.node);
    bool is_undecided = change->offered_under == log->ring_count;
    if (is_undecided && is_up(change->decider))
        return;
    if (is_undecided) { /* a shard that is to be removed may have died just before */
        tierce__withdraw_proposals(log);
        change->offered_under = 0;
    }
    int result = change->offered_under ? outcome_of(log, change) : propose(log, change);
    if (result < 0)
        tierce__call_fail(&change->call, result, "%s", tierce_error());
    else if (result == TIERCE_OK)
        tierce__call_end(&change->call, result);
}

static void on_end(struct call *call, int result) {
    (void)result;
    struct ring_change *change = CONTAINER_OF(call, struct ring_change, call);
    if (change->offered_under)
        tierce__withdraw_proposals(call->core->log);
    if (change->candidate)
        tierce__shard_stop(change->candidate);
}

static void on_timeout(struct timer *timer) {
    tierce__call_fail(call_of_timer(timer), TIERCE_EREDIS, "the shards did not answer in time");
}

void tierce__change_ring(struct ring_change *change, struct core *core) {
    if (!tierce__call_begin(&change->call, core, NULL))
        return;
    if (!core->has_redis) {
        tierce__call_fail(&change->call, TIERCE_EINVAL, "the cache has no Redis");
        return;
    }
    change->began_at = core_now(core);
    change->call.on_end = on_end;
    tierce__call_wait(&change->call, &core->log->ring_changes, CHANGE_TIMEOUT, on_timeout);
    core->needs_recheck = true;
}
