/* One reading of the catalog and of each space's query. */
#ifndef TIERCE_SQL_MYSQL_STUDY_H
#define TIERCE_SQL_MYSQL_STUDY_H

#include "sql/drivers/mysql/rules/catalog.h"
#include "sql/follow/draft.h"

/* Something that a space's values depend on without a rule of its own: a view, or a table whose
 * foreign keys lead to one of the space's. */
struct dependence {
    size_t space;
    struct relation *relation;
    const struct relation *reached; /* NULL for a view */
    const struct cascade *cascade;  /* the key that names `relation` */
};

struct mysql_study {
    struct draft draft;
    struct catalog catalog;
    struct buffer dependences;
    const char **notes; /* for each space, or NULL */
};

/* Free it in any case. */
enum outcome tierce__mysql_study(struct mysql_study *study, struct connection *loads,
                                 const struct brief *brief);
void tierce__mysql_study_free(struct mysql_study *study);

#endif
