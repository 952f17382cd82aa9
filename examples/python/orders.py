"""usage: orders.py [changed] ID..."""

import os
import sys

import redis

cache = redis.Redis.from_url(
    os.environ.get("TIERCE_URL", "redis://127.0.0.1:6380"), decode_responses=True
)
changed = sys.argv[1:2] == ["changed"]
keys = [f"order:detail:{number}" for number in sys.argv[1 + changed :]]

try:
    if changed:  # after the commit, for inserts too
        print("invalidated", cache.delete(*keys))
    else:  # the sidecar queries the database for what it lacks
        for order in cache.mget(keys):
            print("no such order" if order is None else order)
except redis.RedisError as error:  # a failure is never None
    sys.exit(f"error: {error}")
