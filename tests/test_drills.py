"""The counts that the drills show: at a small size, and at the full one in the extended run."""

import json
import os
import signal
import subprocess

import pytest
from servers import TIERCE, tierce, wait_until

MAX_LOADS = 16
OUTAGE_RELOADS = 100
SECOND = 10**9

# Where timeouts are not the subject, a busy machine must not trip them.
PATIENT = ["redis_timeout=10s", "load_timeout=30s", "max_lag=30s"]


def sizes(small):
    return pytest.mark.parametrize("size", [small, pytest.param(100, marks=pytest.mark.extended)])


def drill(name, size=10, settings=PATIENT, plain=False):
    options = [f"--set={setting}" for setting in settings] + ["--no-plain"] * (not plain)
    done = tierce("drill", name, "--json", "--size", size, *options, timeout=900)
    assert done.returncode == 0, done.stderr
    (act,) = json.loads(done.stdout)
    assert act["tierce"]["wrong"] == 0
    assert act["tierce"]["node_peak_queries"] <= MAX_LOADS
    return (act["plain"], act["tierce"]) if plain else act["tierce"]


@sizes(5)
def test_the_filter_stops_missing_ids_and_no_real_one(size):
    figures = drill("penetration/filter", size)
    assert figures["reads"] == 10_000 * size
    assert figures["passed_ppm"] <= 12_000
    assert 0 < figures["filter_bytes"] <= 15_000 * size
    assert figures["real_refused"] == figures["new_refused"] == figures["errors"] == 0


@sizes(4)
def test_missing_ids_do_not_push_real_ones_out(size):
    alone, flooded = (drill(f"penetration/{act}", size) for act in ("no-flood", "no-filter"))
    assert flooded["reads"] == 3 * alone["reads"] == 15_000 * size
    assert flooded["ids_queried"] >= 10_000 * size - 3
    assert flooded["l1_hit_ppm"] >= alone["l1_hit_ppm"] - 20_000 > 0
    assert flooded["errors"] == 0


@sizes(10)
@pytest.mark.parametrize("act", ["refresh-ahead", "logical-expiry", "lease-alone"])
def test_a_hot_key_expires_with_one_query(act, size):
    figures = drill(f"breakdown/{act}", size)
    assert figures["reads"] == 100 * size
    assert figures["queries"] == 1
    assert figures["errors"] == 0
    assert (figures["waited"] > 0) == (act == "lease-alone")
    if act != "lease-alone":
        assert (figures["stale"] > 0) == (act == "logical-expiry")


@sizes(5)
def test_keys_loaded_together_expire_apart(size):
    figures = drill("avalanche/expiry", size)
    assert figures["reads"] == figures["ids_queried"] == 1000 * size
    assert 0.83 * 3 * SECOND <= figures["shortest_life_ns"] <= 0.86 * 3 * SECOND
    assert figures["longest_life_ns"] >= 0.98 * 3 * SECOND
    assert figures["same_life_ppm"] < 100_000
    assert figures["errors"] == 0


@sizes(10)
@pytest.mark.parametrize("act", ["redis-killed", "redis-frozen"])
def test_l1_carries_the_traffic_through_an_outage(act, size):
    figures = drill(f"avalanche/{act}", size, settings=[])
    assert figures["errors"] == 0
    assert figures["stale"] > 0
    assert figures["outage_ids"] > 0
    for period in ("outage", "after_outage"):
        seconds = figures[f"{period}_ns"] / SECOND
        assert figures[f"{period}_ids"] <= OUTAGE_RELOADS * (seconds + 1)
    assert figures["breakers_opened"] == 3
    assert figures["redis_reads_while_open"] == 0
    assert figures["recovery_ns"] <= 2 * SECOND


def test_hot_keys_never_wait_for_a_slow_redis():
    plain, figures = drill("slow-redis", plain=True)
    assert plain["reads"] == figures["reads"] == 8000
    assert plain["pool_waits"] > 0
    assert figures["l1_hit_ppm"] == 1_000_000
    assert figures["queries"] == figures["errors"] == 0


def test_a_slow_database_sheds_optional_reads_first_and_recovers():
    figures = drill("slow-database", settings=["redis_timeout=1s"])
    assert figures["longest_call_ns"] < 4 * SECOND  # the deadline is 2 s, and the stall 6 s
    assert figures["optional_shed"] > figures["required_shed"]
    assert figures["optional_first_shed_ns"] < figures.get("required_first_shed_ns", 99 * SECOND)
    assert figures["nodes_degraded"] == figures["nodes_normal"] == 3


def test_a_locked_table_fails_the_neighbours_of_cache_aside_only():
    plain, figures = drill("neighbours/locked-table", settings=["redis_timeout=1s"], plain=True)
    assert plain["healthy_errors"] > 0 == figures["healthy_errors"]
    assert figures["troubled_errors"] > 0


def test_a_broken_query_fails_only_its_space_and_is_soon_left_alone():
    figures = drill("neighbours/broken-query")
    assert figures["healthy_errors"] == 0
    assert figures["troubled_queries"] < figures["troubled_errors"] / 2


def test_a_busy_row_fails_no_read():
    figures = drill("neighbours/busy-row")
    assert figures["errors"] == figures["stale"] == 0
    assert figures["troubled_queries"] > 10


def test_the_quick_drill_prints_both_clients_and_cleans_up(tmp_path):
    options = [f"--set={setting}" for setting in PATIENT]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    done = tierce("drill", "breakdown", "--quick", *options, env=environment, timeout=120)
    assert done.returncode == 0, done.stderr
    assert "ttl=2s" in done.stdout
    (row,) = (line for line in done.stdout.splitlines() if "Queries at the database" in line)
    plain, cached = map(int, row.split()[-2:])
    assert plain > cached == 1
    assert not list(tmp_path.iterdir())


def test_an_interrupted_drill_leaves_nothing(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([TIERCE, "drill"], env=environment, stdout=subprocess.PIPE) as process:
        wait_until(lambda: list(tmp_path.glob("*/*/redis.log")))
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=30)  # ends once no node holds the pipe
    assert process.returncode == 128 + signal.SIGINT
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ("flood", "no drill flood"),
        ("breakdown/expiry", "no drill breakdown/expiry"),
        ("breakdown avalanche", "name one drill"),
        ("--size 0", "from 1 to 100"),
        ("--size", "needs a value"),
        ("--loud", '"--loud" is unknown'),
        ("--set ttl", "NAME=VALUE"),
        ("--set colour=red", 'unknown option "colour"'),
        ("--set ttl=5", "ttl"),
    ],
)
def test_wrong_arguments_are_named(arguments, error):
    done = tierce("drill", *arguments.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert error in done.stderr
