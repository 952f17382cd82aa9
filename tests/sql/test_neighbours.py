"""Spaces on one origin: whose fault a failure is, and the limits that each may have."""

import pytest
from databases import MYSQL, pick
from servers import wait_until
from shop_config import ORDER, config, orders


def start(start_sidecar, url, spaces, **origin):
    return start_sidecar(config(url, **origin) | {"spaces": {"order": ORDER, **spaces}}).client()


def value_space(query, **options):
    return {"id": "int", "result": "value", "query": query, **options}


@pytest.mark.parametrize("fault", ["broken", "slow"])
def test_a_failing_query_opens_only_its_own_breaker(database, start_sidecar, fault):
    database.execute(orders("paid"))
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n WHERE :id) "
    slow = pick(
        database,
        endless + "SELECT count(*) FROM n",
        "SELECT 0 FROM pg_sleep(60 + :id)",
        "SELECT sleep(60 + :id)",
    )
    query = slow if fault == "slow" else "SELECT gone FROM orders WHERE id = :id"
    spaces = {"faulty": value_space(query, load_timeout="200ms")}
    client = start(start_sidecar, database.url, spaces, breaker_failures=2, breaker_pause="1h")
    keys = iter(range(1, 1000))
    wait_until(lambda: "breaker" in str(client("GET", f"faulty:{next(keys)}")))
    wait_until(lambda: client.info()["loads_running"] + client.info()["loads_overdue"] == 0)
    assert client("MGET", "order:1", "order:2") == [b"paid"] * 2


def test_a_server_that_is_down_opens_the_breaker_for_every_space(server, start_sidecar):
    server.execute(orders("paid"))
    client = start(
        start_sidecar, server.url, {"other": ORDER}, breaker_failures=2, breaker_pause="1h"
    )
    assert client("GET", "order:1") == b"paid"
    server.stop()
    keys = iter(range(2, 1000))
    wait_until(lambda: "breaker" in str(client("GET", f"order:{next(keys)}")))
    calls = client.info()["origin_calls"]
    assert "breaker" in str(client("GET", "other:1"))
    assert client.info()["origin_calls"] == calls


@pytest.mark.parametrize("kind", ["postgres", "pooled", "mariadb", MYSQL])
def test_each_space_s_timeout_reaches_the_server(request, kind, start_sidecar):
    database = request.getfixturevalue(kind)
    if database.kind == "postgres":
        query = "SELECT current_setting('statement_timeout') WHERE :id > 0"
        limits = [b"20s", b"90s"]
    else:
        seconds = (
            "@@max_execution_time / 1000" if database.kind == "mysql" else "@@max_statement_time"
        )
        query = f"SELECT CAST({seconds} AS SIGNED) FROM DUAL WHERE :id > 0"
        limits = [b"20", b"90"]
    database.execute(orders("paid"))
    spaces = {
        "usual": value_space(query),
        "patient": value_space(query, load_timeout="90s", max_loads=1),
    }
    client = start(start_sidecar, database.url, spaces, max_loads=1)
    for _ in range(2):
        assert [client("GET", "usual:1"), client("GET", "patient:1")] == limits
        client("DEL", "usual:1", "patient:1")


def test_a_patient_space_outwaits_the_connection_s_first_timeout(mysql_family, start_sidecar):
    mysql_family.execute(orders("paid"))
    spaces = {"patient": value_space("SELECT sleep(2.2) + :id", load_timeout="30s")}
    client = start(
        start_sidecar, mysql_family.url, spaces, max_loads=1, load_timeout="900ms", retries="off"
    )
    wait_until(lambda: client("GET", "order:1") == b"paid")
    count = "SHOW GLOBAL STATUS LIKE 'Aborted_clients'"
    aborted = mysql_family.execute(count)
    assert client("GET", "patient:1") == b"1"
    assert mysql_family.execute(count) == aborted
