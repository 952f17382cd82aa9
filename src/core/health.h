/* What an origin's loads say of it: the breaker, the usual duration, and the degraded mode. */
#ifndef TIERCE_HEALTH_H
#define TIERCE_HEALTH_H

#include "core/flight.h"

bool tierce__health_breaker_open(const tierce_origin *origin);

/* True while stale copies are served at once. */
bool tierce__health_is_sparing(const tierce_origin *origin);

void tierce__health_note_success(tierce_origin *origin);
void tierce__health_note_failure(const struct flight *flight, const char *why);
void tierce__health_note_duration(tierce_origin *origin, int64_t duration);
void tierce__health_note_overdue(struct job *job);
void tierce__health_note_overload(tierce_origin *origin);

#endif
