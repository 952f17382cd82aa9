"""Options become text, which the library parses."""

import difflib
import math
from collections.abc import Mapping
from datetime import timedelta

from . import _native

_TABLE = _native.options()


def is_of_cache(name: str) -> bool:
    return name in _TABLE and _TABLE[name][1]


def _milliseconds(name: str, value: object) -> int:
    seconds = value.total_seconds() if isinstance(value, timedelta) else value
    if not isinstance(seconds, int | float) or isinstance(seconds, bool):
        raise TypeError(f'{name} must be text such as "10m", seconds or a timedelta: {value!r}')
    if not 0 <= seconds < 1e12:
        raise ValueError(f"{name} is out of range: {value!r}")
    return math.ceil(round(seconds * 1000, 6))


def duration_ms(name: str, value: object) -> int:
    """0 for None, which asks the library for the default."""
    if value is None:
        return 0
    try:
        ms = _native.parse_duration(value) if isinstance(value, str) else None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if not (ms := _milliseconds(name, value) if ms is None else ms):
        raise ValueError(f"{name} cannot be zero")
    return ms


def _text(name: str, value: object) -> str:
    field = _TABLE[name][0]
    if isinstance(value, bool):
        return "yes" if value else "off"
    if isinstance(value, str):
        return encodable(name, value)
    if field.endswith("_ms"):
        return f"{_milliseconds(name, value)}ms"
    if isinstance(value, int | float):
        return f"{value}B" if field.endswith("_bytes") else str(value)
    if hasattr(value, "__fspath__"):
        return encodable(name, value.__fspath__())
    raise TypeError(f"{name} cannot be {value!r}")


def encodable(name: str, text: object) -> str:
    if not isinstance(text, str):
        raise TypeError(f"{name} must be a str, not {type(text).__qualname__}")
    if "\0" in text or text.encode("utf-8", "ignore").decode() != text:
        raise ValueError(f"{name} holds a NUL or a lone surrogate")
    return text


def settings(options: Mapping[str, object], of_cache: bool) -> tuple[tuple[str, str], ...]:
    for name in options:
        if name not in _TABLE:
            hints = difflib.get_close_matches(name, _TABLE, 1)
            raise TypeError(f"unknown option {name}" + "".join(f"; is it {h}?" for h in hints))
        if is_of_cache(name) != of_cache:
            raise TypeError(f"{name} is {'not ' * of_cache}an option of the cache itself")
    # None leaves out a file or a channel. For a duration it could mean either extreme.
    return tuple(
        (name, _text(name, value))
        for name, value in options.items()
        if value is not None or _TABLE[name][0].endswith("_ms")
    )
