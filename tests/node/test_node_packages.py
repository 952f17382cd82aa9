"""The Node package as users install it, and beside packages from npm."""

import json
import os
import re
import shutil
import sqlite3
import urllib.error
import urllib.request

import clients
import pytest
from node_runner import HERE, MODULES, Site, run, run_module, variables
from servers import ROOT, conda_program

pytestmark = pytest.mark.extended

OVER_TLS = """
import assert from 'node:assert'
import { readFileSync } from 'node:fs'
import { once } from 'node:events'
import tls from 'node:tls'
import { Cache } from 'tierce'

const { TLS_PORT: port, CERTIFICATE: tlsCa } = process.env
const own = tls.connect({ host: 'localhost', port, ca: readFileSync(tlsCa) })
await once(own, 'secureConnect')
own.destroy()
const options = { tlsCa, redisTimeout: '5s' }
const caches = [0, 1].map(() => new Cache(`rediss://localhost:${port}`, options))
const [here, there] = caches.map((cache) => cache.cached('order', (id) => ({ id })))
await here(1)
assert.equal((await there.answer(1)).source, 'l2')
console.log(readFileSync('/proc/self/maps', 'utf8'))
"""


@pytest.fixture(scope="module")
def project():
    """Node, and a folder with the packages of packages/ and with this build's."""
    node, folder = clients.node(HERE / "packages", ".")
    shutil.copytree(MODULES, folder / "node_modules", dirs_exist_ok=True)
    return node, folder


def test_keyvs_own_suite(project, redis_server):
    node, folder = project
    command = [node, "node_modules/vitest/vitest.mjs", "run", "--reporter=json"]
    output = run(*command, env=variables(redis_server), cwd=folder).stdout
    report = json.JSONDecoder().raw_decode(output, output.index("{"))[0]
    assert (report["numPassedTests"], report["numTotalTests"]) == (44, 44)


def test_typescript_sees_the_functions_own_signature(project):
    node, folder = project
    options = "--strict --noEmit --module nodenext --target es2022 typed-use.mts"
    run(node, "node_modules/typescript/bin/tsc", *options.split(), cwd=folder)


def test_the_manuals_code_for_keyv_runs(project, redis_server):
    blocks = re.findall(r"```js\n(.*?)```", (ROOT / "docs/node.md").read_text(), re.DOTALL)
    source = "\n".join(blocks).replace("redis://127.0.0.1", redis_server.url)
    assert "Ada" in run_module(source, node=project[0], cwd=project[1]).stdout


def test_the_fastify_example(project, redis_server, tmp_path):
    node, folder = project
    script = shutil.copy(ROOT / "examples/fastify/orders-api.mjs", folder)
    database = sqlite3.connect(tmp_path / "shop.db")
    database.executescript((ROOT / "examples/shop.sql").read_text())
    database.close()
    with Site(tmp_path, script, redis_server, node, SHOP_DB="shop.db") as site:

        def ask(path, method="GET"):
            request = urllib.request.Request(site.url + path, method=method)
            with urllib.request.urlopen(request) as response:
                return response.read().decode()

        assert ask("/orders/1") == ask("/orders/1") == '{"id":1,"status":"paid","total":1250}'
        ask("/orders/1/ship", "POST")
        assert "shipped" in ask("/orders/1")
        assert re.search(r'l1_hits\S*space="order"\S* 1', ask("/metrics"))
        with pytest.raises(urllib.error.HTTPError, match="404"):
            ask("/orders/99")


@pytest.fixture(scope="module")
def tarball(tmp_path_factory):
    return run(
        ROOT / "packaging/npm.sh", tmp_path_factory.mktemp("npm"), timeout=900
    ).stdout.strip()


@pytest.mark.parametrize("version", ["nodejs=20", "nodejs"])
@pytest.mark.parametrize("source", ["tarball", "git"])
def test_it_installs_into_an_empty_project(source, version, request, tmp_path, tls_redis):
    """The git URL has what is committed."""
    node = conda_program(version, "node")
    env = {"PATH": f"{node.parent}:{os.environ['PATH']}"}
    address = f"git+file://{ROOT}" if source == "git" else request.getfixturevalue("tarball")
    (tmp_path / "package.json").write_text("{}")
    run(node.with_name("npm"), "install", "--no-audit", address, env=env, cwd=tmp_path, timeout=900)

    env = {"TLS_PORT": str(tls_redis.tls_port), "CERTIFICATE": tls_redis.certificate}
    maps = run(node, "--input-type=module", "-e", OVER_TLS, env=env, cwd=tmp_path).stdout
    used = re.findall(r"\S+/(?:libevent|libhiredis|tierce\.node)\S*", maps)
    assert used and all(path.startswith(f"{tmp_path}/node_modules/tierce/") for path in used)

    env = {"NODE_PATH": str(tmp_path / "node_modules"), "REDIS_URL": tls_redis.url}
    for name in ("functions", "waiting"):
        run(node, "--expose-gc", HERE / f"{name}.test.js", env=env)
