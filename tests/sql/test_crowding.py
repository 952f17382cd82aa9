"""A database that grants fewer connections than max_loads."""

import itertools

import pytest
from databases import MYSQL, Mariadb, Mysql, Postgres
from servers import wait_until
from sql_probe import Failure

LIMIT = 3
KEYS = itertools.count(1)


def slow_query(server):
    sleep = "pg_sleep" if server.kind == "postgres" else "sleep"
    return f"SELECT :id + 0 FROM (SELECT {sleep}(0.01)) AS s"


def reads_work(probe, count=48):
    keys = list(itertools.islice(KEYS, count))
    return probe.many(keys) == [str(key) for key in keys]


def connections(server):
    if server.kind == "postgres":
        sql = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tierce'"
    else:
        sql = "SELECT count(*) FROM information_schema.processlist WHERE user = 'shop'"
    return int(server.execute(sql))


@pytest.fixture
def reader(postgres):
    """The URL of a role that is no superuser, so that limits hold for it."""
    postgres.execute("CREATE ROLE reader LOGIN PASSWORD 'reader'")
    yield f"postgres://reader:reader@127.0.0.1:{postgres.port}/shop"
    postgres.execute("DROP ROLE reader")


@pytest.mark.parametrize("limited", ["ROLE reader", "DATABASE shop"])
def test_loads_share_what_postgres_grants_and_take_more_later(postgres, reader, space, limited):
    postgres.execute(f"ALTER {limited} CONNECTION LIMIT {LIMIT}")
    probe = space(reader, query=slow_query(postgres), result="value")
    assert reads_work(probe, 200)
    assert connections(postgres) <= LIMIT
    postgres.execute(f"ALTER {limited} CONNECTION LIMIT -1")
    wait_until(lambda: reads_work(probe) and connections(postgres) > 2 * LIMIT)
    assert probe.metric("origin_failures") == 0


def test_loads_share_what_mysql_grants_a_user_and_take_more_later(mysql_family, space):
    limit = "ALTER USER shop@'127.0.0.1' WITH MAX_USER_CONNECTIONS {}"
    wait_until(lambda: connections(mysql_family) == 0)
    mysql_family.execute(limit.format(LIMIT))
    try:
        probe = space(mysql_family.url, query=slow_query(mysql_family), result="value")
        assert reads_work(probe, 200)
        assert connections(mysql_family) <= LIMIT
    finally:
        mysql_family.execute(limit.format(0))
    wait_until(lambda: reads_work(probe) and connections(mysql_family) > 2 * LIMIT)


@pytest.mark.parametrize("kind", ["postgres", "mariadb", MYSQL])
def test_loads_share_what_a_full_server_has(kind, start_server, space):
    server = start_server({"postgres": Postgres, "mariadb": Mariadb, "mysql": Mysql}[kind])
    server.emptied().stop()
    server.start("--max-connections=10")
    probe = space(server.url, query=slow_query(server), result="value", max_loads=32)
    assert reads_work(probe, 400)


def test_a_full_server_is_asked_seldom(postgres, reader, space, start_relay):
    postgres.execute("ALTER ROLE reader CONNECTION LIMIT 1")
    relay = start_relay(postgres.port)
    url = reader.replace(str(postgres.port), str(relay.port))
    probe = space(url, query=slow_query(postgres), result="value", max_loads=4)
    assert reads_work(probe, 200)
    assert relay.accepted < 50


def test_without_any_connection_a_read_names_the_cause(postgres, reader, space):
    postgres.execute("ALTER ROLE reader CONNECTION LIMIT 0")
    probe = space(reader, query=slow_query(postgres), result="value")
    with pytest.raises(Failure, match='FATAL: too many connections for role "reader"'):
        probe.get(1)
    postgres.execute("ALTER ROLE reader CONNECTION LIMIT 1")
    wait_until(lambda: reads_work(probe, 1))


def test_the_filter_is_built_on_the_only_connection(postgres, reader, space):
    postgres.execute("""CREATE TABLE t AS SELECT generate_series(1, 9) AS id;
                        GRANT SELECT ON t TO PUBLIC; ALTER ROLE reader CONNECTION LIMIT 1""")
    probe = space(reader, "SELECT id FROM t", result="value", filter_query="SELECT id FROM t")
    wait_until(lambda: probe.metric("filter_ready") == 1)
    assert probe.many([9, 10]) == ["9", None]
