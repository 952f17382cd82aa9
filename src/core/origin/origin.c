/* An origin's life and its figures. */
#include <stdio.h>

#include "core/origin/private.h"
#include "options/options.h"

enum { MOST_POOLED_JOBS = 16 };

void tierce__origin_recheck(tierce_origin *origin) {
    if (!list_linked(&guard_of(origin)->needs_dispatch))
        list_append(&origin->core->needs_dispatch, &guard_of(origin)->needs_dispatch);
}

static void on_turn_due(struct timer *timer) {
    tierce__origin_recheck(&CONTAINER_OF(timer, struct guard, rate_timer)->origin);
}

tierce_origin *tierce__origin_new(struct core *core, const char *name) {
    size_t job_size = sizeof(struct job) + sizeof(tierce_load *);
    struct guard *guard = aligned_alloc(CACHE_LINE, sizeof *guard);
    if (!guard)
        return NULL;
    *guard = (struct guard){.origin.core = core};
    snprintf(guard->origin.name, sizeof guard->origin.name, "%s", name);
    guard->health = (struct health){&guard->origin, "origin", .name = guard->origin.name};
    guard->job_pool = pool_of(job_size, MOST_POOLED_JOBS * job_size, &core->held_bytes);
    guard->rate_timer.fire = on_turn_due;
    for (size_t i = 0; i < PRIORITIES; i++)
        list_init(&guard->turns[i]);
    list_init(&guard->scans);
    list_init(&guard->accounts);
    list_init(&guard->origin.ready);
    list_append(&core->origins, &guard->origin.node);
    return &guard->origin;
}

void tierce__origin_configure(tierce_origin *origin, const tierce_origin_options *options) {
    origin->options = *options;
    rate_set(&guard_of(origin)->load_rate, options->max_load_rate);
    rate_set(&guard_of(origin)->outage_rate, options->outage_reloads);
}

void tierce__origin_free(tierce_origin *origin) {
    assert(!guard_of(origin)->health.running && !queued_in_all(guard_of(origin)));
    LIST_EACH (struct account, account, &guard_of(origin)->accounts, node) {
        tierce__symptoms_free(&account->symptoms);
        free(account);
    }
    pool_free(&guard_of(origin)->job_pool);
    free(guard_of(origin));
}

void tierce__origin_stats(const tierce_origin *origin, tierce_snapshot *snapshot) {
    const struct guard *guard = guard_of(origin);
    tierce__metrics_add(snapshot, &guard->stats, TIERCE_SCOPE_ORIGIN);
    snapshot->loads_running += guard->health.running;
    snapshot->loads_overdue += guard->health.overdue;
    snapshot->loads_queued += queued_in_all(guard);
    snapshot->max_loads += (uint64_t)origin->options.max_loads;
    bool is_broken = breaker_is_open(&guard->health), is_degraded = guard->health.degraded;
    LIST_EACH (struct account, account, &guard->accounts, node) {
        is_broken |= account->is_open && breaker_is_open(&account->health);
        is_degraded |= account->is_open && account->health.degraded;
    }
    snapshot->origin_breaker_open += is_broken;
    snapshot->degraded += is_degraded;
}

/* ---- Accounts ---- */

void tierce__origin_part(tierce_space *space) {
    struct account *account = space->account;
    if (!account || !account->is_open)
        return;
    account->is_open = false;
    account->guard->open_accounts--;
    tierce__origin_recheck(&account->guard->origin);
}

static struct account *find_account(struct guard *guard, tierce_space *space) {
    LIST_EACH (struct account, account, &guard->accounts, node)
        if (account->space == space)
            return account;
    struct account *account = calloc(1, sizeof *account);
    if (!account)
        return NULL;
    *account = (struct account){
        .guard = guard, .space = space, .health = {&guard->origin, "space", .name = space->name}};
    for (size_t i = 0; i < PRIORITIES; i++) {
        account->queues[i].account = account;
        list_init(&account->queues[i].applicants);
    }
    list_append(&guard->accounts, &account->node);
    return account;
}

bool tierce__origin_join(tierce_origin *origin, tierce_space *space) {
    struct account *account = find_account(guard_of(origin), space);
    if (!account)
        return false;
    tierce__origin_part(space);
    account->is_open = true;
    account->guard->open_accounts++;
    space->account = account;
    space->origin = origin;
    return true;
}
