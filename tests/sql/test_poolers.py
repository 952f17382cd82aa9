"""Behind a pooler or a proxy. The loaders' own tests run behind one too."""

import pytest
from databases import Application, Mariadb, Pooler
from servers import wait_until
from shop_config import ORDER, QUERY, check, config, orders
from sql_probe import Failure

EVERY_QUERY = ORDER | {
    "batch_query": "SELECT id, status FROM orders WHERE id IN (:ids)",
    "filter": {"query": "SELECT id FROM orders"},
}


@pytest.mark.parametrize("mode", ["session", "transaction", "statement"])
def test_nothing_is_left_on_a_pooled_connection(
    postgres, start_server, start_sidecar, tmp_path, mode
):
    postgres.execute(f"CREATE SCHEMA other; {orders('paid', 'other.orders')}")
    pooler = start_server(Pooler, postgres, mode)
    application = Application(pooler)
    url = f"{pooler.url}?options=-c%20search_path%3Dother%20-c%20app.tenant%3D5"
    settings = config(url, space=EVERY_QUERY, max_loads=1)
    settings["spaces"]["broken"] = ORDER | {"query": "SELECT 1 / (:id - 1)"}
    assert check(tmp_path, settings)[0] == 0
    sidecar = start_sidecar(settings)
    client = sidecar.client()
    assert client("MGET", *(f"order:{n}" for n in range(1, 100))) == [b"paid"] * 99
    assert "division by zero" in str(client("GET", "broken:1"))
    wait_until(lambda: client.info()["filter_ready"] == 1)
    assert client("GET", "order:100") == b"paid"
    open_ones = "SELECT count(*) FROM pg_stat_activity WHERE state LIKE 'idle in%'"
    assert postgres.execute(open_ones) == "0\n"
    sidecar.kill()
    assert application.look_around() == application.usual


def test_check_leaves_the_application_able_to_write(pooled, tmp_path):
    pooled.execute(orders("paid"))
    code, said = check(tmp_path, config(pooled.url))
    assert code == 0 and "through a pooler" in said["origin"]


def test_only_a_connection_that_is_proven_direct_keeps_statements(postgres, space, start_relay):
    query = "SELECT count(*) + :id FROM pg_prepared_statements WHERE statement LIKE '%count%'"
    socket = f"postgres://shop@/shop?host={postgres.folder}&port={postgres.port}"
    # Like some poolers, the relay passes the server's process id on.
    relayed = postgres.url_at(start_relay(postgres.port).port)
    kept = [
        space(url, query=query, result="value").get(0) for url in (postgres.url, socket, relayed)
    ]
    assert kept == ["1", "1", "0"]


def test_a_load_is_one_round_trip(server, space, start_relay):
    server.execute(orders("paid"))
    relay = start_relay(server.port)
    probe = space(server.url_at(relay.port), query=QUERY, result="value")
    probe.get(1)
    relay.sent.clear()
    assert [probe.get(n) for n in range(2, 12)] == ["paid"] * 10
    assert len(relay.sent) == 10


def test_mariadb_under_a_mysql_version(start_server, space):
    server = start_server(Mariadb)
    server.stop()
    server.start("--version=8.0.36")
    server.emptied().execute(orders("paid"))
    assert space(server.url, query=QUERY, result="value").get(1) == "paid"
    server.execute("""CREATE TABLE t (id integer, a json, b longtext COLLATE utf8mb4_bin);
                      INSERT INTO t VALUES (1, '[1]', '[1]')""")
    assert space(server.url, "SELECT * FROM t").get(1) == '{"id":1,"a":[1],"b":"[1]"}'
    limit = space(server.url, query="SELECT @@max_statement_time + :id", result="value")
    assert float(limit.get(0)) == 30
    with pytest.raises(Failure, match="READ ONLY"):
        space(server.url, query="DELETE FROM orders WHERE id = :id RETURNING id").get(1)
