/* Filling the buffer that a caller reads into. */
#ifndef TIERCE_VALUE_H
#define TIERCE_VALUE_H

#include "base/bytes.h"
#include "tierce.h"

/* False without memory. */
bool tierce__value_assign(tierce_value *value, struct bytes data);

#endif
