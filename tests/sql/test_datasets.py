"""Sidecars share a Redis. Which of them share values?"""

import json

import pytest
from databases import PASSWORD, Postgres, Sqlite, Standby
from servers import wait_until
from shop_config import check, config, orders


@pytest.fixture
def node(redis_server, start_sidecar):
    return lambda url, **origin: start_sidecar(config(url, redis_server, **origin)).wait_for_redis()


def read(sidecar, number=1):
    """The order's status and where it came from, once Redis has it too."""
    client = sidecar.client()
    _, status, source, _ = client("TIERCE.GET", f"order:{number}")
    wait_until(lambda: json.loads(client("TIERCE.INSPECT", f"order:{number}"))["l2"]["fresh"])
    return f"{status.decode()} from {source.decode()}"


def test_two_databases_on_one_server(server, node):
    server.execute(orders("live"))
    server.administer("DROP DATABASE IF EXISTS staging; CREATE DATABASE staging")
    if server.kind != "postgres":
        server.administer("GRANT ALL ON staging.* TO shop@'127.0.0.1'")
    server.administer(orders("staging"), "staging")
    assert read(node(server.url.removesuffix("shop") + "staging")) == "staging from origin"
    assert read(node(server.url)) == "live from origin"
    assert read(node(server.url)) == "live from l2"


def test_two_servers_in_turn_under_one_url(server, start_server, start_relay, node):
    other = start_server(type(server)).emptied()
    server.execute(orders("live"))
    other.execute(orders("staging"))
    relay = start_relay(other.port)
    url = server.url_at(relay.port)
    for port, status in [(other.port, "staging"), (server.port, "live")]:
        relay.lead_to(port)
        assert read(node(url)) == f"{status} from origin"


def test_two_schemas_and_two_tenants(postgres, node):
    postgres.execute(f"""{orders("live")}
        CREATE SCHEMA staging; {orders("staging", "staging.orders")}
        CREATE SCHEMA own; CREATE VIEW own.orders AS
        SELECT id, current_setting('app.tenant') AS status FROM orders""")
    assert read(node(f"{postgres.url}?schema=staging")) == "staging from origin"
    assert read(node(postgres.url)) == "live from origin"
    for tenant in "ab":
        url = f"{postgres.url}?schema=own&options=-capp.tenant={tenant}"
        assert read(node(url)) == f"{tenant} from origin"


def test_two_sqlite_files(tmp_path, node):
    for name in ("staging", "live"):
        (tmp_path / name).mkdir()
        database = Sqlite(tmp_path / name)
        database.execute(orders(name))
        assert read(node(database.url)) == f"{name} from origin"
    (tmp_path / "link").symlink_to(database.path)
    assert read(node(f"sqlite:{tmp_path}/link")) == "live from l2"


def test_a_standby_shares_with_its_primary_and_a_copy_does_not(
    postgres, start_server, start_relay, node
):
    postgres.execute(orders("live"))
    copy = start_server(Standby, postgres)
    assert read(node(postgres.url.replace("127.0.0.1", "localhost"))) == "live from origin"
    assert read(node(copy.url)) == "live from l2"
    copy.promote()
    copy.execute("UPDATE orders SET status = 'staging'")
    assert read(node(copy.url)) == "staging from origin"

    relay = start_relay(postgres.port)
    assert read(node(postgres.url_at(relay.port))) == "live from origin"
    relay.lead_to(copy.port)
    assert read(node(postgres.url_at(relay.port))) == "staging from origin"


def test_a_name_makes_two_addresses_share(server, start_relay, node, tmp_path):
    server.execute(orders("live"))
    urls = [server.url, server.url_at(start_relay(server.port).port)]
    assert read(node(urls[0], dataset="shop")) == "live from origin"
    assert read(node(urls[1], dataset="shop")) == "live from l2"
    assert read(node(urls[1], dataset="other")) == "live from origin"
    for origin, count in (({}, 2), ({"dataset": "shop"}, 1)):
        assert len({check(tmp_path, config(url, **origin))[1]["dataset"] for url in urls}) == count


def test_a_changed_url_reads_its_own_database(postgres, redis_server, node):
    postgres.execute(f"{orders('old')} CREATE SCHEMA new; {orders('new', 'new.orders')}")
    sidecar = node(postgres.url)
    assert read(sidecar) == "old from origin"
    sidecar.stop()
    sidecar.configure(config(f"{postgres.url}?currentSchema=new", redis_server))
    postgres.stop()
    assert sidecar.start().wait_for_redis().client()("GET", "order:1") == "UNAVAILABLE"
    postgres.start()
    wait_until(lambda: sidecar.client()("GET", "order:1") == b"new")


def test_restarts_keep_the_records_even_while_the_database_is_down(postgres, node):
    postgres.execute(orders("live"))
    sidecar = node(postgres.url)
    assert read(sidecar) == "live from origin"
    sidecar.kill()
    postgres.stop()
    assert read(sidecar.start().wait_for_redis()) == "live from l2"
    assert PASSWORD[:6].encode() not in (sidecar.folder / "tierce-state/datasets").read_bytes()
    assert node(postgres.url).client()("GET", "order:2") == "UNAVAILABLE"
    postgres.start()
    assert read(node(postgres.url)) == "live from l2"


def test_a_silent_database_holds_up_no_start(silent_port, redis_server, start_sidecar):
    settings = config(
        f"postgres://shop@127.0.0.1:{silent_port}/shop", redis_server, load_timeout="1h"
    )
    settings["spaces"] = {f"s{n}": settings["spaces"]["order"] for n in range(100)}
    assert start_sidecar(settings).client()("PING") == "PONG"


def test_nodes_behind_a_load_balancer_settle_on_one_dataset(
    postgres, start_server, start_relay, redis_server, node
):
    servers = [postgres, start_server(Postgres).emptied()]
    for server in servers:
        server.execute(orders("live"))
    url = postgres.url_at(start_relay(*(server.port for server in servers)).port)
    settings = config(url, redis_server)

    def settled_node():
        """Each reload makes it connect anew, and so reach another server."""
        sidecar = node(url)
        for number in range(100, 110):
            assert sidecar.reload(settings)
            sidecar.client()("GET", f"order:{number}")
        return sidecar

    first = settled_node()
    assert read(first) == "live from origin"
    for number in range(2, 6):
        assert first.reload(settings)
        assert read(first, number) == "live from origin"
    assert read(first) == "live from l1"
    assert read(settled_node()) == "live from l2"
