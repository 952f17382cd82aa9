"""Exceptions, and the log."""

import logging
import pickle

log = logging.getLogger("tierce")


class Error(Exception):
    """The base of Tierce's own exceptions."""


class EncodeError(Error, TypeError, pickle.PicklingError):
    """The codec cannot carry a value."""


class LoadError(Error, ConnectionError):
    """The load that this call waited for has failed, and there is no stale copy."""


class Shed(LoadError):
    """The load was refused to protect the origin, and there is no stale copy."""


class LoadTimeout(Error, TimeoutError):
    """Neither a value nor the turn to load it came within load_timeout."""


class RedisError(Error, ConnectionError):
    """The call needs an answer from Redis, and got none."""


class Closed(Error):
    """The cache is closed."""


for _class in (Error, EncodeError, LoadError, Shed, LoadTimeout, RedisError, Closed):
    _class.__module__ = "tierce"

_CLASSES: dict[str, type[Exception]] = {
    "EINVAL": ValueError,
    "ETOOBIG": ValueError,
    "ENOMEM": MemoryError,
    "ESYSTEM": OSError,
    "ENOTNUMBER": TypeError,
    "EOVERFLOW": OverflowError,
    "ETIMEDOUT": LoadTimeout,
    "ELOAD": LoadError,
    "ESHED": Shed,
    "ECLOSED": Closed,
    "EREDIS": RedisError,
    "EUNCERTAIN": RedisError,
}


def error_for(result: str, why: str) -> Exception:
    return _CLASSES.get(result, Error)(why)


def log_line(level: int, line: str) -> None:
    log.log((logging.INFO, logging.WARNING, logging.ERROR)[level], "%s", line)
