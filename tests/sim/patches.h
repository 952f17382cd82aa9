/* What the patched copies of the library's files call. patches.cmake has the patches. */
#ifndef TIERCE_PATCHES_H
#define TIERCE_PATCHES_H

#include <time.h>

#include "base/hash.h"
#include "tierce.h"

bool is_sabotaged(const char *name);

/* The figure from the plan of the world that is running, or else the shipped one. */
uint64_t planned_log_length(uint64_t shipped);
int64_t planned_lease(int64_t shipped);
size_t planned_busy_loads(size_t shipped);

/* The virtual clock of the space's node, as of its last tick. */
struct timespec coarse_clock(const tierce_space *space);

#endif
