"""The cache, and the opening of its spaces."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple, Self, cast

from . import _native
from ._function import CachedFunction
from ._keys import TagPlan, as_list, plan_key
from ._link import Link
from ._options import duration_ms, encodable, settings
from ._reading import Reader, StaleOn
from ._space import Space
from ._types import Codec, Decorator, Duration, Write
from ._values import MISSING, Coder
from ._waiting import run

Types = str | Sequence[str | None] | None
Mode = Literal["normal", "degraded", "cache-only", "bypass"]


class Origin(NamedTuple):
    """From Cache.origin: the limits and the breaker that the spaces of one database share."""

    name: str
    link: Link


def _types_of(id: Types, count: int | None) -> tuple[str | None, ...]:
    types = (id,) if isinstance(id, str) else tuple(id or ())
    if id is not None and count is not None and len(types) != count:
        raise ValueError(f"id has {len(types)} types, and the key has {count} parts")
    return tuple(type if type is None else encodable("id", type) for type in types)


def _ids_of(all_keys: Callable[[], Iterable[object]], space: _native.Space) -> Iterable[bytes]:
    return map(space.id, all_keys())


def _check_stale_on(stale_on: StaleOn | list[type[BaseException]]) -> StaleOn:
    types = tuple(stale_on) if isinstance(stale_on, tuple | list) else (stale_on,)
    if stale_on is None:
        return None
    if not all(isinstance(each, type) and issubclass(each, Exception) for each in types):
        raise TypeError(f"stale_on must be a class of exception, or a tuple of them: {stale_on!r}")
    return cast(StaleOn, types)


class Cache:
    """A cache for the whole process. It connects at its first use, and again after a fork.

    Options have the names of docs/options.md.
    """

    def __init__(self, redis: str, *, enabled: bool = True, **options: object) -> None:
        if not redis:
            raise ValueError("Cache needs the URL of Redis. For memory alone, use Cache.local()")
        self._open(enabled, {"redis": encodable("the URL of Redis", redis), **options})

    @classmethod
    def local(cls, *, enabled: bool = True, **options: object) -> Self:
        """A cache without Redis. Other processes never hear of its invalidations."""
        cache = cls.__new__(cls)
        cache._open(enabled, options)
        return cache

    def _open(self, enabled: bool, options: dict[str, object]) -> None:
        self._link = Link(settings(options, of_cache=True))
        self.enabled = enabled

    @property
    def enabled(self) -> bool:
        """Set it to False in tests: every read then runs its loader, and nothing is stored."""
        return self._link.native.enabled

    @enabled.setter
    def enabled(self, enabled: bool) -> None:
        self._link.native.enabled = bool(enabled)

    def close(self) -> bool:
        """Sends what is queued and ends the waits. False if an invalidation never reached Redis."""
        return self._link.close()

    async def close_async(self) -> bool:
        import asyncio

        return await asyncio.to_thread(self.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # ---- Spaces ----

    def origin(self, name: str, **options: object) -> Origin:
        """Pass it as `origin=` to the functions and spaces that read one database."""
        self._link.native.origin(encodable("name", name), settings(options, of_cache=False))
        return Origin(name, self._link)

    def _space(
        self,
        name: str,
        part_names: Sequence[str],
        types: tuple[str | None, ...],
        *,
        codec: Codec | None = None,
        share: bool = False,
        stale_on: StaleOn = None,
        background: bool = False,
        origin: Origin | None = None,
        fallback: object = MISSING,
        all_keys: Callable[[], Iterable[object]] | None = None,
        schema: object = "",
        **options: object,
    ) -> Space:
        if origin is not None and not (isinstance(origin, Origin) and origin.link is self._link):
            raise TypeError(f"origin must come from origin() of the same cache: {origin!r}")
        if all_keys and (not callable(all_keys) or inspect.iscoroutinefunction(all_keys)):
            raise TypeError("all_keys must be a plain function that gives every key")
        stale_on = _check_stale_on(stale_on)
        coder = Coder(name, codec)
        native = self._link.native.space(
            encodable("name", name),
            origin.name if origin else None,
            settings({**options, "schema": f"python:{coder.name}:{schema}"}, of_cache=False),
            tuple(part_names),
            types,
            None if fallback is MISSING else coder.carry(fallback)[0],
            coder.loads,
            share,
            functools.partial(_ids_of, all_keys) if all_keys else None,
        )
        reader = Reader(
            self._link, name, native, coder, origin=origin, stale_on=stale_on, background=background
        )
        return Space(reader, len(part_names))

    def space(
        self, name: str, *, parts: int | None = None, id: Types = None, **options: Any
    ) -> Space:
        """Keys that are read with a loader at each call. Options are as for `cached`."""
        if parts is not None and not (isinstance(parts, int) and 0 <= parts <= 8):
            raise ValueError(f"parts must be from 0 to 8: {parts!r}")
        types = _types_of(id, parts)
        count = parts if parts is not None else len(types) if id is not None else 1
        names = ["the id"] if count == 1 else [f"item {i + 1}" for i in range(count)]
        return self._space(name, names, types, **options)

    def cached(
        self,
        name: str,
        *,
        key: str | None = None,
        id: Types = None,
        tags: Iterable[str] = (),
        **options: Any,
    ) -> Decorator:
        """Caches a function under the keys `name:argument:argument...`.

        `key` is a template for the parts, `id` gives their types, and `tags` are templates too.
        Beside those of a space and an origin in docs/options.md, the options are `codec`, `share`,
        `stale_on`, `background`, `origin` and `all_keys`.
        """
        if not isinstance(name, str):
            raise TypeError('cached needs a name, as in @cache.cached("order")')

        def decorate(function: Callable[..., Any]) -> CachedFunction:
            if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
                raise TypeError(f"{name}: a generator cannot be cached; return a list")
            key_plan = plan_key(function, key)
            tag_plan = TagPlan(function, as_list(tags))
            types = _types_of(id, len(key_plan.names))
            space = self._space(name, key_plan.names, types, **options)
            return CachedFunction(function, space, key_plan, tag_plan, types)

        return cast(Decorator, decorate)

    # ---- Writes that need no space here ----

    def invalidate(self, key: str) -> Write:
        """Drops a whole key, such as "order:1:7"."""
        return run(
            self._link.write_name(self._link.blocking, _native.OP_INVALIDATE_KEY, "key", key)
        )

    async def invalidate_async(self, key: str) -> Write:
        return await self._link.write_name(
            self._link.awaiting, _native.OP_INVALIDATE_KEY, "key", key
        )

    def invalidate_prefix(self, prefix: str) -> Write:
        """Drops every key that begins with these whole parts, such as "order:1"."""
        link = self._link
        return run(link.write_name(link.blocking, _native.OP_INVALIDATE_PREFIX, "prefix", prefix))

    async def invalidate_prefix_async(self, prefix: str) -> Write:
        link = self._link
        return await link.write_name(link.awaiting, _native.OP_INVALIDATE_PREFIX, "prefix", prefix)

    def invalidate_tag(self, tag: str) -> Write:
        """Drops every value with this tag, in every space."""
        link = self._link
        return run(link.write_name(link.blocking, _native.OP_INVALIDATE_TAG, "tag", tag))

    async def invalidate_tag_async(self, tag: str) -> Write:
        link = self._link
        return await link.write_name(link.awaiting, _native.OP_INVALIDATE_TAG, "tag", tag)

    def clear(self, name: str) -> Write:
        """Empties the space of this name, and those under it: "shop" clears "shop:order" too."""
        link = self._link
        return run(link.write_name(link.blocking, _native.OP_CLEAR_MODULE, "name", name))

    async def clear_async(self, name: str) -> Write:
        link = self._link
        return await link.write_name(link.awaiting, _native.OP_CLEAR_MODULE, "name", name)

    def sync(self, timeout: Duration | None = None) -> None:
        """Catches up with every write that has ended anywhere, or raises RedisError."""
        run(self._link.sync(self._link.blocking, duration_ms("timeout", timeout)))

    async def sync_async(self, timeout: Duration | None = None) -> None:
        await self._link.sync(self._link.awaiting, duration_ms("timeout", timeout))

    def flush(self, timeout: Duration | None = None) -> Write:
        """Waits until Redis has every earlier write of this process, and its second delete."""
        return run(self._link.flush(self._link.blocking, duration_ms("timeout", timeout)))

    async def flush_async(self, timeout: Duration | None = None) -> Write:
        return await self._link.flush(self._link.awaiting, duration_ms("timeout", timeout))

    # ---- Steering and watching ----

    def set_mode(self, mode: Mode, duration: Duration | None = None) -> None:
        """For this process. It returns to normal after the duration, or 15 minutes."""
        self._link.native.set_mode(encodable("mode", mode), duration_ms("duration", duration))

    def stats(self) -> dict[str, int]:
        """The counters and gauges of docs/metrics.md, for this process."""
        return self._link.native.stats(None)

    def prometheus(self) -> str:
        """Every metric in the Prometheus text format."""
        return self._link.native.prometheus()
