#include "sql/drivers/mysql/ask.h"

#include <errmsg.h>
#include <mysqld_error.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "sql/fail.h"
#include "sql/text.h"

enum { ORACLE_IDLE_TOO_LONG = 4031 }; /* the connector's headers lack it */

bool tierce__mysql_is_lost(unsigned number, const char *state) {
    bool from_connector = (number >= CR_MIN_ERROR && number <= CR_MAX_ERROR) ||
                          (number >= CER_MIN_ERROR && number <= CER_MAX_ERROR);
    return from_connector || strncmp(state, "08", 2) == 0 || number == ER_CONNECTION_KILLED ||
           number == ORACLE_IDLE_TOO_LONG;
}

enum outcome tierce__mysql_failure(MYSQL *mysql) {
    tierce__sql_fail(TIERCE_ELOAD, "%s", mysql_error(mysql));
    return tierce__mysql_is_lost(mysql_errno(mysql), mysql_sqlstate(mysql)) ? SQL_LOST : SQL_FAILED;
}

enum outcome tierce__mysql_ask(const struct session *session, MYSQL_RES **rows, const char *format,
                               ...) {
    MYSQL *mysql = session->handle;
    char *sql;
    va_list arguments;
    va_start(arguments, format);
    int size = vasprintf(&sql, format, arguments);
    va_end(arguments);
    if (rows)
        *rows = NULL;
    if (size < 0)
        return tierce__sql_no_memory();
    bool has_failed = mysql_real_query(mysql, sql, (size_t)size);
    free(sql);
    MYSQL_RES *answer = has_failed ? NULL : mysql_store_result(mysql);
    if (rows)
        *rows = answer;
    else
        mysql_free_result(answer);
    return has_failed || (!answer && (rows || mysql_errno(mysql))) ? tierce__mysql_failure(mysql)
                                                                   : SQL_DONE;
}

void tierce__mysql_write_literal(struct buffer *sql, const char *charset, struct bytes text) {
    tierce__buffer_format(sql, "_%s X'", charset);
    for (size_t i = 0; i < text.size; i++) {
        unsigned byte = (unsigned char)text.data[i];
        buffer_append(sql, (char[]){hex_digit(byte >> 4), hex_digit(byte)}, 2);
    }
    tierce__buffer_format(sql, "'");
}
