#include "shop.h"

#include <stdlib.h>

#include "base/error.h"
#include "tierce.h"

#define RETURNING_ROW                                                                              \
    " RETURNING json_object('sku', sku, 'name', name, 'price_cents', price_cents, 'stock', stock)"

static bool failed(sqlite3 *shop) {
    return !tierce__fail(TIERCE_ESYSTEM, "the shop's database: %s", sqlite3_errmsg(shop));
}

static bool write_product(sqlite3_stmt *statement, struct product *product) {
    sqlite3_bind_text(statement, 1, product->key, (int)product->key_size, SQLITE_STATIC);
    const unsigned char *row =
        sqlite3_step(statement) == SQLITE_ROW ? sqlite3_column_text(statement, 0) : NULL;
    if (!row)
        return failed(sqlite3_db_handle(statement));
    free(product->row);
    product->row = strdup((const char *)row);
    product->row_size = (size_t)sqlite3_column_bytes(statement, 0);
    if (sqlite3_reset(statement) != SQLITE_OK)
        return failed(sqlite3_db_handle(statement));
    return product->row || !tierce__out_of_memory();
}

bool shop_create(sqlite3 **shop, const char *path, const struct trace *trace) {
    static const char schema[] =
        "PRAGMA synchronous = OFF; BEGIN; CREATE TABLE products (sku TEXT PRIMARY KEY, name TEXT,"
        " price_cents INTEGER, stock INTEGER) WITHOUT ROWID";
    static const char insert[] = "INSERT INTO products VALUES (?1, 'Product ' || ?1,"
                                 " 100 + (random() & 8191), random() & 255)" RETURNING_ROW;
    sqlite3_stmt *statement;
    if (sqlite3_open(path, shop) || sqlite3_busy_timeout(*shop, 10000) ||
        sqlite3_exec(*shop, schema, NULL, NULL, NULL) ||
        sqlite3_prepare_v2(*shop, insert, -1, &statement, NULL))
        return failed(*shop);
    bool done = true;
    for (size_t i = 0; done && i < product_count(&trace->products); i++)
        done = write_product(statement, product_at(&trace->products, i));
    sqlite3_finalize(statement);
    return done && (!sqlite3_exec(*shop, "COMMIT", NULL, NULL, NULL) || failed(*shop));
}

bool shop_raise_price(sqlite3 *shop, struct product *product) {
    static const char update[] =
        "UPDATE products SET price_cents = price_cents + 100 WHERE sku = ?1" RETURNING_ROW;
    sqlite3_stmt *statement;
    if (sqlite3_prepare_v2(shop, update, -1, &statement, NULL))
        return failed(shop);
    bool done = write_product(statement, product);
    sqlite3_finalize(statement);
    return done;
}
