"""The Node package, with Debian's packages alone. Under a sanitized build, Node runs with it."""

import json
import re
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest
from node_runner import HERE, MODULES, SANITIZER, Site, run, run_module, variables
from servers import PATIENCE, ROOT, conda_program, wait_until

VERSIONS = [
    pytest.param(None, id="system"),
    pytest.param("nodejs=18", id="18", marks=pytest.mark.extended),
    pytest.param("nodejs", id="newest", marks=pytest.mark.extended),
]
OPEN = """
import { Cache } from 'tierce'
const cache = new Cache(process.env.REDIS_URL, { redisTimeout: '2s' })
const order = cache.cached('order', (id) => `${process.env.ROW} ${id}`)
"""


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("name", sorted(path.name for path in HERE.glob("*.test.js")))
def test_in_node(name, version, redis_server):
    node = conda_program(version, "node") if version else "node"
    report = run(node, "--expose-gc", HERE / name, env=variables(redis_server)).stdout
    tests = len(re.findall(r"^test\(", (HERE / name).read_text(), re.MULTILINE))
    assert re.search(rf"pass {tests}\n", report), report


def test_import_and_require_give_the_same_as_is_declared():
    source = """
        import * as imported from 'tierce'
        import { KeyvTierce } from 'tierce/keyv'
        import { createRequire } from 'node:module'
        const require = createRequire(process.cwd() + '/')
        const required = require('tierce')
        const names = Object.keys(required).filter((name) => imported[name] === required[name])
        const same = KeyvTierce === require('tierce/keyv').KeyvTierce
        console.log(JSON.stringify([names, same, imported.version]))
    """
    names, same, version = json.loads(run_module(source).stdout)
    declarations = (ROOT / "bindings/node/lib/index.d.ts").read_text()
    declared = re.findall(r"^export (?:class|function|const) (\w+)", declarations, re.MULTILINE)
    assert sorted(names) == sorted(declared) and same
    assert version == json.loads((ROOT / "package.json").read_text())["version"]

    options = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/options.md").read_text(), re.MULTILINE)
    spelled = {re.sub(r"_(.)", lambda found: found[1].upper(), name) for name in options}
    assert {name for name in spelled if f"  {name}?:" not in declarations} == {"redis", "retries"}


def test_the_addon_takes_no_part_of_nodes_openssl():
    addon = MODULES / "tierce/bindings/node/addon/tierce.node"
    assert not re.search(r"SSL_|CRYPTO_|BIO_|X509| T tierce", run("nm", "-D", addon).stdout)


@pytest.mark.parametrize("ending", ["", "process.exit()", "cache.close(); process.exit()"])
def test_an_idle_cache_lets_the_process_end_and_its_invalidations_are_sent(redis_server, ending):
    read = OPEN + "console.log(await order(1), await order(999))"
    assert run_module(read, redis_server, ROW="old").stdout == "old 1 old 999\n"
    unawaited = f"for (let id = 0; id < 1000; id++) order.invalidate(id)\n{ending}"
    assert run_module(OPEN + unawaited, redis_server).stderr == ""
    assert run_module(read, redis_server, ROW="new").stdout == "new 1 new 999\n"


def test_invalidations_that_are_lost_at_exit_are_reported(redis_server):
    redis_server.kill()
    source = OPEN.replace("2s", "50ms") + "console.log(await order(1), await order.invalidate(1))"
    done = run_module(source, redis_server, ROW="row")
    assert done.stdout == "row 1 queued\n"
    assert "never reached Redis" in done.stderr


def test_the_event_loop_runs_while_redis_is_frozen(redis_server):
    """Only the loop can wake Redis, so each call has to wait without blocking it."""
    source = (
        OPEN.replace("2s", "20s")
        + """
        const redis = Number(process.env.REDIS_PID)
        await cache.sync()
        const calls = [() => order(1), () => order.set(2, 2), () => cache.sync(), () => {
          order.invalidate(1).catch(() => {})
          return cache.close()
        }]
        for (const call of calls) {
          process.kill(redis, 'SIGSTOP')
          const timer = new Promise((resolve) => setTimeout(resolve, 20, 'waits'))
          const result = call()
          console.log(await Promise.race([timer, result]))
          process.kill(redis, 'SIGCONT')
          console.log(await result)
        }
    """
    )
    done = run_module(source, redis_server, ROW="row", REDIS_PID=str(redis_server.process.pid))
    assert done.stdout.split() == "waits row 1 waits done waits undefined waits true".split()


def lines_in(path):
    return path.read_text().split() if path.exists() else []


def test_four_workers_load_once_and_outlive_redis(redis_server, tmp_path):
    def get(id):
        with urllib.request.urlopen(f"{site.url}/{id}", timeout=PATIENCE) as response:
            return json.load(response)["id"]

    with Site(tmp_path, HERE / "cluster-site.js", redis_server) as site:
        with ThreadPoolExecutor(40) as pool:
            stampede = pool.map(get, ["hot"] * 40)
            wait_until(lambda: len(lines_in(tmp_path / "asked")) == 40)
            (tmp_path / "go").touch()
            assert set(stampede) == {"hot"}
            assert len(set(lines_in(tmp_path / "asked"))) == 4
            assert lines_in(tmp_path / "loads") == ["hot"]

            ids = [str(number % 300) for number in range(900)]
            reads = pool.map(get, ids)
            wait_until(lambda: len(lines_in(tmp_path / "asked")) > 140)
            redis_server.kill()
            assert list(reads) == ids
            assert list(pool.map(get, ["hot", "cold"] * 20)) == ["hot", "cold"] * 20
        assert "Sanitizer" not in site.log


@pytest.mark.parametrize("calls", [20_000, pytest.param(10_000_000, marks=pytest.mark.extended)])
def test_mixed_calls_leave_memory_flat(redis_server, calls):
    command = ["node", "--expose-gc", HERE / "mixed-calls.js", str(calls)]
    output = run(*command, env=variables(redis_server), timeout=1800).stdout
    start, *tenths = map(json.loads, output.splitlines())
    budget, last = start["memoryLimitBytes"], tenths[-1]
    assert last["l1Hits"] > calls / 3 and last["flights"] == last["loadsRunning"] == 0
    assert last["heapUsed"] - start["heapUsed"] < budget
    if calls > 1_000_000 and not SANITIZER:
        print([(tenth["rss"] >> 20, tenth["heapUsed"] >> 20) for tenth in [start, *tenths]])
        for figure, slack in ("rss", budget / 4), ("heapUsed", budget / 16):
            early, late = ([each[figure] for each in part] for part in (tenths[3:6], tenths[7:]))
            assert min(late) - max(early) < slack


def test_the_manuals_code_runs(redis_server):
    blocks = re.findall(r"```js\n(.*?)```", (ROOT / "docs/node.md").read_text(), re.DOTALL)
    source = "\n".join(block for block in blocks if "from 'keyv'" not in block)
    done = run_module(source.replace("redis://127.0.0.1", redis_server.url), redis_server)
    assert (done.stdout.count("loading"), done.stderr) == (2, "")
