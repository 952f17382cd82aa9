"""A table in PostgreSQL, and sidecars that follow it."""

from admin import Admin
from servers import wait_until

SCHEMA = """
CREATE TABLE orders (id integer PRIMARY KEY, status text);
INSERT INTO orders SELECT id, 'new' FROM generate_series(1, 100) id;
CREATE TABLE transfers (id integer PRIMARY KEY, payer integer, payee integer);
ALTER TABLE transfers REPLICA IDENTITY FULL;
"""
PUBLISH = "CREATE PUBLICATION tierce FOR TABLE orders, transfers"
ORDER = {"id": "int", "result": "value", "query": "SELECT status FROM orders WHERE id = :id"}


def config(url, redis=None, follow=True, spaces=None, **settings):
    """The timeouts are long, so that a busy machine fails no test."""
    return {
        "threads": 1,
        "max_lag": "60s",
        **({"redis": {"url": redis.url, "timeout": "10s"}} if redis else {}),
        "origins": {"main": {"url": url, "load_timeout": "20s", "follow": follow}},
        "defaults": {"second_delete": "off"},
        "spaces": spaces or {"order": ORDER},
        **settings,
    }


def start(start_sidecar, *arguments, admin=None, **settings):
    admin = admin or Admin()
    sidecar = start_sidecar(config(*arguments, admin=admin.settings, **settings))
    sidecar.admin = admin
    return sidecar


def feed(sidecar):
    return sidecar.admin.ask("status")["feeds"][0]


def confirmed(sidecar):
    wait_until(lambda: (info := sidecar.info())["followed"] and not info["feed_lapsed"])
    return sidecar


def sync(client):
    """One try waits only a second."""
    wait_until(lambda: client("TIERCE.SYNC") == "OK")
