/* PostgreSQL's feed. Each file calls only those that are listed before it here. */
#ifndef TIERCE_SQL_POSTGRES_FEED_H
#define TIERCE_SQL_POSTGRES_FEED_H

#include <inttypes.h>

#include "sql/drivers/postgres/postgres.h"
#include "sql/drivers/postgres/primary.h"
#include "sql/drivers/postgres/question.h"
#include "sql/follow/feed_driver.h"

#define LSN_FORMAT "%" PRIX32 "/%" PRIX32
#define LSN_HALVES(lsn) (uint32_t)((lsn) >> 32), (uint32_t)(lsn)

/* ---- loads.c ---- */

/* Keys of the statements that stay prepared. Those of queries count up from 1. */
#define KEPT(number) (UINT64_MAX - (number))
enum { KEPT_ROLE, KEPT_CONTROL, KEPT_SNAPSHOT, KEPT_SAMPLE, KEPT_FLUSH };

uint64_t tierce__postgres_lsn(const char *text); /* 0 for "" */

enum outcome tierce__postgres_trace(struct connection *connection, struct lineage *lineage);
enum outcome tierce__postgres_sees(struct connection *loads, const struct horizon *horizon,
                                   bool *sees);

/* ---- slots.c ---- */

void tierce__postgres_name_slot(char name[SLOT_NAME_SIZE], uint64_t source);

/* Takes the slot from a former leader, if it still has every change from `position` on. */
enum outcome tierce__postgres_claim_slot(struct connection *primary, const char *slot,
                                         uint64_t position, bool *is_claimed);

/* Drops Tierce's idle slots whose names begin like that. */
enum outcome tierce__postgres_drop_idle(struct connection *primary, const char *start,
                                        size_t *count);

/* Before a new slot is made: drops those that it replaces, and all if the server has no room. */
enum outcome tierce__postgres_make_room(struct connection *primary, const char *slot);

/* Drops those that are as idle as at the last call, which `seen` remembers. */
enum outcome tierce__postgres_drop_forgotten(struct connection *primary,
                                             char seen[REPLY_TEXT_SIZE]);

enum outcome tierce__postgres_drop_slots(const tierce_sql *primary, size_t *count);

#endif
