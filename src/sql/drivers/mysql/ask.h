/* Questions to the server in plain text, which leave nothing behind on it. */
#ifndef TIERCE_SQL_MYSQL_ASK_H
#define TIERCE_SQL_MYSQL_ASK_H

#include "base/bytes.h"
#include "sql/drivers/mysql/mariadb.h"

/* Free `*rows` with mysql_free_result in any case. `rows` is NULL where no answer is wanted. */
enum outcome tierce__mysql_ask(const struct session *session, MYSQL_RES **rows, const char *format,
                               ...) __attribute__((format(printf, 3, 4)));

bool tierce__mysql_is_lost(unsigned number, const char *state);

/* The session's account, as GRANT takes it. */
#define ACCOUNT_SQL                                                                                \
    "CONCAT(QUOTE(LEFT(CURRENT_USER(), CHAR_LENGTH(CURRENT_USER()) - 1 -"                          \
    " CHAR_LENGTH(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))), '@',"                               \
    " QUOTE(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)))"

/* For an error of the server or the connector, which it sets as the cause. */
enum outcome tierce__mysql_failure(MYSQL *mysql);

/* A NULL reads as "". */
static inline const char *text_in(MYSQL_ROW row, size_t column) {
    return row && row[column] ? row[column] : "";
}

static inline bool is_mariadb(const struct session *session) {
    return session->flavour == FLAVOUR_MARIADB;
}

/* It means the same in every sql_mode, and leaves a NUL after the text. */
void tierce__mysql_write_literal(struct buffer *sql, const char *charset, struct bytes text);

#endif
