/* The forms in which a column may hold an id, and in which the id must then be bound. */
#ifndef TIERCE_SQL_FORMS_H
#define TIERCE_SQL_FORMS_H

#include "sql/driver.h"
#include "tierce-sql.h"

enum form {
    FORM_INT64,
    FORM_WIDE_INTEGER, /* only for the integers that the first cannot hold */
    FORM_TEXT,         /* the normal form */
    FORM_TEXT_AS_BYTES,
    /* Of a UUID. */
    FORM_HEX,
    FORM_BYTES,
    FORM_UPPER,
    FORM_UPPER_HEX,
    FORM_BRACES,
    FORM_UPPER_BRACES,
    FORM_COUNT
};

/* A set of forms has a bit for each. */
#define FORMS(form) (1U << (form))
#define INTEGER_FORMS (FORMS(FORM_INT64) | FORMS(FORM_WIDE_INTEGER))

/* All that a type's ids can take. */
unsigned tierce__sql_forms_of(tierce_sql_id_type type);

enum binding tierce__sql_binding(enum form form);

struct spelling {
    char text[40];
};

/* An id, which is in its normal form, in another. The data is NULL if it has no such form. */
tierce_id tierce__sql_spell(enum form form, tierce_id id, struct spelling *room);

/* The normal form of the id in a cell; false if it holds none. */
bool tierce__sql_cell_id(tierce_sql_id_type type, const struct cell *cell, tierce_sql_id *id);

/* The form in which the cell holds that id, or FORM_COUNT if it is none of them. */
enum form tierce__sql_cell_form(tierce_sql_id_type type, enum holding holds,
                                const struct cell *cell, const tierce_sql_id *id);

#endif
