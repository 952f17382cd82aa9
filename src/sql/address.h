/* Where a database is. Paths are made absolute at once, because connections open later. */
#ifndef TIERCE_SQL_ADDRESS_H
#define TIERCE_SQL_ADDRESS_H

#include "base/buffer.h"

struct address {
    struct buffer target; /* what the driver connects to, credentials included */
    struct buffer name;
};

/* Appends `path`. A relative one starts at `folder`, or at the current folder if that is NULL. */
int tierce__sql_absolute_path(struct buffer *out, const char *folder, const char *path);

/* If `path`, the value of one of the URL's parameters, is relative, repeats that parameter with
 * the absolute path. Drivers take the last one. */
int tierce__sql_anchor_parameter(struct buffer *url, const char *name, const char *folder,
                                 const char *path);

#endif
