/* A feed that this node may lead: its election, and what it vouches for. */
#include <inttypes.h>
#include <stdio.h>

#include "core/log/feed.h"

/* A sync and a leader wake each other through the log, with keys that no space can have. */
#define ASKING_BELL "{feed}:asked"
#define TELLING_BELL "{feed}:told"

#define LONGEST_TERM (2 * SECOND)

enum { MOST_NODE_NAME = 100, NO_SOURCE = 1 };

static void wake(struct feed *feed) {
    tierce__mailbox_wake(feed->log->core, feed->mailbox);
}

static void ring(struct log *log, const char *bell) {
    if (tierce__log_can_reach(log->core, bytes_of("")) && !log->core->closing)
        tierce__publish(log, NULL, &(struct invalidation){TARGET_KEY, .name = bytes_of(bell)});
}

/* ---- Its life ---- */

static void bind_spaces(struct feed *feed) {
    for (size_t i = 0; i < feed->space_count; i++)
        if (feed->spaces[i].space->coverage)
            tierce__coverage_bind(feed->spaces[i].space->coverage, feed->source);
    tierce__coverage_changed(feed->log);
}

static tierce_space *followed_space(const struct log *log, const char *name) {
    LIST_EACH (struct coverage, coverage, &log->coverages, node)
        if (name && !strcmp(coverage->space->name, name))
            return coverage->space;
    return NULL;
}

int tierce__feed_open(struct core *core, struct feed **opened, struct mailbox *mailbox,
                      const char *const *spaces, size_t space_count, const char *node) {
    struct log *log = core->log;
    if (!spaces || !space_count || space_count > TIERCE_MAX_SPACES || !node)
        return tierce__fail(TIERCE_EINVAL, "a feed needs spaces, and a name for this node");
    struct feed *feed = core_allocate(core, sizeof *feed + space_count * sizeof *feed->spaces);
    if (!feed)
        return tierce__out_of_memory();
    for (; feed->space_count < space_count; feed->space_count++) {
        const char *name = spaces[feed->space_count];
        if (!(feed->spaces[feed->space_count].space = followed_space(log, name))) {
            core_release(core, feed);
            return tierce__fail(TIERCE_EINVAL, "no open space named %s has the option followed",
                                name ? tierce__quote(name, strlen(name)).text : "NULL");
        }
    }
    feed->log = log;
    feed->mailbox = mailbox;
    feed->source = NO_SOURCE;
    snprintf(feed->name, sizeof feed->name, "%016" PRIx64 " %.*s", log->writer_name, MOST_NODE_NAME,
             node);
    make_one_line(feed->name);
    list_append(&log->feeds, &feed->node);
    bind_spaces(feed);
    *opened = feed;
    return TIERCE_OK;
}

void tierce__feed_free(struct feed *feed) {
    list_remove(&feed->node);
    core_release(feed->log->core, feed);
}

/* ---- Who leads ---- */

/* How long a leader stays one unless it is heard from. */
static int64_t term_of(const struct core *core) {
    return max_i64(min_i64(core->max_lag / 3, LONGEST_TERM), 3 * core->hub.poll_interval);
}

static void set_leader(struct feed *feed, struct bytes leader) {
    if (!bytes_equal(leader, bytes_of(feed->leader)))
        wake(feed);
    snprintf(feed->leader, sizeof feed->leader, "%.*s", (int)leader.size, leader.data);
    feed->leads = feed->stands && !strcmp(feed->leader, feed->name);
    if (!feed->leads) /* its position would set the next leader's back */
        feed->reached.number = feed->awaited.number = feed->newest.number = 0;
}

void tierce__feed_join(struct feed *feed, uint64_t source, bool stands) {
    source = source > NO_SOURCE ? source : source + NO_SOURCE + 1;
    if (source == feed->source && stands == feed->stands)
        return;
    feed->stands = stands;
    if (source != feed->source)
        feed->position[0] = '\0';
    if (source != feed->source || feed->leads)
        set_leader(feed, bytes_of(""));
    feed->source = source;
    if (!feed->log->ring && stands)
        set_leader(feed, bytes_of(feed->name));
    bind_spaces(feed);
    log_needs_hearing(feed->log);
}

static bool has_served(const struct log *log, uint64_t round) {
    for (size_t i = 0; i < member_count(log); i++)
        if (log->members[i]->hearing.rounds_served < round &&
            !deployment_is_down(&log->members[i]->deployment))
            return false;
    return true;
}

bool tierce__feed_resign(struct feed *feed) {
    if (feed->stands)
        tierce__feed_join(feed, feed->source, false);
    return list_empty(&feed->log->coverages) || has_served(feed->log, feed->log->feed_rounds);
}

/* The election is on the first shard that is up. Two leaders would waste work, but not be wrong. */
static bool holds_elections(const struct shard *shard) {
    const struct log *log = shard->log;
    for (size_t i = 0; i < member_count(log) && log->members[i] != shard; i++)
        if (tierce__shard_reach(log->members[i], log->members[i]->deployment.primary) != REACH_DOWN)
            return false;
    return true;
}

void tierce__feeds_take_standings(struct shard *shard, const struct feeds_reply *told) {
    struct core *core = shard->core;
    struct feed_standing standing;
    LIST_EACH (struct feed, feed, &shard->log->feeds, node) {
        if (!holds_elections(shard) || !tierce__feeds_find(told, feed->source, &standing))
            continue;
        if (standing.position.size >= sizeof feed->position)
            standing.position.size = 0;
        if (core_now(core) >= feed->heard_at + term_of(core) ||
            !bytes_equal(standing.position, bytes_of(feed->position)))
            wake(feed);
        *(char *)mempcpy(feed->position, standing.position.data, standing.position.size) = '\0';
        feed->heard_at = shard->hearing.reply.sent_at;
        set_leader(feed, standing.leader);
    }
}

static bool is_confirmed_here(const struct feed *feed) {
    for (size_t i = 0; i < feed->space_count; i++)
        if (feed->spaces[i].space->has_lapsed)
            return false;
    return true;
}

void tierce__feeds_wake(struct log *log) {
    LIST_EACH (struct feed, feed, &log->feeds, node)
        if (feed->was_confirmed != is_confirmed_here(feed))
            wake(feed);
}

void tierce__feed_look(struct feed *feed, tierce_feed_state *state) {
    const struct core *core = feed->log->core;
    const char *leader = strchr(feed->leader, ' ');
    state->now = core_now(core);
    state->interval = core->hub.poll_interval;
    state->asked_at = feed->asked_at;
    state->leads = feed->leads;
    state->in_touch =
        !core->has_redis || (feed->heard_at && state->now < feed->heard_at + term_of(core));
    state->confirmed = feed->was_confirmed = is_confirmed_here(feed);
    snprintf(state->leader, sizeof state->leader, "%s", leader ? leader + 1 : "");
    snprintf(state->position, sizeof state->position, "%s", feed->position);
    feed->mailbox->asleep = true;
}

/* ---- Vouching ---- */

static struct coverage *vouched_for(const struct feed *feed, size_t index) {
    const struct fed_space *fed = &feed->spaces[index];
    return fed->left_out_of < feed->reached.number ? fed->space->coverage : NULL;
}

static void vouch_to_itself(struct feed *feed) {
    for (size_t i = 0; i < feed->space_count; i++)
        if (vouched_for(feed, i))
            vouched_for(feed, i)->at[0] = feed->reached.as_of;
    memcpy(feed->position, feed->reached.position, sizeof feed->position);
    tierce__coverage_changed(feed->log);
    wake(feed);
}

int tierce__feed_vouch(struct feed *feed, int64_t as_of, const char *position,
                       const bool *left_out) {
    struct core *core = feed->log->core;
    if (!position || strlen(position) >= TIERCE_MAX_POSITION || as_of <= 0 ||
        as_of > core_now(core))
        return tierce__fail(TIERCE_EINVAL, "a feed vouches for a past time, with a short position");
    struct report *report = feed->awaited.number ? &feed->newest : &feed->awaited;
    report->number = ++feed->report_count;
    report->last_write = feed->log->write_count;
    report->as_of = as_of;
    snprintf(report->position, sizeof report->position, "%s", position);
    for (size_t i = 0; left_out && i < feed->space_count; i++)
        if (left_out[i])
            feed->spaces[i].left_out_of = report->number;
    core->needs_recheck = true;
    return TIERCE_OK;
}

/* A shard that is down must not hold the others' watermarks back. */
static bool has_reached_redis(const struct log *log, const struct report *report) {
    for (size_t i = 0; i < member_count(log); i++)
        if (!deployment_is_down(&log->members[i]->deployment) &&
            tierce__outbox_holds(log->members[i], report->last_write))
            return false;
    return true;
}

static void advance(struct feed *feed) {
    struct log *log = feed->log;
    feed->reached = feed->awaited;
    feed->awaited = feed->newest;
    feed->newest.number = 0;
    if (!log->ring)
        vouch_to_itself(feed);
    log_needs_hearing(log);
    if (feed->first_rung_at && feed->first_rung_at <= feed->reached.as_of) {
        feed->first_rung_at = feed->last_rung_at > feed->reached.as_of ? feed->last_rung_at : 0;
        feed->tells_after = log->feed_rounds;
    }
}

void tierce__feeds_recheck(struct log *log) {
    LIST_EACH (struct feed, feed, &log->feeds, node) {
        if (feed->tells_after && has_served(log, feed->tells_after)) {
            feed->tells_after = 0;
            ring(log, TELLING_BELL);
        }
        while (feed->awaited.number && has_reached_redis(log, &feed->awaited))
            advance(feed);
    }
}

static void write_claim(const struct feed *feed, struct shard *shard, struct server *server,
                        bool may_vouch) {
    const struct report *report = &feed->reached;
    struct feed_claim claim = {feed->source, feed->name, WISH_WATCH, .position = ""};
    struct buffer spaces = {0};
    if (holds_elections(shard) ? feed->stands : feed->leads)
        claim.wish = holds_elections(shard) ? WISH_LEAD : WISH_HOLD;
    if (may_vouch && report->number && !tierce__outbox_holds(shard, report->last_write)) {
        for (size_t i = 0; i < feed->space_count; i++)
            if (vouched_for(feed, i))
                tierce__feeds_list_space(&spaces, vouched_for(feed, i)->name);
        claim.watermark = max_i64(report->as_of + server->least_offset, 0) / MICROSECOND;
        claim.spaces = (struct bytes){spaces.data, spaces.size};
        if (!tierce__outboxes_hold(shard->core, report->last_write))
            claim.position = report->position;
    }
    tierce__feeds_write_claim(&server->link, &claim);
    tierce__buffer_free(&spaces);
}

void tierce__feeds_claim(struct shard *shard, struct server *server, struct bytes followed,
                         bool may_vouch) {
    struct log *log = shard->log;
    size_t count = 0;
    LIST_EACH (struct feed, feed, &log->feeds, node)
        count++;
    tierce__feeds_write(&server->link, &log->keys, term_of(log->core) / MICROSECOND, followed,
                        count);
    LIST_EACH (struct feed, feed, &log->feeds, node)
        write_claim(feed, shard, server, may_vouch);
}

/* ---- Syncs ---- */

static void ask(struct feed *feed) {
    feed->asked_at = core_now(feed->log->core);
    if (feed->leads)
        wake(feed);
}

static bool is_led_here(const struct log *log, const struct coverage *coverage) {
    LIST_EACH (struct feed, feed, &log->feeds, node)
        if (feed->leads && feed->source == coverage->source)
            return true;
    return false;
}

void tierce__feeds_ask(struct log *log) {
    bool all_led_here = true;
    log->asked_under = log->covered_since;
    LIST_EACH (struct feed, feed, &log->feeds, node)
        ask(feed);
    LIST_EACH (struct coverage, coverage, &log->coverages, node)
        all_led_here = all_led_here && is_led_here(log, coverage);
    if (!all_led_here)
        ring(log, ASKING_BELL);
}

void tierce__feeds_hear_bell(struct log *log, struct bytes name) {
    log->was_told |= bytes_equal(name, bytes_of(TELLING_BELL));
    LIST_EACH (struct feed, feed, &log->feeds, node) {
        if (!feed->leads || !bytes_equal(name, bytes_of(ASKING_BELL)))
            continue;
        ask(feed);
        feed->last_rung_at = feed->asked_at;
        if (!feed->first_rung_at)
            feed->first_rung_at = feed->asked_at;
    }
}
