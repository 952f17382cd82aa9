"""tierce check, get, inspect, invalidate and warm."""

import json

import pytest
from servers import tierce, wait_until
from shop import SPACES, order, status


def as_json(run):
    return json.loads(run.stdout)


@pytest.mark.parametrize(
    "arguments",
    ["", "bogus", "get", "get k --bogus", "get k -c", "inspect a b", "serve x.yaml", "warm"],
)
def test_bad_usage_exits_with_2(arguments):
    run = tierce(*arguments.split())
    assert (run.returncode, run.stdout) == (2, "")
    assert "--help" in run.stderr


@pytest.mark.parametrize("command", ["serve", "check", "get", "inspect", "invalidate", "warm"])
def test_help_needs_no_config(command, tmp_path):
    assert f"  {command} " in tierce("--help").stdout
    assert tierce(command, "--help", cwd=tmp_path).stdout.startswith(f"Usage: tierce {command} ")


def test_without_a_config_or_a_sidecar(shop, tmp_path):
    run = tierce("get", "k", "--json", cwd=tmp_path)
    assert run.returncode == 1 and "cannot read tierce.yaml" in as_json(run)["error"]
    sidecar = shop.start()
    sidecar.stop()
    run = sidecar.cli("invalidate", order(1))
    assert run.returncode == 1 and "is tierce serve running" in run.stderr


def test_get(shop):
    sidecar = shop.start()
    sidecar.client()("SET", "report:raw", b"\xff\0")
    run = sidecar.cli("get", order(9999), order(1))
    assert run.returncode == 0
    assert run.stdout == '\n{"id":1,"customer_id":1,"status":"new"}\n'
    assert run.stderr == "order:detail:9999: absent\n"
    run = sidecar.cli("get", "--json", order(1), "report:raw", "typo:1")
    row, raw, typo = as_json(run)
    assert run.returncode == 1
    assert (row["state"], row["source"], status(row["value"])) == ("hit", "l1", "new")
    assert raw["value_base64"] == "/wA="
    assert typo["error"].startswith("NOSPACE")


def test_inspect_shows_the_sidecar_s_view(shop, redis_server):
    sidecar = shop.start(redis_server)
    client = sidecar.client()
    assert "L1       not cached\nL2       not cached" in sidecar.cli("inspect", order(1)).stdout
    assert sidecar.info()["origin_loads"] == 0
    client("GET", order(1))
    wait_until(lambda: json.loads(client("TIERCE.INSPECT", order(1)))["l2"]["held"])
    info = as_json(sidecar.cli("inspect", order("01"), "--json"))
    assert (info["id"], info["tags"], info["l1"]["state"]) == ("1", ["customer:1"], "fresh")
    client("TIERCE.INVALIDATE", "TAG", "customer:1")
    assert "L2       invalidated, 39 bytes" in sidecar.cli("inspect", order(1)).stdout
    client("TIERCE.FETCH", "report:q")
    assert "lease    held" in sidecar.cli("inspect", "report:q").stdout
    assert sidecar.cli("inspect", "typo:1").returncode == 1


@pytest.mark.parametrize(
    ("arguments", "reloaded"),
    [
        ([order(1), order(3)], [1, 3]),
        (["-"], [2, 3]),
        (["--tag", "customer:1", "--tag", "customer:2"], [1, 2]),
        (["--space", "order:detail"], [1, 2, 3]),
        (["--module=order"], [1, 2, 3]),
    ],
)
def test_invalidate(shop, arguments, reloaded):
    sidecar = shop.start()
    client = sidecar.client()
    client("MGET", *map(order, (1, 2, 3)))
    shop.set_status("paid")
    run = sidecar.cli("invalidate", *arguments, input=f"\ufeff{order(2)}\r\n\r\n {order(3)} ")
    assert run.returncode == 0
    assert [n for n in (1, 2, 3) if status(client("GET", order(n))) == "paid"] == reloaded


def test_invalidate_reports_failed_and_pending(shop, redis_server):
    redis_server.kill()
    sidecar = shop.start(redis_server, redis_timeout="50ms")
    assert sidecar.cli("invalidate").returncode == 2
    run = sidecar.cli("invalidate", "-", input="\n".join(map(order, range(2500))))
    assert run.returncode == 3 and run.stdout.startswith("0 done, 2500 pending")
    run = sidecar.cli("invalidate", "--json", "typo:1", order("1,2"), order(1))
    assert run.returncode == 1
    assert [as_json(run)[count] for count in ("done", "pending", "failed")] == [0, 1, 2]


def test_warm(shop, redis_server, tmp_path):
    sidecar = shop.start(redis_server)
    ids = tmp_path / "ids.txt"
    ids.write_text("\ufeff" + "".join(f"{n}\r\n" for n in range(1, 2501)) + "\r\n9999")
    run = sidecar.cli("warm", "order:detail", ids)
    assert (run.returncode, run.stdout, run.stderr) == (0, "2500 cached, 1 absent, 0 failed\n", "")
    assert sidecar.client()("TIERCE.GET", order(2500))[2] == b"l1"
    assert sidecar.info()["origin_calls"] < 1000


def test_warm_says_what_it_could_not_do(shop):
    sidecar = shop.start()
    run = sidecar.cli("warm", "order:detail", "-", input="1\n\nid,name\n")
    assert run.returncode == 1 and 'standard input:3: "id,name" is not an id' in run.stderr
    assert "no space named order" in sidecar.cli("warm", "order", input="1").stderr
    assert sidecar.info()["origin_loads"] == 0
    shop.execute("DROP TABLE orders")
    run = sidecar.cli("warm", "order:detail", "--json", input="1\n2\n")
    assert (run.returncode, as_json(run)) == (1, {"cached": 0, "absent": 0, "failed": 2})


def check(tmp_path, config):
    """The exit code, and the findings that are not "ok"."""
    (tmp_path / "tierce.yaml").write_text(json.dumps(config, indent=1))
    run = tierce("check", "--json", cwd=tmp_path)
    found = [c for c in as_json(run)["checks"] if c["status"] != "ok"]
    return run.returncode, "\n".join(f"{c['status']} {c['subject']} {c['message']}" for c in found)


def test_check_passes_and_leaves_no_state(shop, start_redis, tmp_path):
    server = start_redis("--maxmemory", "64mb", "--maxmemory-policy", "volatile-lru")
    assert check(tmp_path, shop.config(server)) == (0, "")
    assert "its queries fit the database" in tierce("check", cwd=tmp_path).stdout
    assert not (tmp_path / "tierce-state").exists()
    server.client()("CONFIG", "SET", "maxmemory-policy", "allkeys-lru")
    code, found = check(tmp_path, shop.config(server))
    assert code == 0 and found.startswith("warning eviction") and "allkeys-lru" in found


def test_check_finds_a_wrong_query(shop, tmp_path):
    wrong = {"id": "int", "query": "SELECT total FROM orders WHERE id = :id"}
    code, found = check(tmp_path, shop.config(spaces={**SPACES, "wrong": wrong}))
    line = (tmp_path / "tierce.yaml").read_text().split("SELECT total")[0].count("\n") + 1
    assert code == 1
    assert found.startswith(f"failed space wrong: tierce.yaml:{line}: ") and "total" in found
