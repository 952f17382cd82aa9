/* The plan of a statement, for any values of its parameters. */
#ifndef TIERCE_SQL_POSTGRES_EXPLAIN_H
#define TIERCE_SQL_POSTGRES_EXPLAIN_H

#include "sql/drivers/postgres/rules/ask.h"
#include "sql/drivers/postgres/rules/sets.h"
#include "sql/syntax/tokens.h"

/* In the plan, a parameter is current_setting() of this name and its index, cast to its type. */
#define PARAMETER_SETTING "tierce.parameter_"

struct question {
    const char *sql;
    struct names parameters;
    unsigned integers;     /* a bit for each parameter that loads may bind as a bigint */
    const char *id_column; /* or NULL */
    bool uses_indexes;     /* wherever it can; else nowhere */
};

struct explanation {
    json_t *answers;
    const json_t *plan;   /* its top node */
    struct set relations; /* all that the planner has opened: views and parents too */
    size_t column_count;
    size_t id_column; /* or SIZE_MAX */
};

/* SQL_BAD_DATA if the statement is at fault. Free the explanation in any case. */
enum outcome tierce__postgres_explain(const struct session *session,
                                      const struct question *question,
                                      struct explanation *explanation);
void tierce__explanation_free(struct explanation *explanation);

#endif
