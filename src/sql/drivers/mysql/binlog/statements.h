/* What a statement in the binlog may have done. It may be in any character set. */
#ifndef TIERCE_SQL_BINLOG_STATEMENTS_H
#define TIERCE_SQL_BINLOG_STATEMENTS_H

#include "sql/drivers/mysql/binlog/layout.h"

enum deed {
    DEED_NONE,
    DEED_ADMINISTERS, /* it changes no row, but perhaps a right */
    DEED_ALTERS,      /* the tables that it names */
    DEED_EMPTIES,
    DEED_XA_START,
    DEED_XA_END,
    DEED_XA_COMMIT,
    DEED_XA_ROLLBACK,
    DEED_WRITES, /* through triggers and functions, that may reach any table */
    DEED_UNKNOWN
};

/* For the deeds of XA, `*xid` is the transaction's name. */
enum deed tierce__binlog_deed(struct bytes statement, struct bytes *xid);

/* False only if it surely does not. */
bool tierce__binlog_names(struct bytes statement, const struct layout *table);

#endif
