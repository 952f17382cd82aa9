"""Drives probe.c: one SQL space in a real cache, through the shared libraries."""

import contextlib
import os
import subprocess

import pytest
from servers import BUILD


class Failure(Exception):
    pass


class Probe:
    """A value is text, absent is None, and an error is a Failure."""

    def __init__(self, url, tags=(), env=None, **options):
        options = {"load_timeout": "30s", "retries": "off", "second_delete": "off"} | options
        arguments = [f"{name}={text}" for name, text in options.items()]
        self.process = subprocess.Popen(
            [BUILD / "sql-probe", url, *arguments, *(f"tag={tag}" for tag in tags)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | (env or {}),
        )

    def reply(self):
        result, data = self.process.stdout.readline().split(" ")
        text = bytes.fromhex(data).decode(errors="surrogateescape")
        return {"OK": text, "ABSENT": None}.get(result, Failure(text))

    def send(self, command, *arguments):
        words = (str(argument).encode(errors="surrogateescape").hex() for argument in arguments)
        print(command, *words, file=self.process.stdin, flush=True)

    def result(self):
        reply = self.reply()
        if isinstance(reply, Failure):
            raise reply
        return reply

    def __call__(self, command, *arguments):
        self.send(command, *arguments)
        return self.result()

    def get(self, key):
        return self("get", key)

    def many(self, keys):
        self.send("many", *keys)
        return [self.reply() for _ in keys]

    def metric(self, name):
        return int(self("metric", name))

    def close(self):
        self.process.communicate(timeout=60)
        assert self.process.returncode == 0


@pytest.fixture
def space():
    with contextlib.ExitStack() as stack:

        def open_space(url, select=None, column="id", **options):
            if select:
                options.setdefault("query", f"{select} WHERE {column} = :id")
                options.setdefault("batch_query", f"{select} WHERE {column} IN (:ids)")
            probe = stack.enter_context(contextlib.closing(Probe(url, **options)))
            probe.result()
            return probe

        yield open_space
