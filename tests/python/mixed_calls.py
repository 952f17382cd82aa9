"""usage: mixed_calls.py URL CALLS MIB. Prints resident bytes and live objects at each tenth."""

import asyncio
import contextlib
import gc
import json
import logging
import random
import resource
import sys
import uuid
from dataclasses import dataclass

import tierce


@dataclass
class Order:
    id: int
    lines: list


VALUES = [
    lambda id: f"{id:200}",
    lambda id: {"id": id, "name": f"customer {id}", "items": [id, id + 1], "total": id / 3},
    lambda id: Order(id, [{"sku": f"{id}-{n}"} for n in range(id % 20)]),
    lambda id: (id, uuid.UUID(int=id)),
    lambda id: None,
    lambda id: b"x" * (id % 5000),
    lambda id: ValueError(id),
]

logging.disable()
url, calls, memory = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
cache = tierce.Cache(url, memory=memory << 20, max_value="64KiB", redis_timeout="5s")
space = cache.space("page", parts=2, share=True)


def load(id):
    return VALUES[id % len(VALUES)](id)


@cache.cached("order", tags="shop:{shop}")
def order(shop, id):
    return load(id)


@cache.cached("awaited", id="uuid")
async def awaited(key):
    if key.int % 97 == 0:
        await asyncio.sleep(0)
    return load(key.int)


@cache.cached("failing", breaker_failures="off")
def failing(error):
    raise {"outage": ConnectionError, "refusal": PermissionError}[error]


async def cancel(id):
    task = asyncio.create_task(space.get_or_load_async(("never", id), asyncio.Event().wait))
    for _ in range(id % 5):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.wait([task])


RARE = [
    lambda id: order.invalidate(id % 1000, id),
    lambda id: cache.invalidate_tag(f"shop:{id % 1000}") if id % 10 == 0 else cache.sync(),
    lambda id: space.set(("a", id), load(id)),
    lambda id: space.set(("a", id), "x" * 70_000),
    lambda id: space.get_many([("a", id + n) for n in range(8)], lambda keys: {keys[0]: [id]}),
    lambda id: order.answer(id % 1000, id),
    lambda id: failing("outage"),
    lambda id: failing("refusal"),
    lambda id: order([], id),
    lambda id: space.get_or_load(("unfit", id), lambda: sys.stdout),
    lambda id: cache.prometheus() if id % 10 == 0 else cache.stats(),
]


def note():
    gc.collect()
    with open("/proc/self/statm") as pages:
        resident = int(pages.read().split()[1]) * resource.getpagesize()
    stats = cache.stats()
    figures = {name: stats[name] for name in ("entries", "evictions", "flights", "memory_bytes")}
    print(json.dumps({"resident": resident, "objects": len(gc.get_objects()), **figures}))


async def main():
    draw = random.Random(1).random
    note()
    for _ in range(10):
        for _ in range(calls // 10):
            id, choice = int((memory * 6000) ** draw() ** 6), draw()
            if choice < 0.5:
                order(id % 1000, id=id)
            elif choice < 0.8:
                await awaited(uuid.UUID(int=id))
            elif choice < 0.996:
                space.get_or_load(("a", id), lambda id=id: load(id))
            elif choice < 0.9996:
                with contextlib.suppress(OSError, TypeError):
                    RARE[int(draw() * len(RARE))](id)
            else:
                await cancel(id)
        note()


asyncio.run(main())
cache.close()
gc.collect()
print(json.dumps({"objects": len(gc.get_objects())}))
