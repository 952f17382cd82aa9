/* The reads that wait on one flight. */
#include "core/read/private.h"

void tierce__add_waiter(struct flight *flight, struct read *read) {
    struct core *core = flight->core;
    assert(flight->state != FLIGHT_DONE && !read->call.ended);
    read->flight = flight;
    read->joined_at = core_now(core);
    read->generation = core->generation;
    read->joined_unconfirmed = flight->state != FLIGHT_PARKED && flight->route.trust &&
                               !is_confirmed(core, flight->route.trust);
    read->joined_unconfirmed |=
        flight->state > FLIGHT_PARKED && is_uncovered(flight->space, flight->route.index);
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
        if (may_have(flight, read, superseded) &&
            !(read->has_copy && source == TIERCE_SOURCE_L2 &&
              tierce__wants_refresh(flight->space, &copy->terms)))
            tierce__answer(read, copy, source, false);
    tierce__end_sharing(flight);
}

void tierce__note_heads(struct flight *flight) {
    LIST_EACH (struct read, read, &flight->waiters, call.node)
        if (!read->head || read->head == UINT64_MAX) {
            read->head = tierce__route_head(&flight->route);
            read->head_generation = flight->core->generation;
        }
}

/* The lease was there after the flight began, and nobody joins a flight once its key is
 * invalidated. A tag or a clear revokes no lease, so a record that they void goes only to reads
 * from before them. */
void tierce__deliver_handed_over(struct flight *flight, const struct record *record) {
    const struct route *route = &flight->route;
    struct tag_ref refs[MOST_TAG_MARKS];
    struct copy copy = tierce__record_copy(route, flight->space, record, refs);
    copy.terms.generation = flight->awaited_generation;
    bool is_void = tierce__record_is_void(route, flight->space, record) ||
                   tierce__has_unsent_tag(route, flight->space, record) ||
                   tierce__copy_is_void(flight->space, &copy);
    if (flight->awaited_generation < route->trust->gap_generation)
        return;
    tierce__begin_sharing(flight);
    LIST_EACH (struct read, read, &flight->waiters, call.node)
        if (!read->joined_unconfirmed && read->joined_at / MILLISECOND <= copy.terms.expires_at &&
            (!is_void || (read->head && read->head <= record->stamp &&
                          read->head_generation >= route->trust->gap_generation)))
            tierce__answer(read, &copy, TIERCE_SOURCE_ORIGIN, false);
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
    bool at_once = verdict.while_refresh || tierce__origin_is_sparing(flight->applicant.account);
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
        else if (loader != LOADER_NOT_YET && !(read->has_copy && tierce__answer_from_l1(read)) &&
                 read->impatient)
            tierce__answer_busy(read);
}

struct read *tierce__find_lender(const struct flight *flight, bool nested) {
    LIST_EACH (struct read, read, &flight->waiters, call.node) {
        bool has_permit = read->is_nested || (read->role != ROLE_FETCH && read->parent &&
                                              read->parent->origin == flight->applicant.origin);
        if (nested ? has_permit && can_load(read) : brings_loader(read))
            return read;
    }
    return NULL;
}
