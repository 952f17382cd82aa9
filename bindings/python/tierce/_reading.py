"""Reads that L1 could not answer. The library decides who loads, and this runs the loader."""

import contextlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any

from . import _native
from ._errors import LoadTimeout, log
from ._keys import encode_name
from ._link import Link
from ._loading import BYPASSES, Load, current, holds_permit, is_bypassed, is_loading
from ._native import ABSENT, BUSY, FULL, OK, OP_FETCH, OP_FETCH_NESTED, OP_PEEK, Request
from ._options import duration_ms
from ._types import Answer
from ._values import MISSING, Coder
from ._waiting import Way

Loader = Callable[[], Any]
StaleOn = type[BaseException] | tuple[type[BaseException], ...] | None

# By name, since each database driver and HTTP client has classes of its own.
_OUTAGES = {"ConnectionError", "TimeoutError", "OperationalError"}


class Reader:
    def __init__(
        self,
        link: Link,
        name: str,
        space: _native.Space,
        coder: Coder,
        *,
        origin: object,
        stale_on: StaleOn,
        background: bool,
    ) -> None:
        self.link = link
        self.name = name
        self.space = space
        self.coder = coder
        self.origin = origin or object()
        self.stale_on = stale_on
        self.background = background
        self.stores_none = False  # as a value, not as "no such row"

    def is_off(self) -> bool:
        return not self.link.native.enabled or (bool(BYPASSES) and is_bypassed())

    def is_outage(self, error: Exception) -> bool:
        if self.stale_on is None:
            return any(cls.__name__ in _OUTAGES for cls in type(error).__mro__)
        return isinstance(error, self.stale_on)

    def decode(self, request: Request) -> Any:
        """MISSING if it has no value that can be decoded."""
        if request.result != OK:
            return None if request.result == ABSENT else MISSING
        try:
            return self.coder.loads(request.data)
        except Exception as error:
            log.info("%s: a cached value is a miss, since decoding gives %r", self.name, error)
            return MISSING

    async def peek(self, way: Way, ids: Sequence[bytes]) -> list[Any]:
        if self.is_off():
            return [MISSING] * len(ids)
        requests = [self.link.native.request(OP_PEEK, self.space, id) for id in ids]
        await way.wait(*requests)
        for request in requests:
            if request.result not in (_native.ESHED, _native.ETIMEDOUT):
                request.check()
        return [self.decode(request) for request in requests]

    # ---- Loading ----

    async def call(self, way: Way, loader: Loader, load: Load) -> Any:
        token = current.set(load)
        try:
            return await way.call(loader)
        finally:
            load._end()
            with contextlib.suppress(ValueError):  # an abandoned task ends in another context
                current.reset(token)

    async def call_uncached(self, way: Way, loader: Loader) -> Any:
        return await self.call(way, loader, Load(None, None, ()))

    def complete(
        self, fetch: Request, value: object, load: Load, ttl_ms: int, tags: Iterable[str]
    ) -> Any:
        data = None
        if value is not None or self.stores_none:
            data, value = self.coder.carry(value)
        if load.ttl is not None or data is None:
            ttl_ms = duration_ms("ttl", load.ttl)
        encoded = tuple([encode_name("tag", tag) for tag in (*tags, *load._tags)])
        if not fetch.complete(data, ttl_ms, encoded, check_version(load.version)):
            log.warning("%s: not cached, since the load took longer than load_timeout", self.name)
        return value

    def fall_back(self, fetch: Request, error: Exception) -> Any:
        why = f"{type(error).__name__}: {error}".encode("utf-8", "backslashreplace")
        return self.decode(fetch) if fetch.fall_back(why) else MISSING

    async def load(
        self, way: Way, fetch: Request, id: bytes, loader: Loader, ttl_ms: int, tags: Iterable[str]
    ) -> tuple[Any, Request | None]:
        """Any exception but an outage leaves the load to the next caller that waits for it."""
        load = Load(self, self.origin, (id,))
        try:
            value = await self.call(way, loader, load)
        except Exception as error:
            if not self.is_outage(error) or (value := self.fall_back(fetch, error)) is MISSING:
                raise
            return value, fetch
        return self.complete(fetch, value, load, ttl_ms, tags), None

    async def refresh(self, fetch: Request, loading: Awaitable[object]) -> None:
        with fetch:
            try:
                await loading
            except Exception:
                log.exception("%s: a refresh in the background failed", self.name)

    async def fetch(self, way: Way, fetch: Request, id: bytes) -> Any:
        """The value, if it came. Otherwise the request has a load, or the key was made void."""
        await way.wait(fetch)
        if fetch.result in (BUSY, FULL):
            lack = "another caller's load" if fetch.result == BUSY else "a permit of max_loads"
            raise LoadTimeout(f"{self.name} {id!r:.80}: load_timeout passed in the wait for {lack}")
        if fetch.result != _native.ETOOBIG:
            fetch.check()
        value = MISSING if fetch.has_load and not self.background else self.decode(fetch)
        if value is MISSING and fetch.result == OK and not fetch.has_load:
            await self.link.write(way, self.request(_native.OP_INVALIDATE, id))
        return value

    def request(self, operation: int, id: bytes, wait_ms: int = 0) -> Request:
        return self.link.native.request(operation, self.space, id, wait_ms)

    def new_fetch(self, id: bytes, wait_ms: int = 0) -> Request:
        return self.request(OP_FETCH_NESTED if holds_permit(self.origin) else OP_FETCH, id, wait_ms)

    async def read(
        self, way: Way, id: bytes, loader: Loader, ttl_ms: int = 0, tags: Iterable[str] = ()
    ) -> tuple[Any, Request | None]:
        """The value, and the request that has its state unless this caller loaded it."""
        # A second try follows a value that could not be decoded.
        for _ in range(0 if self.is_off() or is_loading(self, id) else 2):
            fetch = self.new_fetch(id)
            is_handed_on = False
            try:
                value = await self.fetch(way, fetch, id)
                if fetch.has_load:
                    loading = self.load(way, fetch, id, loader, ttl_ms, tags)
                    if value is MISSING:
                        return await loading
                    way.spawn(self.refresh(fetch, loading))
                    is_handed_on = True
                if value is not MISSING:
                    return value, fetch
                if fetch.result == _native.ETOOBIG:
                    break
            finally:
                if not is_handed_on:
                    fetch.close()
        return await self.call_uncached(way, loader), None

    async def answer(
        self, way: Way, id: bytes, loader: Loader, ttl_ms: int = 0, tags: Iterable[str] = ()
    ) -> Answer[Any]:
        value, request = await self.read(way, id, loader, ttl_ms, tags)
        if request:
            return Answer(value, *request.state)
        return Answer(value, "origin", False, 0.0)


def check_version(version: object) -> int:
    if not isinstance(version, int) or not 0 <= version < 1 << 63:
        raise ValueError(f"version must be a whole number from 0 to 2**63 - 1: {version!r}")
    return version
