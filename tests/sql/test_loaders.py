"""One suite for every database, through the shared libraries and a real cache."""

import base64
import contextlib
import json
import os
import signal
import socket

import pytest
from databases import Pooler, pick
from servers import wait_until
from sql_probe import Failure, Probe

UUID = "0f8fad5b-d9cb-469f-a165-70867728950e"
ORDERS = """
    CREATE TABLE orders (id integer PRIMARY KEY, customer_id integer, status varchar(20));
    INSERT INTO orders VALUES (0, 1, 'zero'), (7, 1, 'paid'), (8, 2, 'sent'), (9, NULL, 'new');
"""
SEVEN = '{"id":7,"customer_id":1,"status":"paid"}'


def read_both_ways(probe, keys):
    """Each key alone and then in batches, which must agree."""
    alone = [probe.get(key) for key in keys]
    probe("clear")
    calls = probe.metric("origin_calls")
    repeated = [*keys, *range(10**6, 10**6 + 50)]
    assert probe.many(repeated)[: len(keys)] == alone
    assert probe.metric("origin_calls") - calls < len(repeated)
    return alone


def test_a_row_is_the_same_json_everywhere(database, space):
    blob = pick(database, "blob", "bytea", "blob")
    single = pick(database, "real", "real", "float")
    moment = pick(database, "timestamp", "timestamptz", "timestamp(6) NULL")
    local = pick(database, "datetime", "timestamp", "datetime(3)")
    octets = pick(database, "x'00ff10fe'", "'\\x00ff10fe'", "x'00ff10fe'")
    escaped = pick(database, "\\", "\\", "\\\\")
    paid = pick(database, "21:04:05.12+09:00", "21:04:05.12+09", "21:04:05.12")
    database.execute(f"""
        CREATE TABLE things (
            id bigint PRIMARY KEY, big bigint, total decimal(10, 2), whole decimal(6, 3),
            ratio double precision, rough {single}, paid boolean, note text, code char(5),
            paid_at {moment}, made_at {local}, due date, opens time(3), picture {blob}, extra json);
        INSERT INTO things VALUES (
            1, -9223372036854775808, 12.5, 3, 0.30000000000000004, 0.1, true,
            'Zoë "🙂" {escaped}\t\n\x01', 'ab', '2024-02-29 {paid}', '2024-01-02 03:04:05',
            '2024-03-01', '09:30:00.500', {octets}, '{{"b": [1.50, null], "a": "é"}}');
        INSERT INTO things (id) VALUES (2);
    """)
    full, empty = read_both_ways(space(database.url, "SELECT * FROM things", max_loads=1), [1, 2])
    extra = '{"b":[1.50,null],"a":"é"}'
    if database.kind == "mysql":  # it stores a parsed form
        extra = '{"a":"é","b":[1.5,null]}'
    assert full == (
        '{"id":1,"big":-9223372036854775808,"total":"12.50","whole":"3.000",'
        '"ratio":0.30000000000000004,"rough":0.1,"paid":true,'
        '"note":"Zoë \\"🙂\\" \\\\\\t\\n\\u0001","code":"ab","paid_at":"2024-02-29T12:04:05.12Z",'
        '"made_at":"2024-01-02T03:04:05Z","due":"2024-03-01","opens":"09:30:00.5",'
        '"picture":"AP8Q/g==","extra":' + extra + "}"
    )
    assert json.loads(empty) == dict.fromkeys(json.loads(full)) | {"id": 2}


def test_the_types_of_mysql_alone(mysql_family, space):
    mysql_family.execute("""
        CREATE TABLE t (id int(5) ZEROFILL, big bigint unsigned, bits bit(9), made year,
                        size enum('s', 'm'), flags set('a', 'b'), span time(6), code binary(3));
        INSERT INTO t VALUES (7, 18446744073709551615, 257, 2024, 'm', 'a,b', '-838:59:58.5', 'a');
    """)
    assert read_both_ways(space(mysql_family.url, "SELECT * FROM t", max_loads=1), [7]) == [
        '{"id":7,"big":18446744073709551615,"bits":257,"made":2024,"size":"m","flags":"a,b",'
        '"span":"-838:59:58.5","code":"YQAA"}'
    ]


@pytest.mark.parametrize("width", [1, 4, 6, 8, 12, 16, 64])
def test_a_bit_expression_reads_like_its_column(mysql_family, space, width):
    # Those whose bytes are digits, and those whose digits are as many as the bytes.
    tricky = [0, 1, 5, 49, 57, 12, 0x3132, 12345678, 0x3132333435363738, 2**width - 1]
    numbers = sorted({n for n in tricky if n < 2**width})
    mysql_family.execute(f"""CREATE TABLE t (id integer PRIMARY KEY, b bit({width}));
        INSERT INTO t VALUES {", ".join(f"({i}, {n})" for i, n in enumerate(numbers))};
        CREATE VIEW v AS SELECT id, b, COALESCE(b) AS c FROM t""")
    for query in (
        """SELECT *, COALESCE(b), IF(id, b, b) i, GREATEST(b, b) AS g,
           (SELECT b FROM t u WHERE u.id = t.id) s FROM t WHERE id = :id""",
        "SELECT id, MAX(b), FIRST_VALUE(b) OVER () f FROM t WHERE id = :id GROUP BY id",
        "SELECT DISTINCT id, COALESCE(b) FROM t WHERE id + 0 = :id",
        "SELECT id, b, c FROM v WHERE id = :id",
        "SELECT id, COALESCE(b) FROM t WHERE id = :id UNION ALL SELECT id, b FROM t WHERE id < 0",
    ):
        rows = map(json.loads, space(mysql_family.url, query=query).many(range(len(numbers))))
        found = [{row[name] for name in row if name != "id"} for row in rows]
        assert found == [{n} for n in numbers], query


def test_values_of_every_size_arrive_whole(database, space):
    sizes = [0, 1, 2, 3, 255, 256, 257, 60000]
    blob = pick(database, "blob", "bytea", "blob")
    literal = pick(database, "x'{}'", "'\\x{}'", "x'{}'")
    octets = bytes(range(251)) * 240
    rows = (f"({n}, '{'x' * n}', {literal.format(octets[:n].hex())})" for n in sizes)
    database.execute(f"""CREATE TABLE files (id integer, name text, data {blob});
                         INSERT INTO files VALUES {", ".join(rows)};""")
    values = read_both_ways(space(database.url, "SELECT * FROM files", max_loads=1), sizes)
    assert [json.loads(value) for value in values] == [
        {"id": n, "name": "x" * n, "data": base64.b64encode(octets[:n]).decode()} for n in sizes
    ]
    raw = space(database.url, "SELECT data, id FROM files", result="value", max_loads=1)
    for size, value in zip(sizes, read_both_ways(raw, sizes), strict=True):
        assert value.encode(errors="surrogateescape") == octets[:size]


def test_an_integer_row_has_one_key(database, space):
    database.execute(ORDERS)
    orders = space(database.url, "SELECT * FROM orders", max_loads=1)
    assert [orders.get(key) for key in ("7", "007", "+7")] == [SEVEN] * 3
    assert [orders.get(key) for key in ("abc", "7abc", "7 ", "", 10**78)] == [None] * 5
    assert orders.metric("origin_loads") == 1
    assert orders("raw", "7abc") is None
    with pytest.raises(Failure, match='normal form of this id is "7"'):
        orders("raw", "007")
    assert read_both_ways(orders, [2**31, 7, 2**63 - 1, 2**64 + 7]) == [None, SEVEN, None, None]


def test_a_malformed_id_needs_no_database(space):
    assert space("sqlite:/nonexistent/shop.db", "SELECT * FROM orders")("raw", "abc") is None


def test_a_text_row_has_one_key(database, space):
    name = pick(database, "text COLLATE NOCASE", "text", "varchar(40)")
    database.execute(f"""CREATE TABLE users (id integer, name {name});
                         INSERT INTO users VALUES (1, 'jose'), (2, 'Ann'), (3, 'o''hara; --');""")
    jose = '{"id":1,"name":"jose"}'
    options = {"select": "SELECT * FROM users", "id_column": "name", "max_loads": 1}
    exact = space(database.url, column="name", id="text", **options)
    keys = ["jose", "JOSE", "José", "jose ", "' OR ''='", "o'hara; --"]
    assert read_both_ways(exact, keys) == [jose, *[None] * 4, '{"id":3,"name":"o\'hara; --"}']

    folded = space(database.url, column="lower(name)", id="text_ci", **options)
    assert [folded.get(key) for key in ("JOSE", "jose", "José", "jose ")] == [jose] * 2 + [None] * 2
    assert read_both_ways(folded, ["ann"]) == ['{"id":2,"name":"Ann"}']


def test_a_uuid_row_has_one_key(database, space):
    column = {"sqlite": "text", "mysql": "char(36)"}.get(database.kind, "uuid")
    database.execute(f"CREATE TABLE carts (id {column}); INSERT INTO carts VALUES ('{UUID}');")
    carts = space(database.url, "SELECT id FROM carts", id="uuid", max_loads=1)
    cart = f'{{"id":"{UUID}"}}'
    assert [carts.get(key) for key in (UUID.upper(), UUID.replace("-", ""))] == [cart] * 2
    assert carts.get("abc") is None
    assert carts.metric("origin_loads") == 1
    carts("clear")
    others = [f"{UUID[:-4]}{n:04}" for n in range(50)]
    assert carts.many([*others, UUID]) == [None] * 50 + [cart]


def test_results_are_a_row_rows_or_a_value(database, space):
    database.execute(ORDERS)
    options = {"id_column": "customer_id", "max_loads": 1}
    queries = {
        "query": "SELECT status FROM orders WHERE customer_id = :id ORDER BY id",
        "batch_query": "SELECT customer_id, status FROM orders WHERE customer_id IN (:ids) "
        "AND customer_id IN (:ids) ORDER BY id",
    }
    rows = space(database.url, result="rows", **queries, **options)
    assert read_both_ways(rows, [1, 2, 3]) == [
        '[{"status":"zero"},{"status":"paid"}]',
        '[{"status":"sent"}]',
        "[]",
    ]
    value = space(database.url, result="value", **queries, **options)
    assert read_both_ways(value, [2, 3]) == ["sent", None]
    nullable = space(database.url, "SELECT id, customer_id FROM orders", result="value")
    assert [nullable.get(8), nullable.get(9)] == ["2", None]
    row = space(database.url, **queries, **options)
    with pytest.raises(Failure, match="more than one row"):
        row.get(1)
    assert row.get(2) == '{"status":"sent"}'


def test_batches_of_any_size_keep_rows_with_their_ids(database, space):
    rows = ", ".join(f"({n}, {n * n})" for n in range(0, 1000, 2))
    database.execute(f"CREATE TABLE sq (id integer, v integer); INSERT INTO sq VALUES {rows};")
    squares = space(database.url, "SELECT * FROM sq", result="value", max_loads=2, max_batch=400)
    for count in (2, 3, 17, 257, 1000):
        squares("clear")
        keys = range(count, 0, -1)
        assert squares.many(keys) == [str(n * n) if n % 2 == 0 and n < 1000 else None for n in keys]


def test_one_bad_id_spares_its_batch_and_the_breaker(database, space):
    rows = ", ".join(f"({n}, {-(2**63) if n % 3 == 0 else -n})" for n in range(60))
    database.execute(f"""CREATE TABLE debts (id integer PRIMARY KEY, v bigint);
                         INSERT INTO debts VALUES {rows};""")
    debts = space(database.url, "SELECT id, abs(v) FROM debts", result="value", max_loads=1)
    for key, value in enumerate(debts.many(range(60))):
        assert isinstance(value, Failure) if key % 3 == 0 else value == str(key)
    for key in range(0, 60, 3):
        with pytest.raises(Failure, match="overflow|out of range"):
            debts.get(key)
    assert debts.metric("origin_breaker_open") == 0


def test_an_id_outside_its_column_s_character_set_fails_alone(mysql_family, space):
    mysql_family.execute("""CREATE TABLE words (id varchar(9) CHARACTER SET latin1);
                            INSERT INTO words VALUES ('é');""")
    words = space(mysql_family.url, "SELECT id FROM words", id="text", max_loads=1)
    *absent, bad, found = words.many([*range(50), "🙂", "é"])
    assert (absent, found) == ([None] * 50, '{"id":"é"}')
    assert isinstance(bad, Failure) and "collation" in str(bad)
    for number in range(20):
        with pytest.raises(Failure, match="collation"):
            words.get(f"🙂{number}")
    assert words.metric("origin_breaker_open") == 0


def test_a_high_error_number_is_not_taken_for_a_lost_connection(mysql_family, space):
    mysql_family.execute("""DELIMITER //
        CREATE FUNCTION checked(n bigint) RETURNS bigint DETERMINISTIC BEGIN
            IF n = 30 THEN SIGNAL SQLSTATE '22000' SET MYSQL_ERRNO = 6001; END IF;
            RETURN n;
        END //""")
    rows = ", ".join(f"({n})" for n in range(31))
    mysql_family.execute(f"CREATE TABLE t (id integer PRIMARY KEY); INSERT INTO t VALUES {rows}")
    numbers = space(mysql_family.url, "SELECT id, checked(id) FROM t", result="value", max_loads=1)
    *good, bad = numbers.many(range(31))
    assert good == [str(n) for n in range(30)] and isinstance(bad, Failure)


def test_text_that_is_not_utf_8_is_an_error(sqlite, space):
    sqlite.execute("CREATE TABLE t AS SELECT 1 AS id, CAST(x'e9' AS text) AS name")
    with pytest.raises(Failure, match="not UTF-8"):
        space(sqlite.url, "SELECT * FROM t").get(1)


def test_connections_are_read_only(database, space):
    database.execute(ORDERS)
    returning = "" if database.kind == "mysql" else " RETURNING id"
    with pytest.raises(Failure, match="(?i)read.?only"):
        space(database.url, query=f"DELETE FROM orders WHERE id = :id{returning}").get(7)
    assert space(database.url, "SELECT * FROM orders").get(7) == SEVEN


def test_the_server_stops_a_slow_query(database, space):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n WHERE :id) "
    query = pick(
        database,
        endless + "SELECT count(*) - 1 AS v FROM n",
        "SELECT 0 AS v FROM pg_sleep(:id)",
        "SELECT sleep(:id) AS v",
    )
    slow = space(database.url, query=query, load_timeout="1s", max_loads=1)
    with pytest.raises(Failure):
        slow.get(600)
    wait_until(lambda: slow.metric("loads_running") + slow.metric("loads_overdue") == 0)
    running = pick(
        database,
        None,
        "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
        "SELECT count(*) FROM information_schema.processlist WHERE state = 'User sleep'",
    )
    assert running is None or database.execute(running) == "0\n"
    wait_until(lambda: slow.many([0]) == ['{"v":0}'])


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_a_silent_server_holds_no_worker(scheme, space):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"{scheme}://shop@127.0.0.1:{silent.getsockname()[1]}/shop"
        orders = space(url, "SELECT * FROM orders", load_timeout="100ms")
        with pytest.raises(Failure):
            orders.get(7)
        wait_until(lambda: orders.metric("loads_running") + orders.metric("loads_overdue") == 0)


def test_a_server_frozen_in_a_session_holds_no_worker(mariadb, space):
    mariadb.execute(ORDERS)
    orders = space(mariadb.url, "SELECT * FROM orders", load_timeout="500ms")
    wait_until(lambda: orders.many([7]) == [SEVEN])
    mariadb.process.send_signal(signal.SIGSTOP)
    os.waitpid(mariadb.process.pid, os.WUNTRACED)
    try:
        with pytest.raises(Failure):
            orders.get(8)
        wait_until(lambda: orders.metric("loads_running") + orders.metric("loads_overdue") == 0)
    finally:
        mariadb.process.send_signal(signal.SIGCONT)


def test_a_connection_closed_for_idleness_costs_no_load(mysql_family, space):
    mysql_family.execute(ORDERS + "SET GLOBAL wait_timeout = 1")
    try:
        orders = space(mysql_family.url, "SELECT * FROM orders")
        wait_until(lambda: orders.many([7]) == [SEVEN])
    finally:
        mysql_family.execute("SET GLOBAL wait_timeout = DEFAULT")
    count = "SELECT count(*) FROM information_schema.processlist WHERE user = 'shop'"
    wait_until(lambda: mysql_family.execute(count) == "0\n")
    assert orders.get(8) == '{"id":8,"customer_id":2,"status":"sent"}'


def test_loads_go_on_after_a_restart(server, space):
    server.execute(ORDERS)
    unnoticed, noticed = (space(server.url, "SELECT * FROM orders") for _ in range(2))
    assert unnoticed.get(8) and noticed.get(8)
    server.stop()
    with pytest.raises(Failure, match=f"cannot connect to .*:{server.port}/shop"):
        noticed.get(7)
    server.start()
    assert unnoticed.get(7) == noticed.get(7) == SEVEN


def test_an_altered_table_is_read_at_once(database, space):
    database.execute(ORDERS)
    orders = space(database.url, "SELECT * FROM orders", max_loads=1)
    assert read_both_ways(orders, [7]) == [SEVEN]
    for change, row in (
        ("ADD COLUMN extra integer", SEVEN[:-1] + ',"extra":null}'),
        ("RENAME COLUMN extra TO more", SEVEN[:-1] + ',"more":null}'),
    ):
        database.execute(f"ALTER TABLE orders {change}")
        orders("clear")
        assert read_both_ways(orders, [7]) == [row]


def test_a_changed_query_reloads_and_old_statements_are_freed(database, space):
    numbers = space(database.url, query="SELECT :id + 0 AS v", max_loads=1)
    for step in range(150):
        numbers("replace_query", f"SELECT :id + {step} AS v")
        assert numbers.get(1) == f'{{"v":{step + 1}}}'
    if database.kind == "postgres":
        numbers("replace_query", "SELECT count(*) + :id AS v FROM pg_prepared_statements")
        assert numbers.get(0) == ('{"v":0}' if isinstance(database, Pooler) else '{"v":128}')
    if database.kind in ("mariadb", "mysql"):
        assert database.execute("SHOW STATUS LIKE 'Prepared_stmt_count'").split()[1] == "128"


def test_connections_stay_inside_max_loads_and_close_with_the_cache(postgres, space):
    count = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tierce'"
    query = "SELECT :id AS v FROM pg_sleep(0.01)"
    with contextlib.closing(Probe(postgres.url, query=query, max_loads=3)) as probe:
        probe.result()
        assert postgres.execute(count) == "0\n"
        assert probe.many(range(30)) == [f'{{"v":{n}}}' for n in range(30)]
        assert 1 <= int(postgres.execute(count)) <= 3
    wait_until(lambda: postgres.execute(count) == "0\n")


def test_the_filter_is_built_from_a_scan(database, space):
    digits = " UNION ALL ".join(f"SELECT {n} AS n" for n in range(10))
    database.execute(f"""CREATE TABLE digits AS {digits};
        CREATE TABLE even AS SELECT 2 * (a.n + 10 * b.n + 100 * c.n + 1000 * d.n) AS id
        FROM digits a, digits b, digits c, digits d; CREATE INDEX even_id ON even (id);""")
    even = space(database.url, "SELECT id FROM even", filter_query="SELECT id FROM even")
    wait_until(lambda: even.metric("filter_ready") == 1)
    assert even.many(range(1, 2000, 2)) == [None] * 1000
    assert even.metric("filtered") > 900
    assert even.many(range(0, 20000, 20)) == [f'{{"id":{n}}}' for n in range(0, 20000, 20)]


def test_check_names_what_is_wrong(database, space):
    database.execute(ORDERS)
    good = {"select": "SELECT id, status FROM orders", "filter_query": "SELECT id FROM orders"}
    assert space(database.url, **good)("check") == ""
    batch = "FROM orders WHERE id IN (:ids)"
    for options, error in (
        ({"select": "SELECT id FROM odrers"}, "^query: .*odrers"),
        ({"select": "SELECT id, status AS id FROM orders"}, "^query: two columns"),
        ({"select": "SELECT * FROM orders", "result": "value"}, "^query: a value is one column"),
        ({"id": "text", "id_column": "email"}, '^query: .*id_column, "email"'),
        ({"select": "SELECT status FROM orders"}, "^batch_query: .*id_column"),
        ({"batch_query": f"SELECT status, id {batch}"}, "^batch_query: .*in their order"),
        ({"filter_query": "SELECT * FROM orders"}, "^filter_query: .*one column"),
        ({"tags": ["c:{customer}"]}, '^tags: .*no column "customer"'),
    ):
        with pytest.raises(Failure, match=error):
            space(database.url, **good | options)("check")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, "^query: it is required"),
        ({"query": "SELECT 1"}, "^query: it must use :id"),
        ({"query": "SELECT :id", "batch_query": "SELECT :id"}, "^batch_query: unknown parameter"),
        ({"query": "SELECT :id", "filter_query": "SELECT :id"}, "^filter_query: unknown param"),
        ({"query": "SELECT :id", "tags": ["a:{b"]}, "^tags: braces"),
        ({"query": "SELECT :id", "id": "integer"}, '^id: "integer" is not'),
        ({"query": "SELECT :id", "result": "list"}, '^result: "list" is not'),
    ],
)
def test_wrong_options_are_refused_without_a_database(options, error, space):
    with pytest.raises(Failure, match=error):
        space("sqlite:none.db", **options)
