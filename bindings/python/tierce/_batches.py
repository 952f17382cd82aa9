"""Reading many keys with one loader."""

import functools
import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from ._loading import Load, is_loading
from ._native import OP_FETCH_NESTED, Request
from ._reading import Reader
from ._values import MISSING
from ._waiting import Way

_NO_WAIT = -1


class Batch:
    """One read of many keys. It never waits for a load while it holds one, since the holder of
    that may be waiting for this batch."""

    def __init__(
        self,
        reader: Reader,
        way: Way,
        loader: Callable[[list[Any]], Any],
        ttl_ms: int,
        tags_of: Callable[[Any, bytes], Iterable[str]],
    ) -> None:
        self.reader = reader
        self.way = way
        self.loader = loader
        self.ttl_ms = ttl_ms
        self.tags_of = tags_of
        self.keys: dict[bytes, Any] = {}
        self.values: dict[bytes, Any] = {}
        # Its waits for other callers share one load_timeout.
        self.patience_ms: float = reader.space.load_timeout_ms

    async def call(self, ids: Collection[bytes], load: Load) -> list[Any]:
        keys = [self.keys[id] for id in ids]
        rows = await self.reader.call(self.way, functools.partial(self.loader, keys[:]), load)
        if not isinstance(rows, Mapping):
            raise TypeError(f"a batch loader must return a dict, not {type(rows).__qualname__}")
        return [rows.get(key) for key in keys]

    async def load(self, fetches: dict[bytes, Request]) -> None:
        reader = self.reader
        load = Load(reader, reader.origin, fetches)
        try:
            values = await self.call(fetches, load)
        except Exception as error:
            if not reader.is_outage(error):
                raise
            values = [reader.fall_back(fetch, error) for fetch in fetches.values()]
            if any(value is MISSING for value in values):
                raise
            self.values.update(zip(fetches, values, strict=True))
            return
        # The first holds the permit, so it ends last.
        for (id, fetch), value in reversed([*zip(fetches.items(), values, strict=True)]):
            tags = self.tags_of(self.keys[id], id)
            self.values[id] = reader.complete(fetch, value, load, self.ttl_ms, tags)

    async def take_turn(self, first: bytes, others: list[bytes]) -> bool:
        """Waits for one key. If that is to be loaded, so are the others that nobody is loading.
        False if the key can be had only by calling the loader without the cache."""
        reader = self.reader
        began_at = time.monotonic()
        fetches = {first: reader.new_fetch(first, max(math.ceil(self.patience_ms), 1))}
        try:
            value = await reader.fetch(self.way, fetches[first], first)
            if not fetches[first].has_load:
                self.patience_ms -= (time.monotonic() - began_at) * 1000
                self.values[first] = value
                return value is not MISSING
            fetches |= {id: reader.request(OP_FETCH_NESTED, id, _NO_WAIT) for id in others}
            await self.way.wait(*(fetches[id] for id in others))
            await self.load({id: fetch for id, fetch in fetches.items() if fetch.has_load})
            return True
        finally:
            for fetch in fetches.values():
                fetch.close()

    async def read(self, keys: Iterable[Any], parts_of: Callable[[Any], object]) -> dict[Any, Any]:
        reader = self.reader
        found, ids = {}, {}
        for key in keys:
            parts = parts_of(key)
            found[key] = value = reader.space.hit(parts)
            if value is MISSING:
                ids[key] = reader.space.id(parts)
                self.keys.setdefault(ids[key], key)
        if not ids:
            return found
        self.values = dict(zip(self.keys, await reader.peek(self.way, [*self.keys]), strict=True))
        left = [id for id, value in self.values.items() if value is MISSING]
        uncached = [id for id in left if reader.is_off() or is_loading(reader, id)]
        left = [*{*left} - {*uncached}] if uncached else left[::-1]
        while left:
            first = left.pop()
            if self.values[first] is not MISSING:
                continue
            near = left[: -reader.space.max_batch : -1]
            if not await self.take_turn(first, [id for id in near if self.values[id] is MISSING]):
                uncached.append(first)
        if uncached:
            values = await self.call(uncached, Load(None, None, ()))
            self.values.update(zip(uncached, values, strict=True))
        return found | {key: self.values[id] for key, id in ids.items()}
