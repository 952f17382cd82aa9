"""An address whose connections a test can steer, as a name server or a load balancer would."""

import contextlib
import itertools
import socket
import threading

import pytest


class Relay:
    """New connections go to `ports` in turn, and old ones stay where they are."""

    def __init__(self, *ports):
        self.lead_to(*ports)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = []
        self.silenced = set()
        self.sent = []  # what clients sent, a piece for each round trip or less
        threading.Thread(target=self.accept, daemon=True).start()

    @property
    def accepted(self):
        return len(self.sockets) // 2

    def lead_to(self, *ports):
        self.ports = itertools.cycle(ports)

    def silence(self):
        """The connections that are open pass nothing on any more, not even their end."""
        self.silenced.update(self.sockets)

    def accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", next(self.ports)))
                self.sockets += [near, far]
                for source, sink, record in ((near, far, self.sent), (far, near, [])):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    arguments = (source, sink, record)
                    threading.Thread(target=self.copy, args=arguments, daemon=True).start()

    def copy(self, source, sink, record):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                record.append(data)
                if source not in self.silenced:
                    sink.sendall(data)
            if source not in self.silenced:
                sink.shutdown(socket.SHUT_WR)

    def close(self):
        for each in (self.listener, *self.sockets):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()


@pytest.fixture
def start_relay():
    with contextlib.ExitStack() as stack:
        yield lambda *ports: stack.enter_context(contextlib.closing(Relay(*ports)))


@pytest.fixture
def silent_port():
    """It takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        yield silent.getsockname()[1]
