/* Small questions, whose answer is one row of texts. rules/ask.h is for answers with a structure.
 */
#ifndef TIERCE_SQL_POSTGRES_QUESTION_H
#define TIERCE_SQL_POSTGRES_QUESTION_H

#include "sql/connect/connection.h"
#include "sql/drivers/postgres/postgres.h"

enum { MOST_REPLY_COLUMNS = 11, REPLY_TEXT_SIZE = 512 };

/* The last row, and how many there were. NULL is "". */
struct reply {
    size_t rows;
    char texts[MOST_REPLY_COLUMNS][REPLY_TEXT_SIZE];
};

/* One round trip that leaves nothing behind. The statement takes `value` as $1, unless that is
 * NULL. */
enum outcome tierce__postgres_question(const struct session *session, const char *sql,
                                       const char *value, struct reply *reply);

/* For what is asked again and again: it stays prepared under `key`, and takes `value` as :value. */
enum outcome tierce__postgres_prepare_question(struct connection *connection, uint64_t key,
                                               const char *sql, bool has_value,
                                               struct statement **statement);
enum outcome tierce__postgres_kept_question(struct connection *connection, uint64_t key,
                                            const char *sql, const char *value,
                                            struct reply *reply);

#endif
