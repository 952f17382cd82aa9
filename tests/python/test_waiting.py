"""Waits that end early, forks, gevent, and the end of a cache."""

import asyncio
import gc
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tierce
from interpreters import run_script
from servers import PATIENCE, wait_until


def test_a_cancelled_loader_or_waiter_strands_nobody(open_cache):
    async def main():
        loads, release = [], asyncio.Event()

        async def load(id):
            loads.append(asyncio.current_task())
            await release.wait()
            return "row"

        async def until(condition):
            async with asyncio.timeout(PATIENCE):
                while not condition():
                    await asyncio.sleep(0.001)

        caches = [open_cache(), open_cache()]
        orders = [cache.cached("order", load_timeout="1h")(load) for cache in caches]
        tasks = [asyncio.create_task(orders[i % 2](1)) for i in range(8)]
        for count in range(1, 5):
            await until(lambda count=count: len(loads) == count)
            loads[-1].cancel()
        await until(lambda: len(loads) == 5)
        next(task for task in tasks if task not in loads).cancel()
        release.set()
        ends = await asyncio.gather(*tasks, return_exceptions=True)
        assert (ends.count("row"), len(loads)) == (3, 5)
        await until(lambda: not any(cache.stats()["flights"] for cache in caches))

    asyncio.run(main())


def test_a_task_cancelled_at_any_turn_leaves_no_load(cache):
    @cache.cached("order", load_timeout="1h", max_loads=1)
    async def order(id):
        await asyncio.sleep(0)
        return id

    async def main():
        for id in range(200):
            task = asyncio.create_task(order(id))
            for _ in range(id % 40):
                await asyncio.sleep(0)
            task.cancel()
            assert await asyncio.wait_for(order(id), PATIENCE) == id

    asyncio.run(main())


def test_ctrl_c_ends_a_wait(cache):
    release = threading.Event()
    order = cache.cached("order", load_timeout="1h")(lambda id: release.wait(PATIENCE))
    main = threading.main_thread().ident

    def interrupt():
        wait_until(lambda: sys._current_frames()[main].f_code.co_filename.endswith("_waiting.py"))
        os.kill(os.getpid(), signal.SIGINT)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with ThreadPoolExecutor(3) as pool:
        holder = pool.submit(order, 1)
        wait_until(lambda: cache.stats()["loads_running"])
        waiter = pool.submit(order, 1)
        pool.submit(interrupt)
        with pytest.raises(KeyboardInterrupt):
            order(1)
        assert not holder.done()
        release.set()
        assert holder.result() is waiter.result() is order(1) is True
    signal.signal(signal.SIGINT, before)


def test_closing_ends_the_waits_of_threads_and_tasks(cache):
    release, waiting = threading.Event(), []
    space = cache.space("order", load_timeout="1h")

    def read():
        waiting.append(threading.get_ident())
        return space.get_or_load(1, lambda: release.wait(PATIENCE))

    async def read_async():
        task = asyncio.create_task(space.get_or_load_async(1, asyncio.Event().wait))
        await asyncio.sleep(0)
        waiting.append(None)
        return await task

    with ThreadPoolExecutor(3) as pool:
        holder = pool.submit(read)
        wait_until(lambda: cache.stats()["loads_running"])
        waiters = [pool.submit(read), pool.submit(asyncio.run, read_async())]
        wait_until(lambda: len(waiting) == 3)
        assert cache.close() and cache.close()
        for waiter in waiters:
            with pytest.raises(tierce.Closed):
                waiter.result(PATIENCE)
        release.set()
        assert holder.result() is True
    for act in (lambda: space.peek(1), cache.stats, lambda: cache.space("late")):
        with pytest.raises(tierce.Closed):
            act()


def test_closing_under_load(open_cache):
    def work(space, started):
        with pytest.raises(tierce.Closed):
            for id in range(10**9):
                assert space.get_or_load(id % 50, lambda: [1]) == [1]
                space.invalidate(id % 70)
                started.set()

    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            cache, started = open_cache(), threading.Event()
            space = cache.space("order")
            workers = [pool.submit(work, space, started) for _ in range(4)]
            assert started.wait(PATIENCE)
            cache.close()
            for worker in workers:
                worker.result(PATIENCE)


def test_loops_threads_and_caches_that_end_leave_no_descriptor(redis_server):
    def use():
        space = tierce.Cache(redis_server.url).space("order")
        for _ in range(3):
            asyncio.run(space.invalidate_async(1))
            with ThreadPoolExecutor(1) as pool:
                pool.submit(space.invalidate, 1).result()

    def descriptors():
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    use()
    before = descriptors()
    for _ in range(5):
        use()
    assert descriptors() == before


def test_no_thread_starts_before_the_first_use_and_a_child_has_its_own_cache(redis_server):
    script = """
        import asyncio, os, sys, tierce, warnings
        cache = tierce.Cache(sys.argv[1], redis_timeout="5s")
        order = cache.cached("order")(lambda id: (id, os.getpid()))
        assert len(os.listdir("/proc/self/task")) == 1

        def in_child(act):
            if pid := os.fork():
                assert os.waitpid(pid, 0)[1] == 0
                return pid
            act()
            sys.exit()

        first = in_child(lambda: order(1))
        warnings.filterwarnings("ignore", ".* is multi-threaded")
        assert order(1) == order(1) == order(1) == (1, first)
        asyncio.run(cache.sync_async())

        def reload():
            assert order(1) == (1, first)
            order.invalidate(1)
            asyncio.run(cache.sync_async())
            in_child(lambda: cache.space("late").set(1, 1))
            assert order(1) == (1, os.getpid())

        second = in_child(reload)
        in_child(cache.close)
        in_child(int)
        cache.sync()
        assert order(1) == (1, second)

        @cache.cached("forks")
        def forks():
            return os.fork()

        if pid := forks():
            assert os.waitpid(pid, 0)[1] == 0
            print("done")
    """
    assert run_script(script, redis_server.url) == "done\n"


def test_the_first_call_has_time_to_connect(redis_server):
    redis_server.pause()
    threading.Timer(0.1, redis_server.resume).start()
    with tierce.Cache(redis_server.url, redis_timeout="20ms") as cache:
        assert cache.space("order").set(1, "row") is tierce.Write.DONE


def test_what_is_queued_is_sent_at_exit(redis_server):
    script = """
        import asyncio, sys, threading, tierce
        space = tierce.Cache(sys.argv[1], redis_timeout="5s").space("order")
        for id in range(200):
            space.set(id, "row")
        loading = threading.Event()
        hold = lambda: loading.set() or threading.Event().wait()
        threading.Thread(target=space.get_or_load, args=(1000, hold), daemon=True).start()
        loading.wait()

        async def main():
            tasks = [asyncio.create_task(space.invalidate_async(id)) for id in range(200)]
            await asyncio.sleep(0)  # each has begun, and is now cancelled

        asyncio.run(main())
    """
    run_script(script, redis_server.url)
    assert set(redis_server.client()("KEYS", "tierce:order:*")) <= {b"tierce:order:1000"}


@pytest.mark.parametrize("patch", ["monkey.patch_all()", ""])
def test_greenlets_wait_without_blocking_each_other(redis_server, patch):
    script = f"""
        from gevent import monkey; {patch}
        import gevent, gevent.event, os, sys, tierce
        cache = tierce.Cache(sys.argv[1], redis_timeout="5s")
        loads, release = [], gevent.event.Event()

        @cache.cached("order", load_timeout="1h")
        def order(id):
            loads.append(gevent.getcurrent())
            release.wait()
            return id

        def until(condition):
            while not condition():
                gevent.sleep(0.001)

        greenlets = [gevent.spawn(order, 1) for _ in range(500)]
        until(lambda: loads)
        assert len(os.listdir("/proc/self/fd")) < 50
        with gevent.Timeout(0.01, False):
            order(1)
        loads[0].kill()
        until(lambda: len(loads) == 2)
        release.set()
        assert order(1) == 1
        gevent.joinall(greenlets)
        assert [g.value for g in greenlets].count(1) == 499 and len(loads) == 2

        release.clear()
        gevent.spawn(order, 2)
        until(lambda: len(loads) == 3)
        gevent.spawn_later(0.01, cache.close)
        try:
            order(2)
        except tierce.Closed:
            print("done")
    """
    assert run_script(script, redis_server.url) == "done\n"


def test_each_awaited_form_does_what_its_name_says(open_cache):
    here, there = open_cache(), open_cache()
    space, other = (cache.space("page", parts=2, second_delete="off") for cache in (here, there))
    keys = [("en", 1), ("en", 2), ("de", 1)]

    async def load(keys):
        return dict.fromkeys(keys, "loaded")

    async def left_after(write):
        await space.set_async(keys[0], "set", tags=["menu"])
        assert await space.get_many_async(keys, load) == await load(keys) | {keys[0]: "set"}
        assert await write is await here.flush_async() is tierce.Write.DONE
        await there.sync_async()
        assert other.peek(keys[0]) is None
        return [key for key in keys if await space.peek_async(key)]

    async def main():
        assert await left_after(here.invalidate_async("page:en:1")) == keys[1:]
        assert await left_after(here.invalidate_tag_async("menu")) == keys[1:]
        assert await left_after(here.invalidate_prefix_async("page:en")) == keys[2:]
        assert await left_after(space.invalidate_prefix_async("en")) == keys[2:]
        assert await left_after(here.clear_async("page")) == []
        assert await left_after(space.clear_async()) == []
        answers = [await space.answer_async(keys[0], lambda: load([1])) for _ in range(2)]
        assert [answer.source for answer in answers] == ["origin", "l1"]
        assert await here.close_async()

    asyncio.run(main())
