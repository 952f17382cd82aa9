#include "core/members.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/call.h"
#include "core/core.h"
#include "core/follower.h"
#include "core/marks.h"
#include "core/outbox.h"

#define CHANGE_TIMEOUT (10 * SECOND)

static struct ring_member member_of(const struct url *url, uint32_t added) {
    return (struct ring_member){bytes_of(url->name), bytes_of(url->address), url->weight, added};
}

static const struct url *find_url(const struct core *core, struct bytes name) {
    for (size_t i = 0; i < core->url_count; i++)
        if (bytes_equal(bytes_of(core->urls[i].name), name))
            return &core->urls[i];
    return NULL;
}

/* Credentials are never stored: a member that is not configured gets the first URL's. */
static struct shard *start_member(struct core *core, const struct ring_member *member) {
    const struct url *configured = find_url(core, member->name);
    if (configured)
        return tierce__shard_start(core, configured);
    struct url url;
    if (tierce__url_parse(&url, member->address) < 0)
        return NULL;
    unsigned database = url.login.database;
    url.login = core->urls[0].login;
    url.login.database = database;
    url.sentinel_login = core->urls[0].sentinel_login;
    snprintf(url.name, sizeof url.name, "%.*s", (int)member->name.size, member->name.data);
    /* Those credentials must not leave in the clear because a stored ring says so. */
    url.tls |= core->urls[0].tls && url.hosts[0].port;
    return tierce__shard_start(core, &url);
}

static struct shard *find_member(const struct core *core, struct bytes name) {
    size_t index = core->ring ? tierce__ring_find(core->ring, name) : 0;
    return core->ring && index < core->ring->count ? core->members[index] : NULL;
}

/* True for a ring that nodes take from their configuration. There is no older one to retire. */
static bool is_first_ring(const struct ring *ring) {
    for (size_t i = 0; i < ring->count; i++)
        if (ring->members[i].added != ring->version)
            return false;
    return ring->version <= 1;
}

static void withdraw_proposals(struct core *core) {
    for (struct list *node = core->shards.next; node != &core->shards; node = node->next) {
        tierce__ring_free(shard_at(node)->proposal);
        shard_at(node)->proposal = NULL;
    }
}

void tierce__ring_completed(struct core *core) {
    if (core->ring_complete)
        return;
    core->ring_complete = core->stirred = true;
    for (size_t i = 0; i < core->ring->count; i++) {
        /* Until now, others could write under the old ring. */
        tierce__shard_lose_track(core->members[i], true);
        shard_wants_sync(core->members[i]);
    }
}

/* Takes the ring, which may be NULL after an error. */
static int adopt(struct core *core, struct ring *ring) {
    struct shard *members[MAX_SHARDS];
    size_t count = ring ? ring->count : 0;
    struct shard *added[MAX_SHARDS];
    size_t added_count = 0;
    for (size_t i = 0; ring && i < count; i++) {
        if ((members[i] = find_member(core, ring->members[i].name)))
            continue;
        if ((members[i] = start_member(core, &ring->members[i]))) {
            added[added_count++] = members[i];
            continue;
        }
        while (added_count)
            tierce__shard_stop(added[--added_count]);
        tierce__ring_free(ring);
        ring = NULL;
    }
    if (!ring)
        return TIERCE_ENOMEM;

    struct ring *old = core->ring;
    struct shard *before[MAX_SHARDS];
    for (size_t i = 0; old && i < old->count; i++) {
        before[i] = core->members[i];
        before[i]->retired = true;
    }
    core->ring = ring;
    core->ring_count++;
    core->ring_complete = is_first_ring(ring);
    core->ring_settled = core->ring_stalled = false;
    withdraw_proposals(core);
    core->stirred = true;
    core->other_bytes +=
        (ring->owners ? VIRTUAL_NODES : 0) - (size_t)(old && old->owners ? VIRTUAL_NODES : 0);
    for (size_t i = 0; i < count; i++) {
        core->members[i] = members[i];
        members[i]->added = ring->members[i].added;
        members[i]->retired = false;
    }
    for (struct list *node = core->shards.next; node != &core->shards; node = node->next) {
        struct shard *shard = shard_at(node);
        if (shard->stopped || shard->on_trial)
            continue;
        shard->has_ring = false;
        shard_wants_sync(shard);
        tierce__shard_lose_track(shard, true); /* keys that moved are cold in L2 */
    }
    for (size_t i = 0; old && i < old->count; i++)
        tierce__outbox_reroute(before[i], added, added_count);
    tierce__publish_confirmation(core);
    if (old && old->version)
        tierce__notice(&core->notices, TIERCE_LOG_INFO,
                       "the ring is at version %u, with %zu shards", ring->version, ring->count);
    tierce__ring_free(old);
    return TIERCE_OK;
}

/* A URL replaces one of the same name. */
static int add_url(struct core *core, struct bytes text, const struct url **added) {
    struct url url;
    int result = tierce__url_parse(&url, text);
    if (result < 0)
        return result;
    const struct url *known = find_url(core, bytes_of(url.name));
    size_t index = known ? (size_t)(known - core->urls) : core->url_count;
    if (!known) {
        struct url *urls = realloc(core->urls, (index + 1) * sizeof url);
        if (!urls)
            return tierce__out_of_memory();
        core->urls = urls;
        core->url_count++;
    }
    core->urls[index] = url;
    *added = &core->urls[index];
    return TIERCE_OK;
}

static int check_room(const struct core *core, size_t shards) {
    if (shards == 1 || core->options.memory_bytes >= 4 * (int64_t)VIRTUAL_NODES)
        return TIERCE_OK;
    return tierce__fail(TIERCE_EINVAL, "a ring needs a `memory` of at least %d KiB",
                        4 * VIRTUAL_NODES / 1024);
}

int tierce__members_start(struct core *core, const char *urls) {
    const char *blanks = " \t\r\n";
    for (urls += strspn(urls, blanks); *urls; urls += strspn(urls, blanks)) {
        struct bytes text = {urls, strcspn(urls, blanks)};
        urls += text.size;
        if (core->url_count == MAX_SHARDS)
            return tierce__fail(TIERCE_EINVAL, "a ring has at most %d shards", MAX_SHARDS);
        size_t count = core->url_count;
        const struct url *url = NULL;
        int result = add_url(core, text, &url);
        if (result < 0)
            return result;
        if (core->url_count == count)
            return tierce__fail(TIERCE_EINVAL, "the Redis URL %s is listed twice", url->name);
    }
    if (!core->url_count)
        return tierce__fail(TIERCE_EINVAL, "the Redis URL is empty");
    struct ring draft = {.count = core->url_count};
    for (size_t i = 0; i < draft.count; i++)
        draft.members[i] = member_of(&core->urls[i], 0);
    int result = check_room(core, draft.count);
    return result < 0 ? result : adopt(core, tierce__ring_make(&draft));
}

/* Adopts these members under a version that voids every record. */
static void start_over(struct core *core, const struct ring *members, uint32_t after_version) {
    struct ring draft = *members;
    draft.version = draft.floor = after_version + 1;
    adopt(core, tierce__ring_make(&draft));
}

void tierce__ring_seen(struct shard *shard, struct bytes text, bool had) {
    struct core *core = shard->core;
    const struct ring *ours = core->ring;
    struct bytes rest = text;
    uint64_t version;
    if (!bytes_to_number(bytes_split(&rest, ' '), &version) || version < ours->version) {
        /* The shard has lost this ring, so others may have written under the one before.
         * For a server that was alone until now, that one is no ring at all. */
        if (had && (text.size || (ours->version == 1 && !shard->added)))
            start_over(core, ours, ours->version);
        return;
    }
    if (bytes_equal(text, (struct bytes){ours->text.data, ours->text.size}))
        return;
    struct ring *ring = tierce__ring_parse(text);
    if (ring && version > ours->version) {
        adopt(core, ring);
        return;
    }
    /* Two rings under one version, or a damaged one. Every node picks the same winner. */
    start_over(core, ring && ring->checksum > ours->checksum ? ring : ours, (uint32_t)version);
    tierce__ring_free(ring);
}

static void settle(struct core *core) {
    bool any = false, all = true;
    core->ring_stalled = false;
    for (struct list *node = core->shards.next; node != &core->shards; node = node->next) {
        const struct shard *shard = shard_at(node);
        if (!shard->stopped && !shard->on_trial && !shard->has_ring &&
            !deployment_is_down(&shard->deployment))
            return;
        all &= shard->has_ring || shard->retired;
        /* A shard that this version adds is no proof: the other nodes do not ask it yet. */
        any |= shard->has_ring && !shard->retired &&
               (shard->added < core->ring->version || core->ring->version <= 1);
    }
    if (all)
        tierce__ring_completed(core);
    core->ring_stalled = !core->ring_complete;
    if (!any || core->ring_stalled)
        return;
    if (!core->ring->version && core->ring->count > 1) {
        struct ring draft = *core->ring;
        draft.version = 1;
        for (size_t i = 0; i < draft.count; i++)
            draft.members[i].added = 1;
        adopt(core, tierce__ring_make(&draft));
        return;
    }
    core->ring_settled = true;
    for (struct list *node = core->shards.next; node != &core->shards; node = node->next) {
        struct shard *shard = shard_at(node);
        if (shard->retired && !shard->stopped && !shard->on_trial)
            tierce__shard_stop(shard);
        else if (!list_empty(&shard->outbox.ready))
            shard_wants_sync(shard);
    }
}

/* ---- Changing the ring ---- */

static bool is_up(const struct shard *shard) {
    return shard->has_ring && !deployment_is_down(&shard->deployment);
}

static int check_up(const struct shard *shard) {
    if (is_up(shard))
        return TIERCE_OK;
    return tierce__fail(TIERCE_EREDIS, "the shard %s is not up: %s", shard->deployment.url.name,
                        tierce__deployment_problem(&shard->deployment));
}

static int draft_addition(struct core *core, struct ring *draft, const char *text) {
    const struct url *url = NULL;
    int result = add_url(core, bytes_of(text), &url);
    if (result < 0)
        return result;
    for (size_t i = 0; i < draft->count; i++)
        if (bytes_equal(draft->members[i].name, bytes_of(url->name)) ||
            bytes_equal(draft->members[i].address, bytes_of(url->address)))
            return tierce__fail(TIERCE_EINVAL, "%s is in the ring already", url->name);
    if (draft->count == MAX_SHARDS)
        return tierce__fail(TIERCE_EINVAL, "a ring has at most %d shards", MAX_SHARDS);
    draft->members[draft->count++] = member_of(url, draft->version);
    return check_room(core, draft->count);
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
static struct shard *decider_of(const struct core *core, const struct ring *draft) {
    struct shard *first_to_stay = NULL;
    for (size_t i = 0; i < core->ring->count; i++) {
        bool stays = tierce__ring_find(draft, core->ring->members[i].name) < draft->count;
        if (!stays && is_up(core->members[i]))
            return core->members[i];
        if (stays && !first_to_stay)
            first_to_stay = core->members[i];
    }
    return first_to_stay;
}

static int offer(struct core *core, const struct ring *draft) {
    struct shard *decider = decider_of(core, draft);
    shard_wants_sync(decider);
    return (decider->proposal = tierce__ring_make(draft)) ? TIERCE_OK : TIERCE_ENOMEM;
}

/* TIERCE_PENDING while a new shard has not answered. It is tried first, since
 * the whole fleet would follow a mistyped address. */
static int propose(struct call *call) {
    struct core *core = call->core;
    struct ring draft = *core->ring;
    draft.version++;
    int result = call->added ? draft_addition(core, &draft, call->added)
                             : draft_removal(&draft, call->removed);
    for (size_t i = 0; result == TIERCE_OK && i < draft.count; i++) {
        struct shard *shard = find_member(core, draft.members[i].name);
        if (shard && (result = check_up(shard)) == TIERCE_OK &&
            shard->testified_at < call->waiting_since) {
            if (!shard->doubted) /* it may have been given another ring since its last poll */
                shard_wants_sync(shard);
            result = TIERCE_PENDING;
        }
    }
    if (result == TIERCE_OK && call->added) {
        if (!call->candidate &&
            !(call->candidate = start_member(core, &draft.members[draft.count - 1])))
            return TIERCE_ENOMEM;
        call->candidate->retired = call->candidate->on_trial = true;
        if (deployment_is_down(&call->candidate->deployment))
            return check_up(call->candidate);
        if (!call->candidate->era)
            return TIERCE_PENDING;
    }
    return result != TIERCE_OK ? result : offer(core, &draft);
}

static void end_change(struct call *call, int result) {
    if (call->barrier)
        withdraw_proposals(call->core);
    if (call->candidate)
        tierce__shard_stop(call->candidate);
    if (result < 0)
        tierce__call_fail(call, result, "%s", tierce_error());
    else
        tierce__call_end(call, result);
}

static bool has_taken_effect(const struct call *call) {
    const char *text = call->added ? call->added : call->removed;
    const struct ring *ring = call->core->ring;
    return (find_named(ring, text) < ring->count) == (call->added != NULL);
}

static void advance_change(struct call *call) {
    struct core *core = call->core;
    if (!core->ring_settled && !core->ring_stalled)
        return;
    for (size_t i = 0; call->barrier == core->ring_count && i < core->ring->count; i++)
        if (core->members[i]->proposal && !is_up(core->members[i])) {
            withdraw_proposals(core); /* a shard that is to be removed may have died just before */
            call->barrier = 0;
        }
    if (!call->barrier) {
        int result = propose(call);
        if (result == TIERCE_OK)
            call->barrier = core->ring_count;
        else if (result != TIERCE_PENDING)
            end_change(call, result);
        return;
    }
    if (call->barrier == core->ring_count) /* the shard has not decided */
        return;
    int result = has_taken_effect(call)
                     ? TIERCE_OK
                     : tierce__fail(TIERCE_EREDIS,
                                    "another change of the ring came first: look at it again");
    for (size_t i = 0; result == TIERCE_OK && i < core->ring->count; i++)
        result = check_up(core->members[i]);
    end_change(call, result);
}

void tierce__members_check(struct core *core) {
    if (core->ring && !core->ring_settled)
        settle(core);
    if (!list_empty(&core->ring_changes))
        advance_change(call_at(core->ring_changes.next));
}

static void on_change_timeout(struct timer *timer) {
    end_change(CONTAINER_OF(timer, struct call, timer),
               tierce__fail(TIERCE_EREDIS, "the shards did not answer in time"));
}

void tierce__change_ring(struct call *call, struct core *core, const char *added,
                         const char *removed) {
    if (!tierce__call_begin(call, core, NULL))
        return;
    if (!core->ring) {
        tierce__call_fail(call, TIERCE_EINVAL, "the cache has no Redis");
        return;
    }
    call->waiting_since = core_now(core);
    call->added = added;
    call->removed = removed;
    call->timer.fire = on_change_timeout;
    tierce__timer_set(&core->timers, &call->timer, core_now(core) + CHANGE_TIMEOUT);
    list_append(&core->ring_changes, &call->node);
    core->stirred = true;
}
