"""What a feed's replication slot may cost the primary's disk."""

import pytest
from databases import Postgres
from fleet import LIMITED, await_problem, feed_of
from prices import PRICE, SLOTS, begin, set_price
from servers import wait_until


def write_wal(application, segments):
    """16 MiB of positions each, and far less of the disk."""
    for _ in range(segments):
        application("INSERT INTO other VALUES (''); SELECT pg_switch_wal()")


def test_writes_to_other_tables_are_acknowledged(start_server, fleet):
    primary = start_server(Postgres, None, LIMITED).emptied()
    application = begin(fleet, primary, count=1)
    write_wal(application, 8)
    held = "SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots"
    wait_until(lambda: application("CHECKPOINT") or application.one(held) < 16 << 20)
    assert fleet.clears() == {"start": 1}


@pytest.mark.extended
def test_gigabytes_in_other_tables_leave_little_wal_held(start_server, fleet):
    primary = start_server(Postgres).emptied()
    application = begin(
        fleet, primary, count=1, schema="ALTER TABLE other ALTER text SET STORAGE EXTERNAL"
    )
    for _ in range(32):
        application("INSERT INTO other SELECT repeat('x', 1 << 20) FROM generate_series(1, 64)")
        application("TRUNCATE other")
    held = "SELECT pg_current_wal_lsn() - restart_lsn FROM pg_replication_slots"
    wait_until(lambda: application.one(held) < 64 << 20, timeout=60)
    assert application.one("SELECT pg_current_wal_lsn() - '0/0'") > 2 << 30
    assert fleet.clears() == {"start": 1}


@pytest.mark.parametrize("ending", ["kill", pytest.param("pause", marks=pytest.mark.extended)])
def test_a_temporary_slot_ends_with_the_fleet(postgres, fleet, ending):
    application = begin(fleet, postgres)
    for node in fleet.nodes:
        getattr(node, ending)()
    wait_until(lambda: not application(SLOTS), timeout=30)


@pytest.mark.parametrize(
    ("follow", "segments"),
    [({"max_wal": "64MiB"}, 4), pytest.param(True, 64, marks=pytest.mark.extended)],
)
def test_a_temporary_slot_is_dropped_in_an_outage_of_redis(postgres, fleet, follow, segments):
    fleet.max_lag = 1
    application = begin(fleet, postgres, follow=follow)
    leader = fleet.leader()
    fleet.redis.kill()
    write_wal(application, segments - 2)
    wait_until(lambda: feed_of(leader)["wal_held_bytes"] > (segments - 3) << 24)
    set_price(application, 11)
    write_wal(application, 3)
    wait_until(lambda: not application(SLOTS))
    await_problem(leader, "Redis is away")
    fleet.expect_no_longer("price:1", 10)
    assert not application(SLOTS)
    fleet.redis.start()
    fleet.expect("price:1", 11)


def test_a_persistent_slot_goes_when_the_server_s_limit_does(start_server, fleet):
    primary = start_server(Postgres).emptied()
    primary.execute("ALTER SYSTEM SET max_slot_wal_keep_size = '1GB'; SELECT pg_reload_conf()")
    wait_until(lambda: primary.execute("SHOW max_slot_wal_keep_size") == "1GB\n")
    application = begin(fleet, primary, count=1)
    kinds = "SELECT temporary FROM pg_replication_slots"
    assert application(kinds) == [(False,)]
    primary.execute("ALTER SYSTEM RESET max_slot_wal_keep_size; SELECT pg_reload_conf()")
    wait_until(lambda: application(kinds) == [(True,)])


def test_idle_slots_of_old_feeds_make_room_and_others_stay(limited, fleet):
    limited.execute("""
        SELECT pg_create_logical_replication_slot('tierce_' || repeat('0', 16) || '_0000000' || n,
            'pgoutput')
        FROM generate_series(1, 9) n;
        SELECT pg_create_logical_replication_slot('tierce_of_someone_else', 'pgoutput')""")
    application = begin(fleet, limited, count=1)
    assert sorted(application(SLOTS)) == [
        (feed_of(fleet.leader())["slot"],),
        ("tierce_of_someone_else",),
    ]


def test_a_slot_that_nobody_has_used_since_the_last_look_is_dropped(limited, fleet, rules):
    """A leader looks every five minutes. Here the probe does."""
    application = begin(fleet, limited, count=1)
    forgotten, used, late = (f"tierce_{'0' * 16}_0000000{n}" for n in range(3))
    kept = {feed_of(fleet.leader())["slot"], "tierce_of_someone_else"}
    probe = rules(limited.url, {"price": PRICE["price"]["query"]})

    def create(*slots):
        for slot in slots:
            application(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")

    def look():
        probe("tidy")
        return {name for [name] in application(SLOTS)} - kept

    create(forgotten, used, "tierce_of_someone_else")
    assert look() == {forgotten, used}
    set_price(application, 11)
    application(f"SELECT pg_replication_slot_advance('{used}', pg_current_wal_lsn())")
    create(late)
    assert look() == {used, late}
    assert look() == set()
    assert {name for [name] in application(SLOTS)} == kept
