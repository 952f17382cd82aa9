"""What the dashboard, tierce status, the log and the metrics say of a space in trouble."""

# ruff: noqa: F401, F811 (imported fixtures)
import itertools
import re

import followed
import pytest
from admin import Admin, start, traffic
from browser import chromium, each_page, firefox, page
from databases import mariadb, pick, postgres, sqlite
from servers import wait_until
from shop import SPACES, order

STOCK = {"id": "int", "result": "value", "query": "SELECT amount FROM stock WHERE id = :id"}


def start_on(start_sidecar, database, spaces, admin=None, **origin):
    admin = admin or Admin()
    origins = {"main": {"url": database.url, "load_timeout": "20s", **origin}}
    sidecar = start_sidecar({"origins": origins, "spaces": spaces, "admin": admin.settings})
    sidecar.admin = admin
    return sidecar


def keep_loading(sidecar, space, until):
    """Reads new keys, so that each is a load."""
    client = sidecar.client()
    sidecar.ids = getattr(sidecar, "ids", itertools.count(100))
    wait_until(lambda: (client("GET", f"{space}:{next(sidecar.ids)}"), until())[1])


def state_of(sidecar, space):
    return next(s["state"] for s in sidecar.admin.ask("status")["spaces"] if s["name"] == space)


@pytest.mark.parametrize("kind", ["sqlite", "postgres", "mariadb"])
def test_a_renamed_table_is_named_with_its_space_and_origin(request, kind, page, start_sidecar):
    database = request.getfixturevalue(kind)
    database.execute("CREATE TABLE stock (id integer PRIMARY KEY, amount integer)")
    healthy = {f"aisle{number}": {} for number in range(25)}
    sidecar = start_on(start_sidecar, database, healthy | {"stock": STOCK | {"fallback": "0"}})
    assert sidecar.client()("GET", "stock:1") is None
    database.execute("ALTER TABLE stock RENAME TO gone")
    cause = pick(database, "no such table", "does not exist", "doesn't exist")

    with traffic(sidecar, [f"stock:{number}" for number in range(2, 20)]):
        sidecar.admin.await_finding("Loads of stock fail")
        page.visit(sidecar)
        assert page.text("h1") == "Loads of stock fail"
        assert re.match(f"On main: .*{cause}", page.text("#summary > p"))
        assert page.texts("#spaces td")[0] == "stock"
        row = page.row("#spaces", "stock")
        assert row["State"] == "failing" and float(row["Errors"].strip(">%")) > 50
        assert cause in page.text("#last-errors")
        status = sidecar.cli("status").stdout
        assert re.match(f"failing +Loads of stock fail. On main: .*{cause}", status)
        assert re.search(r"state\nstock .* failing\n", status)
        assert re.search(f"Loads of stock fail.*{cause}", sidecar.cli("status", "--all").stdout)
    assert re.search(f"a load of stock .* from main failed: .*{cause}", sidecar.log)
    metrics = sidecar.admin.metrics()
    assert any(re.match(f'.*space="stock",origin="main",cause=".*{cause}', s) for s in metrics)
    assert metrics['tierce_load_failures_total{space="stock"}'] >= 5
    assert metrics['tierce_load_failures_total{space="aisle0"}'] == 0


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_query_that_slows_down_is_a_warning_with_its_space(request, kind, page, start_sidecar):
    database = request.getfixturevalue(kind)
    database.execute("CREATE TABLE pace (seconds real); INSERT INTO pace VALUES (0)")
    pause = pick(database, None, "pg_sleep(seconds)::text", "sleep(seconds)")
    space = STOCK | {"query": f"SELECT {pause} FROM pace WHERE :id > 0"}
    sidecar = start_on(start_sidecar, database, {"quick": space, "stock": space})
    for number in range(1, 30):
        sidecar.client()("MGET", f"quick:{number}", f"stock:{number}")
    page.visit(sidecar)
    assert page.text("h1") == "All is well"

    database.execute("UPDATE pace SET seconds = 0.7")
    keep_loading(sidecar, "stock", lambda: state_of(sidecar, "stock") == "slow")
    page.see("h1", "Loads of stock are slow")
    assert re.match(r"They take .* on main, and used to take", page.text("#summary > p"))
    assert re.fullmatch(r"[7-9]\d\d ms|[\d.]+ s", page.row("#spaces", "stock")["Load time"])
    assert page.row("#spaces", "quick")["State"] == "ok"
    assert re.match("warning +Loads of stock are slow", sidecar.cli("status").stdout)
    assert sidecar.admin.metrics()['tierce_loads_slow{space="stock"}'] == 1
    wait_until(lambda: "loads of stock from main are slow" in sidecar.log)

    database.execute("UPDATE pace SET seconds = 0")
    keep_loading(sidecar, "stock", lambda: state_of(sidecar, "stock") == "ok")


def test_a_database_that_is_down_is_one_finding(postgres, start_sidecar):
    sidecar = start_on(start_sidecar, postgres, {"stock": STOCK, "other": STOCK})
    postgres.stop()
    keep_loading(sidecar, "stock", lambda: state_of(sidecar, "other") == "unreachable")
    verdict = sidecar.admin.ask("status")["diagnosis"]["database"]
    assert verdict["title"] == "The database main cannot be reached"
    assert "stock" in verdict["detail"] and "refused" in verdict["detail"]


def test_without_the_token_an_error_shows_no_key_and_no_row(postgres, start_sidecar):
    space = {"id": "text", "query": "SELECT :id::text AS id, (:id || ' secret row')::integer"}
    sidecar = start_on(start_sidecar, postgres, {"user": space}, Admin(token="sesame"))
    sidecar.client()("GET", "user:secret-key")
    assert "secret-key secret row" in sidecar.cli("status").stdout
    for path in ("/metrics", "/api/status"):
        text = sidecar.admin.request(path, Authorization=None).text
        assert "invalid input syntax for type integer" in text and "secret" not in text


def test_filtered_reads_have_one_figure_everywhere(page, shop):
    space = SPACES["order:detail"] | {"filter": {"query": "SELECT id FROM orders"}}
    sidecar = start(shop, spaces={"order:detail": space})
    wait_until(lambda: sidecar.info()["filter_ready"])
    with traffic(sidecar, [order(number) for number in range(5000, 6000)]):
        wait_until(lambda: sidecar.info()["filtered"] > 1000)
        page.visit(sidecar)
        shares = [page.text("#station-l1 strong"), page.row("#spaces", "order:detail")["L1"]]
        shares.append(sidecar.cli("status", "--all").stdout.splitlines()[1].split()[3])
        shares.append(re.search(r"order:detail +\S+ +(\S+)", sidecar.cli("status").stdout)[1])
    assert all(float(share.strip(">%")) > 90 for share in shares), shares  # a few are checked


def test_cache_only_says_that_the_database_is_not_tried_and_leaves_no_alarm(page, shop):
    sidecar = start(shop)
    shop.execute("ALTER TABLE orders RENAME TO gone")
    keep_loading(sidecar, "order:detail", lambda: state_of(sidecar, "order:detail") == "failing")
    sidecar.admin.ask("mode", {"mode": "cache-only"})
    shop.execute("ALTER TABLE gone RENAME TO orders")
    page.visit(sidecar)
    assert page.text("#database h2") == "The database is not being tried"
    assert page.row("#origins", "main")["State"] == "not tried"
    assert re.search("not being tried.*Before that.*no such table", sidecar.cli("status").stdout)

    other = start(shop)
    other.admin.ask("mode", {"mode": "cache-only"})
    assert other.client().pipeline([("GET", order(1))] * 50) == ["UNAVAILABLE"] * 50
    other.admin.ask("mode", {"mode": "normal"})
    assert "The database is safe" in other.cli("status").stdout


def test_a_limit_that_is_reached_is_named_with_its_space(shop):
    origins = {"main": {"url": shop.url, "max_load_rate": 1, "load_timeout": "200ms"}}
    sidecar = start(shop, origins=origins)
    with traffic(sidecar, [f"user:{number}" for number in range(50)]):
        diagnosis = sidecar.admin.await_finding("Loads of user are refused")
    assert re.match("main is (at its limit|overloaded)", diagnosis["database"]["detail"])


def test_a_client_s_slow_load_cuts_no_label_and_adds_no_permits(each_page, shop):
    page, sidecar = each_page, start(shop)
    client = sidecar.client()
    token = client("TIERCE.FETCH", "report:1")[1]
    began = sidecar.admin.ask("status")["uptime_ms"]
    page.visit(sidecar)
    assert page.text("#station-origin p") == "0 of 16 permits in use"
    wait_until(lambda: sidecar.admin.ask("status")["uptime_ms"] > began + 1100)
    client("TIERCE.FILL", "report:1", token, "VALUE", "v")
    labels = """return [...document.querySelectorAll(".chart text")].map(
        (label) => [label.textContent, label.getBBox().x])"""
    shown = wait_until(lambda: "10 s" in dict(found := page.execute_script(labels)) and found)
    assert [text for text, left in shown if left < 0] == []


def test_a_forgotten_invalidation_is_shown_with_its_share_and_key(each_page, shop):
    spaces = SPACES | {"order:detail": SPACES["order:detail"] | {"ttl": "1ms"}}
    page, sidecar = each_page, start(shop, spaces=spaces)
    client = sidecar.client()
    keys = [order(number) for number in range(1, 9)]
    client("MGET", *keys)
    wait_until(lambda: not sidecar.admin.ask("inspect", {"key": order(8)})["l1"]["fresh"])
    shop.set_status("paid", "id = 7")
    client("MGET", *keys)
    page.visit(sidecar)
    said = "12.5% of the reloads of order:detail found a change that nobody announced"
    page.see("#notes", said)
    assert order(7) in page.text("#notes") and page.text("h1") == "Nothing is failing"
    assert re.search(f"note +{said}.*{order(7)}", sidecar.cli("status").stdout)
    assert sidecar.admin.metrics()['tierce_unannounced_changes_total{space="order:detail"}'] == 1
    assert sidecar.info()["origin_loads"] == 16


def test_a_change_that_the_feed_brings_is_no_alarm(postgres, redis_server, start_sidecar):
    postgres.execute(followed.SCHEMA + followed.PUBLISH)
    settings = followed.config(postgres.url, redis_server)
    settings["origins"]["plain"] = {"url": postgres.url}
    brief = followed.ORDER | {"ttl": "1ms"}
    settings["spaces"] = {"order": brief | {"origin": "main"}, "copy": brief | {"origin": "plain"}}
    admin = Admin()
    sidecar = followed.confirmed(start_sidecar(settings | {"admin": admin.settings}))
    client = sidecar.client()
    with traffic(sidecar, ["order:1"]), postgres.session() as execute:
        for space, number in itertools.product(("order", "copy"), range(10)):
            execute(f"UPDATE orders SET status = '{space}{number}' WHERE id = 1")
            wanted = f"{space}{number}".encode()
            wait_until(lambda space=space, wanted=wanted: client("GET", f"{space}:1") == wanted)
    changes = 'tierce_unannounced_changes_total{space="%s"}'
    wait_until(lambda: admin.metrics()[changes % "copy"] == 9)
    assert admin.metrics()[changes % "order"] == 0
