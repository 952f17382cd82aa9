"""One section of bench/python.py, run in a virtual environment that has the peers."""

import asyncio
import dataclasses
import functools
import gc
import itertools
import json
import random
import statistics
import sys
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from typing import Any

import cachebox
import cachetools
import cashews
import django
import tierce
from cashews.backends.memory import Memory
from django.conf import settings
from django.core.cache import caches
from django.core.signals import request_started
from suite.rows import Row

import redis

URL = sys.argv[2]
ROUNDS = 7
ROUND_NS = 60_000_000
NAMES = (f"s{number}" for number in itertools.count())

Function = Callable[[Any], Any]
Round = Callable[[], Awaitable[float]]  # gives the nanoseconds of one call


def text(id: object) -> str:
    return f"{id!s:>200}"


def texts(ids: list[int]) -> dict[int, str]:
    return {id: text(id) for id in ids}


def order(id: object) -> dict[str, object]:
    return {
        "id": 100_000 + hash(id) % 100_000,
        "status": "paid",
        "customer": f"customer-{hash(id) % 9973:04}@example.com",
        "total": 1250.5,
        "currency": "EUR",
        "created": "2026-03-01T12:00:00Z",
        "gift": False,
        "note": None,
        "items": [1041, 2077, 3310],
    }


def orders(id: object) -> list[object]:
    return [order((id, n)) for n in range(50)]


def awaited(load: Function) -> Function:
    async def loader(id: object) -> Any:
        return load(id)

    return loader


def calls(function: Function, keys: Sequence[object]) -> Round:
    async def run() -> float:
        began = time.perf_counter_ns()
        for key in keys:
            function(key)
        return (time.perf_counter_ns() - began) / len(keys)

    return run


def awaits(function: Function, keys: Sequence[object]) -> Round:
    async def run() -> float:
        began = time.perf_counter_ns()
        for key in keys:
            await function(key)
        return (time.perf_counter_ns() - began) / len(keys)

    return run


async def race(runners: dict[str, Round], warm_ups: int = 3) -> dict[str, list[float]]:
    for run in [*runners.values()] * warm_ups:
        await run()
    gc.collect()
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(ROUNDS):
        for name, run in runners.items():
            end = time.perf_counter_ns() + ROUND_NS
            passes = [await run()]
            while time.perf_counter_ns() < end and warm_ups:
                passes.append(await run())
            times[name].append(statistics.mean(passes))
    return times


def shuffled(keys: Sequence[object]) -> list[object]:
    return random.Random(1).sample(keys, len(keys))


async def open_cashews(**options: object) -> Any:
    cache = cashews.Cache()
    cache.setup(URL, **options)
    await cache.init()
    return cache


def open_tierce(**options: Any) -> tierce.Cache:
    cache = tierce.Cache(URL, **options)
    cache.sync("5s")
    return cache


async def in_cashews(load: Function, keys: Sequence[object]) -> Function:
    """Its first level is filled directly, since the echoes of its own writes would empty it."""
    name, memory = next(NAMES), Memory(size=2 * len(keys), check_interval=0)
    cache = await open_cashews(client_side=True, local_cache=memory, client_side_prefix=f"{name}:")
    for key in keys:
        await memory.set(f"order:{key}", load(key), expire=600)

    async def never_loads(id: object) -> None:
        raise AssertionError("cashews has missed")

    made: Function = cache(ttl=600, key="order:{id}", protected=False)(never_loads)
    return made


def in_cachebox(function: Function, size: int) -> Function:
    made: Function = cachebox.cached(cachebox.TTLCache(size, 600), postprocess=None, lock=False)(
        function
    )
    return made


def in_cachetools(function: Function, size: int) -> Function:
    made: Function = cachetools.cached(cachetools.TTLCache(size, 600))(function)
    return made


async def hit_rows(
    work: str, load: Function, keys: list[object], lead: float | None, share: bool = False
) -> AsyncIterator[Row]:
    """A lead of 20 is the target for a value that is not copied, which has more peers."""
    with open_tierce() as cache:
        runners = {
            "plain": calls(cache.cached(next(NAMES), share=share)(load), keys),
            "awaited": awaits(cache.cached(next(NAMES), share=share)(awaited(load)), keys),
            "cashews": awaits(await in_cashews(load, keys), keys),
        }
        if lead == 20:
            runners["cachebox"] = calls(in_cachebox(load, 2000), keys)
            runners["cachebox, awaited"] = awaits(in_cachebox(awaited(load), 2000), keys)
            runners["cachetools"] = calls(in_cachetools(load, 2000), keys)
        times = await race(runners)
        assert cache.stats()["origin_loads"] == 2 * len(keys)
    yield Row(work, "ns", times["plain"], "cashews", times["cashews"], lead)
    yield Row(f"{work}, awaited", "ns", times["awaited"], "cashews", times["cashews"], lead)
    if lead == 20:
        yield Row(work, "ns", times["plain"], "cachebox", times["cachebox"], 2)
        yield Row(
            f"{work}, awaited", "ns", times["awaited"], "cachebox", times["cachebox, awaited"], 2
        )
        yield Row(work, "ns", times["plain"], "cachetools", times["cachetools"], 2)


async def hits() -> AsyncIterator[Row]:
    numbers, draw = shuffled(range(100_000, 101_000)), random.Random(1)
    uuids: list[object] = [uuid.UUID(int=draw.getrandbits(128)) for _ in numbers]
    assert 190 <= len(json.dumps(order(1))) <= 210
    for rows in [
        hit_rows("Text", text, numbers, 20),
        hit_rows("A dict, shared", order, numbers, 20, share=True),
        hit_rows("A dict, copied", order, numbers, 8),
        hit_rows("Text, by UUID", text, uuids, None),
        hit_rows("10 KB of text", lambda id: text(id) * 50, numbers, None),
        hit_rows("A list of 10 KB, shared", orders, numbers[:200], None, share=True),
        hit_rows("A list of 10 KB, copied", orders, numbers[:200], None),
        composite_hits(),
    ]:
        async for row in rows:
            yield row


async def composite_hits() -> AsyncIterator[Row]:
    keys = shuffled(range(100_000, 101_000))
    with open_tierce() as cache:
        functions: dict[str, Callable[[int, int], object]] = {
            "plain": cache.cached(next(NAMES))(lambda shop, id: text(id)),
            "tagged": cache.cached(next(NAMES), tags=["shop:{shop}"])(lambda shop, id: text(id)),
            "cachebox": cachebox.cached(cachebox.TTLCache(2000, 600), postprocess=None, lock=False)(
                lambda shop, id: text(id)
            ),
        }
        times = await race({n: calls(functools.partial(f, 1), keys) for n, f in functions.items()})
    yield Row("Text, by two arguments", "ns", times["plain"], "cachebox", times["cachebox"])
    yield Row("The same with a tag", "ns", times["tagged"], "cachebox", times["cachebox"])


async def million() -> AsyncIterator[Row]:
    keys = shuffled(range(1_000_000))
    gc.disable()
    with open_tierce(memory="2GiB") as cache:
        ours = cache.cached(next(NAMES), l1_ttl="10m", max_batch=1024)(text)
        load_many: Function = ours.batch(texts)
        for first in range(0, len(keys), 1000):
            load_many(range(first, first + 1000))
        box = in_cachebox(text, len(keys))
        for key in range(len(keys)):
            ours(key), box(key)
        some = keys[:250_000]
        runners = {"tierce": calls(ours, some), "cachebox": calls(box, some)}
        runners["cashews"] = awaits(await in_cashews(text, range(len(keys))), some)
        times = await race(runners, warm_ups=0)
        assert cache.stats()["origin_loads"] == len(keys)
    for peer in ("cashews", "cachebox"):
        yield Row("Text", "ns", times["tierce"], peer, times[peer])


async def django_rows() -> AsyncIterator[Row]:
    backends = {
        "tierce": {"BACKEND": "tierce.django.TierceCache", "LOCATION": URL},
        "RedisCache": {"BACKEND": "django.core.cache.backends.redis.RedisCache", "LOCATION": URL},
        "locmem": {
            "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
            "OPTIONS": {"MAX_ENTRIES": 10_000},
        },
    }
    settings.configure(CACHES=backends)
    django.setup()
    keys = [f"order:{id}" for id in shuffled(range(100_000, 101_000))]
    for name in backends:
        caches[name].set_many({key: order(key) for key in keys})

    def request(get: Function, first: int) -> None:
        request_started.send(None)
        for key in keys[first : first + 20]:
            assert get(key)

    gets = await race({name: calls(caches[name].get, keys) for name in backends})
    yield Row("`get`", "ns", gets["tierce"], "RedisCache", gets["RedisCache"], 20)
    yield Row("`get`", "ns", gets["tierce"], "locmem", gets["locmem"], 3)
    pair, starts = ("tierce", "RedisCache"), range(0, 1000, 20)
    times = await race({n: calls(functools.partial(request, caches[n].get), starts) for n in pair})
    yield Row("A request", "ns", times["tierce"], "RedisCache", times["RedisCache"], 6)
    absent = [f"no-{key}" for key in keys]
    times = await race({name: calls(caches[name].get, absent) for name in pair})
    yield Row("`get` of a missing key", "ns", times["tierce"], "RedisCache", times["RedisCache"])
    value = order(1)
    for name in pair:
        caches[name].set("counter", 0)
    changes: dict[str, Callable[[Any, str], object]] = {
        "`set`": lambda cache, key: cache.set(key, value),
        "`add`": lambda cache, _: cache.add(next(NAMES), value),
        "`incr`": lambda cache, _: cache.incr("counter"),
        "`touch`": lambda cache, key: cache.touch(key),
        "`delete_many` of 20": lambda cache, _: cache.delete_many(absent[:20]),
    }
    for work, change in changes.items():
        times = await race(
            {n: calls(functools.partial(change, caches[n]), keys[:200]) for n in pair}
        )
        yield Row(work, "ns", times["tierce"], "RedisCache", times["RedisCache"])


def on_new_keys(function: Function, in_flight: int) -> Round:
    """Each round has the next thousand numbers."""
    numbers = itertools.count(100_000)

    async def work(keys: Iterator[int]) -> None:
        for key in keys:
            await function(key)

    async def run() -> float:
        keys = iter([*itertools.islice(numbers, 1000)])
        began = time.perf_counter_ns()
        await asyncio.gather(*(work(keys) for _ in range(in_flight)))
        return (time.perf_counter_ns() - began) / 1000

    return run


async def redis_row(work: str, name: str, in_flight: int, lead: float | None) -> Row:
    """Each cache is new, and so has nothing in its first level."""
    value = order(1)
    load = awaited(lambda _: value)
    memory = Memory(size=100_000, check_interval=0)
    peers = {
        "plain": await open_cashews(),
        "tracking": await open_cashews(client_side=True, local_cache=memory),
    }
    with open_tierce() as cache:
        if work == "`set`":
            functions: dict[str, Function] = {
                label: functools.partial(set_in_cashews, peer, f"{name}-set", value)
                for label, peer in peers.items()
            }
            functions["tierce"] = functools.partial(
                cache.space(f"{name}-set").set_async, value=value
            )
        else:
            functions = {
                label: peer(ttl=600, key=f"{name}:{{id}}", protected=False)(load)
                for label, peer in peers.items()
            }
            functions["tierce"] = cache.cached(name)(load)
        times = await race({n: on_new_keys(f, in_flight) for n, f in functions.items()}, warm_ups=0)
        assert cache.stats()["l2_hits"] == (ROUNDS * 1000 if "hit" in work else 0)
    for peer in peers.values():
        await peer.close()
    theirs = min(times["tracking"], times["plain"], key=statistics.median)
    work += f", {in_flight} at once" if in_flight > 1 else ""
    return Row(work, "ns", times["tierce"], "cashews", theirs, lead if in_flight == 1 else None)


def set_in_cashews(cache: Any, prefix: str, value: object, id: int) -> Any:
    return cache.set(f"{prefix}:{id}", value, expire=600)


async def redis_rows() -> AsyncIterator[Row]:
    for in_flight in (1, 64):
        name = next(NAMES)
        for work, lead in [("A cold miss", 2), ("A hit in Redis", 2), ("`set`", 1)]:
            yield await redis_row(work, name, in_flight, lead)


async def write_rows() -> AsyncIterator[Row]:
    client, keys = redis.Redis.from_url(URL), range(200)

    def announce(*command: object) -> object:
        pipeline = client.pipeline(transaction=False)
        return pipeline.execute_command(*command).execute_command("PUBLISH", "news", 1).execute()

    baselines: dict[str, Function] = {
        "DEL and PUBLISH": lambda key: announce("DEL", f"plain:{key}"),
        "INCR and PUBLISH": lambda _: announce("INCR", "version"),
        "PING": lambda _: client.ping(),
    }
    with open_tierce() as cache:
        orders = cache.cached("orders", second_delete="1ms")(lambda shop, id: text(id))
        rows: list[tuple[str, Function, str]] = [
            ("`invalidate`", lambda key: orders.invalidate(1, key), "DEL and PUBLISH"),
            ("`invalidate_prefix`", orders.invalidate_prefix, "INCR and PUBLISH"),
            ("`invalidate_tag`", lambda key: cache.invalidate_tag(f"t:{key}"), "INCR and PUBLISH"),
            ("`sync`", lambda _: cache.sync(), "PING"),
        ]
        for work, call, baseline in rows:
            times = await race(
                {"ours": calls(call, keys), "theirs": calls(baselines[baseline], keys)}
            )
            yield Row(work, "ns", times["ours"], baseline, times["theirs"])


async def main() -> None:
    sections = {
        "hits": hits,
        "django": django_rows,
        "redis": redis_rows,
        "writes": write_rows,
        "million": million,
    }
    async for row in sections[sys.argv[1]]():
        print(json.dumps(dataclasses.astuple(row)), flush=True)


if __name__ == "__main__":
    asyncio.run(main())
