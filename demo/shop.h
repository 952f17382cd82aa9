/* The demo's database, with a product for each key. A function that fails sets tierce_error. */
#ifndef TIERCE_DEMO_SHOP_H
#define TIERCE_DEMO_SHOP_H

#include <sqlite3.h>

#include "trace.h"

#define SHOP_QUERY "SELECT sku, name, price_cents, stock FROM products WHERE sku = :id"

/* Also gives each product its `row`, in JSON that SQLite itself writes. */
bool shop_create(sqlite3 **shop, const char *path, const struct trace *trace);

/* Commits a new price, and renews the product's `row`. */
bool shop_raise_price(sqlite3 *shop, struct product *product);

#endif
