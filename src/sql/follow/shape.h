/* What a query reads, and the equalities that decide which rows can matter to one id. A driver
 * reads them from the query's plan. Leaving one out is always safe. */
#ifndef TIERCE_SQL_SHAPE_H
#define TIERCE_SQL_SHAPE_H

#include "sql/follow/draft.h"

struct scan {
    struct family family; /* without the members that have written rules */
    const char *from;     /* what a look-up calls the family */
    const char *bar;      /* why no look-up may read it, or NULL */
};

struct operand {
    size_t scan;
    const struct table_column *column;
    const char *cast; /* the type that it is compared as, or NULL */
    enum kind kind;   /* after that */
};

/* A row matters to an id only if this column's normal form is that part of the id. */
struct pin {
    struct operand own;
    size_t part;
};

/* A row matters only if `own` equals `other` in some row of another scan that matters. */
struct tie {
    struct operand own, other;
};

/* Start from {0}. */
struct shape {
    struct buffer scans, pins, ties;
};

void tierce__shape_free(struct shape *shape);

/* Whether a value of this kind that equals a part has that part as its normal form. */
bool tierce__kind_spells(enum kind kind, tierce_sql_id_type type);

/* These leave out what is known, and what the feed or a look-up could not use. */
void tierce__shape_pin(struct shape *shape, struct operand own, size_t part);
void tierce__shape_tie(struct shape *shape, struct operand own, struct operand other);

/* Adds the pins and ties that follow from the others. */
void tierce__shape_close(struct shape *shape, const struct signature *signature);

static inline struct scan *scan_at(const struct shape *shape, size_t index) {
    return &ITEM(shape->scans, struct scan, index);
}

#endif
