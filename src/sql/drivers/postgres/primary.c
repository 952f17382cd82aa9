#include "sql/drivers/postgres/primary.h"

#include <stdlib.h>

#include "sql/connect/dial.h"
#include "sql/fail.h"

enum { LIMIT_MS = 5000 };

struct primary {
    struct connection connection;
    struct address address;
};

struct connection *tierce__postgres_reach_primary(const tierce_sql *db) {
    struct primary *primary = calloc(1, sizeof *primary);
    if (!primary) {
        sql_out_of_memory();
        return NULL;
    }
    primary->address = db->pool->address;
    primary->address.has_second_choice = false;
    if (primary->address.host_count > 1)
        tierce__sql_pairs_set(&primary->address.options, "target_session_attrs", "primary");
    struct connection *connection = &primary->connection;
    *connection = (struct connection){
        db->pool->driver, .session = {.address = &primary->address, .limit_ms = LIMIT_MS}};
    list_init(&connection->statements);
    if (tierce__sql_dial(connection->driver, &connection->session, &(struct target){0}))
        return connection;
    free(primary);
    return NULL;
}
