"""A space's queries against each other, on a read and in tierce check."""

import pytest
from servers import wait_until
from shop_config import ORDER, check, config, orders
from sql_probe import Failure

ROWS = ", ".join(f"({n}, {n % 7}, {n * 3}, {int(n % 5 == 0)})" for n in range(1, 40))
TABLE = f"""
    CREATE TABLE orders (id integer PRIMARY KEY, customer integer, total integer, gone integer);
    INSERT INTO orders VALUES {ROWS};
"""
ONE = "SELECT id, total FROM orders WHERE id = :id"
MANY = "SELECT id, total FROM orders WHERE id IN (:ids)"
LIST = {"result": "rows", "id_column": "customer"}
OF_ONE = "FROM orders WHERE customer = :id"
OF_MANY = "FROM orders WHERE customer IN (:ids)"

JOINED = "SELECT o.*, p.total AS last FROM orders o LEFT JOIN orders p ON p.id = o.id - 1"

DISAGREEING = [
    (f"{ONE} AND gone = 0", MANY, {}, "more rows than query: their WHERE"),
    (ONE, f"{MANY} AND gone = 0", {}, "fewer rows than query: their WHERE"),
    (ONE, f"{MANY} LIMIT 10", {}, "fewer rows than query: a LIMIT"),
    (ONE, MANY.replace("total", "total + 1 AS total"), {}, "other values than query"),
    (ONE, MANY.replace("id IN", "total IN"), {}, "different columns"),
    (f"SELECT id {OF_ONE}", f"SELECT id {OF_MANY}", {"result": "rows"}, "^id_column: "),
    (
        f"SELECT id {OF_ONE} ORDER BY id LIMIT 2",
        f"SELECT id, customer {OF_MANY} ORDER BY id LIMIT 2",
        LIST,
        "fewer rows",
    ),
]
AGREEING = [
    (
        f"{ONE} AND gone = 0 AND total BETWEEN 9 AND 99",
        f"{MANY.lower()} and total between 9 and 99 and orders.gone = 0;",
        {},
    ),
    (
        f"SELECT id {OF_ONE} ORDER BY id DESC",
        f"SELECT customer, id {OF_MANY} ORDER BY 1, 2 DESC",
        LIST,
    ),
    (f"SELECT id {OF_ONE} ORDER BY id LIMIT 5", f"SELECT id, customer {OF_MANY} ORDER BY id", LIST),
    (
        f"SELECT count(*) AS n {OF_ONE}",
        f"SELECT customer, count(*) AS n {OF_MANY} GROUP BY customer",
        {"id_column": "customer"},
    ),
    (f"{JOINED} WHERE o.id = :id", f"{JOINED} WHERE o.id IN (:ids)", {}),
]
KEYS = range(45)


def test_a_batch_query_that_disagrees_gives_no_wrong_row(database, space):
    database.execute(TABLE)
    for query, batch_query, options, error in DISAGREEING:
        right = space(database.url, query=query, max_loads=1, **options).many(KEYS)
        probe = space(database.url, query=query, batch_query=batch_query, max_loads=1, **options)
        assert probe.many(KEYS) == right, batch_query
        with pytest.raises(Failure, match=error):
            probe("check")


def test_a_batch_query_that_agrees_is_used(database, space):
    database.execute(TABLE)
    for query, batch_query, options in AGREEING:
        right = space(database.url, query=query, max_loads=1, **options).many(KEYS)
        probe = space(database.url, query=query, batch_query=batch_query, max_loads=1, **options)
        assert probe.many(KEYS) == right, batch_query
        assert probe.metric("origin_calls") < len(KEYS), batch_query
        assert probe("check") == ""


def test_a_disagreement_that_no_row_shows_yet_is_named(sqlite, start_sidecar, tmp_path):
    sqlite.execute(TABLE)
    space = {"id": "int", "query": f"{ONE} AND gone < 2", "batch_query": MANY}
    settings = config(sqlite.url, space=space)
    code, said = check(tmp_path, settings)
    assert code == 0 and said["space"].startswith("warning order: loads each id alone")
    assert "their WHERE clauses differ" in start_sidecar(settings).log


@pytest.mark.parametrize("rows", [40, 3000])
def test_a_filter_that_leaves_out_rows_hides_none(database, start_sidecar, tmp_path, rows):
    values = ", ".join(f"({n}, '{'gone' if n % 9 == 0 else 'paid'}')" for n in range(rows))
    database.execute(f"""CREATE TABLE orders (id integer PRIMARY KEY, status text);
                         INSERT INTO orders VALUES {values}""")
    narrow = ORDER | {"filter": {"query": "SELECT id FROM orders WHERE status = 'paid'; -- live"}}
    code, said = check(tmp_path, config(database.url, space=narrow))
    assert code == 1 and "filter_query: it leaves out" in said["space"]
    sidecar = start_sidecar(config(database.url, space=narrow))
    wait_until(lambda: "it leaves out" in sidecar.log)
    assert sidecar.client()("MGET", "order:9", "order:18") == [b"gone"] * 2
    narrow["query"] += " AND status = 'paid'"
    code, said = check(tmp_path, config(database.url, space=narrow))
    assert code == 0 and said["space"].startswith(
        "ok order: its queries fit the database, and agree"
    )


def test_check_says_when_it_read_no_row(database, tmp_path):
    database.execute(orders("paid") + "CREATE TABLE unused (id integer, status text)")
    for query, said in {
        ORDER["query"]: "ok order: its queries fit the database, and gave the rows of 50 ids",
        f"{ORDER['query']} AND id = 2": "gave the rows of 1 id",
        f"{ORDER['query']} AND id < 0": "but no row was read: the query finds none",
        ORDER["query"].replace("orders", "unused"): "but no row was read: its table is empty",
        "SELECT :id + 1": "but no row was read: the query compares no column",
    }.items():
        code, lines = check(tmp_path, config(database.url, space=ORDER | {"query": query}))
        assert code == 0 and said in lines["space"]
        assert lines["space"].startswith("warning") == ("no row" in said)


def test_check_finds_what_only_rows_show(database, space):
    database.execute(TABLE)
    with pytest.raises(Failure, match="^query: for the id .* more than one row"):
        space(database.url, query=f"SELECT id {OF_ONE}")("check")


def test_check_takes_a_value_that_changes_for_no_disagreement(postgres, space):
    postgres.execute(TABLE)
    assert space(postgres.url, "SELECT id, clock_timestamp() FROM orders")("check") == ""


def test_check_reads_little_of_a_large_table(postgres, tmp_path):
    postgres.execute("""CREATE TABLE orders (id integer PRIMARY KEY, status text);
        INSERT INTO orders SELECT generate_series(1, 100000), 'paid'; ANALYZE orders""")
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables"
    connections = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tierce'"
    space = ORDER | {
        "batch_query": "SELECT id, status FROM orders WHERE id IN (:ids)",
        "filter": {"query": "SELECT id FROM orders ORDER BY id DESC"},
    }
    code, said = check(tmp_path, config(postgres.url, space=space))
    assert code == 0 and "agree on the rows of 63 ids" in said["space"]
    wait_until(lambda: postgres.execute(connections) == "0\n")
    assert 0 < wait_until(lambda: int(postgres.execute(read))) < 5000


def test_a_list_disproves_the_filter_only_if_it_has_rows(database, start_sidecar):
    database.execute("CREATE TABLE lists (id integer); INSERT INTO lists VALUES (1);")
    space = {
        "id": "int",
        "query": "SELECT id FROM lists WHERE id = :id",
        "result": "rows",
        "filter": {"query": "SELECT id FROM lists"},
    }
    sidecar = start_sidecar(config(database.url, space=space))
    client = sidecar.client()
    wait_until(lambda: client.info()["filter_ready"])
    missing = client("MGET", *(f"order:{number}" for number in range(100, 200)))
    assert set(missing) == {None, b"[]"}

    database.execute("INSERT INTO lists VALUES (2);")
    wait_until(lambda: client("GET", "order:2") == b'[{"id":2}]')
    wait_until(lambda: 'it lacks "2"' in sidecar.log)
    assert sidecar.log.count("it lacks") == 1
