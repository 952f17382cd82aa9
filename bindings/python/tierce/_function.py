"""A cached function. Hits never leave its base class, which is in C."""

import functools
import inspect
from collections.abc import Callable, Coroutine, Iterable, Sequence
from inspect import iscoroutinefunction as is_async
from typing import Any

from . import _native
from ._batches import Batch
from ._keys import KeyPlan, TagPlan
from ._space import Space
from ._waiting import Way, run

_Operation = Coroutine[Any, Any, Any]


class CachedFunction(_native.Function):
    """_types.py has its documentation and its types."""

    def __new__(cls, function: Any, space: Space, key: KeyPlan, *_: object) -> "CachedFunction":
        native = space._reader.space
        return super().__new__(cls, native, key.parts_of, key.as_given, is_async(function))

    def __init__(
        self,
        function: Callable[..., Any],
        space: Space,
        key: KeyPlan,
        tags: TagPlan,
        types: Sequence[str | None],
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        # With the last three, inspect and the frameworks take it for a function of the same kind.
        for name in (
            *getattr(function, "__dict__", ()),
            "__code__",
            "__defaults__",
            "__kwdefaults__",
        ):
            if not hasattr(self, name) and hasattr(function, name):
                setattr(self, name, getattr(function, name))
        self._function = function
        self._space = space
        self._reader = space._reader
        self._parts_of = key.parts_of
        self._tags = tags
        self._typed = {key.names[i]: i for i, type in enumerate(types) if type}
        self._way: Way = space._blocking
        if is_async(function):
            self._way = space._awaiting
        self._finish: Callable[[_Operation], Any] = (lambda it: it) if is_async(function) else run

    def __repr__(self) -> str:
        return f"<cached {self._space.name}: {self._function!r}>"

    def __reduce__(self) -> str:
        return self._function.__qualname__

    def _tags_of(self, args: tuple[Any, ...], kwargs: dict[str, Any], id: bytes) -> Sequence[str]:
        if not self._tags.tags:
            return ()
        parts = self._reader.space.parts(id) if self._typed else ()
        normal = {name: parts[index] for name, index in self._typed.items()}
        return self._tags.tags_of(args, kwargs, normal)

    async def _read(self, args: tuple[Any, ...], kwargs: dict[str, Any], wants_state: bool) -> Any:
        id = self._reader.space.id(self._parts_of(*args, **kwargs))
        loader = functools.partial(self._function, *args, **kwargs)
        tags = self._tags_of(args, kwargs, id)
        if wants_state:
            return await self._reader.answer(self._way, id, loader, 0, tags)
        return (await self._reader.read(self._way, id, loader, 0, tags))[0]

    def _miss(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._finish(self._read(args, kwargs, False))

    def _attribute_for(self, instance: object, name: str) -> Any:
        """An attribute of this function as a method of `instance`."""
        if name in ("answer", "peek", "invalidate"):
            return functools.partial(getattr(self, name), instance)
        if name == "set":
            return lambda value, /, *args, **kwargs: self.set(value, instance, *args, **kwargs)
        if name == "batch":
            return lambda loader: self._batch(loader, (instance,))
        if name == "__signature__":
            return inspect.signature(functools.partial(self._function, instance))
        if name == "__self__":
            return instance
        return self if name == "__func__" else getattr(self, name)

    def answer(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._finish(self._read(args, kwargs, True))

    def peek(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._finish(self._space._peek(self._way, self._parts_of(*args, **kwargs), None))

    def set(self, value: object, /, *args: Any, **kwargs: Any) -> Any:
        parts = self._parts_of(*args, **kwargs)
        tags = self._tags_of(args, kwargs, self._reader.space.id(parts))
        return self._finish(self._space._set(self._way, parts, value, None, tags, 0))

    def invalidate(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._finish(self._space._invalidate(self._way, self._parts_of(*args, **kwargs)))

    def invalidate_prefix(self, *parts: object) -> Any:
        return self._finish(self._space._invalidate_prefix(self._way, parts))

    def clear(self) -> Any:
        return self._finish(self._space._clear(self._way))

    def stats(self) -> dict[str, int]:
        return self._space.stats()

    def _batch(self, loader: Callable[..., Any], leading: tuple[object, ...]) -> Any:
        if is_async(loader) != is_async(self._function):
            raise TypeError(
                f"{self._space.name} and its batch loader must both be async, or neither"
            )

        def args_of(key: object) -> tuple[Any, ...]:
            return leading + (key if isinstance(key, tuple) else (key,))

        async def read_many(keys: Iterable[Any]) -> Any:
            batch = Batch(
                self._reader,
                self._way,
                loader,
                0,
                lambda key, id: self._tags_of(args_of(key), {}, id),
            )
            return await batch.read(keys, lambda key: self._parts_of(*args_of(key)))

        made = read_many if is_async(loader) else lambda keys: run(read_many(keys))
        return functools.update_wrapper(made, loader)

    def batch(self, loader: Callable[..., Any]) -> Any:
        return self._batch(loader, ())
