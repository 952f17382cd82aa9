"""Many keys with one loader."""

import asyncio
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import tierce
from servers import wait_until


def test_the_loader_gets_only_what_no_level_has(open_cache):
    here, there = open_cache(), open_cache()
    order = here.cached("order", tags="shop:{shop}", max_loads=1)(lambda shop, id: "single")
    calls = []

    @order.batch
    def orders(keys):
        calls.append(keys)
        return {key: "batch" for key in keys if key != (1, 4)}

    order(1, 1)
    there.space("order", parts=2).set((1, 2), "set")
    keys = [(1, 5), (1, 1), (1, 2), (2, 3), (1, 4), (1, 5)]
    expected = {(1, 5): "batch", (1, 1): "single", (1, 2): "set", (2, 3): "batch", (1, 4): None}
    assert [*orders(keys).items()] == [*orders(iter(keys)).items()] == [*expected.items()]
    assert calls == [[(1, 5), (2, 3), (1, 4)]]
    here.invalidate_tag("shop:2")
    assert orders(keys) == expected
    assert calls[1:] == [[(2, 3)]]
    assert orders([]) == {}


def test_a_large_batch_goes_in_parts(cache):
    space, sizes = cache.space("order", max_batch=50), []
    rows = space.get_many(range(120), lambda ids: sizes.append(len(ids)) or {id: -id for id in ids})
    assert rows == {id: -id for id in range(120)}
    assert sizes == [50, 50, 20]


def test_overlapping_batches_load_each_key_once(open_cache):
    spaces = [open_cache().space("order", max_loads=2) for _ in range(2)]
    loaded = []

    def read(seed):
        ids = random.Random(seed).sample(range(60), 30)
        rows = spaces[seed % 2].get_many(ids, lambda ids: loaded.extend(ids) or {i: i for i in ids})
        return rows == {id: id for id in ids}

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(read, range(16)))
    assert len(loaded) == len(set(loaded))


def test_awaited(cache):
    @cache.cached("order")
    async def order(id):
        raise AssertionError

    @order.batch
    async def orders(ids):
        await asyncio.sleep(0)
        return {id: str(id) for id in ids}

    async def main():
        both = await asyncio.gather(orders([1, 2, 3]), orders([3, 2, 4]))
        assert both == [{1: "1", 2: "2", 3: "3"}, {3: "3", 2: "2", 4: "4"}]
        assert await order(4) == "4"

    asyncio.run(main())
    with pytest.raises(TypeError, match="both be async"):
        order.batch(lambda ids: {})


def test_failures_leave_no_load_behind(local):
    space = local.space("order", ttl="1ms")

    def fail(error):
        def loader(ids):
            raise error

        return loader

    with pytest.raises(KeyError):
        space.get_many([1, 2], fail(KeyError()))
    with pytest.raises(TypeError, match="must return a dict"):
        space.get_many([1, 2], lambda ids: ids)
    assert local.stats()["flights"] == 0
    space.get_many([1, 2], lambda ids: {1: "a", 2: "b"})
    wait_until(lambda: space.peek(1) is space.peek(2) is None)
    assert space.get_many([1, 2], fail(ConnectionError())) == {1: "a", 2: "b"}
    with pytest.raises(ConnectionError):
        space.get_many([1, 3], fail(ConnectionError()))
    with tierce.bypass():
        assert space.get_many([1], lambda ids: {1: "new"}) == {1: "new"}


def test_its_waits_for_other_callers_share_one_load_timeout(local):
    """Each key's load is short, and begins just before that of the key before it ends."""
    space = local.space("order", load_timeout="1s")

    async def relay(is_loading):
        for id in range(100):
            began, may_end = asyncio.Event(), asyncio.Event()
            loading = space.get_or_load_async(id, lambda a=began, b=may_end: a.set() or b.wait())
            loads.append((asyncio.create_task(loading), may_end))
            await began.wait()
            is_loading.set()
            if id:
                loads[id - 1][1].set()
            await asyncio.sleep(0.1)

    async def main():
        is_loading = asyncio.Event()
        others = asyncio.create_task(relay(is_loading))
        await is_loading.wait()
        with pytest.raises(tierce.LoadTimeout, match="another caller's load"):
            await space.get_many_async(range(50), lambda ids: pytest.fail(f"it loads {ids}"))
        others.cancel()

    loads = []
    asyncio.run(main())
