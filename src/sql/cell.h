/* One value of a row, in a form that is the same whichever database gave it. */
#ifndef TIERCE_SQL_CELL_H
#define TIERCE_SQL_CELL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum cell_kind {
    CELL_NULL,
    CELL_LITERAL, /* a JSON number, true or false */
    CELL_TEXT,
    CELL_BLOB,
    CELL_JSON
};

struct cell {
    enum cell_kind kind;
    const char *data; /* the driver's, or in `scratch` */
    size_t size;
    char scratch[64];
};

static inline void cell_set(struct cell *cell, enum cell_kind kind, const char *data, size_t size) {
    cell->kind = kind;
    cell->data = data ? data : "";
    cell->size = size;
}

static inline void cell_boolean(struct cell *cell, bool value) {
    cell_set(cell, CELL_LITERAL, value ? "true" : "false", value ? 4 : 5);
}

void tierce__sql_cell_unsigned(struct cell *cell, uint64_t number);
void tierce__sql_cell_integer(struct cell *cell, int64_t number);

/* The fewest digits that read back as the same double, or float if `single`. */
void tierce__sql_cell_real(struct cell *cell, double number, bool single);

/* Reads a number that a server printed. */
void tierce__sql_cell_real_text(struct cell *cell, const char *text);

/* Makes a string of a number's cell, with at least `scale` decimals. */
void tierce__sql_cell_decimal(struct cell *cell, int scale);

/* RFC 3339 in UTC. Text that is no timestamp, such as "infinity", stays as it is. */
void tierce__sql_cell_timestamp(struct cell *cell, const char *text, size_t size);

/* A time of day, without trailing zeros in its fraction. */
void tierce__sql_cell_time(struct cell *cell, const char *text, size_t size);

#endif
