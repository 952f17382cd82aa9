#include "sql/driver.h"

#include <stdlib.h>

#include "sql/fail.h"

bool tierce__sql_add_column(struct statement *statement, const char *name, int type,
                            enum holding holds) {
    size_t count = statement->column_count + 1;
    struct column *columns = realloc(statement->columns, count * sizeof *columns);
    if (!columns)
        return false;
    statement->columns = columns;
    columns[count - 1] = (struct column){name ? strdup(name) : NULL, type, holds};
    statement->column_count = count;
    return columns[count - 1].name != NULL;
}

enum outcome tierce__sql_no_memory(void) {
    sql_out_of_memory();
    return SQL_ABANDONED;
}

enum outcome tierce__sql_columns_changed(void) {
    tierce__sql_fail(TIERCE_ELOAD, "the query's columns changed while it ran");
    return SQL_STALE;
}
