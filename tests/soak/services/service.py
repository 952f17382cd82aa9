"""service.c on the Python package: the same arguments, history and dialogue."""

import itertools
import logging
import random
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from time import monotonic_ns as now

import psycopg2
import psycopg2.extras
import tierce
from soak.origin import ALL_KEYS, BINS, WRITTEN_KEYS

READERS, BATCH, PAUSE = 2, 8, 0.015
CACHE_OPTIONS = ("redis", "redis_timeout", "memory", "max_lag")

number, history_path, database_url, _, batch_query, *settings = sys.argv[1:]
options = dict(setting.split("=", 1) for setting in settings)
cache = tierce.Cache(**{name: options.pop(name) for name in CACHE_OPTIONS})
history = open(history_path, "ab", buffering=0)  # so that a kill tears no line
ending = threading.Event()
reader = threading.local()


def select(ids):
    reader.has_loaded = True
    if not reader.connection or reader.connection.closed:
        reader.connection = psycopg2.connect(database_url)
        reader.connection.autocommit = True
    with reader.connection.cursor(cursor_factory=psycopg2.extras.RealDictCursor) as cursor:
        try:
            cursor.execute(batch_query.replace("(:ids)", "%s"), [tuple(ids)])
        except psycopg2.DatabaseError as error:
            if reader.connection.closed:  # which psycopg2 does not always call operational
                raise ConnectionError(error) from error
            raise
        return {row["id"]: dict(row) for row in cursor}


@cache.cached("item", key="{id}", id="int", tags=["bin:{bin}"], **options)
def item(id, bin):
    return select([id]).get(id)


@item.batch
def items(keys):
    rows = select(id for id, _ in keys)
    return {key: rows.get(key[0]) for key in keys}


def pick():
    id = random.randrange(WRITTEN_KEYS if random.randrange(8) else ALL_KEYS)
    return id, id % BINS


def describe(row, stale):
    return f"version={row['version']} stale={int(stale)}" if row else "result=absent"


def read_answer(keys):
    answer = item.answer(*keys[0])
    return [f"{describe(answer.value, answer.stale)} source={answer.source}"]


def read_values(keys):
    """These calls give no state. They were fresh if the process gave nothing stale meanwhile."""
    before = item.stats()["stale"]
    rows = items(keys) if len(keys) > 1 else {keys[0]: item(*keys[0])}
    return [describe(rows[key], item.stats()["stale"] > before) for key in keys]


def read_steadily():
    reader.connection = None
    for read, count in itertools.cycle([(read_answer, 1), (read_values, 1), (read_values, BATCH)]):
        keys = [pick() for _ in range(count)]
        reader.has_loaded = False
        begin = now()
        try:
            outcomes = read(keys)
        except (tierce.LoadError, tierce.LoadTimeout, psycopg2.OperationalError, ConnectionError):
            outcomes = ["result=error"] * count
        call = f"read node={number} begin={begin} end={now()} lent={int(reader.has_loaded)}"
        for (id, _), outcome in zip(keys, outcomes, strict=True):
            history.write(f"{call} name=item:{id} {outcome}\n".encode())
        if ending.wait(PAUSE):
            return


def answer(order, name=None):
    if order == "STATS":
        stats = cache.stats()
        return "{redis_up} {outbox_items} {memory_bytes} {feed_lapsed}".format_map(stats)
    if order == "KEY":
        result = item.invalidate(int(name.removeprefix("item:")), None)
    else:
        result = cache.invalidate_tag(name) if order == "TAG" else item.clear()
    return {tierce.Write.DONE: "done", tierce.Write.QUEUED: "pending"}[result]


logging.basicConfig(level=logging.INFO)
with ThreadPoolExecutor() as pool:
    try:
        cache.stats()  # connects
        readers = [pool.submit(read_steadily) for _ in range(READERS)]
        time.sleep(1)  # until then redis_timeout is longer than the oracle allows a write
        print("ready", flush=True)
        for line in sys.stdin:
            for thread in filter(lambda thread: thread.done(), readers):
                thread.result()
            print(answer(*line.split()), flush=True)
    finally:
        ending.set()
sys.exit(not cache.close())
