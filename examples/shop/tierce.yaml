origins:
  main:
    url: ${DATABASE_URL:-sqlite:shop.db}
    follow: ${FOLLOW:-false} # on PostgreSQL, true makes every commit invalidate its keys
spaces:
  product: # GET product:1:MUG-1
    id: [tenant int, sku text]
    query: SELECT id, name, price FROM products WHERE tenant_id = :tenant AND sku = :sku
    batch_query: SELECT id, name, price FROM products WHERE (tenant_id, sku) IN (:ids)
    filter:
      query: SELECT tenant_id, sku FROM products

  product-page: # GET product-page:1:MUG-1
    id: [tenant int, sku text]
    query: >
      SELECT p.id, p.name, p.price, p.brand_id, b.name AS brand, s.available
      FROM products p
      JOIN brands b ON b.id = p.brand_id
      LEFT JOIN stock s ON s.product_id = p.id
      WHERE p.tenant_id = :tenant AND p.sku = :sku
    tags: ["product:{id}", "brand:{brand_id}"]

  orders: # GET orders:1:400:0
    id: [tenant int, customer int, page int]
    query: >
      SELECT id, total FROM orders WHERE tenant_id = :tenant AND customer_id = :customer
      ORDER BY id LIMIT 20 OFFSET 20 * :page
    batch_query: SELECT id, total FROM orders WHERE (tenant_id, customer_id) IN (:ids) ORDER BY id
    result: rows
    tags: ["customer:{:tenant}:{:customer}"]

  takings: # GET takings:1:2024-03-02
    id: [tenant int, day date]
    query: SELECT coalesce(sum(total), 0) FROM orders WHERE tenant_id = :tenant AND placed_on = :day
    result: value

  bestsellers: # GET bestsellers
    id: []
    query: SELECT product_id, sum(qty) AS sold FROM items GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10
    result: rows
    ttl: 1m

  basket: # no query: SET basket:1:400:phone '...'
    id: [tenant int, customer int, device text]
