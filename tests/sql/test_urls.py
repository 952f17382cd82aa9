"""The URLs that frameworks keep in DATABASE_URL."""

from urllib.parse import quote

import pytest
from databases import PASSWORD
from servers import run
from shop_config import QUERY, check, config, orders
from sql_probe import Failure

SECRET = quote(PASSWORD, safe="")


def fill(template, server):
    host = f"127.0.0.1:{server.port}"
    return template.format(login=f"shop:{SECRET}@{host}/shop", host=host, password=SECRET)


def test_postgres_urls(postgres, space):
    postgres.execute(f"""{orders("public")} CREATE SCHEMA "Shop"; {orders("Shop", '"Shop".orders')}
                         CREATE SCHEMA other; {orders("other", "other.orders")}""")
    for template, status in {
        "postgresql+psycopg2://{login}?client_encoding=latin1": "public",
        "postgresql+asyncpg://{login}?ssl=prefer&prepared_statement_cache_size=0": "public",
        "postgresql+psycopg://shop:{password}@/shop?host=127.0.0.1:1&host={host}": "public",
        "postgis://{login}?conn_max_age=60&currentSchema=other": "other",
        "postgres://{login}?pool=5&encoding=unicode&schema_search_path=none,other": "other",
        "postgresql://{login}?schema=Shop&connection_limit=1&pgbouncer=true": "Shop",
        "pgsql://{login}?charset=utf8&search_path=other&serverVersion=15": "other",
        "postgres://{login}?options=--search-path%3Dother%20-c%20statement_timeout%3D0": "other",
        "jdbc:postgresql://{host}/shop?user=shop&password={password}&ApplicationName=a@b": "public",
        "jdbc:postgresql://{login}?currentSchema=other&targetServerType=primary": "other",
        "postgres://shop:{password}@db.invalid/shop?hostaddr=127.0.0.1&port="
        + str(postgres.port): "public",
        '"POSTGRES://{login}"\r\n': "public",
    }.items():
        assert space(fill(template, postgres), query=QUERY, result="value").get(1) == status, (
            template
        )


def test_mysql_urls(mysql_family, space):
    mysql_family.execute(orders("é"))
    for template in (
        "mysql+pymysql://{login}?charset=latin1",
        "mysql2://{login}?reconnect=true&pool=5&encoding=utf8mb4",
        "trilogy://{login}?ssl_mode=preferred",
        "mysql://{login}?connection_limit=5&socket_timeout=3",
        "mysql://{login}?init_command=SET%20sql_mode%3D'STRICT_TRANS_TABLES',%20NAMES%20latin1",
        "mariadb://{login}?serverVersion=10.11.2-MariaDB&charset=utf8mb4",
        "jdbc:mysql://{host}/shop?user=shop&password={password}&useSSL=false&serverTimezone=UTC",
        f"mysql+mysqldb://root@localhost/shop?unix_socket={mysql_family.socket}",
        f"mysql://root@{quote(str(mysql_family.socket), safe='')}/shop",
    ):
        url = fill(template, mysql_family)
        assert space(url, query=QUERY, result="value").get(1) == "é", template


def test_an_at_sign_in_a_login_needs_no_encoding(postgres, space):
    postgres.administer(
        """DROP ROLE IF EXISTS "me@host"; CREATE ROLE "me@host" LOGIN PASSWORD 'a@b'"""
    )
    url = f"postgres://me@host:a@b@127.0.0.1:{postgres.port}/shop"
    assert space(url, query="SELECT current_user || :id", result="value").get(1) == "me@host1"


@pytest.mark.parametrize(
    ("url", "file"),
    [
        ("sqlite:///shop.db", "shop.db"),
        ("sqlite+aiosqlite:///./db/shop.db", "db/shop.db"),
        ("sqlite:///{folder}/my%20shop.db?timeout=20", "my shop.db"),
        ("sqlite://{folder}/shop%20?.db", "shop%20?.db"),
        ("sqlite3:db/shop.sqlite3?pool=5", "db/shop.sqlite3"),
        ("jdbc:sqlite:shop.db", "shop.db"),
        ("file:./dev.db?connection_limit=1", "prisma/dev.db"),
    ],
)
@pytest.mark.parametrize("made_later", [False, True])
def test_sqlite_urls(start_sidecar, url, file, made_later):
    sidecar = start_sidecar({"spaces": {"none": {}}})
    sidecar.stop()
    sidecar.configure(config(url.format(folder=sidecar.folder)))
    if made_later:
        sidecar.start()
    (sidecar.folder / file).parent.mkdir(exist_ok=True)
    run(["sqlite3", sidecar.folder / file], input=orders("paid"))
    if not made_later:
        sidecar.start()
    assert sidecar.client()("GET", "order:1") == b"paid"


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("postgres://shop:hunter2@127.0.0.1/shop?sslidentity=me.p12", "sslidentity"),
        ("postgres://shop:hunter2@127.0.0.1/shop?sslmode=always", "sslmode"),
        ("jdbc:postgresql://127.0.0.1/shop?password=hunter2&socketFactory=a.B", "socketFactory"),
        ("mysql://shop:hunter2@127.0.0.1/shop?sessionVariables=a=1", "sessionVariables"),
        ("mysql://shop:hunter2@127.0.0.1/shop?ssl=Amazon%20RDS", "ssl"),
        ("sqlite:shop.db?key=hunter2", "key"),
    ],
)
def test_a_parameter_that_cannot_be_honoured_is_named(space, url, name):
    with pytest.raises(Failure, match=f'parameter "{name}"') as failure:
        space(url, query=QUERY)
    assert "hunter2" not in str(failure.value)


def test_parameters_without_effect_are_named(postgres, start_sidecar, tmp_path):
    postgres.execute(orders("paid"))
    settings = config(f"{postgres.url}?connection_limit=5&sslmode=prefer&pool_timeout=3")
    code, said = check(tmp_path, settings)
    assert code == 0 and said["origin"].endswith(": connection_limit, pool_timeout")
    assert ": connection_limit, pool_timeout" in start_sidecar(settings).log
