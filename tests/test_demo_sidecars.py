"""The demo's second part: two sidecars, an outage, and --stay."""

import json
import re
import socket
import urllib.parse
import urllib.request

import pytest
from demos import staying, try_line


def test_two_sidecars_ride_out_an_outage_and_stay(tmp_path):
    first = 'it\'s a "sku" $HOME'
    (tmp_path / "keys").write_text("\n".join([first, *(f"sku-{n}" for n in range(300))]))
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    with staying(["--trace", tmp_path / "keys"], scratch, "List the hot keys") as output:
        check_story(output)
        dashboards = re.findall(r"Dashboard of node \d +(\S+)", output)
        assert len(dashboards) == 2
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        for url in dashboards:
            with direct.open(f"{url}api/status") as reply:
                assert json.load(reply)["recent"]["reads"] > 0
        assert json.loads(try_line(output, "Read a product"))["sku"] == first
        assert "product:sku-" in try_line(output, "List the hot keys")
    assert not list(scratch.iterdir())
    for url in dashboards:
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urllib.parse.urlsplit(url).port))


def check_story(output):
    before, rest = output.split("Redis is killed")
    during, after = rest.split("Redis is back")

    def column(text, index):
        rows = re.findall(r"^ +\d+((?: +[\d,]+){5})$", text, re.M)
        return sum(int(row.split()[index].replace(",", "")) for row in rows)

    assert column(before, 0) and column(before, 1) and column(before, 2)
    assert column(during, 0) and column(during, 3) and not column(during, 1)
    assert during.count("Redis is down") == 2 and "Redis is down" not in after
    assert "Node 2 gave the new price" in before and "Node 2 gave the new price" in after
    assert re.search(r"checked against the database: [1-9][\d,]+, all equal", after)
