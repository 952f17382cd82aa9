"""What callers get, and what a type checker sees of a cached function."""

import enum
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Mapping
from datetime import timedelta
from typing import (
    Any,
    Concatenate,
    Generic,
    Literal,
    NamedTuple,
    ParamSpec,
    Protocol,
    TypeVar,
    overload,
)

P = ParamSpec("P")
Q = ParamSpec("Q")
K = TypeVar("K")
R = TypeVar("R")

Duration = str | float | timedelta
Source = Literal["l1", "l2", "origin", "fallback"]


class Write(enum.Enum):
    """How far a write has come."""

    DONE = "done"
    """Redis has it."""
    QUEUED = "queued"
    """The key is invalidated in this process, and in the others once Redis is back."""
    DROPPED = "dropped"
    """The value was not stored: it is over max_value, or a higher version is cached."""


class Answer(NamedTuple, Generic[R]):
    """A value with its state. Its age is in seconds."""

    value: R
    source: Source
    stale: bool
    age: float


class Codec(Protocol):
    """Such as the modules json, orjson and msgpack."""

    def dumps(self, value: Any, /) -> bytes | str:
        pass

    def loads(self, data: bytes, /) -> Any:
        pass


class Cached(Protocol[P, R]):
    """A cached function. Its methods take the function's own arguments."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        pass

    @overload
    def __get__(self, instance: None, owner: type, /) -> "Cached[P, R]":
        pass

    @overload
    def __get__(
        self: "Cached[Concatenate[Any, Q], R]", instance: object, owner: type, /
    ) -> "Cached[Q, R]":
        pass

    def answer(self, *args: P.args, **kwargs: P.kwargs) -> Answer[R]:
        """Calls it, and also says where the value came from."""

    def peek(self, *args: P.args, **kwargs: P.kwargs) -> R | None:
        """The cached value or None. It never loads."""

    def set(self, value: R, /, *args: P.args, **kwargs: P.kwargs) -> Write:
        """Stores a value as if the function had returned it."""

    def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> Write:
        """Drops the value in every process. Commit to the database first."""

    def invalidate_prefix(self, *parts: object) -> Write:
        """Drops every value whose key begins with these parts."""

    def clear(self) -> Write:
        """Drops all its values."""

    def batch(
        self, loader: Callable[[list[K]], Mapping[K, R]]
    ) -> Callable[[Iterable[K]], dict[K, R]]:
        """Makes a function for many keys, which gives `loader` only those that are not cached."""

    def stats(self) -> dict[str, int]:
        """Its counters in this process."""


class AsyncCached(Protocol[P, R]):
    """The same for an `async def`."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Coroutine[Any, Any, R]:
        pass

    @overload
    def __get__(self, instance: None, owner: type, /) -> "AsyncCached[P, R]":
        pass

    @overload
    def __get__(
        self: "AsyncCached[Concatenate[Any, Q], R]", instance: object, owner: type, /
    ) -> "AsyncCached[Q, R]":
        pass

    async def answer(self, *args: P.args, **kwargs: P.kwargs) -> Answer[R]:
        pass

    async def peek(self, *args: P.args, **kwargs: P.kwargs) -> R | None:
        pass

    async def set(self, value: R, /, *args: P.args, **kwargs: P.kwargs) -> Write:
        pass

    async def invalidate(self, *args: P.args, **kwargs: P.kwargs) -> Write:
        pass

    async def invalidate_prefix(self, *parts: object) -> Write:
        pass

    async def clear(self) -> Write:
        pass

    def batch(
        self, loader: Callable[[list[K]], Awaitable[Mapping[K, R]]]
    ) -> Callable[[Iterable[K]], Coroutine[Any, Any, dict[K, R]]]:
        pass

    def stats(self) -> dict[str, int]:
        pass


class Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[misc]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncCached[P, R]:
        pass

    @overload
    def __call__(self, function: Callable[P, R], /) -> Cached[P, R]:
        pass
