CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, total INTEGER);
INSERT INTO orders VALUES (1, 7, 'paid', 1250), (2, 7, 'shipped', 4000), (3, 8, 'new', 990);
