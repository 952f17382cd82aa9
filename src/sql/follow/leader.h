#ifndef TIERCE_SQL_LEADER_H
#define TIERCE_SQL_LEADER_H

#include "sql/follow/term.h"

/* Clears what the new stream will not tell of. `fingerprint` is that of the last leader's rules. */
bool tierce__leader_catch_up(struct leader *leader, uint64_t fingerprint);

/* Does what is due, and sleeps until there is more. */
void tierce__leader_take_turn(struct leader *leader);

#endif
