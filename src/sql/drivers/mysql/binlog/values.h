/* One column's value in a row of the binlog. Most need only be stepped over. */
#ifndef TIERCE_SQL_BINLOG_VALUES_H
#define TIERCE_SQL_BINLOG_VALUES_H

#include "base/buffer.h"
#include "sql/drivers/mysql/binlog/layout.h"
#include "sql/drivers/mysql/binlog/reader.h"

enum storage {
    STORED_OTHERWISE,
    STORED_INTEGER,
    STORED_DECIMAL,
    STORED_DATE,
    STORED_LABEL,
    STORED_STRING,
    STORED_JSON
};

/* How the binlog stores a column. */
struct stored {
    uint8_t storage;
    bool is_counted; /* `size` bytes say how long it is */
    uint8_t size, precision, scale;
};

/* Takes the type's details off `metadata`. False for a type that is not known. */
bool tierce__binlog_stored(struct stored *stored, unsigned type, struct reader *metadata);

static inline struct bytes read_value(struct reader *row, struct stored stored) {
    return read_bytes(row, stored.is_counted ? read_number(row, stored.size) : stored.size);
}

/* Whether a column that the catalog describes like this can be stored like that. */
bool tierce__binlog_fits(const struct layout_column *column, struct stored stored);

/* Appends text of another character set as UTF-8. False if it cannot. */
struct converter {
    bool (*convert)(const char *charset, struct bytes text, struct buffer *out, void *user);
    void *user;
};

/* Appends the value of a column that fits, as UTF-8 without a NUL. False if it has no such text. */
bool tierce__binlog_print(struct buffer *out, const struct layout_column *column,
                          struct stored stored, struct bytes value,
                          const struct converter *converter);

#endif
