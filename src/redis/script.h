/* Calling the Lua scripts. */
#ifndef TIERCE_SCRIPT_H
#define TIERCE_SCRIPT_H

#include "redis/link.h"

enum script {
    SCRIPT_RECORD,
    SCRIPT_SPEND,
    SCRIPT_AGAIN,
    SCRIPT_POLL,
    SCRIPT_DEBTS,
    SCRIPT_FEEDS,
    SCRIPT_SWAP,
    SCRIPT_COUNT
};

/* Writes a call up to its keys: the whole text the first time on a link, then the digest. */
void tierce__script_call(struct link *link, enum script script, size_t keys, size_t arguments);

#endif
