"""What the caller's context knows: the loads under way in it, and whether it bypasses the cache."""

import contextlib
from collections.abc import Collection, Iterator
from contextvars import ContextVar

from ._types import Duration


class Load:
    """A load under way. The loader may set `ttl`, and the `version` of the row that it read."""

    __slots__ = ("_ids", "_origin", "_outer", "_space", "_tags", "ttl", "version")

    def __init__(self, space: object, origin: object, ids: Collection[bytes]) -> None:
        self.ttl: Duration | None = None
        self.version = 0
        self._tags: list[str] = []
        self._space = space
        self._origin = origin  # None unless it holds one of the origin's permits
        self._ids = ids
        self._outer = current.get()

    def tag(self, *tags: str) -> None:
        """Invalidating any of these tags drops the value."""
        self._tags += tags

    def _end(self) -> None:
        """A task that the loader started may keep the context."""
        self._space = self._origin = self._outer = None


current: ContextVar[Load | None] = ContextVar("tierce.load", default=None)


def loading() -> Load:
    """Inside a cached function or a loader: its load."""
    load = current.get()
    if load is None:
        raise RuntimeError("tierce.loading() was called outside a loader")
    return load


def holds_permit(origin: object) -> bool:
    load = current.get()
    while load and load._origin is not origin:
        load = load._outer
    return load is not None


def is_loading(space: object, id: bytes) -> bool:
    load = current.get()
    while load and not (load._space is space and id in load._ids):
        load = load._outer
    return load is not None


# The open blocks of all threads. While there is none, a hit need not look at its context.
BYPASSES: list[object] = []
_blocks: ContextVar[tuple[object, ...]] = ContextVar("tierce.bypass", default=())


@contextlib.contextmanager
def bypass() -> Iterator[None]:
    """Inside the block, this thread or task runs every loader, and caches nothing that it loads."""
    block = object()
    token = _blocks.set((*_blocks.get(), block))
    BYPASSES.append(block)
    try:
        yield
    finally:
        BYPASSES.remove(block)
        # A framework may leave the block in a copy of the context that entered it.
        with contextlib.suppress(ValueError):
            _blocks.reset(token)


def is_bypassed() -> bool:
    for block in _blocks.get():
        if block in BYPASSES:
            return True
    return False
