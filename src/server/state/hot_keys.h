/* The file of the most read keys, from which a restarted sidecar warms itself. */
#ifndef TIERCE_SERVER_HOT_KEYS_H
#define TIERCE_SERVER_HOT_KEYS_H

#include "server/catalog.h"

/* Returns 0 or an errno value. With no traffic to go by, it leaves the old file. */
int hot_keys_save(int folder, tierce *cache);

int hot_keys_warm(int folder, const struct catalog *catalog, size_t *count);

#endif
