"""Both packages on arm64, each beside a process of this machine. ./dev test --arm64 runs it."""

import os
import subprocess

import pytest
from servers import BUILD, CACHE, ROOT

SYSROOT = CACHE / "arm64"
EMULATOR = ["qemu-aarch64", "-L", SYSROOT]

PYTHON = """
import os, platform, tierce
cache = tierce.Cache(os.environ["REDIS_URL"], redis_timeout="5s")
order = cache.cached("order")(lambda id: {"id": id, "by": platform.machine()})
for id in (7, 7, 8):
    answer = order.answer(id)
    print(answer.source, answer.value["by"])
assert order(7) == order(7) and order.invalidate(8) is tierce.Write.DONE
"""

NODE = """
const { Cache } = require('tierce')
const cache = new Cache(process.env.REDIS_URL, { redisTimeout: '5s' })
const order = cache.cached('order', async (id) => ({ id, by: require('node:os').machine() }))
async function main() {
  for (const id of [7, 7, 8]) {
    const { source, value } = await order.answer(id)
    console.log(source, value.by)
  }
  assert((await order(7)) === (await order(7)) && (await order.invalidate(8)) === 'done')
}
main()
"""


@pytest.mark.parametrize(
    ("program", "script"), [("python3", ["-c", PYTHON]), ("node", ["-e", NODE])], ids=["py", "node"]
)
def test_it_reads_what_this_machine_has_stored(redis_server, tmp_path, program, script):
    def reads(build, *command):
        paths = {"PYTHONPATH": build / "python", "NODE_PATH": build / "node/node_modules"}
        env = os.environ | paths | {"REDIS_URL": redis_server.url}
        return subprocess.check_output(
            [*command, *script], env=env, cwd=tmp_path, text=True
        ).split()

    own = reads(BUILD, f"/usr/bin/{program}")[1]
    emulated = reads(ROOT / "build-arm64", *EMULATOR, SYSROOT / "usr/bin" / program)
    assert emulated == ["l2", own, "l1", own, "origin", "aarch64"]
