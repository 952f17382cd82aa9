"""A stand-in for the proxy of a managed Redis, in front of a real server."""

import binascii
import contextlib
import socketserver
import threading
import uuid

from servers import Client, ReplyError, encode


def slot_of(key):
    start = key.find(b"{")
    end = key.find(b"}", start + 1)
    return binascii.crc_hqx(key[start + 1 : end] if 0 <= start < end - 1 else key, 0) % 16384


def serialize(reply):
    if isinstance(reply, list):
        return b"*%d\r\n" % len(reply) + b"".join(map(serialize, reply))
    if isinstance(reply, bytes):
        return encode(reply)[4:]
    kind = {int: ":", str: "+", ReplyError: "-"}.get(type(reply))
    return f"{kind}{reply}\r\n".encode() if kind else b"$-1\r\n"


class Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.run_id = uuid.uuid4().hex
        with Client(self.server.redis.port) as redis, contextlib.suppress(ConnectionError):
            while line := self.rfile.readline():
                words = [self.read_word() for _ in range(int(line[1:]))]
                self.wfile.write(serialize(self.answer(redis, words)))

    def read_word(self):
        return self.rfile.read(int(self.rfile.readline()[1:]) + 2)[:-2]

    def answer(self, redis, words):
        if (
            words[0].startswith(b"EVAL")
            and len(set(map(slot_of, words[3 : 3 + int(words[2])]))) > 1
        ):
            self.server.refusals += 1
            return ReplyError("CROSSSLOT Keys in request don't hash to the same slot")
        if words[0] == b"INFO":
            return f"run_id:{self.run_id}\r\n".encode()
        return redis(*words)


class ShardingProxy(socketserver.ThreadingTCPServer):
    """Scripts must keep to one slot, and each connection is told another run_id."""

    daemon_threads = True

    def __init__(self, redis):
        super().__init__(("127.0.0.1", 0), Handler)
        self.redis, self.process, self.refusals = redis, redis.process, 0
        self.url = f"redis://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
