/* What the commands that read offer to others. */
#ifndef TIERCE_SERVER_READ_H
#define TIERCE_SERVER_READ_H

#include "server/commands/commands.h"

command_function command_sync;

/* The reply of TIERCE.GET, for TIERCE_OK or TIERCE_ABSENT. */
void reply_marked(struct buffer *out, int result, const tierce_value *value, bool resp3);

#endif
