from collections.abc import Callable, Iterable
from typing import Any, Self

from ._types import Source

VERSION: str
MAX_ID: int
MAX_TTL_MS: int
FOREVER: int

# The results of tierce.h that Python looks at.
OK: int
ABSENT: int
QUEUED: int
BUSY: int
FULL: int
PENDING: int
ESHED: int
ETIMEDOUT: int
ETOOBIG: int

OP_PEEK: int
OP_FETCH: int
OP_FETCH_NESTED: int  # loads on a permit that the caller holds
OP_SET: int
OP_ADD: int
OP_INCREMENT: int
OP_EXPIRE: int
OP_DELETE: int
OP_INVALIDATE: int
OP_CLEAR: int
OP_INVALIDATE_KEY: int
OP_INVALIDATE_PREFIX: int
OP_INVALIDATE_TAG: int
OP_CLEAR_MODULE: int
OP_FLUSH: int
OP_SYNC: int

def options() -> dict[str, tuple[str, bool]]: ...
def parse_duration(text: str, /) -> int: ...

class Cache:
    enabled: bool
    has_run: bool
    def __new__(cls, settings: tuple[tuple[str, str], ...], /) -> Self: ...
    def origin(self, name: str, settings: tuple[tuple[str, str], ...], /) -> None: ...
    def space(
        self,
        name: str,
        origin: str | None,
        settings: tuple[tuple[str, str], ...],
        part_names: tuple[str, ...],
        types: tuple[str | None, ...],
        fallback: bytes | None,
        loads: Callable[[bytes], Any],
        shares: bool,
        scan: Callable[[Space], Iterable[bytes]] | None,
        /,
    ) -> Space: ...
    def request(
        self,
        operation: int,
        space: Space | None,
        name: bytes,
        duration_ms: int = ...,  # a lifetime, or else a timeout
        data: bytes = ...,
        tags: tuple[bytes, ...] = ...,
        amount: int = ...,  # to add, or else a version
        /,
    ) -> Request: ...
    def queue(self) -> Queue: ...
    def set_mode(self, mode: str, for_ms: int, /) -> None: ...
    def stats(self, space: Space | None, /) -> dict[str, int]: ...
    def prometheus(self) -> str: ...
    def close(self) -> str | None: ...  # what was lost

class Space:
    max_batch: int
    load_timeout_ms: int
    def id(self, key: object, /) -> bytes: ...
    def prefix(self, parts: tuple[object, ...], /) -> bytes: ...
    def parts(self, id: bytes, /) -> tuple[str, ...]: ...
    def hit(self, key: object, /) -> Any: ...  # for a caller that would load; or MISSING
    def look(self, key: object, /) -> Any: ...  # for one that would not

class Request:
    result: int
    error: str
    data: bytes
    amount: int
    state: tuple[Source, bool, float]
    has_load: bool
    def check(self) -> int: ...  # the result, unless that is an error
    def complete(
        self, data: bytes | None, ttl_ms: int, tags: tuple[bytes, ...], version: int, /
    ) -> bool: ...  # false if it came after load_timeout
    def fall_back(self, why: bytes, /) -> bool: ...  # true if it now has a value
    def close(self) -> None: ...  # cancels it, and gives up its load
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...

class Queue:
    is_open: bool
    def start(self, request: Request, /) -> bool: ...
    def poll(self, lingers: bool, /) -> list[Request]: ...  # those that have ended
    def wait(self) -> None: ...
    def fileno(self) -> int: ...

class Function:
    def __new__(
        cls,
        space: Space,
        parts_of: Callable[..., tuple[object, ...]],
        as_given: int,
        is_async: bool,
        /,
    ) -> Self: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
