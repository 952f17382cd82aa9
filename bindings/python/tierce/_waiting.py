"""The two ways to wait. Each operation is written once, as a coroutine that takes a way.

The blocking way never suspends it, so `run` drives it to its end in one step. It waits on a queue's
descriptor without the interpreter's lock, or lets gevent do so.
"""

import contextvars
import inspect
import sys
import threading
import types
import weakref
from collections.abc import Callable, Coroutine, Generator
from typing import Any, Protocol, TypeVar

from . import _native
from ._native import PENDING, Request

T = TypeVar("T")

MOST_IDLE_QUEUES = 16


class Way(Protocol):
    async def wait(self, *requests: Request) -> None:
        """Starts the requests, and returns once each has its result."""

    async def call(self, loader: Callable[[], Any]) -> Any:
        pass

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Runs it in the background, in a copy of the caller's context."""


class _Stopped(BaseException):
    """Carries a loader's StopIteration, which a coroutine would turn into a RuntimeError."""


def run(operation: Coroutine[Any, Any, T]) -> T:
    try:
        operation.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    except _Stopped as stopped:
        error = stopped.args[0]
    raise error


class _Greenlets:
    """The greenlets of one hub share a queue for as long as any of them waits."""

    def __init__(self, hub: Any, queue: _native.Queue) -> None:
        self.hub = hub
        self.queue = queue
        self.events: dict[Request, Any] = {}
        self.users = 0
        self.watcher = hub.loop.io(queue.fileno(), 1)
        self.watcher.start(self.deliver)

    def deliver(self) -> None:
        for request in self.queue.poll(False):
            if request in self.events:
                self.events.pop(request).set()

    def wait(self, requests: tuple[Request, ...]) -> None:
        from gevent.event import Event

        try:
            for request in requests:
                self.queue.start(request)
            self.deliver()
            for request in requests:
                if request.result == PENDING:
                    event = self.events[request] = Event()
                    event.wait()
        except BaseException:
            for request in requests:
                self.events.pop(request, None)
                request.close()
            self.deliver()
            raise


class Blocking:
    def __init__(self, cache: _native.Cache) -> None:
        self.cache = cache
        self.idle: list[_native.Queue] = []
        self.hubs: dict[object, _Greenlets] = {}

    def take_queue(self) -> _native.Queue:
        try:
            while not (queue := self.idle.pop()).is_open:
                pass
            return queue
        except IndexError:
            return self.cache.queue()

    def give_back(self, queue: _native.Queue) -> None:
        if len(self.idle) < MOST_IDLE_QUEUES:
            self.idle.append(queue)

    def wait_as_greenlet(self, hub: Any, requests: tuple[Request, ...]) -> None:
        group = self.hubs.get(hub)
        if not group or not group.queue.is_open:
            queue = self.take_queue()
            group = self.hubs[hub] = _Greenlets(hub, queue)
        group.users += 1
        try:
            group.wait(requests)
        finally:
            group.users -= 1
            if not group.users:
                group.watcher.close()
                if self.hubs.get(hub) is group:
                    del self.hubs[hub]
                self.give_back(group.queue)

    async def wait(self, *requests: Request) -> None:
        if "gevent" in sys.modules and (hub := _hub_to_yield_to()):
            self.wait_as_greenlet(hub, requests)
            return
        queue = self.take_queue()
        for request in requests:
            queue.start(request)
        queue.wait()
        self.give_back(queue)  # after an exception it is dropped, which cancels what it holds

    async def call(self, loader: Callable[[], Any]) -> Any:
        try:
            return loader()
        except StopIteration as error:
            raise _Stopped(error) from None

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=(run, work), daemon=True).start()

    def after_close(self) -> None:
        self.idle.clear()
        for group in list(self.hubs.values()):
            group.hub.loop.run_callback_threadsafe(group.deliver)


def _hub_to_yield_to() -> Any:
    from gevent import getcurrent
    from gevent._hub_local import get_hub_if_exists

    hub = get_hub_if_exists()
    return None if hub is getcurrent() else hub


class _Tasks:
    """The tasks of one event loop share a queue. The loop owns this, through its reader."""

    def __init__(self, loop: Any, queue: _native.Queue) -> None:
        self.loop = loop
        self.queue = queue
        self.futures: dict[Request, Any] = {}
        self.waiting = 0
        self.background: set[object] = set()
        contextvars.Context().run(loop.add_reader, queue.fileno(), self.deliver)

    def deliver(self, lingers: bool = False) -> None:
        for request in self.queue.poll(lingers):
            future = self.futures.pop(request, None)
            if future and not future.done():
                future.set_result(None)

    def finish(self) -> None:
        self.loop.remove_reader(self.queue.fileno())
        self.deliver()


@types.coroutine
def _let_others_run() -> Generator[None, None, None]:
    yield


class Awaiting:
    def __init__(self, cache: _native.Cache) -> None:
        self.cache = cache
        self.loops: weakref.WeakValueDictionary[int, _Tasks] = weakref.WeakValueDictionary()

    def tasks(self) -> _Tasks:
        import asyncio  # slow to import, and many programs never need it

        loop = asyncio.get_running_loop()
        tasks = self.loops.get(id(loop))
        if not tasks or not tasks.queue.is_open:
            if tasks:
                tasks.finish()
            tasks = self.loops[id(loop)] = _Tasks(loop, self.cache.queue())
        return tasks

    async def wait(self, *requests: Request) -> None:
        tasks = self.tasks()
        tasks.waiting += 1
        try:
            for request in requests:
                tasks.queue.start(request)
            if tasks.waiting == 1:  # otherwise those of this turn of the loop go to Redis together
                tasks.deliver()
                if requests and requests[-1].result == PENDING:
                    await _let_others_run()
                    tasks.deliver(lingers=tasks.waiting == 1)
            for request in requests:
                if request.result == PENDING:
                    future = tasks.futures[request] = tasks.loop.create_future()
                    await future
        except BaseException:
            for request in requests:
                request.close()
            raise
        finally:
            tasks.waiting -= 1

    async def call(self, loader: Callable[[], Any]) -> Any:
        value = loader()
        return await value if inspect.isawaitable(value) else value

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        tasks = self.tasks()
        task = tasks.loop.create_task(work)
        tasks.background.add(task)
        task.add_done_callback(tasks.background.discard)

    def after_close(self) -> None:
        for tasks in list(self.loops.values()):
            if not tasks.loop.is_closed():
                tasks.loop.call_soon_threadsafe(tasks.finish)
