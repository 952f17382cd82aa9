"""A native cache with its two ways to wait."""

import weakref

from . import _native
from ._errors import RedisError, log
from ._keys import encode_name
from ._native import OK, QUEUED, Request
from ._types import Write
from ._waiting import Awaiting, Blocking, Way


def _close(native: _native.Cache, blocking: Blocking, awaiting: Awaiting) -> bool:
    loss = native.close()
    blocking.after_close()
    awaiting.after_close()
    if loss:
        log.error("%s", loss)
    return not loss


def outcome(request: Request) -> Write:
    result = request.check()
    return Write.DONE if result == OK else Write.QUEUED if result == QUEUED else Write.DROPPED


class Link:
    """It closes when its cache and all the spaces have gone, or else at exit."""

    def __init__(self, settings: tuple[tuple[str, str], ...]) -> None:
        self.native = _native.Cache(settings)
        self.blocking = Blocking(self.native)
        self.awaiting = Awaiting(self.native)
        weakref.finalize(self, _close, self.native, self.blocking, self.awaiting)

    def close(self) -> bool:
        return _close(self.native, self.blocking, self.awaiting)

    def is_unused(self) -> bool:
        """A cache that has been off from the start has nothing to invalidate, and no Redis."""
        return not (self.native.enabled or self.native.has_run)

    async def write(self, way: Way, request: Request) -> Write:
        if self.is_unused():
            return Write.DONE
        with request:
            await way.wait(request)
            return outcome(request)

    async def write_name(self, way: Way, operation: int, what: str, name: str) -> Write:
        return await self.write(way, self.native.request(operation, None, encode_name(what, name)))

    async def flush(self, way: Way, timeout_ms: int) -> Write:
        return await self.write(way, self.native.request(_native.OP_FLUSH, None, b"", timeout_ms))

    async def sync(self, way: Way, timeout_ms: int) -> None:
        if not self.native.enabled:
            return
        with self.native.request(_native.OP_SYNC, None, b"", timeout_ms) as request:
            await way.wait(request)
        if request.result == _native.ETIMEDOUT:
            raise RedisError(request.error)
        request.check()
