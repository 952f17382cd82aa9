"""The pod of the install page: its config, its probes, and what a lost state_dir costs."""

# ruff: noqa: F401, F811 (imported fixtures)
import json
import re

import pytest
import yaml
from admin import Admin
from databases import postgres
from servers import ROOT, Sidecar, free_port, wait_until

MANIFEST = re.search(r"```yaml\n(apiVersion.*?)```", (ROOT / "docs/install.md").read_text(), re.S)
CONFIG_MAP, POD = yaml.safe_load_all(MANIFEST[1])
CONFIG = CONFIG_MAP["data"]["tierce.yaml"]
(CONTAINER,) = POD["spec"]["initContainers"]
PROBES = [CONTAINER[f"{kind}Probe"]["httpGet"] for kind in ("startup", "readiness", "liveness")]
NEW, PAID = b'{"id":1,"status":"new"}', b'{"id":1,"status":"paid"}'


def pod(folder, redis_url, database_url, follow=True):
    """Only its port and folder are moved, and its timeouts made long enough for a busy machine."""
    folder.mkdir()
    admin = Admin()
    config = yaml.safe_load(CONFIG.replace(":9380", f":{admin.port}"))
    config["state_dir"] = "state"
    config["origins"]["main"] |= {"follow": follow, "load_timeout": "20s"}
    config["redis"]["timeout"] = "1s"
    secret = {"REDIS_URL": redis_url, "DATABASE_URL": database_url, "ADMIN_TOKEN": "t" * 32}
    sidecar = Sidecar(folder, config, env=secret)
    sidecar.admin = admin
    return sidecar


def test_the_pod_fits_the_config_and_the_image():
    config = yaml.safe_load(CONFIG)
    mounts = {mount["name"]: mount["mountPath"] for mount in CONTAINER["volumeMounts"]}
    assert CONTAINER["restartPolicy"] == "Always"
    assert {f"0.0.0.0:{probe['port']}" for probe in PROBES} == {config["admin"]["listen"]}
    assert set(mounts) == {volume["name"] for volume in POD["spec"]["volumes"]}
    assert mounts["tierce-state"] == config["state_dir"]
    assert f"WORKDIR {mounts['tierce-config']}\n" in (ROOT / "Dockerfile").read_text()


def test_the_probes_pass_without_a_token_while_redis_and_the_database_are_down(tmp_path):
    urls = f"redis://127.0.0.1:{free_port()}", f"postgres://shop@127.0.0.1:{free_port()}/shop"
    with pod(tmp_path / "pod", *urls) as sidecar:
        for probe in PROBES:
            response = sidecar.admin.request(probe["path"], Host=f"10.0.0.7:{probe['port']}")
            assert response.status == 200
        assert sidecar.stop() == 0


@pytest.mark.parametrize("follow", [True, False], ids=["followed", "not followed"])
def test_a_pod_goes_while_redis_is_away(follow, postgres, start_redis, tmp_path):
    postgres.execute("""CREATE TABLE orders (id int PRIMARY KEY, status text);
                        INSERT INTO orders VALUES (1, 'new');
                        CREATE PUBLICATION tierce FOR TABLE orders""")
    redis = start_redis()
    operator = redis.client()
    with pod(tmp_path / "old", redis.url, postgres.url, follow) as old:
        client = old.client()
        wait_until(lambda: client("TIERCE.SYNC") == "OK")
        assert client("GET", "order:1") == NEW
        wait_until(lambda: json.loads(client("TIERCE.INSPECT", "order:1"))["l2"]["fresh"])

        operator("CONFIG", "SET", "requirepass", "away")  # it keeps its data, as in a partition
        operator("CLIENT", "KILL", "TYPE", "normal")
        postgres.execute("UPDATE orders SET status = 'paid'")
        assert follow or client("DEL", "order:1") == 1
        assert old.stop() == 3 or follow
    operator("CONFIG", "SET", "requirepass", "")

    with pod(tmp_path / "new", redis.url, postgres.url, follow) as new:
        client = new.client()
        wait_until(lambda: client("TIERCE.SYNC") == "OK")
        if not follow:
            assert client("GET", "order:1") == NEW
            assert new.cli("invalidate", "--space", "order").returncode == 0
        assert client("GET", "order:1") == PAID
