"""Connections while servers move, fall silent and are replaced."""

import itertools
import os

import pytest
from databases import Standby
from servers import run, wait_until
from shop_config import QUERY, config, orders
from sql_probe import Failure

CONNECTIONS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'tierce'"


def statuses(probe):
    """Each call loads an order that is not cached, and gives its status or a Failure."""

    def load():
        probe("clear")
        return probe.many([1])[0]

    return load


def test_sighup_closes_idle_connections(postgres, start_server, start_relay, start_sidecar):
    postgres.execute(orders("old"))
    new = start_server(Standby, postgres)
    relay = start_relay(postgres.port)
    settings = config(postgres.url_at(relay.port))
    sidecar = start_sidecar(settings)
    assert sidecar.client()("GET", "order:1") == b"old"
    new.promote()
    new.execute("UPDATE orders SET status = 'new'")
    relay.lead_to(new.port)
    assert sidecar.reload(settings)
    assert sidecar.client()("MGET", "order:2", "order:3") == [b"new"] * 2


@pytest.mark.extended
def test_no_connection_outlives_a_switchover_for_long(postgres, start_server, start_relay, space):
    postgres.execute(orders("old"))
    new = start_server(Standby, postgres)
    relay = start_relay(postgres.port)
    by_role = f"{postgres.url_at(postgres.port, new.port)}?target_session_attrs=read-write"
    busy = [
        statuses(space(url, query=QUERY, result="value", max_loads=most))
        for url, most in itertools.product((postgres.url_at(relay.port), by_role), (1, 16))
    ]
    idle = space(by_role, query=QUERY, result="value")
    assert [load() for load in busy] == ["old"] * 4 and idle.get(1) == "old"
    new.promote()
    new.execute("UPDATE orders SET status = 'new'")
    relay.lead_to(new.port)
    postgres.administer("ALTER DATABASE shop SET default_transaction_read_only = on")
    wait_until(lambda: [load() for load in busy] == ["new"] * 4, timeout=30)
    wait_until(lambda: postgres.execute(CONNECTIONS) == "0\n", timeout=5)


@pytest.mark.extended
def test_a_connection_is_kept_while_its_server_stays(postgres, space):
    query = """SELECT pg_backend_pid() || ' ' || (now() - backend_start > '30 s') || :id
               FROM pg_stat_activity WHERE pid = pg_backend_pid()"""
    load = statuses(space(postgres.url, query=query, result="value"))
    process = load().split()[0]
    assert wait_until(lambda: "true" in (said := load()) and said, timeout=45).startswith(process)


def test_a_silent_host_is_passed_over_and_then_left_alone(server, space, start_relay, silent_port):
    server.execute(orders("paid"))
    silent = start_relay(silent_port)
    url = f"{server.url_at(silent.port, server.port)}?connect_timeout=1"
    probe = space(url, query=QUERY, result="value", load_timeout="10s")
    assert probe.get(1) == "paid"
    assert probe.many(range(2, 100)) == ["paid"] * 98
    assert silent.accepted == 1


def test_hosts_from_the_environment_have_deadlines_too(postgres, space, silent_port):
    env = {"PGHOST": "127.0.0.1,localhost", "PGPORT": f"{silent_port},{postgres.port}"}
    url = postgres.url.replace(f"127.0.0.1:{postgres.port}", "") + "?connect_timeout=1"
    assert space(url, env=env, query="SELECT :id", result="value").get(1) == "1"


def test_every_host_s_fault_is_named(postgres, space, silent_port):
    url = postgres.url_at(silent_port, postgres.port).replace("word", "wrong")
    with pytest.raises(Failure, match=f"{silent_port}: .*timeout; .*authentication failed"):
        space(f"{url}?connect_timeout=1", query=QUERY).get(1)


def test_a_standby_is_preferred_when_the_url_says_so(postgres, start_server, space):
    standby = start_server(Standby, postgres)
    url = f"{postgres.url_at(postgres.port, standby.port)}?target_session_attrs=prefer-standby"
    query = "SELECT pg_is_in_recovery() AND :id > 0"
    assert space(url, query=query, result="value").get(1) == "true"
    standby.stop()
    assert space(url, query=query, result="value").get(1) == "false"


def test_one_silent_connection_closes_the_idle_ones(server, space, start_relay):
    sleep = "pg_sleep" if server.kind == "postgres" else "sleep"
    relay = start_relay(server.port)
    query = f"SELECT 'slept' FROM (SELECT {sleep}(0.1 + 0 * :id)) AS s"
    options = {"result": "value", "load_timeout": "1s", "breaker_failures": "off"}
    probe = space(server.url_at(relay.port), query=query, **options)
    keys = itertools.count()
    wait_until(lambda: probe.many([next(keys) for _ in range(6)]) and relay.accepted >= 6)
    wait_until(lambda: probe.metric("loads_running") + probe.metric("loads_overdue") == 0)
    relay.silence()
    with pytest.raises(Failure):
        probe.get(next(keys))
    wait_until(lambda: probe.metric("loads_running") + probe.metric("loads_overdue") == 0)
    assert probe.get(next(keys)) == "slept"


@pytest.mark.parametrize(
    ("path", "target"),
    [("v1/shop.db", None), ("current", "{}/shop.db"), ("current/shop.db", "{}")],
    ids=["file", "link to the file", "link to its folder"],
)
def test_the_path_decides_which_sqlite_file_is_read(tmp_path, space, path, target):
    def point_at(release):
        if target:
            (tmp_path / "next").symlink_to(target.format(release))
            os.replace(tmp_path / "next", tmp_path / "current")
        else:
            os.replace(tmp_path / release / "shop.db", tmp_path / path)

    for release in ("v1", "v2"):
        (tmp_path / release).mkdir()
        run(["sqlite3", tmp_path / release / "shop.db"], input=orders(release))
    point_at("v1")
    probe = space(f"sqlite://{tmp_path / path}", query=QUERY, result="value")
    assert probe.get(1) == "v1"
    point_at("v2")
    assert [probe.get(2), probe.get(1)] == ["v2", "v2"]
