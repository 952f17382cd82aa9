#include "server/aliases.h"

#include "base/list.h"

/* Any colon may end a space's name, and that space's id type may spell the rest differently. */
static void visit_normal_forms(struct bytes key, void (*visit)(struct bytes, void *), void *user) {
    static const tierce_sql_id_type types[] = {TIERCE_SQL_TEXT_CI, TIERCE_SQL_INT, TIERCE_SQL_UUID,
                                               TIERCE_SQL_DATE};
    struct key_text room, last = {0};
    tierce_sql_id normal;
    for (size_t at = 1; at < key.size && at <= TIERCE_MAX_NAME; at++) {
        struct bytes id = bytes_after(key, at + 1);
        for (size_t i = 0; key.data[at] == ':' && i < COUNT_OF(types); i++) {
            if (tierce_sql_normalize(types[i], id.data, id.size, &normal) != TIERCE_OK)
                continue;
            struct bytes alias = key_write(&room, (struct bytes){key.data, at},
                                           (struct bytes){normal.data, normal.size});
            if (bytes_equal(alias, key) || bytes_equal(alias, (struct bytes){last.text, last.size}))
                continue;
            visit(alias, user);
            last = room;
        }
    }
}

void aliases_visit(const struct catalog *catalog, const struct served_space *route, struct bytes id,
                   void (*visit)(struct bytes alias, void *user), void *user) {
    if (!catalog->catch_all || !catalog->config->cache.redis)
        return;
    struct key_text key, alias;
    if (route != catalog->catch_all) {
        if (route->name.size + 1 + id.size <= TIERCE_MAX_ID)
            visit(key_write(&alias, catalog->catch_all->name, key_write(&key, route->name, id)),
                  user);
    } else if (!bytes_start_with(id, bytes_of("*:"))) {
        visit(id, user);
        visit_normal_forms(id, visit, user);
    }
}
