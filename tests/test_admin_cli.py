"""tierce status, hot and mode."""

import contextlib
import json
import os
import pty
import re

import pytest
from admin import Admin, start
from servers import free_port, wait_until
from shop import order


def start_fleet(shop, size, redis=None, absent=()):
    admins = [Admin(token="sesame") for _ in range(size)]
    for admin in admins:
        admin.settings["peers"] = [*(f"localhost:{each.port}" for each in admins), *absent]
    return [start(shop, redis, admin) for admin in admins]


def mode_of(sidecar):
    return sidecar.info()["mode_name"]


@pytest.mark.parametrize(
    ("duration", "seconds"), [("2s", 2), pytest.param("1m", 60, marks=pytest.mark.extended)]
)
def test_a_mode_reaches_the_fleet_without_redis_survives_a_restart_and_expires(
    shop, redis_server, duration, seconds
):
    gone = f"127.0.0.1:{free_port()}"
    fleet = start_fleet(shop, 3, redis_server, [gone])
    fleet[0].client()("GET", order(1))
    redis_server.kill()

    done = fleet[0].cli("mode", "cache-only", "--all", "--for", "1m")
    assert done.returncode == 1
    assert done.stdout.splitlines() == [
        f"localhost:{sidecar.admin.port}  cache-only for 1 min" for sidecar in fleet
    ]
    assert f"{gone} failed" in done.stderr and "reached 3 of 4 sidecars" in done.stderr
    assert [mode_of(sidecar) for sidecar in fleet] == ["cache-only"] * 3
    assert [sidecar.client()("GET", order(2)) for sidecar in fleet] == ["UNAVAILABLE"] * 3
    assert fleet[0].client()("GET", order(1)).startswith(b"{")

    fleet[1].kill()
    left = fleet[0].info()["mode_left_ms"]
    fleet[1].start()
    assert mode_of(fleet[1]) == "cache-only"
    assert fleet[1].info()["mode_left_ms"] <= left + 1000

    if seconds < 60:
        fleet[0].cli("mode", "cache-only", "--all", "--for", duration)
        fleet[1].stop()
        fleet[1].start()
    wait_until(lambda: all(mode_of(sidecar) == "normal" for sidecar in fleet), seconds + 30)
    assert all(sidecar.client()("GET", order(2)).startswith(b"{") for sidecar in fleet)
    assert re.findall(r"the mode is (\S+)", fleet[2].log) == ["cache-only", "normal"]
    fleet[1].kill()
    assert mode_of(fleet[1].start()) == "normal"


def test_without_all_a_mode_stays_on_one_node(shop):
    fleet = start_fleet(shop, 2)
    done = fleet[1].cli("mode", "bypass", "--json")
    assert done.returncode == 0
    assert json.loads(done.stdout)["mode_left_ms"] == pytest.approx(900_000, abs=30_000)
    assert [mode_of(sidecar) for sidecar in fleet] == ["normal", "bypass"]
    assert fleet[0].cli("mode", "normal", "--all").returncode == 0
    assert mode_of(fleet[1]) == "normal"


@pytest.mark.extended
def test_each_kind_of_failed_peer_is_named(shop, redis_server):
    frozen, stranger = start(shop), start(shop, admin=Admin(token="another"))
    others = [frozen.admin.address, stranger.admin.address, f"127.0.0.1:{redis_server.port}"]
    [sidecar] = start_fleet(shop, 1, absent=others)
    frozen.pause()
    done = sidecar.cli("mode", "degraded", "--all", "--json")
    errors = [answer.get("error") for answer in json.loads(done.stdout)["sidecars"]]
    assert done.returncode == 1
    assert errors[:3] == [None, "no answer in 5 s", "the token is wrong"] and errors[3]
    assert [mode_of(sidecar), mode_of(stranger)] == ["degraded", "normal"]


def test_mistakes_are_explained(shop):
    sidecar = start(shop)
    for arguments, cause in [
        (["mode"], "expected MODE"),
        (["mode", "cacheonly"], "use normal, degraded, cache-only or bypass"),
        (["mode", "bypass", "--for", "15"], "unit"),
        (["hot", "--top", "0"], "from 1 to"),
    ]:
        done = sidecar.cli(*arguments)
        assert done.returncode == 2 and cause in done.stderr
    assert "no space is named" in sidecar.cli("hot", "--space", "a&top=1 b").stderr
    sidecar.stop()
    done = sidecar.cli("status", "--json")
    assert done.returncode == 1 and sidecar.admin.address in json.loads(done.stdout)["error"]
    done = shop.start().cli("status")
    assert done.returncode == 1 and "has no admin port" in done.stderr


def test_status_says_what_is_wrong_first(shop, redis_server):
    gone = f"127.0.0.1:{free_port()}"
    fleet = start_fleet(shop, 2, redis_server, [gone])
    client = fleet[0].client()
    for _ in range(4):
        client("GET", order(1))
    done = fleet[0].cli("status")
    assert (done.returncode, done.stderr) == (0, "")
    assert re.match(r"ok +All is well", done.stdout)
    assert re.search(r"order:detail +4 +75% +0% +25% +0% +0%", done.stdout)
    assert json.loads(fleet[0].cli("status", "--json").stdout)["totals"]["l1_hits"] == 3

    redis_server.kill()
    for sidecar in fleet:
        sidecar.admin.await_finding("Redis is down")
    text = fleet[0].cli("status").stdout
    assert re.match(r"failing +Redis is down", text) and "The database is safe" in text
    done = fleet[0].cli("status", "--all")
    rows = done.stdout.splitlines()[1:]
    assert [row.split("  ")[-1] for row in rows] == ["Redis is down"] * 2 + ["unreachable"]
    assert done.returncode == 1 and rows[2].startswith(gone)


def test_hot_keys_are_added_up_over_the_fleet(shop):
    first, second = start_fleet(shop, 2)
    odd = "user:a\nb\x1b[0m"
    for sidecar, own in ((first, order(1)), (second, order(2))):
        keys = [own] * 6 + [order(3)] * 5 + [odd]
        sidecar.client().pipeline([("GET", key) for key in keys * 30])

    def hottest(*arguments):
        done = first.cli("hot", "--json", "--space", "order:detail", *arguments)
        return [entry["key"] for entry in json.loads(done.stdout)["keys"]]

    assert hottest() == [order(1), order(3)]
    assert hottest("--all", "--top", 1) == [order(3)]
    lines = first.cli("hot", "--top", 1).stdout.splitlines()
    assert [line.split()[1] for line in lines] == ["key", order(1), "user:a\\x0ab\\x1b[0m"]


def test_a_terminal_gets_colour_and_progress_and_a_pipe_does_not(shop):
    sidecar = start_fleet(shop, 2)[0]
    piped = sidecar.cli("status", "--all")
    assert "\x1b" not in piped.stdout and piped.stderr == ""
    ours, theirs = pty.openpty()
    sidecar.env.pop("NO_COLOR", None)
    sidecar.cli("status", "--all", capture_output=False, stdout=theirs, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(4096):
            shown += chunk
    assert b"asking sidecars [" in shown and b"\x1b[1;32mAll is well" in shown


def test_the_admin_port_may_be_a_unix_socket(shop):
    sidecar = shop.start(admin={"listen": "unix:admin.sock"})
    assert sidecar.cli("mode", "bypass").returncode == 0
    assert "The mode is bypass" in sidecar.cli("status").stdout
    sidecar.stop()
    assert not (sidecar.folder / "admin.sock").exists()
