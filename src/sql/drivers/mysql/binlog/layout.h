/* What the catalog says of the tables that matter. By default the binlog names no column, and says
 * neither which numbers are unsigned nor what character set a text is in. */
#ifndef TIERCE_SQL_BINLOG_LAYOUT_H
#define TIERCE_SQL_BINLOG_LAYOUT_H

#include "base/bytes.h"

/* How a column's bytes become the text of a field. */
enum coding {
    CODING_NONE, /* they do not */
    CODING_SIGNED,
    CODING_UNSIGNED,
    CODING_DECIMAL,
    CODING_DATE,
    CODING_UUID,
    CODING_LABEL,
    CODING_UTF8,
    CODING_BYTES,
    CODING_OVER_ASCII, /* a character set that agrees with ASCII */
    CODING_FOREIGN     /* any other */
};

struct layout_column {
    size_t position; /* in the table, from 0 */
    enum coding coding;
    const char *charset;
    size_t fixed_size; /* of a BINARY, whose last zeros the binlog leaves out; or 0 */
    size_t label_count;
    const char **labels; /* NULL for one that the catalog does not spell exactly */
    bool cascades;       /* a change of its value changes rows of other tables */
};

struct layout {
    uint64_t id;
    const char *schema, *name;
    bool is_unreadable;
    size_t width;        /* its number of columns; the binlog may add hidden ones after them */
    size_t column_count; /* only those that rules or foreign keys need */
    const char **names;
    struct layout_column *columns;
    bool deletes_cascade;
    size_t reach_count; /* its own id, and then those of the tables that its cascades may change */
    uint64_t *reach;
};

struct layouts {
    uint64_t hash;
    bool folds_case; /* of the names of tables */
    size_t count;
    struct layout *tables; /* in the order of their ids */
};

uint64_t tierce__mysql_table_id(struct bytes schema, struct bytes name, bool folds_case);

const struct layout *tierce__mysql_layout(const struct layouts *layouts, uint64_t id); /* or NULL */

#endif
