"""The databases of follow.py: each with its table, its backlogs, and Debezium's settings for it."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "tests"))
import databases  # type: ignore[import]  # noqa: E402
import servers  # type: ignore[import]  # noqa: E402

ROWS = 300_000
POSTGRES_SETTINGS = [
    "max_slot_wal_keep_size=20GB",
    "max_wal_size=20GB",
    "shared_buffers=512MB",
    "autovacuum=off",
]
POSTGRES_SCHEMA = f"""
CREATE TABLE items (id integer PRIMARY KEY, version bigint, body text);
INSERT INTO items SELECT id, 0, repeat('x', 100) FROM generate_series(0, {ROWS}) id;
CREATE PUBLICATION tierce FOR TABLE items;
CREATE PROCEDURE change(total integer, step integer, mark bigint) LANGUAGE plpgsql AS $$ BEGIN
    FOR low IN 1..total BY step LOOP
        UPDATE items SET version = version + 1 WHERE id BETWEEN low AND low + step - 1;
        COMMIT;
    END LOOP;
    UPDATE items SET version = mark WHERE id = 0;
END $$;
ANALYZE items;
"""
MYSQL_SETTINGS = [
    *databases.BINLOG,
    "innodb-buffer-pool-size=512M",
    "innodb-redo-log-capacity=512M",
    "net-write-timeout=600",
]
MYSQL_SCHEMA = f"""
CREATE TABLE items (id integer PRIMARY KEY, version bigint, body text);
SET cte_max_recursion_depth = {ROWS + 1};
INSERT items WITH RECURSIVE n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id < {ROWS})
    SELECT id, 0, repeat('x', 100) FROM n;
DELIMITER //
CREATE PROCEDURE `change`(total integer, step integer, mark bigint) BEGIN
    DECLARE low integer DEFAULT 1;
    WHILE low <= total DO
        UPDATE items SET version = version + 1 WHERE id BETWEEN low AND low + step - 1;
        SET low = low + step;
    END WHILE;
    UPDATE items SET version = mark WHERE id = 0;
END //
"""


def version(*command: object) -> str:
    output = subprocess.check_output(list(map(str, command)), text=True)
    return str(re.findall(r"\d+\.[\d.]+", output)[0])


@contextmanager
def stopped(pids: list[int]) -> Iterator[None]:
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


class Followed:
    """A new server with the table."""

    server: Any
    name: str
    address: str  # as bench-follow takes it
    debezium: dict[str, object]

    def await_feed(self) -> int:
        """Gives the server's process or thread for the one feed."""
        raise NotImplementedError

    def tidy(self) -> None:
        """Before each measurement."""

    def commit_backlog(self, rows: int, step: int, mark: int, readers: list[int]) -> None:
        """None of it is read until this returns. `readers` are the contender's processes."""
        raise NotImplementedError


class Postgres(Followed):
    def __init__(self) -> None:
        self.server = databases.Postgres(None, *POSTGRES_SETTINGS)
        self.server.emptied().execute(POSTGRES_SCHEMA)
        self.name = f"PostgreSQL {version(self.server.programs / 'postgres', '-V')}"
        self.address = self.server.url
        self.debezium = {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.dbname": "shop",
            "plugin.name": "pgoutput",
            "publication.name": "tierce",
            "publication.autocreate.mode": "disabled",
            "column.include.list": "public.items.id",
        }

    def await_feed(self) -> int:
        query = "SELECT pid FROM pg_stat_replication WHERE state = 'streaming'"
        return int(servers.wait_until(lambda: self.server.execute(query), 120))

    def tidy(self) -> None:
        self.server.execute("VACUUM items")

    def commit_backlog(self, rows: int, step: int, mark: int, readers: list[int]) -> None:
        with stopped([self.await_feed()]):
            self.server.execute(f"CALL change({rows}, {step}, {mark})")


class Mysql(Followed):
    def __init__(self) -> None:
        self.server = databases.Mysql(*MYSQL_SETTINGS)
        self.server.emptied().execute(MYSQL_SCHEMA)
        # After one login over TLS, the server takes the password without it.
        login = ["-h127.0.0.1", f"-P{self.server.port}", "-ushop", f"-p{databases.PASSWORD}"]
        databases.run(["mariadb", "--no-defaults", "--ssl", *login, "-e", "DO 1"])
        self.server.url += "?tls=false"
        self.name = f"MySQL {version(self.server.program, '-V')}"
        self.address = f"{self.server.port}:{databases.PASSWORD}"
        self.debezium = {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.server.id": 1,
            "database.ssl.mode": "disabled",
            "driver.allowPublicKeyRetrieval": "true",
            "driver.connectionTimeZone": "UTC",
            "schema.history.internal": "io.debezium.relational.history.MemorySchemaHistory",
            "snapshot.locking.mode": "none",
            "include.schema.changes": "false",
            "table.include.list": "shop.items",
            "column.include.list": "shop.items.id",
        }

    def await_feed(self) -> int:
        query = "SELECT id FROM performance_schema.processlist WHERE command LIKE 'Binlog Dump%'"
        return int(servers.wait_until(lambda: self.server.execute(query), 120).split()[0])

    def commit_backlog(self, rows: int, step: int, mark: int, readers: list[int]) -> None:
        """Its sender is a thread, which cannot be stopped alone."""
        with stopped(readers):
            self.server.execute(f"CALL `change`({rows}, {step}, {mark})")
