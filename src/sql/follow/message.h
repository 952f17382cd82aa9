/* What a database's feed of changes says, in a form that is the same for every database. */
#ifndef TIERCE_SQL_MESSAGE_H
#define TIERCE_SQL_MESSAGE_H

#include "sql/follow/rules.h"

enum message_kind {
    MESSAGE_NONE,      /* nothing more has come */
    MESSAGE_BEGIN,     /* of a transaction that has committed */
    MESSAGE_ROW,       /* it inserted, changed or deleted one */
    MESSAGE_EMPTIED,   /* it emptied tables */
    MESSAGE_OBSCURE,   /* it did something that cannot be read */
    MESSAGE_PROGRESS,  /* every transaction before `position` has come whole */
    MESSAGE_NO_CHANGE, /* anything else */
};

/* It lasts until the next is read. */
struct message {
    enum message_kind kind;
    uint64_t position;    /* rises; of a beginning, a replica has the commit once it is this far */
    uint64_t transaction; /* of a beginning */

    const uint64_t *tables; /* one for a row */
    size_t table_count;
    const char *const *columns;
    size_t column_count;
    const struct field *before, *after; /* either may be NULL */
};

#endif
