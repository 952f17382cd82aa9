-- A shop with several tenants. It loads into SQLite, PostgreSQL, MySQL and MariaDB as it is.
-- Prices and totals are in cents.

CREATE TABLE brands (
    id   integer PRIMARY KEY,
    name varchar(80) NOT NULL
);

CREATE TABLE products (
    id        integer PRIMARY KEY,
    tenant_id integer NOT NULL,
    sku       varchar(40) NOT NULL,
    brand_id  integer NOT NULL,
    name      varchar(80) NOT NULL,
    price     integer NOT NULL,
    UNIQUE (tenant_id, sku)
);

CREATE TABLE stock (
    product_id integer PRIMARY KEY,
    available  integer NOT NULL
);

CREATE TABLE orders (
    id          integer PRIMARY KEY,
    tenant_id   integer NOT NULL,
    customer_id integer NOT NULL,
    placed_on   date NOT NULL,
    total       integer NOT NULL
);
CREATE INDEX orders_of_customer ON orders (tenant_id, customer_id, id);
CREATE INDEX orders_of_day ON orders (tenant_id, placed_on);

CREATE TABLE items (
    order_id   integer NOT NULL,
    product_id integer NOT NULL,
    qty        integer NOT NULL,
    PRIMARY KEY (order_id, product_id)
);

INSERT INTO brands VALUES (1, 'Alder'), (2, 'Birch');
INSERT INTO products VALUES
    (1, 1, 'MUG-1', 1, 'Mug', 900),
    (2, 1, 'TEA:50%', 2, 'Tea, half price', 350),
    (3, 2, 'MUG-1', 2, 'Travel mug', 1500);
INSERT INTO stock VALUES (1, 12), (2, 40), (3, 0);
INSERT INTO orders VALUES
    (1, 1, 400, '2024-03-01', 1250),
    (2, 1, 400, '2024-03-02', 1050),
    (3, 1, 401, '2024-03-02', 900),
    (4, 2, 400, '2024-03-02', 1500);
INSERT INTO items VALUES (1, 1, 1), (1, 2, 1), (2, 2, 3), (3, 1, 1), (4, 3, 1);
