"""Every read of an id with parts equals its query run directly, through random writes."""

import contextlib
import datetime
import json
import os
import random
import sqlite3
import uuid

import pytest
from databases import pick
from servers import wait_until
from shop_config import config

SEEDS = range(5) if os.environ.get("TIERCE_TEST_ALL") == "1" else [0]
ROUNDS = 15
TENANTS, CUSTOMERS, PAGES = [1, 2, -3], [0, 4, 40], [0, 1, 2]
DAYS = [datetime.date(2024, 2, 29), datetime.date(2024, 3, 1)]
OWNERS = [uuid.UUID(int=0xABCDEF << shift) for shift in (0, 100)]
EMAILS = ["ann@x", "b:ob%@x"]
# Joined without escapes, many pairs of these would be one text.
WORDS = ["a", "a:", ":a", "a%3A", "%", "%25", "it's \\ é"]
PARTS = {
    "tenant": ("int", TENANTS),
    "customer": ("int", CUSTOMERS),
    "page": ("int", PAGES),
    "day": ("date", DAYS),
    "owner": ("uuid", OWNERS),
    "email": ("text_ci", EMAILS),
    "shelf": ("text", WORDS),
    "sku": ("text", WORDS),
}
COLUMNS = [name for name in PARTS if name != "page"]
SELECT = "SELECT id, version FROM t WHERE"


def space(parts, where, tail="ORDER BY id", **more):
    """`where` names the columns that are compared with the parts of their names."""
    keys = ["lower(email)" if name == "email" else name for name in where]
    conditions = " AND ".join(f"{key} = :{name}" for key, name in zip(keys, where, strict=True))
    return {
        "id": [f"{name} {PARTS[name][0]}" for name in parts],
        "query": f"{SELECT} {conditions} {tail}",
        "batch_query": f"{SELECT} ({', '.join(keys)}) IN (:ids) ORDER BY id",
        "result": "rows",
        **more,
    }


PAGED = (
    ["tenant", "customer", "page"],
    ["tenant", "customer"],
    "ORDER BY id LIMIT 2 OFFSET 2 * :page",
)
SPACES = {
    "orders": space(*PAGED),
    "tagged": space(*PAGED, tags=["customer:{:tenant}:{:customer}"]),
    "filtered": space(*PAGED, filter={"query": "SELECT DISTINCT tenant, customer FROM t"}),
    "stock": space(["shelf", "sku"], ["shelf", "sku"]),
    "visits": space(["email", "owner", "day"], ["email", "owner", "day"]),
    "top": {"id": [], "query": f"{SELECT} 1 = 1 ORDER BY version DESC LIMIT 3", "result": "rows"},
}


def parts_of(name):
    return [part.split()[0] for part in SPACES[name]["id"]]


class Shop:
    def __init__(self, database, seed):
        self.database = database
        self.random = random.Random(seed)
        self.rows = {}
        self.version = 0
        text = pick(database, "text COLLATE NOCASE", "text", "varchar(20)")
        database.execute(f"""CREATE TABLE t (id integer, version integer, tenant integer,
            customer bigint, day date, owner {pick(database, "text", "uuid", "char(36)")},
            email {text}, shelf {text}, sku {text})""")

    def literal(self, value):
        if isinstance(value, int):
            return str(value)
        text = str(value).replace("'", "''")
        return f"'{text}'".replace("\\", pick(self.database, "\\", "\\", "\\\\"))

    def spell(self, name, value):
        kind = PARTS[name][0]
        if kind == "int":
            spellings = [f"{value}", f"{value:04}", f"{value:+}"]
        elif kind == "date":
            spellings = [f"{value}", f"{value:%Y%m%d}", f"{value.year}-{value.month}-{value.day}"]
        elif kind == "uuid":
            spellings = [f"{value}", value.hex, f"{{{value}}}".upper()]
        else:
            spellings = [value, value.upper(), value.title()] if kind == "text_ci" else [value]
        return self.random.choice(spellings)

    def key(self, name, values):
        """Any spelling of a key, or of a prefix if there are fewer values than parts."""
        parts = parts_of(name)
        texts = [self.spell(part, values[part]) for part in parts if part in values]
        escaped = [text.replace("%", "%25").replace(":", "%3A") for text in texts[: len(parts) - 1]]
        return ":".join([name, *escaped, *texts[len(escaped) :]])

    def write(self):
        """One insert, update or delete: its SQL, and the rows before and after it."""
        number = self.random.randrange(40)
        old = self.rows.pop(number, None)
        sql = f"DELETE FROM t WHERE id = {number};"
        if old and self.random.random() < 0.3:
            return sql, [old]
        new = {name: self.random.choice(PARTS[name][1]) for name in COLUMNS}
        new |= {name: old[name] for name in COLUMNS if old and self.random.random() < 0.7}
        self.rows[number] = new
        self.version += 1
        stored = {"id": number, "version": self.version, **new}
        stored["email"] = self.spell("email", new["email"])
        values = {name: self.literal(value) for name, value in stored.items()}
        if not old:
            return f"INSERT INTO t ({', '.join(values)}) VALUES ({', '.join(values.values())});", [
                new
            ]
        changes = ", ".join(f"{name} = {value}" for name, value in values.items())
        return f"UPDATE t SET {changes} WHERE id = {number};", [old, new]

    def invalidations(self, row):
        yield "DEL", "top", self.key("stock", row), self.key("visits", row)
        yield "TIERCE.INVALIDATE", "TAG", f"customer:{row['tenant']}:{row['customer']}"
        leading = row if self.random.random() < 0.8 else {"tenant": row["tenant"]}
        yield (
            "TIERCE.INVALIDATE",
            "PREFIX",
            self.key("orders", leading),
            self.key("filtered", leading),
        )

    def direct_query(self, name, values):
        sql = SPACES[name]["query"].replace("2 * :page", str(2 * values.get("page", 0)))
        for part, value in values.items():
            sql = sql.replace(f":{part}", self.literal(value))
        return sql

    def run_directly(self, queries):
        """The rows of each, as lists of an id and a version."""
        if self.database.kind == "sqlite":
            with contextlib.closing(sqlite3.connect(self.database.path)) as connection:
                return [[list(row) for row in connection.execute(sql)] for sql in queries]
        output = self.database.execute("".join(f"{sql}; SELECT 'end';" for sql in queries))
        return [
            [[int(cell) for cell in line.split()] for line in rows.splitlines()]
            for rows in output.replace("|", " ").split("end\n")[:-1]
        ]


def every_id():
    for name in SPACES:
        ids = [{}]
        for part in parts_of(name):
            ids = [{**known, part: value} for known in ids for value in PARTS[part][1]]
        yield from ((name, values) for values in ids)


def rows_in(name, reply):
    if reply is None and name == "filtered":
        return []
    return [[row["id"], row["version"]] for row in json.loads(reply)]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_read_equals_its_query(database, redis_server, start_sidecar, seed):
    shop = Shop(database, seed)
    database.execute("".join(shop.write()[0] for _ in range(4)))
    settings = config(database.url, redis_server, max_loads=3) | {"spaces": SPACES}
    sidecar = start_sidecar(settings).wait_for_redis()
    client = sidecar.client()
    wait_until(lambda: client.info()["filter_ready"])
    assert "loads each id alone" not in sidecar.log
    ids = list(every_id())
    rows_seen = 0
    for _ in range(ROUNDS):
        writes = [shop.write() for _ in range(shop.random.randint(1, 8))]
        database.execute("".join(sql for sql, _ in writes))
        commands = [each for _, rows in writes for row in rows for each in shop.invalidations(row)]
        assert set(client.pipeline(commands)) == {3, b"done"}

        expected = shop.run_directly([shop.direct_query(*each) for each in ids])
        rows_seen += sum(map(len, expected))
        keys = [shop.key(*each) for each in ids]
        for key in shop.random.sample(keys, 30):
            client("GET", key)  # alone, where the others go in batches
        replies = client("MGET", *keys)
        for (name, _), key, reply, rows in zip(ids, keys, replies, expected, strict=True):
            assert rows_in(name, reply) == rows, key

        # Another spelling is the same key, so it loads nothing. A refusal of the filter is not
        # kept, and may be checked at the database.
        kept = [each for each, reply in zip(ids, replies, strict=True) if reply is not None]
        loads = client.info()["origin_loads"]
        client("MGET", *(shop.key(*each) for each in kept))
        assert client.info()["origin_loads"] == loads
    assert rows_seen > 30 * ROUNDS
    assert "without an invalidation" not in sidecar.log
    stored = redis_server.client()("KEYS", "tierce:stock:*")
    assert len(stored) == len(WORDS) ** 2
