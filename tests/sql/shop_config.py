"""One table of orders, and a sidecar's config for it."""

import json

from servers import tierce

QUERY = "SELECT status FROM orders WHERE id = :id"
ORDER = {"id": "int", "result": "value", "query": QUERY}


def orders(status, table="orders"):
    rows = ", ".join(f"({n}, '{status}')" for n in range(1, 200))
    return f"""CREATE TABLE {table} (id integer PRIMARY KEY, status text);
               INSERT INTO {table} VALUES {rows};"""


def config(url, redis=None, space=ORDER, **origin):
    """The timeouts are long, so that a busy machine fails no test."""
    settings = {
        "threads": 1,
        "max_lag": "60s",
        "origins": {"main": {"url": url, "load_timeout": "20s", **origin}},
        "defaults": {"second_delete": "off"},
        "spaces": {"order": space},
    }
    return settings | ({"redis": {"url": redis.url, "timeout": "10s"}} if redis else {})


def check(folder, settings):
    """The exit code of tierce check, and its lines by their subject."""
    (folder / "tierce.yaml").write_text(json.dumps(settings))
    run = tierce("check", "--json", "-c", folder / "tierce.yaml")
    lines = {}
    for line in json.loads(run.stdout)["checks"]:
        lines.setdefault(line["subject"], []).append(f"{line['status']} {line['message']}")
    return run.returncode, {subject: "\n".join(said) for subject, said in lines.items()}
