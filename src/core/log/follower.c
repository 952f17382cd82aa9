/* Following a shard's log with polls. A poll is a script that appends the outbox's entries, returns
 * those that this node has not seen, and checks that the server has lost none. */
#include "core/log/private.h"

#define HURRIED_POLL (20 * MILLISECOND) /* while the breaker is open */
#define WRITE_PATIENCE (500 * MICROSECOND)
#define ONE_UPHEAVAL (10 * SECOND) /* every node may start an era after one loss */

static struct shard *shard_of_deployment(struct deployment *deployment) {
    return CONTAINER_OF(deployment, struct shard, deployment);
}

static bool on_same_connection(const struct shard *shard) {
    const struct server *primary = shard->deployment.primary;
    return primary && shard->server == primary && shard->session == primary->link.session;
}

void tierce__shard_lose_track(struct shard *shard, bool new_era) {
    struct core *core = shard->core;
    struct trust *trust = &shard->trust;
    if (!shard->gap_at || core_now(core) - shard->gap_at > ONE_UPHEAVAL) {
        trust->previous_gap_generation = trust->gap_generation;
        trust->confirmed_before_gap = trust->confirmed_at;
        shard->gap_at = trust->confirmed_at ? core_now(core) : 0; /* first contact is none */
    }
    trust->gap_generation = ++core->generation;
    if (new_era)
        trust->era_generation = core->generation;
    if (new_era && shard->debts.count) /* Redis may have lost them, so nobody else would pay */
        shard->log->unshared_until = shard->log->last_due_at;
    if (shard->on_trial)
        return;
    core->recheck_generation = trust->gap_generation;
    tierce__raise_floors(core);
    shard->log->events->lost_track(core);
}

/* ---- What a poll brings ---- */

/* False if an entry cannot be read. */
static bool apply_entries(struct shard *shard, const struct poll_reply *polled) {
    struct log_entry entry;
    for (size_t i = 0; tierce__poll_entry(&entry, polled, i); i++)
        if (!tierce__apply_entry(shard, &entry, polled->server_time))
            return false;
    return true;
}

static void cross_gap(struct shard *shard, const struct poll_reply *polled) {
    struct core *core = shard->core;
    uint64_t era = hash_bytes(polled->place.era, strlen(polled->place.era), 0);
    bool first_contact = !shard->era;
    bool new_era = era != shard->era;
    tierce__forget_marks(shard);
    for (size_t i = 0; i + 1 < reply_count(polled->news); i += 2) {
        struct invalidation mark;
        uint64_t position = (uint64_t)reply_number(polled->news->element[i + 1]);
        if (!tierce__mark_from_field(&mark, reply_bytes(polled->news->element[i])))
            continue;
        tierce__mark_shard_from_state(shard, &mark, position);
        if (!first_contact && (new_era || position > shard->place.cursor))
            shard->log->events->invalidated(core, &mark);
    }
    shard->era = era;
    tierce__shard_lose_track(shard, new_era);
    if (first_contact)
        return;
    shard->stats.gaps++;
    shard->stats.eras += new_era;
    tierce__notice(&core->notices, TIERCE_LOG_WARNING, "%s %s: copies in L1 will be checked again",
                   shard->deployment.url.name,
                   new_era ? "has lost data and starts a new era"
                           : "has a log that no longer reaches back to this node");
}

static void note_doubt(struct shard *shard, const struct poll_reply *polled) {
    struct core *core = shard->core;
    if (polled->doubted && !shard->doubted)
        tierce__notice(&core->notices, TIERCE_LOG_WARNING, "%s: " DOUBT,
                       shard->deployment.url.name);
    shard->doubted = polled->doubted;
    if (polled->doubted)
        return;
    shard->testimony = (struct testimony){shard->asked_identity,
                                          polled->server_time + core->max_lag / MICROSECOND};
    shard->testified_at = shard->poll.sent_at;
}

/* A node that noticed late that its server had gone may have missed writes, and cannot vouch. */
static void check_testimony(struct shard *shard) {
    if (core_now(shard->core) - shard->testified_at >= shard->core->max_lag)
        shard->testimony = (struct testimony){0};
}

/* This node's clock stands still while its machine is suspended, and its copies then seem young. */
static void check_clock(struct shard *shard, const struct poll_reply *polled) {
    int64_t server_time = polled->server_time * MICROSECOND;
    if (shard->most_offset &&
        server_time - core_now(shard->core) > shard->most_offset + shard->core->max_lag)
        tierce__shard_lose_track(shard, false);
    shard->most_offset = server_time - shard->poll.sent_at;
}

static void take_reply(struct shard *shard, struct server *server,
                       const struct poll_reply *polled) {
    bool is_news = !on_same_connection(shard) || tierce__server_breaker_open(server);
    bool readable = true;
    if (polled->gap)
        cross_gap(shard, polled);
    else
        readable = apply_entries(shard, polled);
    if (!polled->gap)
        tierce__take_exact_marks(shard, polled->exact_marks);
    if (!shard->first_head_at || server->history != shard->history ||
        strcmp(polled->place.era, shard->place.era) != 0) {
        shard->first_head = polled->place.last_seen_entry;
        shard->first_head_at = shard->poll.sent_at;
    }
    shard->place = polled->place;
    if (!readable)
        shard->place.era[0] = '\0'; /* which makes the next poll a gap */
    if (polled->readers)
        shard->log->fleet_size = polled->readers;
    shard->server = server;
    shard->session = server->link.session;
    shard->history = server->history;
    tierce__server_polled(server, shard->poll.sent_at, polled->server_time);

    bool asked_current_ring = shard->asked_ring == shard->log->ring_count;
    bool had_ring = shard->has_ring;
    shard->has_ring = polled->same_ring && asked_current_ring;
    bool caught_up = readable && !shard->unread_slot_count &&
                     polled->place.cursor == polled->place.last_seen_entry;
    note_doubt(shard, polled);
    check_clock(shard, polled);
    tierce__dispatches_appended(shard, polled->appended);
    shard->log->ring_seen(shard, polled, had_ring);
    tierce__debts_polled(shard, &polled->arrears);
    if (caught_up && shard->has_ring && !shard->doubted) {
        shard->caught_up_at = shard->poll.sent_at;
        shard->syncs_served = shard->asked_syncs;
        tierce__confirm(shard);
        tierce__hearing_conclude(shard);
    }
    if (!caught_up || !asked_current_ring || (!shard->has_ring && !shard->offered_ring))
        shard_needs_poll(shard);
    if (is_news)
        tierce__outbox_retry(shard);
    if (!list_empty(&shard->outbox.ready))
        shard_needs_poll(shard);
}

static void on_poll(struct expectation *expectation, const redisReply *reply) {
    struct shard *shard = CONTAINER_OF(expectation, struct shard, poll);
    struct core *core = shard->core;
    struct server *server = shard->asked_server;
    struct poll_reply polled;
    shard->polls++;
    core->needs_recheck = true;
    core->needs_poll |= shard->needs_poll;
    if (server == shard->deployment.primary && tierce__poll_read(&polled, reply)) {
        take_reply(shard, server, &polled);
    } else if (reply_is_error(reply, "NOSCRIPT")) {
        server->link.scripts_sent = 0;
        tierce__dispatches_append_again(shard);
    } else {
        tierce__dispatches_appended(shard, 0);
        if (reply && reply_failed(reply)) {
            tierce__server_refused(server, reply);
        } else if (reply && server == shard->deployment.primary) {
            tierce__link_close(&server->link, "the reply to the poll cannot be read");
        }
    }
    if (shard->stopped)
        return;
    if (reply && !reply_failed(reply) && tierce__server_breaker_open(server))
        timer_set_by(&core->timers, &shard->poll_timer, core_now(core) + HURRIED_POLL);
    tierce__listeners_tend(shard);
}

/* ---- Polling ---- */

/* Only while the log moves, so that an idle fleet writes nothing. */
static bool counts_as_reader(struct shard *shard) {
    if (core_now(shard->core) < shard->counted_at + SECOND ||
        shard->place.cursor == shard->counted_cursor)
        return false;
    shard->counted_at = core_now(shard->core);
    shard->counted_cursor = shard->place.cursor;
    return true;
}

static void send_poll(struct shard *shard, struct server *server) {
    struct core *core = shard->core;
    struct log *log = shard->log;
    bool connected = on_same_connection(shard);
    tierce__buffer_reset(&log->batch);
    shard->needs_poll = server->wants_poll = false;
    shard->waits_until = 0;
    /* On a new connection nothing is written before the last seen entry has been found again. */
    if (connected && log->ring_settled && !shard->retired)
        tierce__dispatch_all(shard, &log->batch);
    if (log->batch.failed) {
        tierce__dispatches_appended(shard, 0);
        tierce__buffer_reset(&log->batch);
    }
    if (connected && !shard->doubted)
        check_testimony(shard);
    struct bytes ring = {log->ring->text.data, log->ring->version ? log->ring->text.size : 0};
    uint16_t slots[MOST_SLOTS_READ];
    struct poll_request request = {
        .log_bytes = (uint64_t)core->options.log_size_bytes,
        .slots = slots,
        .slot_count = tierce__list_unread_slots(shard, slots),
        .keys = &log->keys,
        .place = &shard->place,
        .same_history = connected || (server->history && server->history == shard->history),
        .nonce = random_next(&core->random),
        .server = server->identity,
        .testimony = shard->testimony,
        .trusted_here =
            connected && !shard->doubted && shard->deployment.url.topology == TOPOLOGY_SINGLE,
        .patience_us = core->max_lag / MICROSECOND,
        .records_outlive = shard->deployment.slots,
        .is_first = !connected,
        .counts_as_reader = counts_as_reader(shard),
        .ring = ring,
        .ring_complete = log->ring_complete,
        .offered = !shard->has_ring && !shard->on_trial ? ring : bytes_of(""),
        .batch = {log->batch.data, log->batch.size},
        .writer = log->writer_name,
    };
    if (connected)
        tierce__debts_list(shard, &request);
    if (shard->proposal)
        request.offered = (struct bytes){shard->proposal->text.data, shard->proposal->text.size};
    shard->asked_server = server;
    shard->asked_identity = server->identity;
    shard->asked_ring = log->ring_count;
    shard->asked_syncs = log->sync_count;
    shard->offered_ring = !shard->has_ring;
    tierce__server_flush(server);
    tierce__hearing_send(shard, server, connected && !shard->doubted && log->ring_settled);
    tierce__poll_write(&server->link, &request);
    tierce__link_expect(&server->link, &shard->poll);
    tierce__timer_set(&core->timers, &shard->poll_timer, core_now(core) + core->hub.poll_interval);
}

/* On a node so busy that requests wait to share a write, the outbox waits with them. */
static bool waits_for_company(struct shard *shard, const struct server *server) {
    struct core *core = shard->core;
    if (list_empty(&shard->outbox.ready) || !list_empty(&shard->log->syncs))
        return false;
    if (!shard->waits_until && server_next_write_at(server) < NEVER)
        shard->waits_until = min_i64(server_next_write_at(server), core_now(core) + WRITE_PATIENCE);
    if (core_now(core) >= shard->waits_until)
        return false;
    timer_set_by(&core->timers, &shard->poll_timer, shard->waits_until);
    return true;
}

void tierce__log_poll(struct core *core) {
    core->needs_poll = false;
    LIST_EACH (struct shard, shard, &core->log->shards, node) {
        struct server *server = shard->deployment.primary;
        /* In a Cluster, the map that gives the server's epoch may come a moment later. */
        if (shard->needs_poll && server && server->greeted && !expectation_open(&shard->poll) &&
            (server->history || !shard->deployment.slots) && !waits_for_company(shard, server))
            send_poll(shard, server);
    }
}

static void on_poll_due(struct timer *timer) {
    shard_needs_poll(CONTAINER_OF(timer, struct shard, poll_timer));
}

static void on_changed(struct deployment *deployment) {
    struct shard *shard = shard_of_deployment(deployment);
    const struct server *primary = deployment->primary;
    shard->core->needs_recheck = true;
    if (!on_same_connection(shard)) {
        if (shard->server)
            check_testimony(shard);
        shard->server = NULL;
        shard->caught_up_at = 0;
        tierce__dispatches_restart(shard); /* a delete may have been lost with the server */
        tierce__listeners_stop(shard);
    }
    tierce__confirm(shard);
    if (!on_same_connection(shard) || primary->wants_poll)
        shard_needs_poll(shard);
}

/* What this node deleted on the old primary may be back on the new one. */
static void on_failed_over(struct deployment *deployment, bool certainly) {
    struct shard *shard = shard_of_deployment(deployment);
    struct core *core = shard->core;
    if (certainly) {
        tierce__notice(&core->notices, TIERCE_LOG_WARNING, "%s has replaced a primary",
                       deployment->url.name);
        tierce__shard_lose_track(shard, true);
    }
    tierce__dispatches_restart(shard);
    struct invalidation sent;
    for (int64_t until; (until = tierce__backlog_peek(&shard->journal, &sent)) < NEVER;) {
        if (until > core_now(core))
            tierce__publish(shard->log, NULL, &sent);
        tierce__backlog_pop(shard->log, &shard->journal);
    }
}

struct shard *tierce__shard_start(struct log *log, const struct url *url) {
    struct core *core = log->core;
    static const struct deployment_events events = {on_changed, on_failed_over};
    struct shard *shard = calloc(1, sizeof *shard);
    if (!shard) {
        tierce__out_of_memory();
        return NULL;
    }
    shard->core = core;
    shard->log = log;
    shard->started_at = core_now(core);
    shard->deployment.url = *url;
    shard->poll.done = on_poll;
    shard->poll_timer.fire = on_poll_due;
    shard->module_marks.tally = &core->held_bytes;
    list_init(&shard->journal.chunks);
    list_append(&log->shards, &shard->node);
    tierce__outbox_init(shard);
    tierce__debts_init(shard);
    tierce__listeners_init(shard);
    if (tierce__deployment_start(&shard->deployment, &core->hub, &events, &log->keys,
                                 &shard->stats) == TIERCE_OK)
        return shard;
    tierce__shard_stop(shard);
    return NULL;
}

void tierce__shard_stop(struct shard *shard) {
    shard->stopped = true;
    shard->retired |= !shard->core->closing; /* a member's marks still count as unsent */
    tierce__deployment_stop(&shard->deployment);
    tierce__listeners_stop(shard);
    tierce__dispatches_restart(shard);
    tierce__timer_stop(&shard->poll_timer);
    tierce__forget_marks(shard);
    tierce__debts_free(shard);
    tierce__buffer_free(&shard->hearing.watermarks);
    tierce__backlog_free(shard->log, &shard->journal);
}
