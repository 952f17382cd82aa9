"""The tags that templates give, also where the rows cannot name them."""

import json

import pytest

ORDERS = """CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer, note varchar(300));
            INSERT INTO orders VALUES (7, 1, 'a'), (8, 2, 'b'), (9, NULL, 'c');"""
BY_CUSTOMER = {"column": "customer_id", "id_column": "customer_id", "result": "rows"}


def voided(probe, keys, tag):
    """The keys that load again after the tag's invalidation."""
    probe.many(keys)
    probe("invalidate_tag", tag)
    found = []
    for key in keys:
        loads = probe.metric("origin_loads")
        probe.get(key)
        found += [key] * (probe.metric("origin_loads") - loads)
    return found


def test_tags_come_from_the_row(database, space):
    database.execute(ORDERS)
    tags = ["customer:{customer_id}", "order:{:id}"]
    orders = space(database.url, "SELECT * FROM orders", tags=tags)
    assert voided(orders, [7, 8], "customer:1") == [7]
    assert voided(orders, [7, 8, 9, 10], "order:9") == [9]


def test_a_first_order_shows_in_its_customer_s_list(database, space):
    database.execute(ORDERS)
    tags = ["customer:{customer_id}"]
    lists = space(database.url, "SELECT id, customer_id FROM orders", tags=tags, **BY_CUSTOMER)
    assert lists.many([4, 5]) == ["[]", "[]"]
    database.execute("INSERT INTO orders VALUES (10, 4, '')")
    assert voided(lists, [1, 4, 5], "customer:4") == [4]
    assert json.loads(lists.get(4)) == [{"id": 10, "customer_id": 4}]


@pytest.mark.parametrize("result", ["row", "rows", "value"])
def test_any_tag_of_a_template_voids_a_value_that_could_not_fill_it(sqlite, space, result):
    sqlite.execute(ORDERS)
    tags = ["customer:{customer_id}"]
    orders = space(sqlite.url, "SELECT id, customer_id FROM orders", tags=tags, result=result)
    assert voided(orders, [7, 8, 9, 10], "customer:4") == [9, 10]
    assert voided(orders, [7, 8, 9, 10], "product:4") == []


def test_tags_that_are_too_many_or_too_long_fail_no_load(sqlite, space):
    rows = ", ".join(f"({n}, 3, 'n')" for n in range(100, 200))
    sqlite.execute(f"{ORDERS} INSERT INTO orders VALUES {rows}, (200, 4, '{'x' * 300}')")
    tags = ["customer:{customer_id}", "order:{id}", "note:{note}"]
    lists = space(sqlite.url, "SELECT * FROM orders", tags=tags, **BY_CUSTOMER)
    assert [len(json.loads(rows)) for rows in lists.many([1, 3, 4])] == [1, 100, 1]
    for tag, keys in {
        "order:100": [3],
        "order:199": [3],
        "customer:1": [1],
        "customer:3": [3],
        "note:n": [3, 4],
    }.items():
        assert voided(lists, [1, 3, 4], tag) == keys
