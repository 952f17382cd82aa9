"""Real servers on loopback, for tests and benchmarks. Each is a context manager."""

import contextlib
import fcntl
import json
import os
import random
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("TIERCE_BUILD", ROOT / "build")).resolve()
TIERCE = BUILD / "tierce"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tierce"
PATIENCE = 30  # seconds; only a failing test waits this long


def own_ports():
    """Below those that the kernel gives out, and apart from those of other pytest workers."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:])
    ports = list(range(10000 + worker, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1))))
    random.SystemRandom().shuffle(ports)
    return iter(ports)


PORTS = own_ports()


def free_port():
    """Never the same twice, since an earlier one may not be bound yet."""
    for port in PORTS:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is left")


def wait_until(condition, timeout=PATIENCE):
    """Returns the condition's first true result."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s: {condition}"
        time.sleep(0.01)
    return result


def run(command, env=None, timeout=600, **options):
    """What a program prints. It must end well. `env` is added to this process's variables."""
    options |= {"env": os.environ | (env or {}), "capture_output": True, "encoding": "utf-8"}
    done = subprocess.run(command, timeout=timeout, check=False, **options)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed: {done.stderr}{done.stdout}")
    return done.stdout


def conda_program(package, program=None):
    """The path of a program from conda-forge, installed on first use."""
    return conda_install(package, CACHE / "conda" / package, program or package)


def conda_install(package, prefix, program):
    """Two pytest workers may want it at once."""
    CACHE.mkdir(parents=True, exist_ok=True)
    path = prefix / "bin" / program
    with open(CACHE / "conda.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            command = ["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", package]
            subprocess.run(command, check=True)
    return path


def sanitizer_flags():
    """A program must be built with the sanitizers of the library that it links."""
    found = re.search(r"^TIERCE_SANITIZE:\w+=(.+)", (BUILD / "CMakeCache.txt").read_text(), re.M)
    return [f"-fsanitize={found[1]}"] if found else []


def tierce(*arguments, **options):
    """Runs the program to its end."""
    options = {"capture_output": True, "text": True, "timeout": PATIENCE, **options}
    return subprocess.run([TIERCE, *map(str, arguments)], check=False, **options)


class ReplyError(Exception):
    """An error reply. Equal to its code, so that `reply == "NOSPACE"` reads well."""

    def __eq__(self, code):
        return str(self).split(" ")[0] == code

    __hash__ = Exception.__hash__


def encode(*words):
    words = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(w), w) for w in words)


class Client:
    """A plain RESP connection: client("GET", key). Errors are returned, not raised."""

    def __init__(self, address, tls=None):
        """`address` is a loopback port or a socket's path; `tls` is an ssl.SSLContext."""
        is_port = isinstance(address, int)
        self.socket = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX)
        self.socket.settimeout(PATIENCE)
        try:
            self.socket.connect(("127.0.0.1", address) if is_port else str(address))
        except OSError:
            self.socket.close()
            raise
        if is_port:
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_hostname="localhost")
        self.file = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def __call__(self, *words):
        self.send(*words)
        return self.read()

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, *words):
        self.socket.sendall(encode(*words))

    def pipeline(self, commands):
        self.socket.sendall(b"".join(encode(*words) for words in commands))
        return [self.read() for _ in commands]

    def read(self):
        """A status is a str, and a bulk string is bytes."""
        line = self.file.readline()
        if not line.endswith(b"\r\n"):
            raise ConnectionError("the server closed the connection")
        kind, rest = chr(line[0]), line[1:-2]
        if kind == "_" or (kind in "$*" and rest == b"-1"):
            return None
        if kind in "$=":
            data = self.file.read(int(rest) + 2)
            if len(data) != int(rest) + 2:
                raise ConnectionError("the server closed the connection")
            return data[:-2]
        if kind in "*>~":
            return [self.read() for _ in range(int(rest))]
        if kind == "%":
            return {self.read(): self.read() for _ in range(int(rest))}
        return {"+": str, "-": ReplyError, ":": int, ",": float}[kind](
            rest.decode(errors="replace")
        )

    def info(self, *section):
        """INFO as a dict, with whole numbers as ints."""
        lines = self("INFO", *section).decode().splitlines()
        pairs = (line.split(":", 1) for line in lines if ":" in line)
        return {name: int(value) if value.isdigit() else value for name, value in pairs}


class Server:
    """A child process that can be killed and started again on the same port."""

    def __init__(self, folder, command, port, env=None):
        self.folder = Path(folder)
        self.command = [str(word) for word in command]
        self.port = port
        self.env = {**os.environ, **(env or {})}
        self.process = None
        self.clients = []

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()
        for client in self.clients:
            client.close()

    @property
    def log(self):
        return (self.folder / "log").read_text(errors="replace")

    def start(self):
        starts = self.log.count(self.READY) if self.process else 0
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                self.command, cwd=self.folder, env=self.env, stdout=log, stderr=log
            )
        wait_until(lambda: self.log.count(self.READY) > starts or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        return self

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def stop(self):
        """Sends SIGTERM and returns the exit code."""
        self.resume()
        self.process.terminate()
        return self.process.wait(PATIENCE)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)

    def resume(self):
        self.process.send_signal(signal.SIGCONT)

    def client(self):
        self.clients.append(Client(self.port))
        return self.clients[-1]


class RedisServer(Server):
    """TIERCE_REDIS_SERVER names another binary, such as Valkey's."""

    READY = "Ready to accept connections"

    def __init__(self, folder, *arguments, port=None, binary=None):
        port = port or free_port()
        binary = binary or os.environ.get("TIERCE_REDIS_SERVER", "redis-server")
        command = [binary, "--port", port, "--bind", "127.0.0.1", "--save", "", *arguments]
        super().__init__(folder, command, port)
        self.url = f"redis://127.0.0.1:{port}"


class Sidecar(Server):
    """`tierce serve`. The config is YAML text or a dict, and gets a `listen` if it has none;
    ${PORT} in it is the port. Relative paths start at `folder`."""

    READY = "ready for connections"

    def __init__(self, folder, config, port=None, env=None, program=TIERCE):
        port = port or free_port()
        self.config_path = Path(folder) / "tierce.yaml"
        command = [program, "serve", "-c", self.config_path]
        super().__init__(folder, command, port, {"PORT": str(port), **(env or {})})
        self.configure(config)

    def __exit__(self, *_):
        try:
            if self.process.poll() is None:
                self.stop()
            # 3: invalidations were left in state_dir. A sanitizer's report exits with 1.
            assert self.process.returncode in (0, 3, -signal.SIGKILL), self.log
        finally:
            super().__exit__()

    def configure(self, config):
        if isinstance(config, dict):
            config = json.dumps({"listen": "127.0.0.1:${PORT}", **config}, indent=1)
        elif not any(line.startswith("listen:") for line in config.splitlines()):
            config += "\nlisten: 127.0.0.1:${PORT}\n"
        self.config_path.write_text(config)

    def reload(self, config):
        """Sends SIGHUP, and returns whether the new file was taken."""
        before = len(self.log)
        self.configure(config)
        self.process.send_signal(signal.SIGHUP)
        outcomes = ("reloaded the spaces", "kept the old spaces")
        wait_until(lambda: any(outcome in self.log[before:] for outcome in outcomes))
        return outcomes[0] in self.log[before:]

    def cli(self, *arguments, **options):
        """Runs another command of the program with this sidecar's config."""
        return tierce(*arguments, "-c", self.config_path, env=self.env, **options)

    def info(self):
        with Client(self.port) as client:
            return client.info()

    def wait_for_redis(self):
        wait_until(lambda: (info := self.info())["redis_up"] == info["shards"] > 0)
        return self
