"""One invalidation reaches a Node process and a Python process alike."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest
from servers import wait_until

sys.path.append(str(Path(__file__).parent.parent / "node"))
import node_runner  # noqa: E402
from interpreters import environment  # noqa: E402

SCHEMA = """
CREATE TABLE product (shop int, id int, price int, PRIMARY KEY (shop, id));
INSERT INTO product VALUES (1, 7, 10), (1, 8, 10);
CREATE PUBLICATION tierce FOR TABLE product;
"""
QUERY = "SELECT price FROM product WHERE shop = :shop AND id = :id"
SPACES = {"price": {"id": ["shop int", "id int"], "query": QUERY, "result": "value"}}

# Each answers a line of an id with the price and its source. It loads what the file `price` says.
IN_NODE = """
const { Cache } = require('tierce')
const cache = new Cache(process.env.REDIS_URL, { redisTimeout: '2s' })
const load = (shop, id) => require('node:fs').readFileSync('price', 'utf8')
const price = cache.cached('price', load, { followed: process.env.FOLLOWED })
require('node:readline').createInterface({ input: process.stdin }).on('line', async (id) => {
  const { value, source } = await price.answer(1, Number(id))
  console.log(value, source)
})
"""
IN_PYTHON = """
import os, pathlib, sys, tierce
cache = tierce.Cache(os.environ["REDIS_URL"], redis_timeout="2s")
@cache.cached("price", followed=os.environ.get("FOLLOWED"))
def price(shop, id):
    return pathlib.Path("price").read_text()
for id in sys.stdin:
    print(*price.answer(1, int(id))[:2], flush=True)
"""


def ask(process, id):
    print(id, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


@pytest.mark.parametrize("way", ["DEL", "feed"])
def test_one_invalidation_reaches_both(way, postgres, fleet, tmp_path):
    postgres.execute(SCHEMA)
    [sidecar] = fleet.start(1, postgres.url, SPACES).nodes
    more = {"REDIS_URL": fleet.redis.url, **({"FOLLOWED": "main"} if way == "feed" else {})}
    programs = [
        (["node", "-e", IN_NODE], {**os.environ, **node_runner.variables(**more)}),
        ([sys.executable, "-c", IN_PYTHON], environment(**more)),
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    (tmp_path / "price").write_text("10")
    with contextlib.ExitStack() as stack:
        both = [stack.enter_context(subprocess.Popen(c, env=env, **pipes)) for c, env in programs]
        wait_until(lambda: {ask(each, id) for each in both for id in (7, 8)} == {"10 l1"})
        (tmp_path / "price").write_text("11")
        if way == "feed":
            fleet.session(postgres)("UPDATE product SET price = 11 WHERE id = 7")
        else:
            sidecar.ask("DEL", "price:1:7")
        wait_until(lambda: [ask(each, 7) for each in both] == ["11 l1"] * 2)
        assert [ask(each, 8) for each in both] == ["10 l1"] * 2
    assert [each.returncode for each in both] == [0, 0]
