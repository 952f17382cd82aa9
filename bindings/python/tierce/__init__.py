"""A read cache over process memory, Redis and your own functions. See docs/python.md."""

from ._cache import Cache, Origin
from ._errors import Closed, EncodeError, Error, LoadError, LoadTimeout, RedisError, Shed
from ._loading import Load, bypass, loading
from ._native import VERSION
from ._space import Space
from ._types import Answer, AsyncCached, Cached, Codec, Write

__version__ = VERSION
__all__ = [
    "Answer",
    "AsyncCached",
    "Cache",
    "Cached",
    "Closed",
    "Codec",
    "EncodeError",
    "Error",
    "Load",
    "LoadError",
    "LoadTimeout",
    "Origin",
    "RedisError",
    "Shed",
    "Space",
    "Write",
    "bypass",
    "loading",
]
