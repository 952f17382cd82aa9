/* One reading of the catalog and of each space's plan. */
#ifndef TIERCE_SQL_POSTGRES_STUDY_H
#define TIERCE_SQL_POSTGRES_STUDY_H

#include "sql/drivers/postgres/rules/watchlist.h"
#include "sql/follow/draft.h"

/* It ends each refusal whose cure is SQL that must be chosen with care. */
#define SEE_CHECK "; tierce check prints the SQL that is needed"

struct study {
    struct draft draft;
    struct catalog catalog;
    struct watchlist *watches; /* for each space */
    const char **notes;        /* for each space: what its rules take on trust, or NULL */
};

/* Free it in any case. */
enum outcome tierce__postgres_study(struct study *study, const struct session *session,
                                    const struct brief *brief);
void tierce__study_free(struct study *study);

#endif
