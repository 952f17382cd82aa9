/* The reads that wait on one flight. */
#include "core/read/private.h"

void tierce__add_waiter(struct flight *flight, struct read *read) {
    struct core *core = flight->core;
    assert(flight->state != FLIGHT_DONE && !read->call.ended);
    read->joined_at = core_now(core);
    read->generation = core->generation;
    read->joined_unconfirmed = flight->state != FLIGHT_PARKED && flight->route.trust &&
                               !is_confirmed(core, flight->route.trust);
    list_append(&flight->waiters, &read->call.node);
}

/* False if, when the read joined, the result was already void or unconfirmed. */
static bool may_have(const struct flight *flight, const struct read *read, bool superseded) {
    if (superseded && read->generation > flight->generation)
        return false;
    return !read->joined_unconfirmed ||
           (flight->load_began_at &&
            read->joined_at < flight->load_began_at + flight->core->max_lag);
}

void tierce__deliver(struct flight *flight, const struct copy *copy, tierce_source source) {
    const struct trust *trust = flight->route.trust;
    bool superseded = tierce__copy_is_void(flight->space, copy) ||
                      (trust && flight->generation < trust->gap_generation);
    tierce__begin_sharing(flight);
    LIST_EACH (struct read, read, &flight->waiters, call.node)
        if (may_have(flight, read, superseded))
            tierce__answer(read, copy, source, false);
    tierce__end_sharing(flight);
}

void tierce__give_up_all(struct flight *flight, int result, const char *why) {
    tierce__begin_sharing(flight);
    while (!list_empty(&flight->waiters))
        tierce__give_up(read_at(flight->waiters.next), result, why);
    tierce__end_sharing(flight);
}

NOINLINE void tierce__offer_stale(struct flight *flight) {
    if (!space_has_loader(flight->space))
        return;
    struct verdict verdict = tierce__judge(flight->space, &flight->key);
    bool at_once = verdict.while_refresh || tierce__origin_is_sparing(flight->applicant.origin);
    tierce__begin_sharing(flight);
    LIST_EACH (struct read, read, &flight->waiters, call.node)
        if (!at_once || !tierce__answer_stale(read, &verdict))
            tierce__limit_wait(read, &verdict);
    tierce__end_sharing(flight);
    if (verdict.if_error && list_empty(&flight->waiters))
        flight->applicant.priority = PRIORITY_BACKGROUND;
}

void tierce__dismiss(struct flight *flight, enum loader loader) {
    LIST_EACH (struct read, read, &flight->waiters, call.node)
        if (read->role == ROLE_PEEK || (loader == LOADER_ELSEWHERE && !can_load(read)))
            tierce__answer_nothing(read, flight->outage);
        else if (read->impatient && loader != LOADER_NOT_YET)
            tierce__answer_miss(read, TIERCE_BUSY);
}

struct read *tierce__find_lender(const struct flight *flight, bool nested) {
    LIST_EACH (struct read, read, &flight->waiters, call.node) {
        bool has_permit = read->role != ROLE_FETCH && read->parent &&
                          read->parent->origin == flight->applicant.origin;
        if (nested ? has_permit && can_load(read) : brings_loader(read))
            return read;
    }
    return NULL;
}
