/* MySQL and MariaDB, through MariaDB Connector/C. */
#ifndef TIERCE_SQL_MARIADB_H
#define TIERCE_SQL_MARIADB_H

#include <mysql.h>

#undef list_pop /* the connector has a list of its own */

#include "sql/driver.h"

enum { BINARY_CHARSET = 63 };

enum { FLAVOUR_MYSQL, FLAVOUR_MARIADB };

/* ---- url.c ----
 * The address's options are "init_command", and the TLS files under their names in tls.c. */

int tierce__mysql_locate(struct address *address, const char *folder);

/* ---- tls.c: before and after the login. Both set the error if they fail. ---- */

bool tierce__mysql_ask_for_tls(MYSQL *mysql, const struct address *address);
bool tierce__mysql_check_tls(MYSQL *mysql, const struct address *address, const char *host);

struct ssl_st *tierce__mysql_openssl(MYSQL *mysql); /* NULL if the connector has another library */

/* ---- greeting.c ---- */

/* On around a login over TCP with unverified TLS. If the server has no TLS, the connector is then
 * told to do without. */
void tierce__mysql_heed_greeting(MYSQL *mysql, bool heeds);

/* ---- session.c; the session's handle is a MYSQL ---- */

enum outcome tierce__mysql_connect(struct session *session, const struct endpoint *endpoint);
void tierce__mysql_disconnect(struct session *session);
enum outcome tierce__mysql_apply_limit(struct session *session);

/* ---- columns.c ---- */

uint64_t tierce__mysql_read_bits(const MYSQL_FIELD *field, const char *text, size_t size);

/* Writes `sql` so that the BIT columns whose values could be misread are numbers. It writes nothing
 * if there are none, or they cannot be found in the text. */
void tierce__mysql_bits_as_numbers(struct buffer *out, const char *sql, const MYSQL_FIELD *fields,
                                   size_t count);

bool tierce__mysql_marked_json(const MYSQL_FIELD *field);

/* Asks the server about a column that may have lost its mark to a proxy. */
bool tierce__mysql_unmarked_json(MYSQL *mysql, const MYSQL_FIELD *field);

#endif
