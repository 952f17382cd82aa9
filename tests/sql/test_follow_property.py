"""Random transactions in plain SQL, while three sidecars are read. After each sync, every key
equals its query."""

import contextlib
import json
import os
import random
import threading

import pytest
from databases import Postgres, Standby
from servers import Client, wait_until

SCHEMA = """
CREATE TABLE brand (id int PRIMARY KEY, name text);
CREATE TABLE product (id int PRIMARY KEY, sku text NOT NULL, brand_id int, price int);
CREATE TABLE orders (id int, customer int NOT NULL, total int, PRIMARY KEY (id))
    PARTITION BY RANGE (id);
CREATE TABLE early_orders PARTITION OF orders FOR VALUES FROM (0) TO (5);
CREATE TABLE late_orders PARTITION OF orders DEFAULT;
CREATE TABLE item (order_id int, product_id int, qty int, PRIMARY KEY (order_id, product_id));
CREATE VIEW priced AS SELECT p.id, p.price, b.name FROM product p LEFT JOIN brand b ON b.id = brand_id;
ALTER TABLE product REPLICA IDENTITY FULL;
ALTER TABLE early_orders REPLICA IDENTITY FULL;
ALTER TABLE late_orders REPLICA IDENTITY FULL;
CREATE PUBLICATION tierce FOR ALL TABLES;
"""

FEW = range(1, 5)
PAGES = [(customer, page) for customer in FEW for page in range(2)]

# Each space's parts, ids and query.
SPACES = {
    "row": ("int", FEW, "SELECT sku, price FROM product WHERE id = :id"),
    "sku": ("text", "abc", "SELECT sku AS id, price FROM product WHERE sku = :id ORDER BY 2"),
    "list": ("int", FEW, "SELECT id, total FROM orders WHERE customer = :id ORDER BY id"),
    "page": (
        ["customer int", "page int"],
        PAGES,
        "SELECT id, total FROM orders WHERE customer = :customer"
        " ORDER BY id LIMIT 2 OFFSET 2 * :page",
    ),
    "sum": ("int", FEW, "SELECT count(*), sum(total) FROM orders WHERE customer = :id"),
    "join": (
        "int",
        FEW,
        "SELECT price, name FROM product p JOIN brand b ON b.id = p.brand_id WHERE p.id = :id",
    ),
    "view": ("int", FEW, "SELECT price, name FROM priced WHERE id = :id"),
    "chain": (
        "int",
        FEW,
        "SELECT o.id, qty, price, name FROM orders o JOIN item i ON i.order_id = o.id"
        " JOIN product p ON p.id = i.product_id JOIN brand b ON b.id = p.brand_id"
        " WHERE o.customer = :id ORDER BY o.id, p.id",
    ),
    "lonely": (
        "int",
        FEW,
        "SELECT id FROM product p WHERE brand_id = :id"
        " AND NOT EXISTS (SELECT FROM item WHERE product_id = p.id) ORDER BY id",
    ),
    "top": ([], [()], "SELECT id, name FROM brand ORDER BY name, id LIMIT 2"),
}


def keys_and_queries():
    for space, (parts, ids, query) in SPACES.items():
        names = [part.split()[0] for part in parts] if isinstance(parts, list) else ["id"]
        for each in ids:
            values, sql = each if isinstance(each, tuple) else (each,), query
            for name, value in zip(names, values, strict=True):
                sql = sql.replace(f":{name}", repr(value))
            yield ":".join(map(str, (space, *values))), sql


KEYS, QUERIES = zip(*keys_and_queries(), strict=True)
TRUTH = ", ".join(f"(SELECT coalesce(json_agg(r), '[]') FROM ({sql}) r)" for sql in QUERIES)


def statement(dice):
    few, order, number = (lambda: dice.choice(FEW)), dice.randrange(10), dice.randrange(1000)
    brand, sku = dice.choice([*FEW, "NULL"]), dice.choice("abc")
    return dice.choice(
        [
            f"INSERT INTO brand VALUES ({few()}, 'b{number}')"
            " ON CONFLICT (id) DO UPDATE SET name = excluded.name",
            f"UPDATE brand SET name = 'b{number}' WHERE id <= {few()}",
            f"DELETE FROM brand WHERE id = {few()} AND {number} < 400",
            f"INSERT INTO product VALUES ({few()}, '{sku}', {brand}, {number})"
            " ON CONFLICT DO NOTHING",
            f"UPDATE product SET price = {number} WHERE sku = '{sku}'",
            f"UPDATE product SET sku = '{sku}', brand_id = {brand} WHERE id = {few()}",
            f"UPDATE product SET id = {(to := few())} WHERE id = {few()}"
            f" AND NOT EXISTS (SELECT FROM product WHERE id = {to})",
            f"DELETE FROM product WHERE id = {few()} AND {number} < 400",
            f"INSERT INTO orders VALUES ({order}, {few()}, {number}) ON CONFLICT DO NOTHING",
            f"UPDATE orders SET customer = {few()} WHERE id = {order}",
            f"UPDATE orders SET total = total + 1 WHERE customer = {few()}",
            f"UPDATE orders SET id = 9 - id WHERE id = {order}"
            f" AND NOT EXISTS (SELECT FROM orders WHERE id = {9 - order})",
            f"DELETE FROM orders WHERE id = {order} AND {number} < 400",
            f"INSERT INTO item VALUES ({order}, {few()}, {number})"
            " ON CONFLICT (order_id, product_id) DO UPDATE SET qty = excluded.qty",
            f"DELETE FROM item WHERE order_id = {order}",
        ]
    )


def transaction(dice):
    body = [statement(dice) for _ in range(dice.randint(1, 4))]
    if dice.random() < 0.1:
        body += ["SAVEPOINT s", statement(dice), dice.choice(["ROLLBACK TO s", "RELEASE s"])]
    return "; ".join(["BEGIN", *body, "COMMIT" if dice.random() < 0.95 else "ROLLBACK"])


@contextlib.contextmanager
def readers(nodes):
    """They load whatever has just been invalidated."""
    done = threading.Event()

    def read(node):
        with Client(node.port) as client:
            while not done.wait(0.0005):
                client("EXISTS", *KEYS)

    threads = [threading.Thread(target=read, args=(node,)) for node in nodes]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        done.set()
        for thread in threads:
            thread.join()


def wrong_keys(fleet, application, rounds):
    """Those of the first round that has any."""
    dice = random.Random(rounds)
    application(f"PREPARE truth AS SELECT {TRUTH}")
    with readers(fleet.nodes):
        for _ in range(rounds):
            for _ in range(dice.randint(1, 3)):
                application(transaction(dice))
            fleet.sync()
            truth = application("EXECUTE truth")[0]
            for node in fleet.nodes:
                given = map(json.loads, node.ask("MGET", *KEYS))
                if wrong := [
                    row for row in zip(KEYS, given, truth, strict=True) if row[1] != row[2]
                ]:
                    return wrong
    return []


def arrange(setting, primary, fleet, start_server):
    """Gives the application's session, with the fleet running."""
    primary.execute(SCHEMA)
    application, loads, follow = fleet.session(primary), primary.url, True
    if setting == "synchronous_commit off":
        application("SET synchronous_commit = off")
    elif setting == "synchronous standby":
        start_server(Standby, primary).execute(
            "ALTER SYSTEM SET recovery_min_apply_delay = '2ms'; SELECT pg_reload_conf()"
        )
        application("ALTER SYSTEM SET synchronous_standby_names = walreceiver")
        application("SELECT pg_reload_conf()")
        wait_until(
            lambda: application("SELECT 1 FROM pg_stat_replication WHERE sync_state = 'sync'")
        )
        application("SET synchronous_commit = remote_apply")
    elif setting == "loads on a standby":
        loads, follow = start_server(Standby, primary).url, {"url": primary.url}
    spaces = {
        name: {"id": parts, "query": query, "result": "rows"}
        for name, (parts, _, query) in SPACES.items()
    }
    fleet.start(3, loads, spaces, follow=follow)
    return application


SETTINGS = ["plain", "synchronous_commit off", "synchronous standby", "loads on a standby"]
LONG = int(os.environ.get("TIERCE_FOLLOW_ROUNDS", "1500"))
RUNS = [
    *((None, setting, 80) for setting in SETTINGS),
    *(pytest.param(None, setting, LONG, marks=pytest.mark.extended) for setting in SETTINGS),
    pytest.param(14, "loads on a standby", 300, marks=pytest.mark.extended),
    pytest.param(18, "synchronous standby", 300, marks=pytest.mark.extended),
]


@pytest.mark.parametrize(("version", "setting", "rounds"), RUNS)
def test_after_a_sync_every_key_equals_its_query(
    version, setting, rounds, start_server, fleet, request
):
    is_own = version or "standby" in setting
    primary = start_server(Postgres, version) if is_own else request.getfixturevalue("postgres")
    application = arrange(setting, primary.emptied(), fleet, start_server)

    assert wrong_keys(fleet, application, rounds) == []
    # Clearing everything would pass too. A busy machine may make look-ups too slow for a while.
    clears = fleet.clears()
    assert clears.pop("size", 0) <= rounds / 10
    assert set(clears) == {"start", "rule"}
    counts = fleet.nodes[0].admin.metrics()
    for space in SPACES.keys() - {"top"}:
        hits, loads = (
            counts[f'tierce_{name}_total{{space="{space}"}}']
            for name in ("l1_hits", "origin_answers")
        )
        assert hits > loads


def test_without_the_wait_for_visibility_keys_go_wrong(start_server, fleet):
    primary = start_server(Postgres).emptied()
    primary.execute("""
        CREATE SCHEMA blind;
        CREATE FUNCTION blind.pg_current_snapshot() RETURNS text
            RETURN '1000000:1000000:';
        ALTER ROLE shop SET search_path = public, blind, pg_catalog""")
    application = arrange("synchronous standby", primary, fleet, start_server)
    assert wrong_keys(fleet, application, 500)
