/* Lists of ids that are read in the background, a window at a time. */
#ifndef TIERCE_WARM_H
#define TIERCE_WARM_H

#include "core/state.h"

void tierce__warm_more(struct core *core);
void tierce__warm_stop(tierce_space *space);

#endif
