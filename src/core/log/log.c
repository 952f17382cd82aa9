/* The life of this part, and what it shows of its shards. */
#include <stdio.h>

#include "core/log/private.h"
#include "options/options.h"

int tierce__log_start(struct core *core, const struct log_events *events) {
    struct log *log = core->log = calloc(1, sizeof *log);
    if (!log)
        return tierce__out_of_memory();
    *log = (struct log){.core = core, .events = events, .writer_name = random_next(&core->random)};
    struct list *const lists[] = {&log->shards, &log->space_writes, &log->writes,    &log->flushes,
                                  &log->syncs,  &log->ring_changes, &log->coverages, &log->feeds};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        list_init(lists[i]);
    if (!(log->spaceless = tierce__space_writes_new(log, NULL)))
        return tierce__out_of_memory();
    tierce__log_keys_init(&log->keys, core->key_namespace);
    tierce__publish_confirmation(log);
    return core->has_redis ? tierce__members_start(log, core->options.redis) : TIERCE_OK;
}

bool tierce__log_open_space(tierce_space *space) {
    return (space->writes = tierce__space_writes_new(space->core->log, space));
}

bool tierce__log_uses_tls(const struct core *core) {
    for (size_t i = 0; i < core->log->url_count; i++)
        if (core->log->urls[i].tls)
            return true;
    return false;
}

void tierce__log_recheck(struct core *core) {
    if (core->log->ring && !core->log->ring_settled)
        tierce__members_settle(core->log);
    tierce__advance_ring_change(core->log);
    tierce__check_flushes(core->log);
    tierce__feeds_recheck(core->log);
    tierce__check_syncs(core->log);
}

/* ---- Closing ---- */

void tierce__log_refuse(struct core *core) {
    struct list *const waiting[] = {&core->log->writes, &core->log->flushes,
                                    &core->log->ring_changes};
    for (size_t i = 0; i < COUNT_OF(waiting); i++)
        while (!list_empty(waiting[i]))
            tierce__call_end(call_at(waiting[i]->next), TIERCE_QUEUED);
    LIST_EACH (struct sync, sync, &core->log->syncs, call.node)
        tierce__call_fail(&sync->call, TIERCE_ECLOSED, "the cache is closing");
}

struct unfinished tierce__log_unfinished(const struct core *core) {
    const struct log *log = core->log;
    bool any = log->item_bytes || tierce__has_second_deletes(log, log->unshared_until);
    LIST_EACH (struct shard, shard, &log->shards, node)
        any |= shard->debts.is_paying || expectation_open(&shard->debts.takeover);
    return (struct unfinished){log->item_bytes, any, log->unshared_until};
}

size_t tierce__log_stop(struct core *core) {
    struct log *log = core->log;
    LIST_EACH (struct shard, shard, &log->shards, node)
        tierce__shard_stop(shard);
    size_t unsent = tierce__has_second_deletes(log, log->unshared_until);
    LIST_EACH (struct shard, shard, &log->shards, node)
        unsent += tierce__outbox_free(shard);
    return unsent;
}

void tierce__log_free(struct core *core) {
    struct log *log = core->log;
    tierce__coverage_free(log);
    LIST_EACH (struct space_writes, writes, &log->space_writes, node) {
        tierce__backlog_free(log, &writes->second_deletes);
        core_release(core, writes);
    }
    LIST_EACH (struct shard, shard, &log->shards, node) {
        tierce__deployment_free(&shard->deployment);
        tierce__ring_free(shard->proposal);
        free(shard);
    }
    if (log->urls)
        explicit_bzero(log->urls, log->url_count * sizeof *log->urls);
    free(log->urls);
    tierce__ring_free(log->ring);
    tierce__buffer_free(&log->batch);
    free(log);
}

/* ---- Its shards ---- */

size_t tierce__shard_count(const struct core *core) {
    return member_count(core->log);
}

struct log_position tierce__shard_position(const struct core *core, size_t index) {
    const struct shard *shard = core->log->members[index];
    return (struct log_position){shard->era, shard->place.cursor};
}

static bool is_up(const struct shard *shard) {
    return tierce__shard_reach(shard, shard->deployment.primary) == REACH_UP;
}

bool tierce__shard_replay(struct core *core, size_t index, uint64_t cursor,
                          struct expectation *expectation) {
    const struct shard *shard = core->log->members[index];
    struct log_place place = {.cursor = cursor};
    if (!is_up(shard))
        return false;
    memcpy(place.era, shard->place.era, sizeof place.era);
    struct poll_request request = {&core->log->keys, &place, .nonce = random_next(&core->random)};
    tierce__poll_write(&shard->deployment.primary->link, &request);
    tierce__link_expect(&shard->deployment.primary->link, expectation);
    return true;
}

static void keep_worst(uint64_t *worst_ms, int64_t duration) {
    *worst_ms = (uint64_t)max_i64((int64_t)*worst_ms, duration / MILLISECOND);
}

static void add_stats(const struct shard *shard, tierce_snapshot *snapshot) {
    tierce__metrics_add(snapshot, &shard->stats, TIERCE_SCOPE_SHARD);
    if (shard->retired)
        return;
    LIST_EACH (struct server, server, &shard->deployment.servers, node)
        snapshot->redis_breaker_open += server->wanted && tierce__server_breaker_open(server);
    snapshot->redis_up += is_up(shard);
    snapshot->outbox_items += shard->outbox.items.count;
    snapshot->outbox_bytes += shard->outbox.bytes;
    keep_worst(&snapshot->outbox_age_ms, tierce__outbox_age(shard));
    keep_worst(&snapshot->unconfirmed_ms,
               core_now(shard->core) - max_i64(shard->trust.confirmed_at, shard->started_at));
}

void tierce__log_stats(const struct core *core, tierce_snapshot *snapshot) {
    LIST_EACH (struct shard, shard, &core->log->shards, node)
        add_stats(shard, snapshot);
    snapshot->shards = member_count(core->log);
}

void tierce__describe_shard(const struct core *core, size_t index, tierce_snapshot *snapshot,
                            tierce_shard_info *info) {
    const struct log *log = core->log;
    const struct shard *shard = log->members[index];
    add_stats(shard, snapshot);
    const struct deployment *deployment = &shard->deployment;
    const char *problem = tierce__deployment_problem(deployment);
    if (!*problem && shard->doubted)
        problem = DOUBT;
    if (!*problem && log->ring_stalled)
        problem = "a change of the ring has not reached a member that is down: start or remove it";
    if (!*problem && tierce__shard_reach(shard, deployment->primary) == REACH_DOWN)
        problem = "no other server says that this is the primary";
    snprintf(info->name, sizeof info->name, "%s", deployment->url.name);
    snprintf(info->problem, sizeof info->problem, "%s", problem);
    snprintf(info->eviction_policy, sizeof info->eviction_policy, "%s",
             deployment->primary ? deployment->primary->eviction_policy : "");
    const char *advice = deployment->advice ? deployment->advice : "";
    LIST_EACH (struct server, server, &deployment->servers, node)
        if (server->refuses_rename && !deployment->advice)
            advice = "RENAME is refused (allow +rename), so large values cost Redis more to store";
    if (deployment->primary && deployment->primary->greeted && !deployment->primary->identity.run)
        advice = "INFO gives no run_id (allow +info), so a restart from an old snapshot is noticed "
                 "only by a node that saw the lost writes";
    snprintf(info->advice, sizeof info->advice, "%s", advice);
    info->share = log->ring->shares[index];
    info->weight = log->ring->members[index].weight;
    info->ring_version = log->ring->version;
}
