/* Cells as JSON. Each function returns false for text that is not UTF-8. */
#ifndef TIERCE_SQL_JSON_H
#define TIERCE_SQL_JSON_H

#include "base/buffer.h"
#include "sql/cell.h"

bool tierce__sql_json_string(struct buffer *out, const char *text, size_t size);

/* A JSON cell is embedded without white space, or becomes a string if it is not valid. */
bool tierce__sql_json_cell(struct buffer *out, const struct cell *cell);

#endif
