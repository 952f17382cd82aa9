"""A small SQLite shop behind a sidecar, for the tests of the program."""

import json
import subprocess

from databases import Sqlite

ROWS = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT);
WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 3000)
INSERT INTO orders SELECT id, id % 10, 'new' FROM n;
CREATE TABLE users (email TEXT, name TEXT);
INSERT INTO users VALUES ('Ana@example.org', 'Ana Muñoz');
"""
SPACES = {
    "order:detail": {
        "id": "int",
        "query": "SELECT id, customer_id, status FROM orders WHERE id = :id",
        "batch_query": "SELECT id, customer_id, status FROM orders WHERE id IN (:ids)",
        "tags": ["customer:{customer_id}"],
    },
    "user": {
        "id": "text_ci",
        "id_column": "email",
        "query": "SELECT email, name FROM users WHERE lower(email) = :id",
    },
    "report": {"ttl": "1h", "load_timeout": "20s"},
}


def order(number):
    return f"order:detail:{number}"


def status(reply):
    return json.loads(reply)["status"]


class Shop(Sqlite):
    def __init__(self, folder, start_sidecar):
        super().__init__(folder)
        self.execute(ROWS)
        self.start_sidecar = start_sidecar

    def config(self, redis=None, redis_timeout="10s", **settings):
        """The timeouts are long, so that a busy machine fails no test."""
        origins = {"main": {"url": self.url, "load_timeout": "20s"}}
        config = {"threads": 2, "max_lag": "60s", "origins": origins, "spaces": SPACES}
        if redis:
            config["redis"] = {"url": redis.url, "timeout": redis_timeout}
        return {**config, "defaults": {"second_delete": "off"}, **settings}

    def start(self, redis=None, **settings):
        sidecar = self.start_sidecar(self.config(redis, **settings))
        return sidecar.wait_for_redis() if redis and redis.process.poll() is None else sidecar

    def set_status(self, text, where="1"):
        self.execute(f"UPDATE orders SET status = '{text}' WHERE {where}")


def make_certificate(folder, name="sidecar"):
    """Returns the `tls` section for a new self-signed certificate of localhost."""
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"
    names = ["-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"]
    files = ["-out", cert, "-keyout", key]
    subprocess.run([*command.split(), *names, *files], check=True, capture_output=True)
    return {"cert": str(cert), "key": str(key)}
