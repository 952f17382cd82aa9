/* The guard of an origin: permits, a rate limit, and a queue by priority. */
#ifndef TIERCE_GUARD_H
#define TIERCE_GUARD_H

#include "core/health.h"

void tierce__guard_init(tierce_origin *origin);

/* Asked before a lease is taken. False if the flight was shed, and has ended. */
bool tierce__guard_admit(struct flight *flight);

/* Changes nothing. False if there is any doubt. */
bool tierce__guard_would_admit(const struct flight *flight);

/* Starts the load on this waiter's thread, if it brings a loader and nothing speaks for waiting. */
bool tierce__guard_pass(struct flight *flight, struct call *lender);

/* Starts the load, or queues it. */
void tierce__guard_enter(struct flight *flight);
void tierce__guard_leave(struct flight *flight);

/* For a queued flight that has gained a waiter. */
void tierce__guard_promote(struct flight *flight, enum priority priority);

/* Queues a job that has no loads, behind real traffic. */
void tierce__guard_enter_scan(struct job *job);

/* Starts what may start, at every origin that has changed. */
void tierce__guard_dispatch(struct core *core);

bool tierce__guard_take_outage_reload(tierce_origin *origin);

bool tierce__guard_is_busy(const tierce_origin *origin);

/* Takes back the job's permit, if it still has one. */
void tierce__guard_release(struct job *job);

#endif
