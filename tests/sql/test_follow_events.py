"""P11 through all that can happen to a feed from PostgreSQL."""

import signal
import threading
from pathlib import Path

import pytest
from databases import Pooler, Postgres, Standby
from fleet import LIMITED, await_problem, feed_of
from prices import PRICE, SCHEMA, SLOTS, begin, set_price, value_of
from servers import wait_until


def remove_leader(fleet):
    leader = fleet.leader()
    fleet.nodes.remove(leader)
    return leader


# ---- Changes ----


def test_a_commit_reaches_every_node_without_a_sync(each_postgres, fleet):
    application = begin(fleet, each_postgres)
    fleet.expect("price:20", None)
    application("UPDATE product SET price = 11 WHERE id = 1; INSERT INTO product VALUES (20, 5)")
    for node in fleet.nodes:
        wait_until(lambda node=node: node.ask("MGET", "price:1", "price:20") == [b"11", b"5"])
    assert fleet.clears() == {"start": 1}
    assert len(application(SLOTS)) == 1
    assert len({feed_of(node)["leader"] for node in fleet.nodes}) == 1


def test_a_node_without_redis_follows_for_itself(postgres, fleet):
    fleet.redis = None
    application = begin(fleet, postgres)
    set_price(application, 11)
    fleet.expect("price:1", 11)
    assert len(application(SLOTS)) == 2


def test_a_ring_is_followed_while_one_shard_is_down(postgres, fleet, start_redis):
    fleet.max_lag, shards = 1, [fleet.redis, start_redis()]
    application = begin(fleet, postgres, redis=" ".join(shard.url for shard in shards))
    for id in range(1, 10):
        fleet.expect(f"price:{id}", 10)
    shards[0].kill()
    application("UPDATE product SET price = 11")
    for id in range(1, 10):
        fleet.expect_no_longer(f"price:{id}", 10)
    shards[0].start()
    fleet.expect("price:1", 11)


def test_an_insert_passes_the_key_filter(postgres, fleet):
    spaces = {"price": {**PRICE["price"], "filter": {"query": "SELECT id FROM product"}}}
    application = begin(fleet, postgres, spaces=spaces)
    wait_until(lambda: all(node.info()["filter_ready"] for node in fleet.nodes))
    for id in range(100, 140):
        application(f"INSERT INTO product VALUES ({id}, 1)")
        fleet.expect(f"price:{id}", 1)


def test_a_node_without_a_feed_relies_on_another_s(postgres, fleet):
    fleet.max_lag = 1
    application = begin(fleet, postgres, count=1)
    followed = {"price": {**PRICE["price"], "followed": "main"}}
    fleet.add(postgres.url, followed, follow=False)
    fleet.expect("price:1", 10)
    set_price(application, 11)
    fleet.expect("price:1", 11)

    fleet.nodes.pop(0).kill()
    set_price(application, 12)
    fleet.expect_no_longer("price:1", 11)
    assert "has not vouched for the space price" in str(fleet.nodes[0].ask("TIERCE.SYNC"))

    stranger = fleet.add(postgres.url, {"cost": followed["price"]}, follow=False)
    wait_until(lambda: "no feed of main is running with rules for the space cost" in stranger.log)


def test_a_space_that_clients_fill_is_followed_by_its_written_rules(postgres, fleet):
    fleet.max_lag = 1
    spaces = {**PRICE, "page": {"origin": "main", "changes": {"product": {"key": "of-{id}"}}}}
    application = begin(fleet, postgres, count=1, spaces=spaces)
    node = fleet.nodes[0]
    assert node.ask("MSET", "page:of-1", "one", "page:of-2", "two") == "OK"
    set_price(application, 11)
    fleet.expect("page:of-1", None)
    fleet.expect("page:of-2", "two")

    application("DROP PUBLICATION tierce; UPDATE product SET price = 12")
    fleet.expect_no_longer("page:of-2", "two")
    assert "no feed vouches" in str(node.ask("GETDEL", "page:of-2"))


def test_loads_may_go_through_a_pooler(postgres, fleet, start_server):
    postgres.execute(SCHEMA)
    pooler = start_server(Pooler, postgres, "transaction")
    fleet.start(2, pooler.url, PRICE, follow={"url": postgres.url}).expect("price:1", 10)
    set_price(fleet.session(postgres), 11)
    fleet.expect("price:1", 11)


def test_a_commit_is_not_sent_before_loads_can_see_it(start_server, fleet):
    primary = start_server(Postgres).emptied()
    application = begin(fleet, primary)
    application("ALTER SYSTEM SET synchronous_standby_names = nobody")
    application("SELECT pg_reload_conf()")
    writer = fleet.session(primary)
    wait_until(lambda: writer.one("SHOW synchronous_standby_names"))
    wait_until(lambda: primary.execute("CHECKPOINT") == "")  # its process tells the others
    commit = threading.Thread(target=set_price, args=(writer, 11))
    commit.start()
    await_problem(fleet.leader(), "synchronous replica")
    assert [node.ask("GET", "price:1") for node in fleet.nodes] == [b"10", b"10"]
    assert feed_of(fleet.leader())["invalidations"] == 0
    application("ALTER SYSTEM RESET synchronous_standby_names")
    application("SELECT pg_reload_conf()")
    commit.join()
    fleet.expect("price:1", 11)


# ---- What cannot be followed row by row ----

PARTS = """
CREATE TABLE part (id int PRIMARY KEY, size int) PARTITION BY RANGE (id);
CREATE TABLE low PARTITION OF part FOR VALUES FROM (0) TO (10);
INSERT INTO part VALUES (1, 1);
CREATE VIEW sized AS SELECT id, size FROM part;
CREATE TABLE maker (id int PRIMARY KEY, size int);
INSERT INTO maker VALUES (1, 1);
ALTER PUBLICATION tierce ADD TABLE part, maker;
"""


@pytest.mark.parametrize(
    ("change", "size", "cause"),
    [
        ("TRUNCATE low", None, "truncate"),
        ("ALTER TABLE part DETACH PARTITION low", None, "schema"),
        ("CREATE OR REPLACE VIEW sized AS SELECT id, size + 1 AS size FROM part", 2, "schema"),
        (
            "ALTER PUBLICATION tierce DROP TABLE part; UPDATE part SET size = 2;"
            " ALTER PUBLICATION tierce ADD TABLE part",
            2,
            "schema",
        ),
        (
            "DROP TABLE low; CREATE TABLE new PARTITION OF part DEFAULT;"
            " INSERT INTO part VALUES (1, 3)",
            3,
            "schema",
        ),
    ],
)
def test_what_sends_no_rows_clears(postgres, fleet, change, size, cause):
    spaces = {**PRICE, "size": value_of("SELECT size FROM sized WHERE id = :id")}
    application = begin(fleet, postgres, schema=PARTS, spaces=spaces)
    fleet.expect("size:1", 1)
    application(change)
    fleet.expect("size:1", size)
    assert cause in fleet.clears()
    application("INSERT INTO product VALUES (20, 5)")
    fleet.expect("price:20", 5)


def test_a_rewritten_column_and_a_swapped_table_clear(postgres, fleet):
    application = begin(fleet, postgres)
    application("ALTER TABLE product ALTER price TYPE int USING price + 1")
    fleet.expect("price:1", 11)
    application("""
        CREATE TABLE new (LIKE product INCLUDING ALL); INSERT INTO new VALUES (1, 12);
        ALTER PUBLICATION tierce ADD TABLE new;
        ALTER TABLE product RENAME TO old; ALTER TABLE new RENAME TO product""")
    fleet.expect("price:1", 12)
    set_price(application, 13)
    fleet.expect("price:1", 13)


def test_a_change_without_its_key_or_with_a_failed_lookup_clears(postgres, fleet):
    lookup = "SELECT id FROM product WHERE 1 / (2 - CAST(:size AS int)) > 0"
    spaces = {
        **PRICE,
        "noted": value_of(
            "SELECT count(*) FROM product WHERE price = :id", changes={"maker": {"lookup": lookup}}
        ),
    }
    schema = PARTS + "ALTER TABLE maker REPLICA IDENTITY FULL"
    application = begin(fleet, postgres, schema=schema, spaces=spaces)
    fleet.expect("noted:10", 9)
    set_price(application, 11)  # the old price is not in the feed
    fleet.expect("noted:10", 8)
    application("UPDATE maker SET size = 2")
    fleet.sync()
    assert fleet.clears() == {"start": 2, "column": 1, "lookup": 1}
    assert "division by zero" in feed_of(fleet.leader())["last_clear"]


def test_a_long_key_that_has_not_changed_is_still_invalidated(postgres, fleet):
    name = "n" * 1000
    schema = """
        CREATE TABLE doc (id int PRIMARY KEY, name text, size int) WITH (toast_tuple_target = 128);
        ALTER TABLE doc ALTER name SET STORAGE EXTERNAL, ADD padding text DEFAULT repeat('p', 1500);
        ALTER TABLE doc ALTER padding SET STORAGE PLAIN, REPLICA IDENTITY FULL;
        ALTER PUBLICATION tierce ADD TABLE doc;"""
    spaces = {
        **PRICE,
        "doc": value_of("SELECT name AS id, size FROM doc WHERE name = :id", id="text"),
    }
    application = begin(fleet, postgres, schema=schema, spaces=spaces)
    application(f"INSERT INTO doc VALUES (1, '{name}', 1)")
    stored_apart = "SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE relname = 'doc'"
    assert application.one(stored_apart)
    fleet.expect(f"doc:{name}", 1)
    application("UPDATE doc SET size = 2")
    fleet.expect(f"doc:{name}", 2)
    assert "column" not in fleet.clears()

    application("ALTER TABLE doc REPLICA IDENTITY DEFAULT")
    fleet.expect(f"doc:{name}", 2)
    application("UPDATE doc SET size = 3")
    fleet.expect(f"doc:{name}", 3)
    assert fleet.clears()["column"] == 1


def peak_kib(node):
    status = Path(f"/proc/{node.process.pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0])


@pytest.mark.parametrize("rows", [120_000, pytest.param(5_000_000, marks=pytest.mark.extended)])
def test_a_huge_transaction_clears_in_bounded_memory(postgres, fleet, rows):
    application = begin(fleet, postgres, count=1)
    node, last = fleet.nodes[0], f"price:{rows + 9}"
    fleet.expect(last, None)
    before = peak_kib(node)
    application(f"INSERT INTO product SELECT n, 7 FROM generate_series(10, {rows + 9}) n")
    wait_until(lambda: feed_of(node)["rows"] == rows, timeout=300)
    fleet.expect(last, 7)
    assert fleet.clears() == {"start": 1, "size": 1}
    is_sanitized = "libasan" in Path(f"/proc/{node.process.pid}/maps").read_text()
    assert is_sanitized or peak_kib(node) - before < 32 * 1024


def test_a_stream_of_clears_is_merged(postgres, fleet):
    spaces = {**PRICE, "all": value_of("SELECT sum(price) FROM product", id=[])}
    application = begin(fleet, postgres, spaces=spaces)
    began = application.one("SELECT clock_timestamp()")
    for price in range(500):
        set_price(application, price)
    fleet.expect("all", 80 + 499)
    seconds = (application.one("SELECT clock_timestamp()") - began).total_seconds()
    assert fleet.clears()["rule"] <= 5 + 15 * seconds


def test_one_space_that_cannot_be_followed_leaves_the_others_alone(postgres, fleet):
    fleet.max_lag = 1
    spaces = {**PRICE, "size": value_of("SELECT size FROM maker WHERE id = :id")}
    application = begin(fleet, postgres, count=1, schema=PARTS, spaces=spaces)
    node = fleet.nodes[0]
    fleet.expect("size:1", 1)
    application("ALTER PUBLICATION tierce DROP TABLE maker; UPDATE maker SET size = 2")
    fleet.expect_no_longer("size:1", 1)
    await_problem(node, "it cannot follow the space size")
    assert node.admin.metrics()['tierce_feed_lapsed{space="price"}'] == 0
    application("ALTER PUBLICATION tierce ADD TABLE maker")
    fleet.expect("size:1", 2)
    assert feed_of(node)["problem"] == ""


# ---- Leaders ----


@pytest.mark.parametrize("ending", ["stop", "kill", "pause"])
@pytest.mark.parametrize("slot", ["postgres", "limited"])
def test_another_node_takes_over(fleet, request, slot, ending):
    fleet.max_lag = 2
    application = begin(fleet, request.getfixturevalue(slot), count=3)
    leader = remove_leader(fleet)
    getattr(leader, ending)()
    set_price(application, 11)
    fleet.expect_no_longer("price:1", 10)
    fleet.expect("price:1", 11)
    assert fleet.clears() == ({} if slot == "limited" else {"start": 1})
    assert len(application(SLOTS)) == 1

    if ending == "pause":
        leader.resume()
        fleet.nodes.append(leader)
        fleet.expect_no_longer("price:1", 10)
        set_price(application, 12)
        fleet.expect("price:1", 12)
        wait_until(lambda: sum(feed_of(node)["leads"] for node in fleet.nodes) == 1)


def test_a_fleet_that_restarts_resumes_and_keeps_redis(limited, fleet):
    application = begin(fleet, limited, count=1)
    fleet.expect("price:2", 10)
    fleet.nodes.pop().stop()
    set_price(application, 11)
    fleet.start(1, limited.url, PRICE).expect("price:1", 11)
    assert fleet.nodes[0].ask("TIERCE.GET", "price:2")[2] == b"l2"
    assert fleet.clears() == {}


@pytest.mark.parametrize("loss", ["dropped", "advanced", "altered"])
def test_a_position_that_is_of_no_use_clears(limited, fleet, loss):
    application = begin(fleet, limited, count=1)
    fleet.nodes.pop().stop()
    wait_until(lambda: application(f"{SLOTS} WHERE NOT active"))
    set_price(application, 11)
    application(
        {
            "dropped": f"SELECT pg_drop_replication_slot(({SLOTS}))",
            "advanced": f"SELECT pg_replication_slot_advance(({SLOTS}), pg_current_wal_lsn())",
            "altered": "DROP PUBLICATION tierce; UPDATE product SET price = 11;"
            " COMMIT; CREATE PUBLICATION tierce FOR TABLE product",
        }[loss]
    )
    fleet.start(1, limited.url, PRICE).expect("price:1", 11)
    set_price(application, 12)
    fleet.expect("price:1", 12)
    assert len(application(SLOTS)) == 1


def test_a_long_transaction_holds_the_slot_up_and_is_named(postgres, fleet):
    fleet.max_lag = 1
    postgres.execute(SCHEMA)
    application, blocker = fleet.session(postgres), fleet.session(postgres)
    blocker("SET application_name = nightly; BEGIN; UPDATE product SET price = 12 WHERE id = 2")
    node = fleet.add(postgres.url, PRICE)
    await_problem(node, 'application "nightly"')
    assert node.ask("GET", "price:1") == b"10"
    set_price(application, 11)
    fleet.expect_no_longer("price:1", 10)
    blocker("COMMIT")
    fleet.expect("price:2", 12)
    assert feed_of(node)["problem"] == ""


@pytest.mark.parametrize("slot", ["postgres", "limited"])
def test_redis_restarts(fleet, request, slot):
    fleet.max_lag = 1
    application = begin(fleet, request.getfixturevalue(slot))
    fleet.redis.client()("SAVE")
    set_price(application, 11)
    fleet.expect("price:1", 11)
    fleet.redis.kill()
    set_price(application, 12)
    fleet.expect_no_longer("price:1", 11)
    fleet.redis.start()  # with the first price
    fleet.expect("price:1", 12)
    wait_until(lambda: len(application(f"{SLOTS} WHERE active")) == 1)


def test_a_deploy_that_changes_a_query_has_two_feeds_for_a_while(limited, fleet):
    fleet.max_lag = 2
    application = begin(fleet, limited, schema=PARTS)
    joined = "SELECT price + size FROM product, maker WHERE product.id = :id AND maker.id = 1"
    old, new = fleet.nodes[:], fleet.add(limited.url, {"price": value_of(joined)})

    def expect(nodes, price):
        fleet.nodes = nodes
        fleet.expect("price:1", price)

    expect([new], 11)
    application("UPDATE maker SET size = 2")
    expect([new], 12)
    set_price(application, 20)
    expect(old, 20)
    expect([new], 22)
    assert len(application(f"{SLOTS} WHERE active")) == 2

    new.kill()  # the old feed knows nothing of `maker`, so it must not vouch for the new query
    fleet.nodes = [fleet.add(limited.url, {"price": value_of(joined)})]
    for node in old:
        node.stop()
    application("UPDATE maker SET size = 3")
    fleet.expect("price:1", 23)
    wait_until(lambda: len(application(f"{SLOTS} WHERE NOT active")) == 1)
    assert fleet.nodes[0].cli("follow", "drop").returncode == 0
    assert len(application(SLOTS)) == 1


# ---- The database ----


def test_while_the_database_is_down_values_are_stale_from_both_levels(start_server, fleet):
    fleet.max_lag = 1
    primary = start_server(Postgres, None, LIMITED).emptied()
    begin(fleet, primary)
    one, other = fleet.nodes
    assert one.ask("GET", "price:2") == b"10"
    wait_until(lambda: fleet.redis.client()("EXISTS", "tierce:price:2"))
    primary.stop()
    fleet.expect_no_longer("price:1", 10)
    for key in ("price:1", "price:2"):
        assert other.ask("TIERCE.GET", key)[:2] == [b"stale", b"10"]

    primary.start()
    set_price(fleet.session(primary), 11)
    fleet.expect("price:1", 11)
    assert fleet.clears() == {"start": 1}


def test_a_crash_clears_since_it_may_undo_commits(start_server, fleet):
    primary = start_server(Postgres, None, LIMITED).emptied()
    begin(fleet, primary)
    primary.process.send_signal(signal.SIGQUIT)
    primary.process.wait()
    primary.start()
    fleet.expect("price:1", 10)
    assert fleet.clears() == {"start": 2}


def test_after_a_failover_the_old_primary_vouches_for_nothing(start_server, start_relay, fleet):
    fleet.max_lag = 1
    primary = start_server(Postgres, None, LIMITED).emptied()
    primary.execute(SCHEMA)
    standby = start_server(Standby, primary)
    feed = start_relay(primary.port)
    fleet.start(2, standby.url, PRICE, follow={"url": primary.url_at(feed.port)})
    fleet.expect("price:1", 10)

    standby.promote()  # and the old primary runs on
    application = fleet.session(standby)
    set_price(application, 11)
    fleet.expect_no_longer("price:1", 10)
    await_problem(fleet.nodes[0], "timeline")
    feed.lead_to(standby.port)
    fleet.expect("price:1", 11)
    set_price(application, 12)
    fleet.expect("price:1", 12)


def test_a_url_of_several_hosts_finds_the_new_primary(start_server, fleet):
    fleet.max_lag = 1
    primary = start_server(Postgres).emptied()
    primary.execute(SCHEMA)
    standby = start_server(Standby, primary)
    fleet.start(2, primary.url_at(standby.port, primary.port), PRICE).expect("price:1", 10)
    assert fleet.nodes[0].cli("check").returncode == 0
    primary.stop()
    standby.promote()
    set_price(fleet.session(standby), 11)
    fleet.expect_no_longer("price:1", 10)
    fleet.expect("price:1", 11)


def test_a_standby_that_stands_still_holds_the_watermark(start_server, fleet):
    fleet.max_lag = 1
    primary = start_server(Postgres).emptied()
    primary.execute(SCHEMA)
    standby = start_server(Standby, primary)
    fleet.start(2, standby.url, PRICE, follow={"url": primary.url}).expect("price:1", 10)
    standby.execute("SELECT pg_wal_replay_pause()")
    wait_until(lambda: standby.execute("SELECT pg_get_wal_replay_pause_state()") == "paused\n")
    set_price(fleet.session(primary), 11)
    wait_until(lambda: all(feed_of(node)["lapsed"] for node in fleet.nodes))
    assert fleet.nodes[0].ask("GET", "price:1") == b"10"
    standby.execute("SELECT pg_wal_replay_resume()")
    fleet.expect("price:1", 11)
    assert fleet.clears() == {"start": 1}


def test_the_feed_leaves_a_commit_quorum_that_would_include_it(start_server, fleet):
    primary = start_server(Postgres).emptied()
    application = begin(fleet, primary, count=1)
    application("ALTER SYSTEM SET synchronous_standby_names = '*'")
    application("SELECT pg_reload_conf()")
    await_problem(fleet.nodes[0], "synchronous_standby_names")
    wait_until(lambda: not application("SELECT 1 FROM pg_stat_replication"))
