/* A few ids, as a column holds them. */
#ifndef TIERCE_SQL_SAMPLE_H
#define TIERCE_SQL_SAMPLE_H

#include "sql/arguments.h"
#include "sql/connect/connection.h"

struct sampled {
    struct cell cell; /* the first, or the one that is no id; its data is followed by a NUL */
    size_t part;      /* of that cell */
    tierce_id id;     /* its normal form; the data is NULL if it has none */
    enum form form;   /* of that cell, or FORM_COUNT */
};

/* Start from {0}. */
struct sample {
    struct id_columns columns;
    enum holding holds[TIERCE_MAX_PARTS]; /* by part, like `forms` */
    size_t rows;                          /* also those with NULL or nothing in them */
    struct sampled *values;               /* the others */
    size_t count;
    unsigned forms[TIERCE_MAX_PARTS];
    const struct sampled *malformed; /* the first that is no id */
    size_t malformed_count;
};

/* Prepares `sql`, which selects those columns and at most SAMPLE_ROWS rows, and sets `holds`. */
enum outcome tierce__sql_sample_prepare(struct sample *sample, struct id_columns columns,
                                        struct connection *connection, const char *sql,
                                        struct statement **statement);
enum outcome tierce__sql_sample_read(struct sample *sample, struct connection *connection,
                                     struct statement *statement);

/* Both of those. */
enum outcome tierce__sql_sample(struct sample *sample, struct id_columns columns,
                                struct connection *connection, const char *sql);

void tierce__sql_sample_free(struct sample *sample);

/* Whether `source` gives any row for these values. */
enum outcome tierce__sql_finds(struct connection *connection, const struct source *source,
                               const tierce_id *values, bool *found);

/* The same in each combination of forms, until one is found; `choice` then has it. A form that the
 * query cannot take as data gives no row. */
enum outcome tierce__sql_finds_in_any_form(struct connection *connection, struct source source,
                                           struct choice *choice, const tierce_id *values,
                                           bool *found);

#endif
