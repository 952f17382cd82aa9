/* Turns the option structs that users pass into complete, checked ones. */
#ifndef TIERCE_OPTIONS_H
#define TIERCE_OPTIONS_H

#include "base/bytes.h"
#include "tierce.h"

/* Afterwards every number is its real value, and 0 where it is off. */
int tierce__options_resolve(tierce_scope scope, void *resolved, const void *given);

/* `what` is "space name" or the like, for the message. */
int tierce__check_name(const char *what, const char *name);
/* <space>:<id>, or if `may_be_bare` the name of a space, which is the key of one without parts. */
int tierce__check_whole_key(struct bytes key, bool may_be_bare);
int tierce__check_tag(struct bytes tag);
int tierce__check_ttl(int64_t ttl_ms);
int tierce__check_id(const char *id, size_t id_len);

/* Adds the metrics of one scope. */
void tierce__metrics_add(tierce_snapshot *sum, const tierce_snapshot *part, tierce_scope scope);

#endif
