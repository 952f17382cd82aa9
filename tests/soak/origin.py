"""The PostgreSQL table. Nodes reach it through a relay, and commits go straight there."""

import threading
from time import monotonic_ns as now

from databases import Postgres

from soak.parts import Dialogue, Relay

# The services repeat some of these. The first keys are also deleted, and the last have no row.
WRITTEN_KEYS, ALL_KEYS, DELETED_KEYS, ROWS, BINS = 256, 22000, 32, 20000, 16
# The row is read first and arrives late, so that loads race with writes.
SELECT = (
    "SELECT id, version, bin, repeat('x', 600) AS padding FROM items, pg_sleep(random() / 200) "
    "WHERE NOT gone AND id"
)
QUERY, BATCH_QUERY = f"{SELECT} = :id", f"{SELECT} IN (:ids)"


class Origin:
    def __init__(self, stack, history, slot=None):
        """`slot` is the kind that a feed gets, or None if the table is not followed."""
        self.history = history
        self.is_followed = bool(slot)
        limit = ["max_slot_wal_keep_size=1GB"] if slot == "persistent" else []
        self.server = Postgres(None, *limit).emptied()
        self.server.execute(
            f"CREATE TABLE items AS SELECT id, 1 AS version, id % {BINS} AS bin, false AS gone "
            f"FROM generate_series(0, {ROWS - 1}) id; ALTER TABLE items ADD PRIMARY KEY (id)"
        )
        if slot:
            self.server.execute("CREATE PUBLICATION tierce FOR TABLE items")
        for key in range(ROWS):
            history.record("commit", 0, 0, name=f"item:{key}", version=1, tags=f"bin:{key % BINS}")
        self.relay = stack.enter_context(Relay(self.server.port))
        self.url = self.server.url.replace(f":{self.server.port}/", f":{self.relay.port}/")
        self.lock = threading.Lock()
        self.connect()
        stack.callback(lambda: self.psql.__exit__())

    def connect(self):
        psql = self.server.programs / "psql"
        self.psql = Dialogue(psql, "-XAtq", "-vON_ERROR_STOP=1", self.server.url)

    def commit(self, key, gone):
        change = f"SET version = version + 1, gone = {gone} WHERE id = {key}"
        with self.lock:
            begin = now()
            version = self.psql.ask(f"UPDATE items {change} RETURNING version;")
            row = {"version": int(version), "absent": int(gone), "tags": f"bin:{key % BINS}"}
            self.history.record("commit", begin, name=f"item:{key}", **row)

    def restart(self, meanwhile):
        """Commits wait, so that the outcome of each is known."""
        with self.lock:
            self.psql.__exit__()
            self.server.stop()
            meanwhile()
            self.server.start()
            self.connect()
