"""The fixtures of this folder's tests."""

# ruff: noqa: F401
from databases import (
    database,
    each_postgres,
    mariadb,
    mysql,
    mysql_family,
    pooled,
    postgres,
    server,
    sqlite,
    start_server,
)
from fleet import fleet, limited
from relay import silent_port, start_relay
from rules_probe import rules
from sql_probe import space
