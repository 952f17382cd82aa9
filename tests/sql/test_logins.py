"""Reaching a database: URLs, passwords and TLS."""

import json
from urllib.parse import quote

import pytest
from databases import PASSWORD, Mysql
from servers import conda_program, tierce
from shop import make_certificate
from sql_probe import Failure


@pytest.fixture
def log_in(space):
    def read_a_row(url, env=None):
        assert space(url, env=env, query="SELECT :id + 1 AS v").get(1) == '{"v":2}'

    return read_a_row


def verified(server, authority, host="localhost"):
    parameter = "sslmode=verify-full&sslrootcert" if server.kind == "postgres" else "tls_ca"
    return f"{server.url.replace('127.0.0.1', host)}?{parameter}={quote(str(authority))}"


@pytest.mark.parametrize(
    "url",
    [
        "oracle://shop:hunter2@127.0.0.1/shop",
        "postgres://shop:a@b/hunter2@127.0.0.1/shop",
        "postgres://shop:1?hunter2=a@127.0.0.1/shop",
        "postgres://shop:a/hunter2@127.0.0.1/shop",
        "postgres://shop:hunter2%zz@127.0.0.1/shop",
        "postgres://shop:hunter2/shop",
        "postgres://shop:hunter2@127.0.0.1/shop?colour=red",
        "mysql://shop:1/hunter2@127.0.0.1/shop",
        "mysql://shop:hunter2/shop",
        "mysql://shop@127.0.0.1/shop?password=a&hunter2",
        "sqlite:",
    ],
)
def test_a_wrong_url_is_refused_without_its_password(url, space):
    with pytest.raises(Failure, match="URL") as failure:
        space(url, query="SELECT :id")
    assert "hunter2" not in str(failure.value)


def test_a_refused_login_does_not_show_the_password(server, log_in):
    with pytest.raises(Failure, match="authentication failed|Access denied") as failure:
        log_in(server.url.replace("word", "wrong"))
    assert PASSWORD[:6] not in str(failure.value)


def check(url, folder):
    """What tierce check says of a config in `folder`, when it runs in another."""
    config = {
        "origins": {"main": {"url": url}},
        "spaces": {"row": {"id": "int", "query": "SELECT :id + 1 AS v"}},
    }
    (folder / "tierce.yaml").write_text(json.dumps(config))
    return tierce("check", "-c", f"{folder.name}/tierce.yaml", cwd=folder.parent).stdout


def test_mysql_by_socket(mysql_family, log_in):
    log_in(f"mysql://root@/shop?socket={mysql_family.socket}")
    relative = f"mysql://root@/shop?socket={mysql_family.socket.name}&"
    assert "its queries fit" in check(relative, mysql_family.folder)


@pytest.mark.extended
def test_caching_sha2_password_with_the_server_s_cache_cold_and_warm(mysql, log_in):
    plugin = "SELECT plugin FROM mysql.user WHERE user = 'shop'"
    assert mysql.execute(plugin) == "caching_sha2_password\n"
    for url in (mysql.url, f"{mysql.url}?tls=false"):
        mysql.execute("FLUSH PRIVILEGES")  # empties the cache; without TLS a login then needs RSA
        log_in(url)
        log_in(url)


def test_a_server_without_tls_is_refused_when_tls_is_asked_for(mariadb, postgres, log_in):
    for url in (
        f"{mariadb.url}?tls=true",
        f"{mariadb.url}?ssl-mode=REQUIRED",
        f"{postgres.url}?sslmode=require",
    ):
        with pytest.raises(Failure, match="server does not support"):
            log_in(url)


def test_an_unreadable_tls_ca_is_named(mariadb, log_in, tmp_path):
    with pytest.raises(Failure, match=f"tls_ca {tmp_path}/none.crt: No such file"):
        log_in(verified(mariadb, tmp_path / "none.crt"))


def test_tls_verifies_the_authority_and_the_host(server, log_in, tmp_path):
    folder = tmp_path / "a & b%"
    folder.mkdir()
    own, other = make_certificate(folder, "own"), make_certificate(folder, "other")
    in_clear = "?sslmode=disable" if server.kind == "postgres" else "?tls=false"
    with server.requiring_tls(**own):
        log_in(verified(server, own["cert"]))
        with pytest.raises(Failure, match="no encryption|insecure transport|Access denied"):
            log_in(server.url + in_clear)
        with pytest.raises(Failure, match="certificate"):
            log_in(verified(server, other["cert"]))
        with pytest.raises(Failure, match="certificate"):
            log_in(verified(server, own["cert"], host="127.0.0.1"))
        if server.kind != "postgres":
            with pytest.raises(Failure, match="certificate"):  # the system does not trust it
                log_in(f"{server.url.replace('127.0.0.1', 'localhost')}?tls=true")
        assert "its queries fit" in check(verified(server, "own.crt"), folder)


@pytest.fixture(params=["installed", pytest.param("newest", marks=pytest.mark.extended)])
def connector(request):
    """The environment in which a program uses that release of MariaDB Connector/C."""
    if request.param == "installed":
        return {}
    libraries = conda_program("mariadb-connector-c", "mariadb_config").parent.parent / "lib"
    return {"LD_LIBRARY_PATH": f"{libraries}/mariadb:{libraries}"}


def test_mysql_takes_the_tls_on_offer_and_verifies_when_asked(
    mysql_family, connector, log_in, tmp_path
):
    own, other = make_certificate(tmp_path, "own"), make_certificate(tmp_path, "other")
    by_ip, by_name = mysql_family.url, mysql_family.url.replace("127.0.0.1", "localhost")
    trusting = connector | {"SSL_CERT_FILE": own["cert"]}
    with mysql_family.requiring_tls(**own):
        for url in (by_ip, f"{by_ip}?ssl-mode=REQUIRED", f"{by_ip}?sslaccept=accept_invalid_certs"):
            log_in(url, connector)
        for parameters in ("tls_ca={}", "ssl_ca={}", "sslaccept=strict&sslcert={}"):
            log_in(f"{by_name}?{parameters.format(own['cert'])}", connector)
            for url, authority in ((by_ip, own), (by_name, other)):
                with pytest.raises(Failure, match="certificate|verification"):
                    log_in(f"{url}?{parameters.format(authority['cert'])}", connector)
        for parameter in ("tls=true", "sslMode=VERIFY_IDENTITY", 'ssl={"rejectUnauthorized":true}'):
            log_in(f"{by_name}?{parameter}", trusting)
            for url, env in ((by_ip, trusting), (by_ip, connector), (by_name, connector)):
                with pytest.raises(Failure, match="certificate|verification"):
                    log_in(f"{url}?{parameter}", env)
        log_in(f"{by_name}?ssl-mode=VERIFY_CA&ssl-ca={own['cert']}", connector)
        with pytest.raises(Failure, match="certificate"):
            log_in(f"{by_ip}?ssl-mode=VERIFY_CA&ssl-ca={other['cert']}", connector)


@pytest.mark.extended
def test_mysql_without_tls_is_never_sent_the_password_in_clear(
    start_server, start_relay, connector, log_in, tmp_path
):
    server = start_server(Mysql, "tls-version=").emptied()
    relay, own = start_relay(server.port), make_certificate(tmp_path, "own")
    url = server.url_at(relay.port)
    for asking in ("tls=required", "tls=true", f"ssl_cert={own['cert']}&ssl_key={own['key']}"):
        server.execute("FLUSH PRIVILEGES")  # so that the server asks for the password itself
        with pytest.raises(Failure, match="server does not support"):
            log_in(f"{url}?{asking}", connector)
    server.execute("FLUSH PRIVILEGES")
    log_in(url, connector)
    assert relay.sent and PASSWORD.encode() not in b"".join(relay.sent)


def test_mysql_shows_a_client_certificate(mariadb, log_in, tmp_path):
    own = make_certificate(tmp_path, "own")
    mariadb.administer("""CREATE OR REPLACE USER certified@'127.0.0.1' REQUIRE X509;
                          GRANT SELECT ON shop.* TO certified@'127.0.0.1'""")
    url = f"mysql://certified@127.0.0.1:{mariadb.port}/shop"
    with mariadb.requiring_tls(**own):
        log_in(f"{url}?ssl_cert={own['cert']}&ssl_key={own['key']}")
        with pytest.raises(Failure, match="Access denied"):
            log_in(url)


def test_postgres_verifies_when_a_framework_s_url_asks(postgres, log_in, tmp_path):
    own = make_certificate(tmp_path, "own")
    url = postgres.url.replace("127.0.0.1", "localhost")
    with postgres.requiring_tls(**own):
        log_in(f"{url}?sslaccept=strict&sslcert={own['cert']}")
        log_in(f"jdbc:{url}?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory")
        for asking in (
            f"jdbc:{url}?ssl=true",
            f"{url}?sslaccept=strict",
            f"{url}?sslrootcert=system",
        ):
            log_in(asking, {"SSL_CERT_FILE": own["cert"]})
            with pytest.raises(Failure, match="certificate"):
                log_in(asking)
