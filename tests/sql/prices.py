"""The table of prices that the tests of a feed follow."""

SCHEMA = """
CREATE TABLE product (id int PRIMARY KEY, price int, note text);
INSERT INTO product SELECT n, 10 FROM generate_series(1, 9) n;
CREATE TABLE other (text text);
CREATE PUBLICATION tierce FOR TABLE product;
"""
MYSQL_SCHEMA = """
CREATE TABLE product (id int PRIMARY KEY, price int, shelf int, note longtext);
INSERT INTO product (id, price, shelf) VALUES (1, 10, 1), (2, 10, 1);
CREATE TABLE other (text text);
"""


def value_of(query, **settings):
    return {"id": "int", "query": query, "result": "value", **settings}


PRICE = {"price": value_of("SELECT price FROM product WHERE id = :id")}
SLOTS = "SELECT slot_name FROM pg_replication_slots"


def begin(fleet, server, count=2, schema="", spaces=PRICE, **settings):
    """Gives the application's session. Every node holds price:1."""
    server.execute((SCHEMA if server.kind == "postgres" else MYSQL_SCHEMA) + schema)
    fleet.start(count, server.url, spaces, **settings).expect("price:1", 10)
    return fleet.session(server)


def set_price(application, price):
    application(f"UPDATE product SET price = {price} WHERE id = 1")
