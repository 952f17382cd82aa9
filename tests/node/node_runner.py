"""Node processes that use the package of this build."""

import os
import subprocess
import sys
from pathlib import Path

from servers import BUILD, PATIENCE, Server, free_port

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "python"))
from interpreters import SANITIZER  # noqa: E402

MODULES = BUILD / "node" / "node_modules"


def variables(redis=None, **more):
    url = {"REDIS_URL": redis.url} if redis else {}
    return {**SANITIZER, "NODE_PATH": str(MODULES), **url, **more}


def run(*command, env=None, **options):
    """The process, which has ended well."""
    options = {"timeout": 4 * PATIENCE, "capture_output": True, "text": True, **options}
    done = subprocess.run(command, env={**os.environ, **(env or {})}, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def run_module(source, redis=None, node="node", cwd=MODULES.parent, **more):
    """From a folder in which `import` finds the package."""
    env = variables(redis, **more)
    return run(node, "--input-type=module", "-e", source, env=env, cwd=cwd)


class Site(Server):
    READY = "listening"

    def __init__(self, folder, script, redis, node="node", **more):
        port = free_port()
        super().__init__(folder, [node, script], port, variables(redis, PORT=str(port), **more))
        self.url = f"http://127.0.0.1:{port}"
