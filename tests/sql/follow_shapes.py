"""Queries of many shapes over tables of small integers, with the rules that they must get."""

SCHEMA = """
CREATE TABLE maker (id int PRIMARY KEY, n int);
CREATE TABLE brand (id int PRIMARY KEY, maker_id int, n int);
CREATE TABLE product (id int PRIMARY KEY, tenant int, sku int, brand_id bigint, parent int, n int);
CREATE TABLE review (id int PRIMARY KEY, tenant int, product_id int, n int);
CREATE TABLE event (id int PRIMARY KEY, product_id int, brand_id int, n int) PARTITION BY RANGE (id);
CREATE TABLE event_a PARTITION OF event FOR VALUES FROM (0) TO (2);
CREATE TABLE event_b PARTITION OF event FOR VALUES FROM (2) TO (99) PARTITION BY RANGE (id);
CREATE TABLE event_c PARTITION OF event_b DEFAULT;
CREATE TABLE note (id int PRIMARY KEY, product_id int, n int);
CREATE TABLE old_note (PRIMARY KEY (id)) INHERITS (note);
CREATE TABLE "Odd ""Name" (id int PRIMARY KEY, "Brand's id" int, "end" int);
CREATE VIEW catalog AS
    SELECT p.id, p.sku, p.n, b.n AS brand FROM product p LEFT JOIN brand b ON b.id = p.brand_id;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM product WHERE n > 0;
CREATE VIEW remarks AS
    SELECT id, product_id AS about, n FROM review UNION ALL SELECT id, n, product_id FROM ONLY note;
CREATE FUNCTION reviews_of(bigint) RETURNS SETOF review STABLE LANGUAGE sql
    AS 'SELECT * FROM review WHERE product_id = $1';
CREATE PUBLICATION tierce FOR ALL TABLES;
"""

PAGE = ["tenant int", "sku int"]
EVENTS = "event_a {0}; event_c {0}"

# Each is a query, its rules, and its id if that is not an int.
SHAPES = {
    "row": ("SELECT * FROM product WHERE id = :id", "product key(id)"),
    "reversed": ("SELECT * FROM product WHERE :id = id AND n > 0 -- note", "product key(id)"),
    "cast": ("SELECT * FROM product WHERE id::numeric = :id::int", "product key(id)"),
    "as_text": ("SELECT * FROM product WHERE id::text = :id::text", "product key(id)"),
    "in_one": ("SELECT * FROM product WHERE id IN (:id) AND (n = 1 OR n = 2)", "product key(id)"),
    "list": ("SELECT * FROM review WHERE product_id = :id", "review key(product_id)"),
    "total": ("SELECT sum(n) FROM review WHERE product_id = :id", "review key(product_id)"),
    "parts": (
        "SELECT * FROM product WHERE (sku, tenant) = (:sku, :tenant)",
        "product key(tenant, sku)",
        PAGE,
    ),
    "page": (
        "SELECT * FROM product WHERE tenant = :tenant ORDER BY id LIMIT 1 OFFSET 1 * :sku",
        "product key(tenant)",
        PAGE,
    ),
    "last_part_only": (
        "SELECT * FROM product WHERE tenant > :tenant AND sku = :sku",
        "product clear",
        PAGE,
    ),
    "one_value": ("SELECT * FROM product ORDER BY n, id LIMIT 2", "product clear", []),
    "either": ("SELECT * FROM product WHERE id = :id OR parent = :id", "product clear"),
    "negated": ("SELECT * FROM product WHERE NOT (id = :id AND n = 1)", "product clear"),
    "at_least": ("SELECT * FROM product WHERE id >= :id", "product clear"),
    "computed": ("SELECT * FROM product WHERE id = :id + 1", "product clear"),
    "expression": ("SELECT * FROM product WHERE id % 2 = :id", "product clear"),
    "truth": ("SELECT * FROM product WHERE (id = :id) = (n = 1)", "product clear"),
    "lossy_cast": ("SELECT * FROM product WHERE id::bool = :id::int::bool", "product clear"),
    "in_case": (
        "SELECT * FROM product WHERE CASE WHEN n = 1 AND id = :id THEN false ELSE true END",
        "product clear",
    ),
    "literal": (
        "SELECT * FROM product p WHERE n::text <> ') AND (p.id = 1' AND sku = :id",
        "product key(sku)",
    ),
    "join": (
        "SELECT p.n, b.n m FROM product p JOIN brand b ON b.id = p.brand_id WHERE p.id = :id",
        "brand lookup(id); product key(id)",
    ),
    "join_on_id": (
        "SELECT r.n FROM product p LEFT JOIN review r ON r.product_id = p.id WHERE p.id = :id",
        "product key(id); review key(product_id)",
    ),
    "chain": (
        "SELECT m.n FROM product p JOIN brand b ON b.id = p.brand_id"
        " LEFT JOIN maker m ON m.id = b.maker_id WHERE p.id = :id",
        "brand lookup(id); maker lookup(id); product key(id)",
    ),
    "star": (
        "SELECT r.n, o.n m FROM review r, ONLY note o, product p"
        " WHERE r.product_id = o.product_id AND o.product_id = p.id AND p.sku = :id",
        "note lookup(product_id); product key(sku); review lookup(product_id)",
    ),
    "self_join": (
        "SELECT q.n FROM product p JOIN product q ON q.id = p.parent WHERE p.id = :id",
        "product key(id); product lookup(id)",
    ),
    "tenant_join": (
        "SELECT r.n FROM product p JOIN review r ON r.product_id = p.id AND r.tenant = p.tenant"
        " WHERE p.tenant = :tenant AND p.sku = :sku",
        "product key(tenant, sku); review lookup(product_id)/2",
        PAGE,
    ),
    "parts_apart": (
        "SELECT r.n FROM review r JOIN product p ON r.product_id = p.id"
        " WHERE r.tenant = :tenant AND p.sku = :sku",
        "product lookup(sku, id)/2; review key(tenant)",
        PAGE,
    ),
    "filter_in_outer_join": (
        "SELECT p.n, b.n m FROM product p LEFT JOIN brand b ON b.id = p.brand_id AND p.id = :id",
        "brand clear; product clear",
    ),
    "kept_side": (
        "SELECT b.n, p.n m FROM brand b LEFT JOIN product p ON b.id = p.brand_id AND p.id = :id",
        "brand clear; product key(id)",
    ),
    "full_join": (
        "SELECT p.n, b.n m FROM (SELECT * FROM product WHERE id = :id) p"
        " FULL JOIN brand b ON b.id = p.brand_id",
        "brand clear; product key(id)",
    ),
    "semi_join": (
        "SELECT * FROM brand WHERE id IN (SELECT brand_id FROM product WHERE sku = :id)",
        "brand lookup(id); product key(sku)",
    ),
    "anti_join": (
        "SELECT * FROM product p WHERE sku = :id"
        " AND NOT EXISTS (SELECT FROM review WHERE product_id = p.id)",
        "product key(sku); review lookup(product_id)",
    ),
    "anti_join_kept": (
        "SELECT * FROM brand b WHERE NOT EXISTS"
        " (SELECT FROM product WHERE brand_id = b.id AND sku = :id)",
        "brand clear; product key(sku)",
    ),
    "not_in": (
        "SELECT * FROM product WHERE id = :id AND n NOT IN (SELECT n FROM review)",
        "product key(id); review clear",
    ),
    "subquery": (
        "SELECT (SELECT sum(n) FROM review WHERE product_id = p.id) FROM product p WHERE id = :id",
        "product key(id); review key(product_id)",
    ),
    "subquery_by_other": (
        "SELECT (SELECT n FROM brand WHERE id = p.brand_id) FROM product p WHERE sku = :id",
        "brand lookup(id); product key(sku)",
    ),
    "uncorrelated": (
        "SELECT n, (SELECT max(id) FROM product) m FROM product WHERE id = :id",
        "product clear",
    ),
    "lateral": (
        "SELECT r.n FROM product p, LATERAL (SELECT n FROM review WHERE product_id = p.id"
        " ORDER BY id LIMIT 1) r WHERE p.sku = :id",
        "product key(sku); review lookup(product_id)",
    ),
    "behind_limit": (
        "SELECT r.n FROM product p JOIN (SELECT * FROM review ORDER BY n, id LIMIT 2) r"
        " ON r.product_id = p.id WHERE p.sku = :id",
        "product key(sku); review clear",
    ),
    "behind_window": (
        "SELECT * FROM (SELECT id, rank() OVER (ORDER BY n) FROM product) p WHERE id = :id",
        "product clear",
    ),
    "behind_distinct_on": (
        "SELECT r.* FROM product p JOIN (SELECT DISTINCT ON (n) product_id, n FROM review"
        " ORDER BY n, product_id) r ON r.product_id = p.id WHERE p.sku = :id",
        "product key(sku); review clear",
    ),
    "grouped": (
        "SELECT r.s FROM product p LEFT JOIN (SELECT product_id, sum(n) s FROM review GROUP BY 1) r"
        " ON r.product_id = p.id WHERE p.id = :id",
        "product key(id); review key(product_id)",
    ),
    "cte": (
        "WITH p AS MATERIALIZED (SELECT * FROM product WHERE id = :id) SELECT * FROM p",
        "product key(id)",
    ),
    "cte_filtered_outside": (
        "WITH p AS MATERIALIZED (SELECT id AS n, n AS id FROM product)"
        " SELECT * FROM p WHERE id = :id",
        "product clear",
    ),
    "recursive": (
        "WITH RECURSIVE up AS (SELECT id, parent FROM product WHERE id = :id UNION"
        " SELECT p.id, p.parent FROM product p JOIN up ON p.id = up.parent) SELECT * FROM up",
        "product clear",
    ),
    "union": (
        "SELECT * FROM remarks WHERE about = :id",
        "note key(n); review key(product_id)",
    ),
    "joined_to_union": (
        "SELECT b.n FROM remarks r JOIN brand b ON b.id = r.n WHERE about = :id",
        "brand clear; note key(n); review key(product_id)",
    ),
    "subquery_over_union": (
        "SELECT id FROM remarks r WHERE about = :id"
        " AND (SELECT b.n FROM brand b WHERE b.id = r.n) > 1",
        "brand clear; note key(n); review key(product_id)",
    ),
    "joins_in_union": (
        "SELECT b.n FROM product p JOIN brand b ON b.id = p.brand_id WHERE p.id = :id"
        " UNION SELECT n FROM review WHERE product_id = :id",
        "brand lookup(id); product key(id); review key(product_id)",
    ),
    "view": ("SELECT * FROM catalog WHERE sku = :id", "brand lookup(id); product key(sku)"),
    "join_removed": ("SELECT n FROM catalog WHERE id = :id", "product key(id)"),
    "barrier": ("SELECT * FROM barrier WHERE id = :id", "product key(id)"),
    "never": ("SELECT * FROM product WHERE id = :id AND false", ""),
    "inlined": ("SELECT * FROM reviews_of(:id)", "review key(product_id)"),
    "partitions": ("SELECT * FROM event WHERE id = :id", EVENTS.format("key(id)")),
    "one_partition": ("SELECT * FROM event_b WHERE n = :id", "event_c key(n)"),
    "from_partitions": (
        "SELECT b.n FROM event e JOIN brand b ON b.id = e.brand_id WHERE e.product_id = :id",
        "brand lookup(id); " + EVENTS.format("key(product_id)"),
    ),
    "to_partitions": (
        "SELECT event.n FROM product JOIN event ON product_id = product.id WHERE sku = :id",
        EVENTS.format("lookup(product_id)") + "; product key(sku)",
    ),
    "partitions_twice": (
        "SELECT b.n FROM (SELECT n AS x FROM event WHERE id = :id UNION ALL"
        " SELECT brand_id FROM event WHERE id = :id) e JOIN brand b ON b.id = e.x",
        "brand clear; " + EVENTS.format("key(id)"),
    ),
    "union_of_partitions": (
        "SELECT b.n FROM (SELECT n AS x FROM event_a e_1 WHERE id = :id UNION ALL SELECT brand_id"
        " FROM event_c e_2 WHERE id = :id) e JOIN brand b ON b.id = e.x"
        " WHERE EXISTS (SELECT FROM event f WHERE f.id = :id)",
        "brand clear; " + EVENTS.format("key(id)"),
    ),
    "inherited": (
        "SELECT p.n FROM note o JOIN product p ON p.id = o.product_id WHERE o.id = :id",
        "note key(id); old_note key(id); product lookup(id)",
    ),
    "odd_names": (
        'SELECT "a b".n FROM "Odd ""Name" o JOIN brand "a b" ON "a b".id = "Brand\'s id"'
        ' JOIN "Odd ""Name" again ON again."Brand\'s id" = "a b".n WHERE o."end" = :id',
        '"Odd ""Name" key(end); "Odd ""Name" lookup(Brand\'s id); brand lookup(id)',
    ),
}

SPACES = {
    name: {"query": query, "id": rest[0] if rest else "int"}
    for name, (query, _, *rest) in SHAPES.items()
}
