/* The rows of one statement: first a map of each table, and then events with its rows. */
#ifndef TIERCE_SQL_BINLOG_ROWS_H
#define TIERCE_SQL_BINLOG_ROWS_H

#include "sql/drivers/mysql/binlog/values.h"
#include "sql/follow/message.h"

enum row_change { ROWS_INSERTED, ROWS_UPDATED, ROWS_PARTLY_UPDATED, ROWS_DELETED };

struct table_map {
    uint64_t number; /* by which its rows name it */
    uint64_t id;
    const struct layout *layout; /* NULL if it does not matter */
    size_t first, width;         /* in `stored`; no width if a type is not known */
    bool fits;                   /* its layout */
};

/* Start from {0}. */
struct rows {
    struct buffer maps, stored;
    struct converter converter;

    /* The event that is being read. */
    size_t map;
    enum row_change change;
    struct bytes present[2]; /* which columns its rows have before and after */
    struct reader reader;
    bool cascades; /* one of the rows so far does */

    struct buffer values, fields, texts;
};

void tierce__rows_free(struct rows *rows);

static inline void rows_forget_maps(struct rows *rows) {
    rows->maps.size = rows->stored.size = 0;
}

/* NULL if the event cannot be read. `*outline` is a hash of how a table that matters is stored. */
const struct table_map *tierce__rows_map(struct rows *rows, struct bytes event,
                                         const struct layouts *layouts, uint64_t *outline);

/* When the layouts have been replaced, which may be between two rows. */
void tierce__rows_refit(struct rows *rows, const struct layouts *layouts);

/* Begins an event, and says whether that ends its statement. NULL if its table has no map. */
const struct table_map *tierce__rows_open(struct rows *rows, struct bytes event,
                                          enum row_change change, bool has_extras, bool *is_last);

/* The next row. False at the end, or once `reader` has failed. */
bool tierce__rows_next(struct rows *rows, struct message *message);

#endif
