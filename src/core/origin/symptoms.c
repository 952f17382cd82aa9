/* What operators are told of each space's loads: the last failure, the pace, and the changes that
 * nobody announced. */
#include <stdio.h>

#include "base/histogram.h"
#include "core/origin/private.h"

#define REMEMBERED (60 * SECOND) /* a symptom lasts this long if no later load says otherwise */
#define JUST_NOW (3 * SECOND)

#define TRIFLING (100 * MICROSECOND)
#define LEAST_SLOW (100 * MILLISECOND)
#define SLOW_SUSTAINED SECOND      /* a shorter stall is no news */
#define NEW_NORMAL (3600 * SECOND) /* loads that stay slower for this long are so for good */
enum { SLOW_FACTOR = 10, MOST_BATCH_FACTOR = 16, TRIFLES_FOR_A_SAMPLE = 16 };
enum { SLOWNESS_OF_A_LOAD = 2, SLOW_FROM = 6, SLOWEST = 8 };

#define TALLY_PERIOD (300 * SECOND)
#define CHANGES_LOGGED_EVERY (3600 * SECOND)

static int64_t now_of(const struct account *account) {
    return core_now(account->space->core);
}

static bool is_within(const struct account *account, int64_t at, int64_t duration) {
    return at && now_of(account) - at < duration;
}

static void remember(struct buffer *buffer, struct bytes bytes) {
    tierce__buffer_reset(buffer);
    buffer_append(buffer, bytes.data, bytes.size);
}

static struct bytes recall(const struct buffer *buffer) {
    return buffer->size ? (struct bytes){buffer->data, buffer->size} : bytes_of("");
}

void tierce__symptoms_free(struct symptoms *symptoms) {
    tierce__buffer_free(&symptoms->failure.why);
    tierce__buffer_free(&symptoms->failure.id);
    tierce__buffer_free(&symptoms->tally.changed_id);
}

/* ---- Failures ---- */

void tierce__count_load(struct job *job) {
    guard_of(job->origin)->stats.origin_loads++;
    job->space->stats.loads++;
}

void tierce__count_failure(struct job *job, enum load_failure failure, struct bytes id,
                           const char *why) {
    tierce_snapshot *of_origin = &guard_of(job->origin)->stats, *of_space = &job->space->stats;
    ++*(failure == LOAD_TIMED_OUT ? &of_origin->origin_timeouts : &of_origin->origin_failures);
    ++*(failure == LOAD_TIMED_OUT ? &of_space->load_timeouts : &of_space->load_failures);
    job->has_failed = true;
    if (job->overdue && failure != LOAD_TIMED_OUT) /* it was cancelled, and the cause is the time */
        return;
    struct last_failure *last = &job->account->symptoms.failure;
    last->at = now_of(job->account);
    last->is_unreachable = failure == LOAD_UNREACHABLE;
    last->is_latest = true;
    remember(&last->why, bytes_of(why));
    remember(&last->id, id);
}

bool tierce__loads_are_failing(const struct account *account) {
    const struct last_failure *last = &account->symptoms.failure;
    return breaker_is_open(&account->health) ||
           (last->is_latest && breaker_is_open(&account->guard->health)) ||
           is_within(account, last->at, last->is_latest ? REMEMBERED : JUST_NOW);
}

/* ---- The pace ---- */

static void blend(int64_t *mean, int64_t duration, int64_t weight) {
    *mean = *mean ? *mean + (duration - *mean) / weight : duration;
}

/* A batch may take longer than a single load did. */
static bool is_much_slower(const struct pace *pace, int64_t duration, size_t keys) {
    return duration >= LEAST_SLOW && pace->normal &&
           duration >= SLOW_FACTOR * min_i64((int64_t)keys, MOST_BATCH_FACTOR) * pace->normal;
}

COLD static void end_slowness(struct account *account) {
    struct pace *pace = &account->symptoms.pace;
    if (pace->is_slow)
        tierce__notice(&account->space->core->notices, TIERCE_LOG_INFO,
                       "loads of %s from %s are no longer slow", account->space->name,
                       account->guard->origin.name);
    *pace = (struct pace){.recent = pace->is_slow ? 0 : pace->recent, .normal = pace->normal};
}

COLD static void note_slow_load(struct account *account, int64_t duration) {
    struct pace *pace = &account->symptoms.pace;
    int64_t now = now_of(account);
    if (!pace->slowness)
        pace->first_slow_at = now;
    pace->last_slow_at = now;
    pace->slowness = (int)min_i64(pace->slowness + SLOWNESS_OF_A_LOAD, SLOWEST);
    blend(&pace->slow, duration, 4);
    if (now - pace->first_slow_at >= NEW_NORMAL)
        pace->normal = pace->slow;
    if (pace->is_slow || pace->slowness < SLOW_FROM || now - pace->first_slow_at < SLOW_SUSTAINED)
        return;
    pace->is_slow = true;
    tierce__notice(&account->space->core->notices, TIERCE_LOG_WARNING,
                   "loads of %s from %s are slow: they take %lld ms, and load_timeout is %lld ms",
                   account->space->name, account->guard->origin.name,
                   (long long)(pace->slow / MILLISECOND),
                   (long long)(account->space->timeout / MILLISECOND));
}

void tierce__count_duration(const struct job *job, int64_t duration) {
    struct account *account = job->account;
    struct pace *pace = &account->symptoms.pace;
    histogram_add(&account->guard->stats.origin_latency, duration);
    histogram_add(&job->space->stats.load_latency, duration);
    if (job->has_failed)
        return;
    account->symptoms.failure.is_latest = false;
    /* The quickest loads are only sampled, so that they stay quick. */
    if (duration < TRIFLING && pace->recent && pace->recent < TRIFLING && !pace->slowness &&
        job->space->stats.loads % TRIFLES_FOR_A_SAMPLE)
        return;
    bool is_slower = is_much_slower(pace, duration, job->count);
    if (is_slower || duration > job->space->timeout / 2)
        note_slow_load(account, duration);
    else if (pace->slowness && !--pace->slowness)
        end_slowness(account);
    blend(&pace->recent, duration, 8);
    /* It falls quickly, since the first loads also had to connect. */
    if (!is_slower)
        blend(&pace->normal, duration, duration < pace->normal / 4 ? 2 : 64);
}

bool tierce__loads_are_slow(const struct account *account) {
    const struct pace *pace = &account->symptoms.pace;
    return pace->is_slow && is_within(account, pace->last_slow_at, REMEMBERED);
}

/* ---- Reloads ---- */

/* The tally without the periods that have passed. */
static struct reload_tally tally_now(const struct account *account) {
    struct reload_tally tally = account->symptoms.tally;
    int64_t period = now_of(account) / TALLY_PERIOD;
    for (int64_t passed = min_i64(period - tally.period, 2); passed > 0; passed--) {
        tally.reloads[1] = tally.reloads[0];
        tally.changes[1] = tally.changes[0];
        tally.reloads[0] = tally.changes[0] = 0;
    }
    tally.period = period;
    return tally;
}

void tierce__count_reload(struct account *account) {
    account->symptoms.tally = tally_now(account);
    account->symptoms.tally.reloads[0]++;
    account->space->stats.reloads++;
}

void tierce__count_unannounced(struct account *account, struct bytes id) {
    struct reload_tally *tally = &account->symptoms.tally;
    tierce__count_reload(account);
    tally->changes[0]++;
    account->space->stats.unannounced_changes++;
    remember(&tally->changed_id, id);
    if (is_within(account, tally->logged_at, CHANGES_LOGGED_EVERY))
        return;
    tally->logged_at = now_of(account);
    tierce__notice(&account->space->core->notices, TIERCE_LOG_INFO,
                   "a reload of %s %s found a change that nobody announced", account->space->name,
                   tierce__quote(id.data, id.size).text);
}

void tierce__describe_symptoms(const struct account *account, tierce_space_info *info) {
    const struct last_failure *last = &account->symptoms.failure;
    const struct pace *pace = &account->symptoms.pace;
    snprintf(info->origin, sizeof info->origin, "%s", account->guard->origin.name);
    info->has_loader = space_has_loader(account->space);
    info->at_limit = is_within(account, account->symptoms.limited_at, JUST_NOW);

    struct bytes why = recall(&last->why);
    snprintf(info->error, sizeof info->error, "%.*s", (int)why.size, why.data);
    tierce__cause_of(info->cause, sizeof info->cause, why, recall(&last->id));
    info->error_age_ms = last->at ? (now_of(account) - last->at) / MILLISECOND : 0;
    info->unreachable = last->is_unreachable;

    info->load_us = (pace->is_slow ? pace->slow : pace->recent) / MICROSECOND;
    if (pace->is_slow && is_much_slower(pace, pace->slow, 1))
        info->former_load_us = max_i64(pace->normal / MICROSECOND, 1);

    struct reload_tally tally = tally_now(account);
    struct bytes id = recall(&tally.changed_id);
    info->reloads = tally.reloads[0] + tally.reloads[1];
    info->unannounced_changes = tally.changes[0] + tally.changes[1];
    memcpy(info->changed_id, id.data, id.size);
    info->changed_id_size = id.size;
}
