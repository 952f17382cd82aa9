/* Tag templates: text with {column} and {:id} in it. */
#ifndef TIERCE_SQL_TAGS_H
#define TIERCE_SQL_TAGS_H

#include "sql/driver.h"

#define NO_COLUMN SIZE_MAX

/* Names match without regard to ASCII case. */
size_t tierce__sql_find_column(const struct statement *statement, const char *name, size_t size);

/* Checks the braces and, given a statement, that it selects the columns. */
int tierce__sql_tag_check(const char *template, const struct statement *statement);

/* Adds the tag to `tags`, a set of strings that each follow a byte with their size.
 * `row` is NULL for an id without rows. A template that needs a column gives no tag
 * then, nor if that column is NULL. */
int tierce__sql_tag_add(struct buffer *tags, const char *template, tierce_id id,
                        const struct statement *row);

void tierce__sql_tags_apply(const struct buffer *tags, tierce_load *load);

#endif
