"""tierce reload, which is what systemctl reload runs."""

import json
import re

from servers import ROOT, tierce
from shop import SPACES, order


def reload_as_the_unit_does(sidecar, *arguments):
    unit = (ROOT / "packaging/tierce.service").read_text()
    words = re.search(r"^ExecReload=/usr/bin/tierce (.*)", unit, re.M)[1]
    return tierce(*words.replace("$MAINPID", str(sidecar.process.pid)).split(), *arguments)


def test_it_returns_once_the_new_spaces_serve(shop):
    sidecar = shop.start()
    sidecar.configure(shop.config(spaces=SPACES | {"new": {}}, threads=1))
    done = reload_as_the_unit_does(sidecar)
    assert (done.returncode, done.stderr) == (0, "")
    said = ["the change to threads needs a restart", "reloaded the spaces: 4 in all"]
    assert done.stdout.splitlines() == said
    assert sidecar.client()("SET", "new:1", "v") == "OK"
    assert json.loads(reload_as_the_unit_does(sidecar, "--json").stdout) == {"messages": said}


def test_it_fails_with_the_cause_when_the_config_is_refused(shop):
    sidecar = shop.start()
    for config, cause in [
        ("spaces: [", r"tierce.yaml:\d+"),
        (shop.config(spaces={"a": {"tll": "1m"}}), "tll"),
        (shop.config(spaces={"a": {"ttl": "${NOT_SET_ANYWHERE}"}}), "NOT_SET_ANYWHERE"),
    ]:
        sidecar.configure(config)
        done = reload_as_the_unit_does(sidecar)
        assert done.returncode == 1 and re.search(f"kept the old spaces: .*{cause}", done.stderr)
        assert sidecar.client()("GET", order(1)).startswith(b"{")


def test_another_process_is_left_alone(redis_server):
    done = tierce("reload", redis_server.process.pid)
    assert done.returncode == 1 and "not a running tierce serve" in done.stderr
    assert redis_server.client()("PING") == "PONG"
    assert [tierce("reload", pid).returncode for pid in ("0", "tierce")] == [2, 2]
