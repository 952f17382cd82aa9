/* How a row's columns spell an id or its first parts, as in "{tenant_id}:{sku}". */
#ifndef TIERCE_SQL_TEMPLATE_H
#define TIERCE_SQL_TEMPLATE_H

#include "base/bytes.h"
#include "sql/follow/region.h"
#include "sql/syntax/signature.h"

enum { MOST_RULE_COLUMNS = 16 };

struct piece {
    size_t part;
    struct bytes literal; /* without data, the piece is a column's value */
    size_t column;
};

struct key_template {
    size_t part_count; /* that it spells */
    size_t piece_count;
    struct piece *pieces; /* in order; each part has at least one */
};

/* The names of the columns that a written rule takes. */
struct column_names {
    size_t count;
    const char *texts[MOST_RULE_COLUMNS];
};

/* Adds the name unless it is there. -1, with the error set, if there are too many. */
int tierce__column_index(struct column_names *names, struct bytes name, struct region *region);

/* The pieces point into `text`. A part without a type takes any text. */
int tierce__template_read(struct key_template *key, struct column_names *names, const char *text,
                          const struct signature *signature, struct region *region);

#endif
