"""Cached functions: what is loaded, when, and by whom."""

import asyncio
import inspect
import pickle
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import tierce
from servers import PATIENCE, wait_until


def counting(cache, name="order", **options):
    """A cached function whose value says how often it has loaded."""
    loads = []

    @cache.cached(name, **options)
    def order(shop, id=0):
        loads.append((shop, id))
        return len(loads)

    return order, loads


def test_a_value_passes_through_the_levels(open_cache):
    here, there = open_cache(), open_cache()
    order, loads = counting(here)
    same, other_loads = counting(there)
    assert order.peek(1, 7) is None
    assert order.answer(1, 7)[:3] == (1, "origin", False)
    assert order.answer(1, 7)[:3] == (1, "l1", False)
    assert same.answer(1, 7)[:3] == (1, "l2", False)
    assert [order(1, 7), order(1, id=7), order(id=7, shop=1), order("1", "7")] == [1] * 4
    assert (loads, other_loads) == ([(1, 7)], [])
    assert order(1) == order(1, 0) == 2
    assert order.stats()["l1_hits"] == 6


@pytest.mark.parametrize(
    "write",
    [
        lambda cache, order: order.invalidate(1, id=7),
        lambda cache, order: order.invalidate_prefix(1),
        lambda cache, order: order.invalidate_prefix(1, 7),
        lambda cache, order: cache.invalidate("shop:order:1:7"),
        lambda cache, order: cache.invalidate_prefix("shop:order:1"),
        lambda cache, order: cache.invalidate_tag("shop:1"),
        lambda cache, order: cache.invalidate_tag("chosen:1"),
    ],
)
def test_an_invalidation_reaches_another_node_and_spares_other_keys(open_cache, write):
    def define(cache):
        @cache.cached("shop:order", tags=["shop:{shop}"], second_delete="off")
        def order(shop, id):
            tierce.loading().tag(f"chosen:{shop}")
            return version

        return order

    here, there = open_cache(), open_cache()
    order, same = define(here), define(there)
    version = "old"
    for _ in range(3):
        assert [same(1, 7), same(2, 7)] == ["old", "old"]
    version = "new"
    assert write(here, order) is tierce.Write.DONE
    there.sync()
    assert [same(1, 7), same(2, 7)] == ["new", "old"]


def test_set_and_clear(open_cache):
    here, there = open_cache(), open_cache()
    order, loads = counting(here, "shop:order", tags="shop:{shop}")
    same, _ = counting(there, "shop:order")
    for drop in (order.clear, lambda: here.clear("shop"), lambda: here.invalidate_tag("shop:1")):
        assert order.set("given", 1, 7) is tierce.Write.DONE
        assert same(1, 7) == same.peek(1, 7) == "given"
        drop()
        there.sync()
        assert same.peek(1, 7) is None
    assert not loads


def test_none_is_no_such_row(cache):
    loads = []
    order = cache.cached("order")(lambda id: loads.append(id))
    assert [order(1), order(1), order(1)] == [None] * 3
    assert loads == [1]
    assert order.stats()["absent"] == 2


def test_it_looks_like_the_function(local):
    def plain(shop: int, id: int = 3) -> str:
        """Its text."""

    async def awaited(id):
        return id

    cached, awaiting = local.cached("plain")(plain), local.cached("awaited")(awaited)
    assert (cached.__name__, cached.__doc__) == ("plain", "Its text.")
    assert inspect.signature(cached) == inspect.signature(plain)
    assert not inspect.iscoroutinefunction(cached)
    assert inspect.iscoroutinefunction(awaiting)
    call = awaiting((1, 2)[0])
    assert inspect.iscoroutine(call)
    assert inspect.getcoroutinestate(call) == inspect.CORO_CREATED
    assert asyncio.run(call) == asyncio.run(awaiting(1)) == 1
    with pytest.raises(TypeError, match=r"plain\(\) missing 1 required .* 'shop'"):
        cached()


at_top_level = tierce.Cache.local().cached("top")


@at_top_level
def pair(id):
    return id, id


def test_it_is_pickled_by_name_and_a_tuple_is_returned_whole():
    assert pickle.loads(pickle.dumps(pair)) is pair
    assert pair(1) == pair(1) == (1, 1)


def test_methods(local):
    class Shop:
        loads = 0

        def __init__(self, id):
            self.id = id

        @local.cached("order", key="{self.id}:{number}", tags="shop:{self.id}")
        def order(self, number):
            Shop.loads += 1
            return self.id, number

        @local.cached("name", key="{self.id}")
        async def name(self):
            return "shop", self.id

        @classmethod
        @local.cached("count", key="")
        def count(cls):
            return 5

    one, two = Shop(1), Shop(2)
    assert [one.order(7), Shop(1).order(7), two.order(number=7)] == [(1, 7), (1, 7), (2, 7)]
    one.order.invalidate(7)
    assert [one.order.peek(7), two.order.peek(7), Shop.order.peek(two, 7)] == [None, *[(2, 7)] * 2]
    one.order.set("given", 7)
    assert (one.order(7), Shop.loads) == ("given", 2)
    local.invalidate_tag("shop:1")
    assert one.order.batch(lambda numbers: {8: "b"})([7, 8]) == {7: None, 8: "b"}
    assert list(inspect.signature(one.order).parameters) == ["number"]
    assert one.order == one.order != two.order
    assert inspect.iscoroutinefunction(one.name)
    assert asyncio.run(one.name()) == asyncio.run(one.name()) == ("shop", 1)
    assert Shop.count() == Shop.count() == 5


def test_threads_on_two_nodes_make_one_load(open_cache):
    loads, release = [], threading.Event()

    def load(id):
        loads.append(id)
        assert release.wait(PATIENCE)
        return "row"

    caches = [open_cache(), open_cache()]
    functions = [cache.cached("order")(load) for cache in caches]
    with ThreadPoolExecutor(20) as pool:
        futures = [pool.submit(functions[i % 2], 1) for i in range(20)]
        wait_until(lambda: loads and all(cache.stats()["flights"] for cache in caches))
        release.set()
        assert [future.result() for future in futures] == ["row"] * 20
    assert loads == [1]


def test_tasks_make_one_load_and_keep_to_max_loads(cache):
    loads, running = [], set()

    @cache.cached("order", max_loads=3)
    async def order(id):
        running.add(id)
        loads.append(len(running))
        await asyncio.sleep(0.002)
        running.remove(id)
        return id

    async def main():
        return await asyncio.gather(*(order(i % 20) for i in range(500)))

    assert asyncio.run(main()) == [i % 20 for i in range(500)]
    assert (len(loads), max(loads)) == (20, 3)


def test_a_call_reads_when_it_is_awaited(local):
    rows = iter("ab")

    @local.cached("order")
    async def order():
        return next(rows)

    async def main():
        assert await order() == await order() == "a"
        call = order()
        await order.invalidate()
        assert await call == await asyncio.create_task(order()) == "b"
        await (call := order())
        with pytest.raises(RuntimeError, match="already awaited"):
            await call

    asyncio.run(main())


def test_a_function_may_call_itself_deeper_than_max_loads(cache):
    @cache.cached("fibonacci", max_loads=1)
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    assert fibonacci(60) == 1548008755920
    assert cache.stats()["origin_loads"] == 61


def test_functions_share_an_origin_and_may_call_each_other(local):
    database = local.origin("database", max_loads=1)
    inner = local.cached("inner", origin=database)(lambda id: local.stats()["loads_running"])
    outer = local.cached("outer", origin=database)(lambda id: inner(id))
    assert outer(1) == 1


def test_a_loader_that_reads_its_own_key_does_not_wait_for_itself(local):
    space = local.space("page")
    assert space.get_or_load(1, lambda: space.get_or_load(1, lambda: "inner")) == "inner"


# ---- Failures ----


def expired(cache, error, **options):
    """A function whose one value has expired, and that now raises `error`."""
    outcomes = iter(["old"])

    @cache.cached("order", ttl="1ms", breaker_failures=1, **options)
    def order():
        for outcome in outcomes:
            return outcome
        raise error

    order()
    wait_until(lambda: order.peek() is None)
    return order


@pytest.mark.parametrize(
    "error", [PermissionError("no"), KeyError(404), StopIteration(), KeyboardInterrupt()]
)
def test_an_exception_reaches_the_caller_and_brings_no_old_value_back(local, error):
    order = expired(local, error)
    for _ in range(3):
        with pytest.raises(type(error)) as caught:
            order()
        assert caught.value is error
    assert caught.traceback[-1].name == "order"
    assert local.stats()["breaker_open"] == local.stats()["flights"] == 0


@pytest.mark.parametrize(
    "error", [ConnectionResetError(), TimeoutError(), sqlite3.OperationalError()]
)
def test_an_outage_gives_the_stale_copy_and_opens_the_breaker(local, error):
    order = expired(local, error)
    assert order.answer()[:3] == ("old", "l1", True)
    assert local.stats()["breaker_open"] == 1
    order.invalidate()
    with pytest.raises(tierce.Shed, match="breaker"):
        order()


def test_stale_on_and_fallback(local):
    assert expired(local, KeyError(), stale_on=KeyError)() == "old"

    @local.cached("prices", fallback={"prices": []})
    def prices():
        raise ConnectionError

    assert prices.answer()[:2] == ({"prices": []}, "fallback")
    with pytest.raises(ConnectionError, match="mine"):
        local.space("bare").get_or_load(1, lambda: (_ for _ in ()).throw(ConnectionError("mine")))


def test_a_waiter_gives_up_at_load_timeout(cache):
    release = threading.Event()
    order = cache.cached("order", load_timeout="200ms")(lambda id: release.wait(PATIENCE))
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(order, 1)
        wait_until(lambda: cache.stats()["loads_running"])
        with pytest.raises(tierce.LoadTimeout, match="order .*another caller's load"):
            order(1)
        release.set()
        assert slow.result() is True


def test_a_load_that_takes_too_long_is_returned_and_logged(local, caplog):
    @local.cached("order", load_timeout="20ms")
    def order():
        return wait_until(lambda: not local.stats()["loads_running"])

    assert (order(), order.peek()) == (True, None)
    assert "longer than load_timeout" in caplog.text


def test_a_value_over_max_value_is_returned_and_logged(open_cache, caplog):
    cache = open_cache(max_value="1KiB")
    page = cache.cached("page")(lambda size: "x" * size)
    assert page(2000) == page(2000) == "x" * 2000
    assert page.peek(2000) is None
    wait_until(lambda: cache.stats() and "max_value is 1024" in caplog.text)
    assert page(1) == "x"
    assert page.set("y" * 2000, 1) is tierce.Write.DROPPED
    assert page.peek(1) is None


def test_reads_go_on_without_redis_and_writes_are_queued(open_cache, redis_server, caplog):
    cache = open_cache(redis_timeout="200ms")
    order, _ = counting(cache)
    assert order(1) == 1
    redis_server.kill()
    assert [order(1), order(2)] == [1, 2]
    assert order.invalidate(1) is tierce.Write.QUEUED
    assert order(1) == 3
    with pytest.raises(tierce.RedisError):
        cache.sync()
    assert cache.close() is False
    assert str(redis_server.port) in caplog.text and "never reached Redis" in caplog.text


# ---- Refreshes and lifetimes ----


def test_the_caller_that_meets_a_refresh_runs_it(local):
    threads = []

    @local.cached("order", ttl="200ms", refresh_ahead="90%", stale_while_refresh="1h")
    def order():
        threads.append(threading.get_ident())
        return len(threads)

    wait_until(lambda: order() == 2)
    assert set(threads) == {threading.get_ident()}
    assert order.stats()["refreshes"] == 1


def test_a_refresh_in_the_background_holds_no_caller_up(local):
    release, loads = threading.Event(), []
    options = {"ttl": "1ms", "stale_while_refresh": "1h", "background": True}

    @local.cached("order", **options)
    def order():
        loads.append(None)
        assert len(loads) == 1 or release.wait(PATIENCE)
        return len(loads)

    wait_until(lambda: order() == 1 and len(loads) == 2)
    assert order() == 1
    release.set()
    wait_until(lambda: order() > 1)

    async def main():
        tasks = []

        @local.cached("awaited", **options)
        async def awaited():
            tasks.append(asyncio.current_task())
            return len(tasks)

        while await awaited() == 1:
            await asyncio.sleep(0.001)
        assert tasks[0] is asyncio.current_task() is not tasks[1]

    asyncio.run(main())


def test_a_loader_or_a_call_chooses_the_lifetime(local):
    space = local.space("page", ttl=timedelta(hours=1))

    def load():
        tierce.loading().ttl = 0.001
        return "brief"

    space.get_or_load(1, load)
    space.get_or_load(2, lambda: "brief", ttl="1ms")
    space.get_or_load(3, lambda: "long")
    space.set(4, "endless", ttl="forever")
    wait_until(lambda: space.peek(1) is space.peek(2) is None)
    assert [space.peek(3), space.peek(4), space.peek(5, "default")] == [
        "long",
        "endless",
        "default",
    ]
    with pytest.raises(RuntimeError, match="outside a loader"):
        tierce.loading()


def test_a_higher_version_stays(cache):
    space = cache.space("page")
    assert space.set(1, "second", version=2) is tierce.Write.DONE
    assert space.set(1, "first", version=1) is tierce.Write.DROPPED
    assert space.peek(1) == "second"


# ---- Switches ----


def test_bypass_neither_reads_nor_stores_and_concerns_one_thread(local):
    order, _ = counting(local)
    assert order(1) == order(1) == order(1) == 1
    with tierce.bypass(), ThreadPoolExecutor(1) as pool:
        assert [order(1), order(2), order(2)] == [2, 3, 4]
        assert pool.submit(order, 1).result() == 1
    assert [order(1), order(2)] == [1, 5]


def test_a_cache_that_is_off_needs_no_redis(redis_server):
    with tierce.Cache(redis_server.url, enabled=False) as cache:
        order, _ = counting(cache)
        assert [order(1), order(1), order.peek(1)] == [1, 2, None]
        assert order.invalidate(1) is tierce.Write.DONE
        assert order.set("given", 1) is tierce.Write.DROPPED
        cache.sync()
        assert redis_server.client().info()["total_connections_received"] == 1
        cache.enabled = True
        assert order(1) == order(1) == 3
        cache.enabled = False
        order.invalidate(1)
        cache.enabled = True
        assert order(1) == 4


def test_modes(local):
    order, _ = counting(local)
    order(1)
    local.set_mode("cache-only", "1m")
    assert order(1) == 1
    with pytest.raises(tierce.Shed):
        order(2)
    local.set_mode("bypass")
    assert order(1) == 2


def test_the_key_filter_spares_the_loader(cache):
    rows, loads = set(range(100)), []

    @cache.cached("order", all_keys=lambda: rows)
    def order(id):
        loads.append(id)
        return "row" if id in rows else None

    wait_until(lambda: order.stats()["filter_ready"])
    answers = [order(shop) for shop in range(1100)]
    assert None not in answers[:100]
    assert len(loads) < 200
    rows.add(5000)
    order.invalidate(5000)
    assert order(5000) is not None


def test_a_failed_scan_is_logged(local, caplog):
    order, _ = counting(local, key="{shop}", all_keys=lambda: [1 / 0])
    wait_until(lambda: order(1) and "ZeroDivisionError" in caplog.text)


def test_the_collector(local):
    from prometheus_client import CollectorRegistry, generate_latest
    from tierce.prometheus import Collector

    registry = CollectorRegistry(auto_describe=True)
    registry.register(Collector(local, worker="a"))
    order, _ = counting(local)
    order(1), order(1), order(1)
    labels = {"space": "order", "worker": "a"}
    assert registry.get_sample_value("tierce_l1_hits_total", labels) == 2
    assert b"_bucket{" in generate_latest(registry)
