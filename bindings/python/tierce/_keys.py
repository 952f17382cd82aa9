"""Keys and tags from the arguments of a call."""

import datetime
import enum
import inspect
import re
import string
import sys
import uuid
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

_FIELD = re.compile(r"[^\W\d]\w*(\.[^\W\d]\w*)*")


def part_of(value: object, name: str) -> str | bytes:
    """Text for what the sidecar can name too. Otherwise bytes, which begin with the type."""
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, int):
        return int.__repr__(value)
    if isinstance(value, bytes):
        return b"bytes=" + value
    if isinstance(value, float):
        return b"float=" + float.__repr__(value).encode()
    if isinstance(value, uuid.UUID):
        return uuid.UUID.__str__(value)
    if isinstance(value, datetime.datetime | datetime.time):
        return f"time={value.isoformat()}".encode()
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, enum.Enum):
        member = value.value if isinstance(value, enum.Flag) else value.name
        return f"{type(value).__module__}.{type(value).__qualname__}={member}".encode()
    if "decimal" in sys.modules and isinstance(value, sys.modules["decimal"].Decimal):
        return f"decimal={value}".encode()
    raise TypeError(
        f"{name} cannot be part of a key: a {type(value).__qualname__} has no obvious form. "
        'Choose the parts with a template, such as key="{user.id}"'
    )


def encode_name(what: str, text: object) -> bytes:
    if not isinstance(text, str):
        raise TypeError(f"a {what} must be a str, not {type(text).__qualname__}")
    if "\0" in text:
        raise ValueError(f"the {what} {text!r} holds a NUL")
    return text.encode("utf-8", "surrogatepass")


def as_list(tags: Iterable[str]) -> list[str]:
    return [tags] if isinstance(tags, str) else list(tags)


def _pieces(option: str, template: str, names: Iterable[str]) -> list[tuple[str, str | None]]:
    """Each run of text in a template, with the field that follows it."""
    encode_name(f"template of {option}", template)
    try:
        parsed = list(string.Formatter().parse(template))
    except ValueError as error:
        raise ValueError(f"{option}: {template!r}: {error}") from None
    for _, field, spec, conversion in parsed:
        if field is None:
            continue
        if spec or conversion or not _FIELD.fullmatch(field):
            raise ValueError(f"{option}: a field of {template!r} is not {{name}} or {{name.part}}")
        if field.partition(".")[0] not in names:
            raise ValueError(f"{option}: the function has no argument {field.partition('.')[0]}")
    return [(text, field) for text, field, _, _ in parsed]


def _within(before: str, value: object, after: str, name: str) -> str:
    form = None if value is None or isinstance(value, bool) else part_of(value, name)
    if not isinstance(form, str):
        raise TypeError(f"{name} is {value!r}, which needs a part of the key to itself")
    return before + form + after


def _compile(function: Callable[..., Any], expressions: Iterable[str]) -> Callable[..., Any]:
    """A function with the same parameters that gives the expressions. Python itself then binds
    arguments and fills in defaults, far faster than inspect does."""
    parameters = inspect.signature(function).parameters.values()
    bare = [p.replace(annotation=p.empty, default=p.empty) for p in parameters]
    source = (
        f"lambda {str(inspect.Signature(bare))[1:-1]}: ({''.join(e + ',' for e in expressions)})"
    )
    made: Callable[..., Any] = eval(source, {"__within": _within})
    defaults = [p for p in parameters if p.default is not p.empty]
    made.__defaults__ = tuple(p.default for p in defaults if p.kind is not p.KEYWORD_ONLY)
    made.__kwdefaults__ = {p.name: p.default for p in defaults if p.kind is p.KEYWORD_ONLY}
    made.__qualname__ = getattr(function, "__qualname__", "the function")
    return made


class KeyPlan(NamedTuple):
    names: list[str]
    parts_of: Callable[..., tuple[object, ...]]
    as_given: int  # so many positional arguments are the parts themselves; else -1


def _plan_template(function: Callable[..., Any], key: str) -> KeyPlan:
    parts: list[list[str]] = [[""]]  # text, or text, a field and text
    for text, field in _pieces("key", key, inspect.signature(function).parameters):
        first, *others = text.split(":")
        parts[-1][-1] += first
        parts += [[other] for other in others]
        if field and len(parts[-1]) > 1:
            raise ValueError(f"key: {key!r} needs a colon between its fields, to keep keys apart")
        if field:
            parts[-1] += [field, ""]
    names, expressions = [], []
    for before, *rest in parts if key else []:
        name, after = rest or (before, "")
        names.append(f"{before}{{{name}}}{after}" if rest and (before or after) else name)
        wrapped = f"__within({before!r}, {name}, {after!r}, {name!r})"
        expressions.append(repr(before) if not rest else wrapped if before or after else name)
    return KeyPlan(names, _compile(function, expressions), -1)


def plan_key(function: Callable[..., Any], key: str | None) -> KeyPlan:
    if key is not None:
        return _plan_template(function, key)
    parameters = inspect.signature(function).parameters
    for name, p in parameters.items():
        if name in ("self", "cls") or p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD):
            raise TypeError(
                f"{name} cannot be part of a key. "
                'Choose the parts with a template, such as key="{self.shop}:{id}"'
            )
    is_positional = all(p.kind is not p.KEYWORD_ONLY for p in parameters.values())
    names = list(parameters)
    return KeyPlan(names, _compile(function, names), len(names) if is_positional else -1)


class TagPlan:
    def __init__(self, function: Callable[..., Any], templates: Sequence[str]) -> None:
        names = inspect.signature(function).parameters
        self.tags = [_pieces("tags", template, names) for template in templates]
        self.fields = [field for tag in self.tags for _, field in tag if field]
        self.values_of = _compile(function, self.fields)

    def tags_of(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], normal: dict[str, str]
    ) -> list[str]:
        """`normal` has the normal forms of the parts that have a type."""
        values = dict(zip(self.fields, self.values_of(*args, **kwargs), strict=True)) | normal
        for name, value in values.items():
            if value is not None:
                part_of(value, name)
        return [
            "".join(text + (format(values[field]) if field else "") for text, field in tag)
            for tag in self.tags
        ]
