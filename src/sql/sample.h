/* A few ids, as a column holds them. */
#ifndef TIERCE_SQL_SAMPLE_H
#define TIERCE_SQL_SAMPLE_H

#include "sql/connect/connection.h"
#include "sql/forms.h"

struct sampled {
    struct cell cell; /* its data is followed by a NUL */
    tierce_id id;     /* its normal form; the data is NULL if it has none */
    enum form form;   /* or FORM_COUNT */
};

/* Start from {0}. */
struct sample {
    tierce_sql_id_type type;
    enum holding holds;
    size_t rows;            /* also those with NULL or nothing in them */
    struct sampled *values; /* the others */
    size_t count;
    unsigned forms;
    const struct sampled *malformed; /* the first that is no id */
    size_t malformed_count;
};

/* Prepares `sql`, which selects one column and at most SAMPLE_ROWS rows, and sets `holds`. */
enum outcome tierce__sql_sample_prepare(struct sample *sample, tierce_sql_id_type type,
                                        struct connection *connection, const char *sql,
                                        struct statement **statement);
enum outcome tierce__sql_sample_read(struct sample *sample, struct connection *connection,
                                     struct statement *statement);

/* Both of those. */
enum outcome tierce__sql_sample(struct sample *sample, tierce_sql_id_type type,
                                struct connection *connection, const char *sql);

void tierce__sql_sample_free(struct sample *sample);

/* Whether `source`, which takes one id, gives any row for this value. */
enum outcome tierce__sql_finds(struct connection *connection, struct source source,
                               enum binding binding, tierce_id value, bool *found);

/* The first of `forms` in which it gives one for this id, or FORM_COUNT. A form that the query
 * cannot take as data gives none. */
enum outcome tierce__sql_finding_form(struct connection *connection, struct source source,
                                      unsigned forms, tierce_id id, enum form *form);

#endif
