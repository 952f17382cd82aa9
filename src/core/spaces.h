#ifndef TIERCE_SPACES_H
#define TIERCE_SPACES_H

#include "core/state.h"

/* Fails the reads that wait in a space, or with NULL in all. */
void tierce__end_flights(struct core *core, const tierce_space *space);
/* For a load that says which data it read. */
void tierce__space_learn_dataset(tierce_space *space, uint64_t dataset);

void tierce__space_free(tierce_space *space);

#endif
