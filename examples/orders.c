/* An order look-up service. Each line of input is an order's id, or "changed ID"
 * once a change to that order has been committed.
 *
 *   cc orders.c $(pkg-config --cflags --libs tierce-sql) -o orders
 *   echo 7 | ./orders sqlite:shop.db redis://127.0.0.1 */
#include <stdio.h>
#include <string.h>

#include <tierce-sql.h>

static void answer(tierce_space *orders, const char *line, tierce_value *order) {
    bool changed = strncmp(line, "changed ", 8) == 0;
    const char *text = changed ? line + 8 : line;

    tierce_sql_id id; /* "007" and "7" must be one key */
    int result = tierce_sql_normalize(TIERCE_SQL_INT, text, strlen(text), &id);
    if (result == TIERCE_OK)
        result = changed ? tierce_invalidate(orders, id.data, id.size)
                         : tierce_get(orders, id.data, id.size, order);

    if (result < 0)
        printf("error: %s\n", tierce_error());
    else if (result == TIERCE_ABSENT)
        puts("no such order");
    else if (changed)
        puts("invalidated");
    else
        printf("%s from %s\n", order->data, tierce_source_name(order->source));
    fflush(stdout);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: orders DATABASE_URL [REDIS_URL]\n", stderr);
        return 2;
    }
    const tierce_sql_options *query =
        TIERCE_SQL_OPTIONS(.id = TIERCE_SQL_INT,
                           .query = "SELECT id, status, total FROM orders WHERE id = :id");
    tierce_sql *db = NULL;
    tierce *cache = NULL;
    tierce_space *orders = NULL;
    bool failed = tierce_sql_open(&db, argv[1], NULL) ||
                  tierce_open(&cache, TIERCE_OPTIONS(.redis = argv[2])) ||
                  tierce_sql_space_open(&orders, cache, "order:detail", db, query, NULL);
    if (failed)
        fprintf(stderr, "orders: %s\n", tierce_error());

    tierce_value order = {0};
    char line[TIERCE_MAX_ID];
    while (!failed && scanf(" %1023[^\r\n]%*[^\r\n]", line) == 1)
        answer(orders, line, &order);

    tierce_value_free(&order);
    tierce_close(cache);
    tierce_sql_close(db);
    return failed;
}
