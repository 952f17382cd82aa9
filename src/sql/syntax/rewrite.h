/* Turns :id and :ids into a database's own placeholders. */
#ifndef TIERCE_SQL_REWRITE_H
#define TIERCE_SQL_REWRITE_H

#include "base/buffer.h"
#include "sql/syntax/dialect.h"

/* Appends `sql` and a NUL, with `width` placeholders for each `parameter` outside
 * quotes and comments. Refuses any other parameter, and a second statement.
 * `parameter` is NULL for a statement that takes none. */
int tierce__sql_rewrite(struct buffer *out, enum dialect dialect, const char *sql,
                        const char *parameter, size_t width);

#endif
