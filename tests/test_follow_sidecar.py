"""`follow` in the sidecar: its config, its life, the commands and the admin port."""

# ruff: noqa: F401, F811 (imported fixtures)
import json
import re
import subprocess

import pytest
from databases import Postgres, postgres, start_server
from followed import ORDER, PUBLISH, SCHEMA, config, confirmed, feed, start, sync
from servers import tierce, wait_until

NOWHERE = "postgres://shop@%2Fno%2Fsuch%2Ffolder/shop"


@pytest.fixture
def db(postgres):
    postgres.execute(SCHEMA + PUBLISH)
    return postgres


def senders(db):
    return db.execute("SELECT pid FROM pg_stat_replication").split()


def check(folder, settings, *flags):
    text = settings if isinstance(settings, str) else json.dumps(settings)
    (folder / "tierce.yaml").write_text(text)
    return tierce("check", *flags, cwd=folder)


def follows(db, sidecar, status, key="order:1"):
    """Whether a commit reaches a key that is cached."""
    client = sidecar.client()
    sync(client)
    assert client("GET", key) not in (None, status.encode())
    db.execute(f"UPDATE orders SET status = '{status}'")
    sync(client)
    return client("GET", key) == status.encode()


# ---- The config ----


@pytest.mark.parametrize(
    ("follow", "space", "line", "message"),
    [
        ("maybe", "ttl: 1m", 4, "follow: expected true, false, or a section"),
        ("", "ttl: 1m", 4, "follow: expected true"),
        ("\n      slot: a", "ttl: 1m", 5, 'unknown key "slot"'),
        ("\n      max_wal: lots", "ttl: 1m", 5, "max_wal: "),
        ("\n      publication: a\n      url: nonsense", "changes: {a: clear}", 6, "url"),
        ("false", "changes: {orders: clear}", 8, 'changes: its origin needs "follow: true"'),
        ("true", "changes: orders", 8, 'changes: expected lines of the form "table: rule"'),
        ("true", "changes:\n      a: clear\n      b: drop", 10, "a table's rule is one of"),
        ("true", "changes:\n      a: {key: '{id}', lookup: x}", 9, "a table's rule is one of"),
        ("true", "changes:\n      a: []", 9, "a table's rule is one of"),
        ("true", "changes:\n      a:\n        key: {id}", 10, "put quotes around text"),
        ("true", "changes:\n      a: clear\n      b: {key: '{id'}", 10, "space page: "),
        ("true", "followed: true", 8, "followed: it takes the name of an origin"),
        ("true", "changes: {a: clear}\n    followed: other", 9, "leave the line out"),
    ],
)
def test_an_error_names_its_line(follow, space, line, message, tmp_path):
    text = f"origins:\n  main:\n    url: {NOWHERE}\n    follow: {follow}\n"
    text += f"spaces:\n  page:\n    id: int\n    {space}\n"
    done = check(tmp_path, text)
    assert done.returncode == 1
    assert re.search(f"tierce.yaml:{line}: .*{re.escape(message)}", done.stdout + done.stderr)


@pytest.mark.parametrize(
    ("origins", "message"),
    [
        ("", ':1: changes: add its database under "origins:"'),
        ("origins: {a: {}, b: {}}", ":1: changes: say which database"),
        ("origins: {a: {follow: true}}", ":2: follow: only an origin with a url"),
        ("origins: {a: {follow: true, url: 'sqlite:shop.db'}}", ":2: .*PostgreSQL"),
    ],
)
def test_changes_need_an_origin_that_can_be_followed(origins, message, tmp_path):
    text = f"spaces: {{page: {{changes: {{orders: clear}}}}}}\n{origins}\n"
    checked = check(tmp_path, text)
    assert checked.returncode == 1 and re.search(message, checked.stdout + checked.stderr)
    served = tierce("serve", cwd=tmp_path)
    assert served.returncode == 1 and re.search(message, served.stderr)


def test_each_kind_of_written_rule(db, start_sidecar):
    lookup = "SELECT payer FROM transfers WHERE id = :id"
    rules = {
        "keyed": {"transfers": [{"key": "{payer}"}, {"key": "{payee}"}]},
        "looked-up": {"orders": {"lookup": lookup}, "transfers": "ignore"},
        "cleared": {"orders": "Clear"},
    }
    spaces = {name: {"id": "int", "changes": changes} for name, changes in rules.items()}
    client = confirmed(start(start_sidecar, db.url, spaces=spaces)).client()
    keys = [f"{name}:{number}" for name in rules for number in (1, 2, 3)]

    def voided_by(statement):
        sync(client)
        assert {client("SET", key, "old") for key in keys} == {"OK"}
        db.execute(statement)
        sync(client)
        return [key for key in keys if client("GET", key) is None]

    assert voided_by("INSERT INTO transfers VALUES (9, 1, 3)") == ["keyed:1", "keyed:3"]
    assert voided_by("UPDATE orders SET status = 'paid' WHERE id = 9") == ["looked-up:1", *keys[6:]]


def test_a_section_names_the_primary_and_the_publication(postgres, start_sidecar):
    postgres.execute(f"{SCHEMA} CREATE PUBLICATION mine FOR TABLE orders")
    section = {"url": postgres.url, "publication": "mine", "max_wal": "64MiB"}
    assert follows(postgres, confirmed(start(start_sidecar, postgres.url, None, section)), "paid")


def test_a_space_may_rely_on_another_nodes_feed(db, redis_server, start_sidecar):
    spaces = {"order": ORDER | {"followed": "main"}}
    guest = start(start_sidecar, db.url, redis_server, False, spaces, max_lag="1s")
    verdict = guest.admin.await_finding("Another node's feed has lapsed")["feed"]
    assert "Copies of order are unconfirmed" in verdict["detail"]
    assert guest.admin.ask("status")["feeds"] == senders(db) == []
    start(start_sidecar, db.url, redis_server)
    assert follows(db, confirmed(guest), "paid")


# ---- Its life ----


def test_a_reload_replaces_the_feed_only_if_it_must(db, redis_server, start_sidecar):
    sidecar = start(start_sidecar, db.url, redis_server, False)

    def reload(follow, **spaces):
        return sidecar.reload(config(db.url, redis_server, follow, spaces))

    assert not follows(db, sidecar, "a") and not senders(db)
    assert reload(True, order=ORDER) and follows(db, confirmed(sidecar), "b")
    first = senders(db)

    assert reload("yes", order=ORDER | {"ttl": "1h"}, session={})
    assert not reload(True, order=ORDER | {"changes": {"orders": {"key": "{"}}})
    assert follows(db, sidecar, "c") and senders(db) == first

    assert reload(True, order=ORDER, copy=ORDER)
    assert follows(db, confirmed(sidecar), "d", "copy:1")
    wait_until(lambda: len(senders(db)) == 1 and senders(db) != first)
    assert reload(True, copy=ORDER) and follows(db, confirmed(sidecar), "e", "copy:1")

    assert reload(False, copy=ORDER)
    wait_until(lambda: not senders(db))
    assert sidecar.info()["followed"] == 0 and not follows(db, sidecar, "f", "copy:1")


def test_hot_keys_are_warmed_after_the_feeds_first_clear(db, start_sidecar):
    sidecar = confirmed(start(start_sidecar, db.url))
    sidecar.client().pipeline([("GET", "order:7")] * 2000)
    assert sidecar.stop() == 0
    sidecar.start()
    wait_until(lambda: sidecar.info()["entries"] == 1)
    sync(sidecar.client())
    assert sidecar.client()("TIERCE.GET", "order:7")[:3] == [b"hit", b"new", b"l1"]


def test_it_starts_and_stops_without_its_database(start_sidecar):
    sidecar = start(start_sidecar, NOWHERE, max_lag="1s")
    verdict = sidecar.admin.await_finding("The feed from main has lapsed")["feed"]
    assert "/no/such/folder" in verdict["detail"]
    assert sidecar.stop() == 0


# ---- The commands ----


def test_check_prints_the_rules_and_sql_that_works(postgres, tmp_path):
    postgres.execute(SCHEMA)
    done = check(tmp_path, config(postgres.url))
    assert done.returncode == 1 and re.search("^failed +follow +main: ", done.stdout, re.M)
    statements = re.findall(r"^ +((?:CREATE|ALTER) (?:PUBLICATION|TABLE).*;)", done.stdout, re.M)
    postgres.execute("\n".join(statements))

    done = check(tmp_path, config(postgres.url), "--json")
    (line,) = (line for line in json.loads(done.stdout)["checks"] if line["subject"] == "follow")
    assert (done.returncode, line["status"]) == (0, "ok") and "orders" in line["report"]
    assert postgres.execute("SELECT count(*) FROM pg_replication_slots") == "0\n"


def test_check_says_when_following_would_do_nothing(tmp_path):
    done = check(tmp_path, config(NOWHERE, spaces={"page": {"followed": "main"}}))
    assert re.search("warning +follow +main: no space on it has a query or changes", done.stdout)
    assert re.search("failed +follow +page: .* needs a Redis", done.stdout)


def test_drop_takes_only_the_slots_that_tierce_has_left(start_server, redis_server, start_sidecar):
    db = start_server(Postgres, None, "max_slot_wal_keep_size=1GB").emptied()
    db.execute(f"{SCHEMA}{PUBLISH}; SELECT pg_create_logical_replication_slot('other', 'pgoutput')")
    sidecar = confirmed(start(start_sidecar, db.url, redis_server))
    assert re.search(r"slot +tierce\w+, persistent", sidecar.cli("status").stdout)
    assert sidecar.cli("follow", "drop").stdout == "main: dropped 0 unused slots\n"
    assert follows(db, sidecar, "paid")
    sidecar.kill()
    wait_until(lambda: not senders(db))
    sidecar.configure(config(db.url, follow=False))
    dropped = json.loads(sidecar.cli("follow", "drop", "--json").stdout)
    assert dropped == {"origins": [{"name": "main", "dropped": 1}]}
    assert db.execute("SELECT slot_name FROM pg_replication_slots") == "other\n"


@pytest.mark.parametrize(
    ("url", "verb", "code", "message"),
    [
        (NOWHERE, "start", 2, "expected drop"),
        (NOWHERE, "drop", 1, "/no/such/folder"),
        ("sqlite:shop.db", "drop", 1, "names no PostgreSQL origin"),
    ],
)
def test_drop_says_why_it_cannot(url, verb, code, message, tmp_path):
    (tmp_path / "tierce.yaml").write_text(json.dumps(config(url, follow=False)))
    done = tierce("follow", verb, cwd=tmp_path)
    assert done.returncode == code and message in done.stderr


# ---- Status and metrics ----


def test_status_and_metrics_tell_the_leader_from_the_others(db, redis_server, start_sidecar):
    leader = confirmed(start(start_sidecar, db.url, redis_server))
    other = confirmed(start(start_sidecar, db.url, redis_server))
    assert follows(db, other, "paid")
    db.execute("TRUNCATE orders")
    wait_until(lambda: feed(leader)["clears"]["truncate"] == 1)

    name = rf".* \(process {leader.process.pid}\)"
    said = leader.cli("status").stdout
    assert re.search(f"^feed main\n +leader +this node, {name}\n", said, re.M)
    assert re.search(r"slot +\w+, temporary; it holds [\d.,]+ \w+ of WAL\n +lag +\d", said)
    assert re.search("clears +start 1, .*truncate 1; the last: order", said)
    said = other.cli("status").stdout
    assert re.search(f"^ok +Commits reach the cache. {name} leads the feed from main", said, re.M)
    assert re.search(f"^ +leader +(?!this){name}\n +lag ", said, re.M)

    for sidecar, leads in ((leader, 1), (other, 0)):
        metrics = sidecar.admin.metrics()
        assert metrics['tierce_feed_leads{origin="main"}'] == leads
        assert metrics['tierce_feed_rows_total{origin="main"}'] == 100 * leads
        assert metrics['tierce_feed_clears_total{origin="main",cause="truncate"}'] == leads
        assert metrics['tierce_followed{space="order"}'] == 1


def test_lags_are_not_added_and_names_stay_text(start_sidecar):
    odd = 'a"b\\größe'
    origins = {odd: {"url": NOWHERE, "follow": True}}
    spaces = {f"order{number}": ORDER for number in range(5)}
    sidecar = start(start_sidecar, NOWHERE, spaces=spaces, origins=origins, max_lag="1s")
    verdict = sidecar.admin.await_finding("The feed from .* has lapsed")["feed"]
    assert "order0 and 4 more spaces" in verdict["detail"]
    status = sidecar.admin.ask("status")
    worst = max(space["feed_lag_ms"] for space in status["spaces"])
    assert 0 < status["totals"]["feed_lag_ms"] <= worst >= status["feeds"][0]["lag_ms"]
    assert re.search("problem +.*/no/such/folder", sidecar.cli("status").stdout)
    text = sidecar.admin.request("/metrics").text
    assert 'tierce_feed_leads{origin="a\\"b\\\\größe"} 0' in text
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
