/* The rules of a feed from PostgreSQL, and what the server needs for one. */
#ifndef TIERCE_SQL_POSTGRES_RULES_H
#define TIERCE_SQL_POSTGRES_RULES_H

#include "sql/follow/rules.h"

#define FEED_APPLICATION_NAME "tierce_feed"

/* These two take a connection of the loads, which may lead to a standby or through a pooler.
 * Whatever is altered after the rules were read, or meanwhile, gives another fingerprint. */
enum outcome tierce__postgres_derive(struct connection *loads, const struct brief *brief,
                                     struct rulebook **book);
enum outcome tierce__postgres_fingerprint(struct connection *loads, const struct rulebook *book,
                                          uint64_t *fingerprint);

/* SQL_FAILED, with the cause and the cure, unless this server and role can give a feed. */
enum outcome tierce__postgres_vet(const struct session *primary);

/* For tierce_sql_follow_check. After a failure, tierce_error has the first thing that is wrong. */
int tierce__postgres_report(const struct brief *brief, struct buffer *report);

#endif
