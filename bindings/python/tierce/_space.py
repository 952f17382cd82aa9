"""A family of keys with one policy."""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from . import _native
from ._batches import Batch
from ._errors import log
from ._keys import as_list, encode_name
from ._link import outcome
from ._native import Request
from ._options import duration_ms
from ._reading import Reader, check_version
from ._types import Answer, Duration, Write
from ._values import MISSING
from ._waiting import Way, run

K = TypeVar("K")
V = TypeVar("V")


async def send_sets(reader: Reader, way: Way, sets: Sequence[tuple[bytes, Request]]) -> list[Write]:
    """A value that is not stored must not leave the older one in its place."""
    link = reader.link
    if link.native.enabled:
        await way.wait(*[request for _, request in sets])
    writes = []
    for id, request in sets:
        if request.result == _native.ETOOBIG and "max_value" in request.error:
            log.warning("%s %.80r is not cached: %s", reader.name, id, request.error)
        elif request.result != _native.PENDING:
            writes.append(outcome(request))
            continue
        await link.write(way, reader.request(_native.OP_INVALIDATE, id))
        writes.append(Write.DROPPED)
    return writes


class Space:
    """From Cache.space. A key is one part, or a tuple of parts."""

    def __init__(self, reader: Reader, part_count: int) -> None:
        self.name = reader.name
        self._reader = reader
        self._part_count = part_count
        self._hit = reader.space.hit
        self._look = reader.space.look
        self._id = reader.space.id
        self._link = reader.link
        self._blocking = reader.link.blocking
        self._awaiting = reader.link.awaiting

    def __repr__(self) -> str:
        return f"<tierce.Space {self.name}>"

    # ---- Each operation, once ----

    async def _answer(
        self,
        way: Way,
        key: object,
        loader: Callable[[], Any],
        ttl: Duration | None,
        tags: Iterable[str],
    ) -> Answer[Any]:
        ttl_ms = duration_ms("ttl", ttl)
        return await self._reader.answer(way, self._id(key), loader, ttl_ms, as_list(tags))

    async def _get_many(
        self,
        way: Way,
        keys: Iterable[K],
        loader: Callable[[list[K]], Any],
        ttl: Duration | None,
        tags: Iterable[str],
    ) -> dict[K, Any]:
        listed = as_list(tags)
        batch = Batch(self._reader, way, loader, duration_ms("ttl", ttl), lambda _, __: listed)
        return await batch.read(keys, lambda key: key)

    async def _peek(self, way: Way, key: object, default: object) -> Any:
        value = self._look(key)
        if value is MISSING:
            [value] = await self._reader.peek(way, [self._id(key)])
        return default if value is MISSING else value

    async def _set(
        self,
        way: Way,
        key: object,
        value: object,
        ttl: Duration | None,
        tags: Iterable[str],
        version: int,
    ) -> Write:
        id = self._id(key)
        request = self._link.native.request(
            _native.OP_SET,
            self._reader.space,
            id,
            _native.FOREVER if ttl == "forever" else duration_ms("ttl", ttl),
            self._reader.coder.carry(value)[0],
            tuple([encode_name("tag", tag) for tag in as_list(tags)]),
            check_version(version),
        )
        return (await send_sets(self._reader, way, [(id, request)]))[0]

    async def _invalidate(self, way: Way, key: object) -> Write:
        request = self._reader.request(_native.OP_INVALIDATE, self._id(key))
        return await self._link.write(way, request)

    async def _invalidate_prefix(self, way: Way, parts: tuple[object, ...]) -> Write:
        if not parts:
            raise TypeError("a prefix needs at least one part; clear() drops everything")
        if len(parts) >= self._part_count:
            return await self._invalidate(way, parts)
        prefix = self.name.encode() + b":" + self._reader.space.prefix(parts)
        request = self._link.native.request(_native.OP_INVALIDATE_PREFIX, None, prefix)
        return await self._link.write(way, request)

    async def _clear(self, way: Way) -> Write:
        return await self._link.write(way, self._reader.request(_native.OP_CLEAR, b""))

    # ---- Blocking ----

    def get_or_load(
        self,
        key: object,
        loader: Callable[[], V],
        *,
        ttl: Duration | None = None,
        tags: Iterable[str] = (),
    ) -> V:
        """The cached value. If there is none, one caller in the fleet runs its loader."""
        value: V = self._hit(key)
        if value is MISSING:
            value = run(self._answer(self._blocking, key, loader, ttl, tags)).value
        return value

    def answer(
        self,
        key: object,
        loader: Callable[[], V],
        *,
        ttl: Duration | None = None,
        tags: Iterable[str] = (),
    ) -> Answer[V]:
        """As get_or_load, and also says where the value came from."""
        return run(self._answer(self._blocking, key, loader, ttl, tags))

    def get_many(
        self,
        keys: Iterable[K],
        loader: Callable[[list[K]], Mapping[K, V]],
        *,
        ttl: Duration | None = None,
        tags: Iterable[str] = (),
    ) -> dict[K, V | None]:
        """The loader gets the keys that are not cached. One that it leaves out has no row."""
        return run(self._get_many(self._blocking, keys, loader, ttl, tags))

    def peek(self, key: object, default: object = None) -> Any:
        """Looks in memory and in Redis, and never loads."""
        value = self._look(key)
        if value is MISSING:
            [value] = run(self._reader.peek(self._blocking, [self._id(key)]))
        return default if value is MISSING else value

    def set(
        self,
        key: object,
        value: object,
        *,
        ttl: Duration | None = None,
        tags: Iterable[str] = (),
        version: int = 0,
    ) -> Write:
        """Replaces the value in every process, unless that has a higher version."""
        return run(self._set(self._blocking, key, value, ttl, tags, version))

    def invalidate(self, key: object) -> Write:
        """Drops the value in every process. Commit to the database first."""
        return run(self._invalidate(self._blocking, key))

    def invalidate_prefix(self, *parts: object) -> Write:
        """Drops every value whose key begins with these parts."""
        return run(self._invalidate_prefix(self._blocking, parts))

    def clear(self) -> Write:
        """Drops all its values."""
        return run(self._clear(self._blocking))

    def stats(self) -> dict[str, int]:
        """Its counters in this process."""
        return self._link.native.stats(self._reader.space)

    # ---- Awaited ----

    async def get_or_load_async(
        self,
        key: object,
        loader: Callable[[], Awaitable[V]],
        *,
        ttl: Duration | None = None,
        tags: Iterable[str] = (),
    ) -> V:
        value: V = self._hit(key)
        if value is MISSING:
            value = (await self._answer(self._awaiting, key, loader, ttl, tags)).value
        return value

    async def answer_async(
        self,
        key: object,
        loader: Callable[[], Awaitable[V]],
        *,
        ttl: Duration | None = None,
        tags: Iterable[str] = (),
    ) -> Answer[V]:
        return await self._answer(self._awaiting, key, loader, ttl, tags)

    async def get_many_async(
        self,
        keys: Iterable[K],
        loader: Callable[[list[K]], Awaitable[Mapping[K, V]]],
        *,
        ttl: Duration | None = None,
        tags: Iterable[str] = (),
    ) -> dict[K, V | None]:
        return await self._get_many(self._awaiting, keys, loader, ttl, tags)

    async def peek_async(self, key: object, default: object = None) -> Any:
        return await self._peek(self._awaiting, key, default)

    async def set_async(
        self,
        key: object,
        value: object,
        *,
        ttl: Duration | None = None,
        tags: Iterable[str] = (),
        version: int = 0,
    ) -> Write:
        return await self._set(self._awaiting, key, value, ttl, tags, version)

    async def invalidate_async(self, key: object) -> Write:
        return await self._invalidate(self._awaiting, key)

    async def invalidate_prefix_async(self, *parts: object) -> Write:
        return await self._invalidate_prefix(self._awaiting, parts)

    async def clear_async(self) -> Write:
        return await self._clear(self._awaiting)
