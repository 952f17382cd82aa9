#ifndef TIERCE_SPACES_H
#define TIERCE_SPACES_H

#include "core/state.h"

/* Fails the reads that wait in a space, or with NULL in all. */
void tierce__end_flights(struct core *core, const tierce_space *space);
void tierce__space_free(tierce_space *space);

#endif
