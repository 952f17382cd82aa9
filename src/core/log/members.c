/* Which shards there are. The configured list only finds or founds the ring that the shards keep.
 * A node passes the newest ring that it knows to every shard, which then refuses appends under an
 * older one. Nobody uses a ring before all its members have had it, so two rings that share a
 * member are never in use together. */
#include <stdio.h>

#include "core/log/private.h"

static struct ring_member member_of(const struct url *url) {
    return (struct ring_member){bytes_of(url->name), bytes_of(url->address), url->weight, 0};
}

static const struct url *find_url(const struct log *log, struct bytes name) {
    for (size_t i = 0; i < log->url_count; i++)
        if (bytes_equal(bytes_of(log->urls[i].name), name))
            return &log->urls[i];
    return NULL;
}

/* Credentials are never stored: a member that is not configured gets the first URL's. */
struct shard *tierce__member_start(struct log *log, const struct ring_member *member) {
    const struct url *configured = find_url(log, member->name);
    if (configured)
        return tierce__shard_start(log, configured);
    struct url url;
    if (tierce__url_parse(&url, member->address) < 0)
        return NULL;
    unsigned database = url.login.database;
    url.login = log->urls[0].login;
    url.login.database = database;
    url.sentinel_login = log->urls[0].sentinel_login;
    snprintf(url.name, sizeof url.name, "%.*s", (int)member->name.size, member->name.data);
    /* Those credentials must not leave in the clear because a stored ring says so. */
    url.tls |= log->urls[0].tls && url.hosts[0].port;
    return tierce__shard_start(log, &url);
}

struct shard *tierce__member_named(const struct log *log, struct bytes name) {
    size_t index = log->ring ? tierce__ring_find(log->ring, name) : 0;
    return log->ring && index < log->ring->count ? log->members[index] : NULL;
}

/* True for a ring that nodes take from their configuration. There is no older one to retire. */
static bool is_first_ring(const struct ring *ring) {
    for (size_t i = 0; i < ring->count; i++)
        if (ring->members[i].added != ring->version)
            return false;
    return ring->version <= 1;
}

void tierce__withdraw_proposals(struct log *log) {
    LIST_EACH (struct shard, shard, &log->shards, node) {
        tierce__ring_free(shard->proposal);
        shard->proposal = NULL;
    }
}

/* All members have had this node's ring. */
static void complete_ring(struct log *log) {
    if (log->ring_complete)
        return;
    log->ring_complete = log->core->needs_recheck = true;
    for (size_t i = 0; i < log->ring->count; i++) {
        /* Until now, others could write under the old ring. */
        tierce__shard_lose_track(log->members[i], true);
        shard_needs_poll(log->members[i]);
    }
}

/* Takes the ring, which may be NULL after an error. */
static int adopt(struct log *log, struct ring *ring) {
    struct shard *members[MAX_SHARDS];
    struct shard *added[MAX_SHARDS];
    size_t added_count = 0;
    for (size_t i = 0; ring && i < ring->count; i++) {
        if (!(members[i] = tierce__member_named(log, ring->members[i].name)) &&
            (members[i] = tierce__member_start(log, &ring->members[i])))
            added[added_count++] = members[i];
        if (members[i])
            continue;
        while (added_count)
            tierce__shard_stop(added[--added_count]);
        tierce__ring_free(ring);
        ring = NULL;
    }
    if (!ring)
        return TIERCE_ENOMEM;

    struct ring *old = log->ring;
    struct shard *before[MAX_SHARDS];
    for (size_t i = 0; old && i < old->count; i++) {
        before[i] = log->members[i];
        before[i]->retired = true;
    }
    log->ring = ring;
    log->ring_count++;
    log->ring_complete = is_first_ring(ring);
    log->ring_settled = log->ring_stalled = false;
    tierce__withdraw_proposals(log);
    log->core->needs_recheck = true;
    log->core->held_bytes +=
        (ring->owners ? VIRTUAL_NODES : 0) - (size_t)(old && old->owners ? VIRTUAL_NODES : 0);
    for (size_t i = 0; i < ring->count; i++) {
        log->members[i] = members[i];
        members[i]->added_in_version = ring->members[i].added;
        members[i]->retired = false;
    }
    LIST_EACH (struct shard, shard, &log->shards, node) {
        if (shard->stopped || shard->on_trial)
            continue;
        shard->has_ring = false;
        shard_needs_poll(shard);
        tierce__shard_lose_track(shard, true); /* keys that moved are cold in L2 */
    }
    tierce__coverage_reshard(log);
    for (size_t i = 0; old && i < old->count; i++) {
        tierce__dispatches_restart(before[i]);
        tierce__outbox_reroute(before[i], added, added_count);
    }
    tierce__publish_confirmation(log);
    if (old && old->version)
        tierce__notice(&log->core->notices, TIERCE_LOG_INFO,
                       "the ring is at version %u, with %zu shards", ring->version, ring->count);
    tierce__ring_free(old);
    return TIERCE_OK;
}

int tierce__members_add_url(struct log *log, struct bytes text, struct ring_member *member) {
    struct url url;
    int result = tierce__url_parse(&url, text);
    if (result < 0)
        return result;
    const struct url *known = find_url(log, bytes_of(url.name));
    size_t index = known ? (size_t)(known - log->urls) : log->url_count;
    if (!known) {
        struct url *urls = realloc(log->urls, (index + 1) * sizeof url);
        if (!urls)
            return tierce__out_of_memory();
        log->urls = urls;
        log->url_count++;
    }
    log->urls[index] = url;
    *member = member_of(&log->urls[index]);
    return TIERCE_OK;
}

int tierce__members_check_room(const struct log *log, size_t shards) {
    if (shards > MAX_SHARDS)
        return tierce__fail(TIERCE_EINVAL, "a ring has at most %d shards", MAX_SHARDS);
    if (shards == 1 || log->core->options.memory_bytes >= 4 * (int64_t)VIRTUAL_NODES)
        return TIERCE_OK;
    return tierce__fail(TIERCE_EINVAL, "a ring needs a `memory` of at least %d KiB",
                        4 * VIRTUAL_NODES / 1024);
}

/* Adopts these members under a version that voids every record. */
static void start_over(struct log *log, const struct ring *members, uint32_t after_version) {
    struct ring draft = *members;
    draft.version = draft.floor = after_version + 1;
    adopt(log, tierce__ring_make(&draft));
}

/* The shard holds this ring, or none, in place of this node's, which it `had` at the last poll. */
static void meet_other_ring(struct shard *shard, struct bytes text, bool had) {
    struct log *log = shard->log;
    const struct ring *ours = log->ring;
    struct bytes rest = text;
    uint64_t version;
    if (!bytes_to_number(bytes_split(&rest, ' '), &version) || version < ours->version) {
        /* The shard has lost this ring, so others may have written under the one before.
         * For a server that was alone until now, that one is no ring at all. */
        if (had && (text.size || (ours->version == 1 && !shard->added_in_version)))
            start_over(log, ours, ours->version);
        return;
    }
    if (bytes_equal(text, (struct bytes){ours->text.data, ours->text.size}))
        return;
    struct ring *ring = tierce__ring_parse(text);
    if (ring && version > ours->version) {
        adopt(log, ring);
        return;
    }
    /* Two rings under one version, or a damaged one. Every node picks the same winner. */
    start_over(log, ring && ring->checksum > ours->checksum ? ring : ours, (uint32_t)version);
    tierce__ring_free(ring);
}

static void on_ring_seen(struct shard *shard, const struct poll_reply *reply, bool had_ring) {
    if (shard->has_ring && reply->ring_complete && !shard->retired)
        complete_ring(shard->log);
    if (!reply->same_ring && !shard->on_trial)
        meet_other_ring(shard, reply->ring, had_ring);
}

int tierce__members_start(struct log *log, const char *urls) {
    const char *blanks = " \t\r\n";
    struct ring draft = {0};
    log->ring_seen = on_ring_seen;
    for (urls += strspn(urls, blanks); *urls; urls += strspn(urls, blanks)) {
        struct bytes text = {urls, strcspn(urls, blanks)};
        struct ring_member member;
        urls += text.size;
        int result = tierce__members_add_url(log, text, &member);
        if (result < 0 || (result = tierce__members_check_room(log, ++draft.count)) < 0)
            return result;
        if (log->url_count < draft.count)
            return tierce__fail(TIERCE_EINVAL, "the Redis URL %s is listed twice",
                                member.name.data);
    }
    for (size_t i = 0; i < draft.count; i++)
        draft.members[i] = member_of(&log->urls[i]);
    return draft.count ? adopt(log, tierce__ring_make(&draft))
                       : tierce__fail(TIERCE_EINVAL, "the Redis URL is empty");
}

/* Founds the ring or finishes a change of it, as far as the shards' answers allow. */
void tierce__members_settle(struct log *log) {
    bool any = false, all = true;
    log->ring_stalled = false;
    LIST_EACH (struct shard, shard, &log->shards, node) {
        if (!shard->stopped && !shard->on_trial && !shard->has_ring &&
            !deployment_is_down(&shard->deployment))
            return;
        all &= shard->has_ring || shard->retired;
        /* A shard that this version adds is no proof: the other nodes do not ask it yet. */
        any |= shard->has_ring && !shard->retired &&
               (shard->added_in_version < log->ring->version || log->ring->version <= 1);
    }
    if (all)
        complete_ring(log);
    log->ring_stalled = !log->ring_complete;
    if (!any || log->ring_stalled)
        return;
    if (!log->ring->version && log->ring->count > 1) {
        struct ring draft = *log->ring;
        draft.version = 1;
        for (size_t i = 0; i < draft.count; i++)
            draft.members[i].added = 1;
        adopt(log, tierce__ring_make(&draft));
        return;
    }
    log->ring_settled = true;
    LIST_EACH (struct shard, shard, &log->shards, node) {
        if (shard->retired && !shard->stopped && !shard->on_trial)
            tierce__shard_stop(shard);
        else if (!list_empty(&shard->outbox.ready))
            shard_needs_poll(shard);
    }
}
