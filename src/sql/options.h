/* Checking a query's options, as far as that needs no database. */
#ifndef TIERCE_SQL_OPTIONS_H
#define TIERCE_SQL_OPTIONS_H

#include "sql/syntax/signature.h"

const char *tierce__sql_type_name(tierce_sql_id_type type);

/* The signature points into the options, which must be valid. It has nothing derived yet. */
void tierce__sql_signature(struct signature *signature, const tierce_sql_options *options);

int tierce__sql_check_options(const tierce_sql_options *options, enum dialect dialect);

#endif
