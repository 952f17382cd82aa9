"""What the other modules share: the history, programs on pipes, and relays."""

import subprocess
import threading
from time import monotonic_ns as now

from servers import BUILD, PATIENCE


class History:
    """The file that tests/sim/oracle.h describes."""

    def __init__(self, path):
        self.file = path.open("w")
        self.lock = threading.Lock()

    def write(self, line):
        with self.lock:
            print(line, file=self.file)

    def record(self, event, begin, end=None, **fields):
        fields = {"begin": begin, "end": now() if end is None else end, **fields}
        self.write(" ".join([event, *(f"{name}={value}" for name, value in fields.items())]))


class Dialogue:
    """A program that answers each line with a line, and ends with its input."""

    def __init__(self, *command, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        self.process = subprocess.Popen(list(map(str, command)), **pipes, **options)
        self.lock = threading.Lock()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        self.process.wait(PATIENCE)
        self.process.stdout.close()

    def read(self):
        line = self.process.stdout.readline()
        if not line:
            raise ConnectionError(f"{self.process.args[0]} has ended")
        return line.decode().strip()

    def ask(self, line):
        with self.lock:
            self.process.stdin.write(f"{line}\n".encode())
            return self.read()


class Relay(Dialogue):
    def __init__(self, port):
        super().__init__(BUILD / "soak-relay", port)
        self.port = int(self.read())
