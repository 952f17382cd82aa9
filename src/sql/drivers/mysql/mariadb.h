/* MySQL and MariaDB, through MariaDB Connector/C. */
#ifndef TIERCE_SQL_MARIADB_H
#define TIERCE_SQL_MARIADB_H

#include <mysql.h>

#undef list_pop /* the connector has a list of its own */

#include "sql/driver.h"

/* ---- url.c ----
 * The address's options are "init_command", and the TLS files under their names in tls.c. */

int tierce__mysql_locate(struct address *address, const char *folder);

/* ---- tls.c: before and after the login. Both set the error if they fail. ---- */

bool tierce__mysql_ask_for_tls(MYSQL *mysql, const struct address *address);
bool tierce__mysql_check_tls(MYSQL *mysql, const struct address *address, const char *host);

/* ---- session.c; the session's handle is a MYSQL ---- */

enum outcome tierce__mysql_connect(struct session *session, const struct endpoint *endpoint);
void tierce__mysql_disconnect(struct session *session);

#endif
