/* Tag templates: text with {column}, {:part} and {:id} in it. */
#ifndef TIERCE_SQL_TAGS_H
#define TIERCE_SQL_TAGS_H

#include "sql/driver.h"

#define NO_COLUMN SIZE_MAX

/* Names match without regard to ASCII case. */
size_t tierce__sql_find_column(const struct statement *statement, const char *name, size_t size);

/* Checks the braces, the parts and, given a statement, that it selects the columns. */
int tierce__sql_tag_check(const char *template, const struct signature *signature,
                          const struct statement *statement);

/* The tags of one value. Start from {0}. */
struct tag_set {
    struct buffer exact; /* each is the byte of its template, the byte of its size, and its text */
    size_t count;
    /* A bit for each template that stands for every tag that it could give. */
    uint32_t open_templates;
};

/* What a value's templates are filled from. */
struct tag_source {
    const char *const *templates;
    size_t count;
    tierce_id id;
    const struct signature *signature;
    const tierce_id *parts;
    const struct statement *row; /* NULL for an id without rows */
    /* For each part NULL, or a column that could hold nothing but that part. */
    const char *columns[TIERCE_MAX_PARTS];
};

/* Adds the tags of one row. A template is left open if its column is NULL or there is no row, since
 * the write that gives it a value will name a tag that cannot be known yet. So is one whose tags
 * are too long or too many. */
void tierce__sql_tags_add(struct tag_set *tags, const struct tag_source *source);

/* `source` has no row. */
void tierce__sql_tags_apply(const struct tag_set *tags, const struct tag_source *source,
                            tierce_load *load);

#endif
