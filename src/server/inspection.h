/* Where a key is cached and in what state, as JSON. */
#ifndef TIERCE_SERVER_INSPECTION_H
#define TIERCE_SERVER_INSPECTION_H

#include "base/bytes.h"
#include "server/json.h"
#include "tierce.h"

/* Blocks for up to redis_timeout. NULL on failure, with the cause in tierce_error. */
json_t *inspection_of(tierce *cache, tierce_space *space, struct bytes id);

#endif
