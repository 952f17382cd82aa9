/* What a column's type means for rules, and for reading its values in the binlog. */
#ifndef TIERCE_SQL_MYSQL_TYPES_H
#define TIERCE_SQL_MYSQL_TYPES_H

#include "sql/drivers/mysql/binlog/layout.h"
#include "sql/follow/region.h"
#include "sql/follow/table.h"
#include "sql/syntax/tokens.h"

/* `words` are in lower case, with spaces between them. */
static inline bool is_one_of(const char *word, const char *words) {
    return tierce__sql_token_is(&(struct token){.text = word, .size = strlen(word)}, words);
}

/* As in information_schema.COLUMNS. What does not apply is "". */
struct declared_type {
    const char *name, *whole, *charset, *collation;
};

/* Two columns get the same `type` only if they take the same values for equal. */
void tierce__mysql_read_type(struct region *region, const struct declared_type *declared,
                             struct table_column *column, struct layout_column *layout);

#endif
