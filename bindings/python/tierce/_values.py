"""Encoding values, and telling which decoded objects may be shared or copied."""

import dataclasses
import enum
import functools
import pickle
import types
from collections.abc import Callable
from typing import Any

from ._errors import EncodeError
from ._types import Codec

MISSING: Any = object()

# As in objects.c.
OPAQUE, ATOM, FROZEN, INSTANCE = range(4)

_ATOMS = {
    "builtins": {"complex", "range", "function", "ellipsis"},
    "datetime": {"date", "time", "datetime", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "fractions": {"Fraction"},
    "ipaddress": {"IPv4Address", "IPv6Address"},
    "pathlib": {"PosixPath", "PurePosixPath"},
    "uuid": {"UUID"},
    "zoneinfo": {"ZoneInfo"},
}
_PICKLING = ("__reduce__", "__reduce_ex__", "__getstate__", "__setstate__", "__new__", "__del__")


@functools.lru_cache(maxsize=1024)
def kind_of(cls: type) -> int:
    if cls.__name__ in _ATOMS.get(cls.__module__, ()) or issubclass(cls, (enum.Enum, type)):
        return ATOM
    has_slots = any(
        isinstance(member, types.MemberDescriptorType)
        for base in cls.__mro__
        for member in vars(base).values()
    )
    if cls.__dictoffset__:
        is_plain = all(
            getattr(cls, name, None) is getattr(object, name, None) for name in _PICKLING
        )
        return INSTANCE if is_plain and not has_slots else OPAQUE
    if issubclass(cls, (str, bytes, int, float, tuple, frozenset)):
        return OPAQUE if has_slots else FROZEN
    is_frozen = dataclasses.is_dataclass(cls) and vars(cls).get("__dataclass_params__")
    return FROZEN if is_frozen and is_frozen.frozen else OPAQUE


def _is_same(value: object, decoded: object) -> bool:
    if type(value) is not type(decoded):
        return False
    # NaN differs from itself, and some classes do not compare at all.
    return (
        type(value).__eq__ is object.__eq__
        or (value == decoded) is True
        or repr(value) == repr(decoded)
    )


class Coder:
    """The codec of a space."""

    def __init__(self, space: str, codec: Codec | None) -> None:
        self.space = space
        self.compares = codec is not None and codec is not pickle
        codec = codec or pickle
        if not all(callable(getattr(codec, name, None)) for name in ("dumps", "loads")):
            raise TypeError(f"codec must have dumps and loads, and {codec!r} has not")
        self.name: str = getattr(codec, "__name__", type(codec).__name__)
        self.loads = codec.loads
        self.dumps: Callable[[Any], Any] = codec.dumps
        if codec is pickle:
            self.dumps = functools.partial(pickle.dumps, protocol=5)

    def _refusal(self, value: object, why: str) -> EncodeError:
        return EncodeError(
            f"{self.space}: {self.name} cannot carry this {type(value).__qualname__}: {why}"
        )

    def encode(self, value: object) -> bytes:
        try:
            data = self.dumps(value)
            return data.encode() if isinstance(data, str) else bytes(memoryview(data))
        except Exception as error:
            raise self._refusal(value, repr(error)) from error

    def carry(self, value: object) -> tuple[bytes, Any]:
        """The encoding, and the value as every later caller will get it."""
        data = self.encode(value)
        try:
            decoded = self.loads(data)
            if not self.compares or _is_same(value, decoded):
                return data, decoded
        except Exception as error:
            raise self._refusal(value, f"decoding it gives {error!r}") from error
        raise self._refusal(value, "it would come back changed")
