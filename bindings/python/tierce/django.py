"""A cache back end for Django, and invalidation on commit. See docs/django.md."""

import contextlib
import functools
import hashlib
import math
import pickle
import re
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any

from django.core.cache import caches
from django.core.cache.backends.base import DEFAULT_TIMEOUT, MEMCACHE_MAX_KEY_LENGTH, BaseCache
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import request_started
from django.db import transaction

from . import _native
from ._cache import Cache
from ._errors import RedisError, log
from ._function import CachedFunction
from ._native import ABSENT, OK, Request
from ._options import is_of_cache
from ._space import Space, send_sets
from ._types import Write
from ._values import MISSING
from ._waiting import Way, run

__all__ = ["TierceCache", "delete_on_commit", "invalidate_on_commit"]

# A value lasts exactly as long as Django says, and all of an application's loads share one space.
_DEFAULTS: dict[str, Any] = {
    "stale_if_error": "off",
    "refresh_ahead": "off",
    "second_delete": "off",
    "breaker_failures": "off",
    "max_loads": 1024,
}


class _DjangoCodec:
    """Integers are decimal, so that the library can add to them."""

    __name__ = "pickle or decimal"

    def dumps(self, value: object) -> bytes:
        if type(value) is int and -(1 << 63) <= value < 1 << 63:
            return b"%d" % value
        return pickle.dumps(value, 5)

    def loads(self, data: bytes) -> Any:
        return pickle.loads(data) if data.startswith(pickle.PROTO) else int(data)


class _Shared:
    """Django makes a back end for each thread or task. This is their one cache."""

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self.cache = Cache(
            url, **{name: options.pop(name) for name in [*options] if _of_cache(name)}
        )
        if "stale_if_error" not in options:
            options.setdefault("stale_on", ())
        self.space = self.cache.space("django", codec=_DjangoCodec(), **(_DEFAULTS | options))
        self.space._reader.stores_none = True
        self.space._reader.coder.compares = False
        # A list that is not empty while this context has synced since its request began. Under ASGI
        # the signal arrives in a copy of the context, so it empties the list in place.
        self.synced: ContextVar[list[bool] | None] = ContextVar("tierce.synced", default=None)


def _of_cache(name: str) -> bool:
    return name == "enabled" or is_of_cache(name)


_shared: dict[tuple[str, str], _Shared] = {}


def _shared_for(location: str | list[str], given: Mapping[str, Any]) -> _Shared:
    # Django's own back end takes the primary first, and then replicas.
    urls = re.split(r"[;,]\s*(?=[\w+]+://)", location) if isinstance(location, str) else location
    if not urls or not urls[0]:
        raise ImproperlyConfigured("TierceCache needs the URL of Redis as its LOCATION")
    options = {
        name.lower(): value
        for name, value in given.items()
        if name not in ("MAX_ENTRIES", "CULL_FREQUENCY")
    }
    key = urls[0], repr(sorted(options.items()))
    if key not in _shared:
        try:
            # Opening is cheap and starts nothing, so the loser of a race is simply dropped.
            _shared.setdefault(key, _Shared(urls[0], options))
        except (TypeError, ValueError) as error:
            raise ImproperlyConfigured(f"TierceCache: {error}") from error
    return _shared[key]


def _begin_request(**_: object) -> None:
    for shared in list(_shared.values()):
        if synced := shared.synced.get():
            synced.clear()


request_started.connect(_begin_request)


class TierceCache(BaseCache):  # type: ignore[misc]
    def __init__(self, location: str | list[str], params: Mapping[str, Any]) -> None:
        super().__init__(params)
        shared = _shared_for(location, params.get("OPTIONS") or {})
        self.tierce: Cache = shared.cache
        """For cached functions, which then share its memory and its connection."""
        self._synced = shared.synced
        self._reader = shared.space._reader
        self._link = self._reader.link
        self._look = self._reader.space.look
        self._blocking = self._link.blocking
        self._awaiting = self._link.awaiting
        self._validates_all = type(self).validate_key is not BaseCache.validate_key

    def _key(self, key: object, version: object) -> str | bytes:
        """Django's own check of a key takes longer than a hit, so it gets only doubtful ones."""
        made: str = self.make_key(key, version)
        is_short = len(made) <= MEMCACHE_MAX_KEY_LENGTH
        if self._validates_all or not (is_short and made.isprintable() and " " not in made):
            self.validate_key(made)
        if is_short or len(data := made.encode("utf-8", "surrogatepass")) <= _native.MAX_ID:
            return made
        return hashlib.sha256(data).hexdigest().encode()

    def _id(self, key: object, version: object) -> bytes:
        return self._reader.space.id(self._key(key, version))

    def _lifetime_ms(self, timeout: Any) -> int:
        """0 if it has ended already."""
        seconds = self.default_timeout if timeout is DEFAULT_TIMEOUT else timeout
        if seconds is None:
            return _native.FOREVER
        return max(0, math.ceil(min(float(seconds) * 1000, _native.MAX_TTL_MS)))

    # ---- Each operation, once ----

    async def _sync(self, way: Way) -> None:
        if not self._synced.get():
            with contextlib.suppress(RedisError):
                await self._link.sync(way, 0)
            self._synced.set([True])

    async def _read(self, way: Way, keys: list[str | bytes]) -> list[Any]:
        await self._sync(way)
        values = [self._look(key) for key in keys]
        missed = [index for index, value in enumerate(values) if value is MISSING]
        if missed:
            ids = [self._reader.space.id(keys[index]) for index in missed]
            for index, value in zip(missed, await self._reader.peek(way, ids), strict=True):
                values[index] = value
        return values

    async def _get_many(self, way: Way, keys: Iterable[Any], version: object) -> dict[Any, Any]:
        keys = list(keys)
        values = await self._read(way, [self._key(key, version) for key in keys])
        return {key: value for key, value in zip(keys, values, strict=True) if value is not MISSING}

    async def _get_or_set(self, way: Way, key: str | bytes, default: Any, timeout: Any) -> Any:
        await self._sync(way)
        loader = default if callable(default) else lambda: default
        if not (ttl_ms := self._lifetime_ms(timeout)):
            [value] = await self._read(way, [key])
            return await way.call(loader) if value is MISSING else value
        if (value := self._look(key)) is not MISSING:
            return value
        id = self._reader.space.id(key)
        return (await self._reader.read(way, id, loader, min(ttl_ms, _native.MAX_TTL_MS)))[0]

    def _request(
        self, operation: int, id: bytes, ttl_ms: int = 0, data: bytes = b"", amount: int = 0
    ) -> Request:
        return self._link.native.request(
            operation, self._reader.space, id, ttl_ms, data, (), amount
        )

    async def _ask(self, way: Way, request: Request) -> int:
        if not self._link.native.enabled:
            return ABSENT
        await way.wait(request)
        return request.check()

    async def _set_many(
        self, way: Way, values: Mapping[Any, object], timeout: Any, version: object
    ) -> list[Any]:
        if not (ttl_ms := self._lifetime_ms(timeout)):
            await self._delete_many(way, values, version)
            return []
        sets = []
        for key, value in values.items():
            id, data = self._id(key, version), self._reader.coder.encode(value)
            sets.append((id, self._request(_native.OP_SET, id, ttl_ms, data)))
        writes = await send_sets(self._reader, way, sets)
        return [key for key, write in zip(values, writes, strict=True) if write is not Write.DONE]

    async def _add(self, way: Way, key: object, value: object, timeout: Any, version: Any) -> bool:
        made, data = self._key(key, version), self._reader.coder.encode(value)
        if not (ttl_ms := self._lifetime_ms(timeout)) or not self._link.native.enabled:
            return (await self._read(way, [made]))[0] is MISSING
        request = self._request(_native.OP_ADD, self._reader.space.id(made), ttl_ms, data)
        await way.wait(request)
        if request.result == _native.ETOOBIG:
            log.warning("django %.80r is not cached: %s", made, request.error)
            return False
        return request.check() == OK

    async def _touch(self, way: Way, key: object, timeout: Any, version: object) -> bool:
        if not (ttl_ms := self._lifetime_ms(timeout)):
            return await self._delete(way, key, version)
        return (
            await self._ask(way, self._request(_native.OP_EXPIRE, self._id(key, version), ttl_ms))
            == OK
        )

    async def _incr(self, way: Way, key: object, delta: int, version: object) -> int:
        request = self._request(_native.OP_INCREMENT, self._id(key, version), amount=delta)
        if await self._ask(way, request) == ABSENT:
            raise ValueError(f"Key '{key}' not found.")
        return request.amount

    async def _delete(self, way: Way, key: object, version: object) -> bool:
        return (
            await self._ask(way, self._request(_native.OP_DELETE, self._id(key, version))) != ABSENT
        )

    async def _delete_many(self, way: Way, keys: Iterable[Any], version: object) -> None:
        requests = [self._request(_native.OP_INVALIDATE, self._id(key, version)) for key in keys]
        if not self._link.is_unused():
            await way.wait(*requests)
            for request in requests:
                request.check()

    async def _clear(self, way: Way) -> bool:
        await self._link.write(way, self._request(_native.OP_CLEAR, b""))
        return True

    # ---- Django's interface ----

    def get(self, key: Any, default: Any = None, version: Any = None) -> Any:
        made = self._key(key, version)
        if not self._synced.get() or (value := self._look(made)) is MISSING:
            [value] = run(self._read(self._blocking, [made]))
        return default if value is MISSING else value

    async def aget(self, key: Any, default: Any = None, version: Any = None) -> Any:
        made = self._key(key, version)
        if not self._synced.get() or (value := self._look(made)) is MISSING:
            [value] = await self._read(self._awaiting, [made])
        return default if value is MISSING else value

    def get_many(self, keys: Iterable[Any], version: Any = None) -> dict[Any, Any]:
        return run(self._get_many(self._blocking, keys, version))

    async def aget_many(self, keys: Iterable[Any], version: Any = None) -> dict[Any, Any]:
        return await self._get_many(self._awaiting, keys, version)

    def get_or_set(
        self, key: Any, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: Any = None
    ) -> Any:
        made = self._key(key, version)
        if not self._synced.get() or (value := self._look(made)) is MISSING:
            value = run(self._get_or_set(self._blocking, made, default, timeout))
        return value

    async def aget_or_set(
        self, key: Any, default: Any, timeout: Any = DEFAULT_TIMEOUT, version: Any = None
    ) -> Any:
        return await self._get_or_set(self._awaiting, self._key(key, version), default, timeout)

    def set(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: Any = None
    ) -> None:
        run(self._set_many(self._blocking, {key: value}, timeout, version))

    async def aset(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: Any = None
    ) -> None:
        await self._set_many(self._awaiting, {key: value}, timeout, version)

    def set_many(
        self, data: Mapping[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: Any = None
    ) -> list[Any]:
        return run(self._set_many(self._blocking, data, timeout, version))

    async def aset_many(
        self, data: Mapping[Any, Any], timeout: Any = DEFAULT_TIMEOUT, version: Any = None
    ) -> list[Any]:
        return await self._set_many(self._awaiting, data, timeout, version)

    def add(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: Any = None
    ) -> bool:
        return run(self._add(self._blocking, key, value, timeout, version))

    async def aadd(
        self, key: Any, value: Any, timeout: Any = DEFAULT_TIMEOUT, version: Any = None
    ) -> bool:
        return await self._add(self._awaiting, key, value, timeout, version)

    def touch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: Any = None) -> bool:
        return run(self._touch(self._blocking, key, timeout, version))

    async def atouch(self, key: Any, timeout: Any = DEFAULT_TIMEOUT, version: Any = None) -> bool:
        return await self._touch(self._awaiting, key, timeout, version)

    def incr(self, key: Any, delta: int = 1, version: Any = None) -> int:
        return run(self._incr(self._blocking, key, delta, version))

    async def aincr(self, key: Any, delta: int = 1, version: Any = None) -> int:
        return await self._incr(self._awaiting, key, delta, version)

    def delete(self, key: Any, version: Any = None) -> bool:
        return run(self._delete(self._blocking, key, version))

    async def adelete(self, key: Any, version: Any = None) -> bool:
        return await self._delete(self._awaiting, key, version)

    def delete_many(self, keys: Iterable[Any], version: Any = None) -> None:
        run(self._delete_many(self._blocking, keys, version))

    async def adelete_many(self, keys: Iterable[Any], version: Any = None) -> None:
        await self._delete_many(self._awaiting, keys, version)

    def clear(self) -> bool:
        return run(self._clear(self._blocking))

    async def aclear(self) -> bool:
        return await self._clear(self._awaiting)


def delete_on_commit(*keys: Any, cache: str = "default", using: str | None = None) -> None:
    """Deletes keys of a Django cache once the open transaction has committed, or now if none is."""
    transaction.on_commit(functools.partial(caches[cache].delete_many, keys), using)


def invalidate_on_commit(
    target: Any, /, *args: Any, using: str | None = None, **kwargs: Any
) -> None:
    """The same for a cached function and its arguments, or for a space and a key."""
    if hasattr(target, "__func__") and isinstance(target.__func__, CachedFunction):
        target, args = target.__func__, (target.__self__, *args)
    if isinstance(target, CachedFunction):
        space, key = target._space, target._parts_of(*args, **kwargs)
    elif isinstance(target, Space) and len(args) == 1 and not kwargs:
        space, key = target, args[0]
    else:
        raise TypeError("it takes a cached function and its arguments, or a space and a key")
    space._id(key)  # a bad key is refused before the commit
    transaction.on_commit(functools.partial(space.invalidate, key), using)
