"""tierce ring, and what tierce check says about Redis."""

import json

import pytest
from servers import Server, free_port, tierce, wait_until
from shop import make_certificate, order, status


def test_a_live_fleet_follows_ring_changes(shop, start_redis):
    first, second, third = start_redis(), start_redis(), start_redis()
    config = {**shop.config(), "redis": {"url": [first.url, second.url], "timeout": "10s"}}
    writer, reader = (shop.start_sidecar(config).wait_for_redis() for _ in range(2))

    def ring(*arguments):
        run = writer.cli("ring", *arguments, "--json")
        return run.returncode, json.loads(run.stdout)

    def invalidations_still_arrive(text, shards):
        wait_until(lambda: writer.info()["redis_up"] == reader.info()["redis_up"] == shards)
        keys, client = [order(n) for n in range(1, 60)], reader.client()
        client("MGET", *keys)
        shop.set_status(text)
        assert writer.client()("TIERCE.INVALIDATE", "KEY", *keys) == b"done"
        wait_until(lambda: set(map(status, client("MGET", *keys))) == {text})

    code, shown = ring("show")
    assert code == 0
    assert [m["share"] for m in shown["members"]] == pytest.approx([0.5, 0.5], abs=0.02)

    code, added = ring("add", f"{third.url}?name=big&weight=2")
    assert (code, added["version"]) == (0, shown["version"] + 1)
    assert added["moved"] == pytest.approx(0.5, abs=0.02)
    invalidations_still_arrive("paid", 3)
    assert "2  big\n" in writer.cli("ring", "show").stdout
    assert "already" in ring("add", third.url)[1]["error"]
    assert ring("add", f"redis://127.0.0.1:{free_port()}")[0] == 1

    third.kill()
    code, shown = ring("show")
    assert (code, [m["name"] for m in shown["members"] if not m["up"]]) == (1, ["big"])
    code, removed = ring("remove", "big")
    assert (code, removed["moved"], len(removed["members"])) == (0, added["moved"], 2)
    wait_until(lambda: writer.info()["shards"] == reader.info()["shards"] == 2)
    invalidations_still_arrive("sent", 2)
    assert writer.cli("ring", "add").returncode == 2


def failures(tmp_path, **redis):
    (tmp_path / "tierce.yaml").write_text(json.dumps({"redis": redis, "spaces": {"a": {}}}))
    run = tierce("check", cwd=tmp_path)
    found = [line for line in run.stdout.splitlines() if line.startswith("failed")]
    assert run.returncode == bool(found)
    return "\n".join(found)


def test_check_names_a_wrong_password(start_redis, tmp_path):
    address = start_redis("--requirepass", "right").url.removeprefix("redis://")
    assert failures(tmp_path, url=f"redis://:right@{address}") == ""
    assert "password" in failures(tmp_path, url=f"redis://:other@{address}")
    assert "password" in failures(tmp_path, url=f"redis://{address}")


def test_check_names_a_wrong_certificate(start_redis, tmp_path):
    own, other = make_certificate(tmp_path, "own"), make_certificate(tmp_path, "other")
    port = free_port()
    files = ["--tls-cert-file", own["cert"], "--tls-key-file", own["key"]]
    start_redis("--tls-port", port, "--tls-auth-clients", "no", *files)
    assert failures(tmp_path, url=f"rediss://localhost:{port}", tls_ca="own.crt") == ""
    assert "certificate" in failures(
        tmp_path, url=f"rediss://localhost:{port}", tls_ca=other["cert"]
    )
    assert "certificate" in failures(tmp_path, url=f"rediss://127.0.0.1:{port}", tls_ca="own.crt")


def test_check_names_a_wrong_master(redis_server, tmp_path):
    port = free_port()
    (tmp_path / "sentinel.conf").write_text(
        f"sentinel monitor shop 127.0.0.1 {redis_server.port} 1\n"
    )
    command = [redis_server.command[0], "sentinel.conf", "--sentinel", "--port", port]
    sentinel = Server(tmp_path, [*command, "--bind", "127.0.0.1"], port)
    sentinel.READY = "+monitor"
    with sentinel:
        assert failures(tmp_path, url=f"redis+sentinel://127.0.0.1:{port}/shop") == ""
        found = failures(tmp_path, url=f"redis+sentinel://127.0.0.1:{port}/shp")
    assert "master" in found and "shp" in found


def test_check_says_what_a_user_without_info_loses(redis_server, tmp_path):
    redis_server.client()("ACL", "SETUSER", "app", "on", ">pw", "~*", "+@all", "-info")
    assert failures(tmp_path, url=f"redis://app:pw@127.0.0.1:{redis_server.port}") == ""
    lines = tierce("check", cwd=tmp_path).stdout.splitlines()
    assert any(line.startswith("warning") and "+info" in line for line in lines)


@pytest.mark.parametrize("rights", ["+@all -del", "+@all -xadd", "+@all -set", "+@read"])
def test_check_finds_missing_rights(redis_server, tmp_path, rights):
    redis_server.client()("ACL", "SETUSER", "app", "on", ">pw", "~*", *rights.split())
    found = failures(tmp_path, url=f"redis://app:pw@127.0.0.1:{redis_server.port}")
    assert "can't run" in found or "permission" in found or "ACL" in found


def test_check_finds_that_redis_is_down(redis_server, tmp_path):
    redis_server.kill()
    assert "refused" in failures(tmp_path, url=redis_server.url)
