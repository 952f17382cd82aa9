"""A loader in the application, run by one caller in the fleet at a time.

usage: spending.py DATABASE_FILE CUSTOMER_ID
"""

import contextlib
import os
import sqlite3
import sys
import time
from collections.abc import Callable

import redis

cache = redis.Redis.from_url(
    os.environ.get("TIERCE_URL", "redis://127.0.0.1:6380"), decode_responses=True
)


def fetch(key: str, load: Callable[[], str | None], tag: str) -> str | None:
    """The cached value, else what `load` gives. None is "no such row", and is cached too."""
    while (reply := cache.execute_command("TIERCE.FETCH", key, "BLOCK", 1000))[0] == "wait":
        time.sleep(reply[1] / 1000)
    if reply[0] != "load":
        cached: str | None = reply[1]
        return cached

    token = reply[1]
    try:
        value = load()
    except BaseException:
        cache.execute_command("TIERCE.ABORT", key, token)  # else others wait out the lease
        raise
    outcome = ["ABSENT"] if value is None else ["VALUE", value]
    # The reply is 0 if an invalidation came first. The value is then ours alone.
    cache.execute_command("TIERCE.FILL", key, token, *outcome, "TAG", tag)
    return value


def add_up_orders(database: str, customer: int) -> str | None:
    print("loading", file=sys.stderr)
    with contextlib.closing(sqlite3.connect(database)) as db:
        query = "SELECT sum(total) FROM orders WHERE customer_id = ?"
        (total,) = db.execute(query, [customer]).fetchone()
    return None if total is None else str(total)


database, customer = sys.argv[1], int(sys.argv[2])
spending = fetch(
    f"customer:spending:{customer}",
    lambda: add_up_orders(database, customer),
    tag=f"customer:{customer}",
)
print("no orders" if spending is None else spending)
