"""Real databases in temporary folders, as pytest fixtures.

Import the fixtures that a test file needs. `database`, `server` and `mysql_family` run a test on
several databases, whose fixtures must be imported beside them. Each server starts once in a run.
"""

import atexit
import contextlib
import functools
import os
import pwd
import shutil
import signal
import sqlite3
import subprocess
import tempfile
import threading
from pathlib import Path
from urllib.parse import quote

import pytest
from servers import conda_install, conda_program, free_port, run, wait_until

PASSWORD = "s3cret:p@ss/word"


def pick(database, sqlite, postgres, mysql):
    return {"sqlite": sqlite, "postgres": postgres}.get(database.kind, mysql)


class Sqlite:
    kind = "sqlite"

    def __init__(self, folder):
        self.path = folder / "shop.db"
        self.url = f"sqlite:{self.path}"
        self.execute("PRAGMA journal_mode = WAL")

    def execute(self, script):
        with contextlib.closing(sqlite3.connect(self.path, timeout=30)) as connection:
            connection.executescript(script)


class Server:
    """`url` reaches an empty database; `execute` runs a script there and returns its output."""

    def __init__(self):
        # Outside pytest's folders, which only their owner may enter.
        self.folder = Path(tempfile.mkdtemp(prefix=f"tierce-{self.kind}-"))
        self.data = self.folder / "data"
        self.port = free_port()
        self.url = f"{self.scheme}://shop:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/shop"
        self.process = None
        self.as_owner = {"cwd": self.folder}
        if os.geteuid() == 0:  # no server runs as root
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self.as_owner |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        atexit.register(self.remove)
        self.create()

    def start(self, *settings):
        log = self.folder / "log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                [*self.command(), *settings], stdout=output, stderr=output, **self.as_owner
            )
        wait_until(lambda: self.process.poll() is not None or self.answers(), timeout=120)
        assert self.process.poll() is None, f"{self.kind} did not start: {log.read_text()}"

    def answers(self):
        try:
            return self.administer("SELECT 1")
        except RuntimeError:
            return False

    @contextlib.contextmanager
    def requiring_tls(self, cert, key):
        """Restarts with this certificate, and refuses logins in clear meanwhile."""
        copies = [shutil.copy(path, self.folder) for path in (cert, key)]
        for path in copies:
            os.chown(path, self.folder.stat().st_uid, -1)
        self.stop()
        try:
            self.start(*self.tls_settings(*copies))
            yield
        finally:
            self.stop()

    def stop(self):
        if self.process:
            self.process.send_signal(signal.SIGCONT)
            self.process.send_signal(self.stop_signal)
            self.process.wait(120)
            self.process = None

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url_at(self, *ports):
        """The same login at other addresses."""
        hosts = ",".join(f"127.0.0.1:{port}" for port in ports)
        return self.url.replace(f"127.0.0.1:{self.port}", hosts)

    def emptied(self):
        if not self.process:
            self.start()
        self.administer(self.empty_database)
        return self

    def execute(self, script):
        return self.administer(script, "shop")


def postgres_programs(version):
    """The folder of Debian's newest PostgreSQL, or with a major `version` that of conda-forge's."""
    if not version:
        servers = Path("/usr/lib/postgresql").glob("*/bin/postgres")
        return max(servers, key=lambda path: int(path.parts[-3])).parent
    # Outside the home folder, which the server's user may not enter.
    prefix = Path(tempfile.gettempdir()) / f"tierce-{os.geteuid()}-postgresql-{version}"
    return conda_install(f"postgresql={version}", prefix, "postgres").parent


class Postgres(Server):
    """Postgres(18, "max_slot_wal_keep_size=1GB") is that version, with that setting."""

    kind = scheme = "postgres"
    stop_signal = signal.SIGINT
    empty_database = "DROP DATABASE IF EXISTS shop WITH (FORCE); CREATE DATABASE shop OWNER shop"

    def __init__(self, version=None, *settings):
        self.version = version
        self.settings = settings
        self.programs = postgres_programs(version)
        super().__init__()

    def create(self):
        flags = "-U shop -E UTF8 --locale=C --no-sync --auth-local=trust --auth-host=scram-sha-256"
        run([self.programs / "initdb", "-D", self.data, *flags.split()], **self.as_owner)
        # In the file, so that ALTER SYSTEM can replace it.
        with (self.data / "postgresql.conf").open("a") as settings:
            settings.write("wal_level = logical\n")
        self.start()
        self.administer(f"ALTER ROLE shop PASSWORD '{PASSWORD}'")

    def command(self):
        # Not UTC, not ISO and not hex, so that tests see what a session sets for itself.
        settings = "fsync=off TimeZone=Asia/Tokyo DateStyle=German bytea_output=escape"
        return [
            *(self.programs / "postgres", "-D", self.data, "-k", self.folder),
            *("-h", "127.0.0.1", "-p", str(self.port)),
            *(f"--{setting}" for setting in [*settings.split(), *self.settings]),
        ]

    def tls_settings(self, cert, key):
        rules = self.folder / "tls_hba.conf"
        rules.write_text("local all all trust\nhostssl all all all scram-sha-256\n")
        return [
            "--ssl=on",
            f"--ssl_cert_file={cert}",
            f"--ssl_key_file={key}",
            f"--hba_file={rules}",
        ]

    def psql(self, database):
        address = ["-h", self.folder, "-p", str(self.port), "-U", "shop", "-d", database]
        return [self.programs / "psql", "-XAtq", "-vON_ERROR_STOP=1", *address]

    def administer(self, script, database="postgres"):
        return run(self.psql(database), input=script)

    @contextlib.contextmanager
    def session(self):
        """Gives a function that runs a script in one lasting session, and returns its lines."""

        def execute(script):
            print(f"{script}\n; SELECT 'done';", file=psql.stdin, flush=True)
            lines = []
            while (line := psql.stdout.readline()) != "done\n":
                assert line, "psql has ended"
                lines.append(line.rstrip("\n"))
            return lines

        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen(self.psql("shop"), text=True, **pipes) as psql:
            yield execute

    @contextlib.contextmanager
    def holding(self, statement):
        """Keeps a transaction open after this statement, with its locks."""
        with self.session() as execute:
            execute(f"BEGIN; {statement}")
            yield

    def reload(self, name, value):
        """Reads its settings again, and waits until this one has its new value."""
        self.execute("SELECT pg_reload_conf()")
        wait_until(lambda: self.execute(f"SHOW {name}") == f"{value}\n")


class Standby(Postgres):
    """A physical copy that follows `primary`, until it is promoted."""

    def __init__(self, primary):
        self.primary = primary
        super().__init__(primary.version, *primary.settings)

    def create(self):
        flags = ["-R", "--no-sync", "--checkpoint=fast", "-D", self.data, "-d", self.primary.url]
        run([self.programs / "pg_basebackup", *flags], **self.as_owner)
        self.start()
        wait_until(lambda: self.execute("SELECT status FROM pg_stat_wal_receiver") == "streaming\n")

    def promote(self):
        self.execute("SELECT pg_promote()")


class Pooler(Server):
    """PgBouncer before `postgres`. It resets nothing between the clients of its few connections."""

    kind = scheme = "postgres"
    stop_signal = signal.SIGTERM
    SIZE = 3

    def __init__(self, postgres, mode):
        self.postgres = postgres
        self.mode = mode
        super().__init__()

    def create(self):
        (self.folder / "users").write_text(f'"shop" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\nshop = host=127.0.0.1 port={self.postgres.port}\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {self.port}\nunix_socket_dir =\n"
            f"auth_type = plain\nauth_file = users\npool_mode = {self.mode}\n"
            f"default_pool_size = {self.SIZE}\nserver_round_robin = 1\nserver_reset_query =\n"
        )
        self.start()

    def command(self):
        return ["/usr/sbin/pgbouncer", "pgbouncer.ini"]

    def answers(self):
        return "process up" in (self.folder / "log").read_text()

    def execute(self, script):
        return self.postgres.execute(script)


class Application:
    """Another client of a pooler. Each look makes a write, and gives its connection's state."""

    LOOK = """UPDATE application SET looks = looks + 1 RETURNING
        (SELECT count(*) FROM pg_prepared_statements), now() = statement_timestamp(),
        (SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings
         WHERE name !~ '^(tcp_|client_encoding)' AND source <> 'default'), current_user;"""

    def __init__(self, pooler):
        pooler.execute("""CREATE TABLE application AS SELECT 0 AS looks;
                          ALTER TABLE application REPLICA IDENTITY FULL""")
        # Without a name of its own, it would take over that of the client before it.
        self.command = [pooler.postgres.programs / "psql", "-XAtq", "-vON_ERROR_STOP=1"]
        self.command += [f"{pooler.url}?application_name="]
        self.usual = self.look_around()
        assert len(self.usual) == 1

    def look_around(self):
        """The states of the pooler's connections, which it lends in turn."""
        return set(run(self.command, input=self.LOOK * Pooler.SIZE).splitlines())

    @contextlib.contextmanager
    def watching(self):
        """Keeps looking meanwhile, and fails if anything has changed."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        seen, done = set(), threading.Event()

        def watch():
            with subprocess.Popen(self.command, text=True, **pipes) as psql:
                while not done.wait(0.02) and seen <= self.usual:
                    print(self.LOOK, file=psql.stdin, flush=True)
                    seen.add(psql.stdout.readline().strip())

        thread = threading.Thread(target=watch)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
        assert seen | self.look_around() == self.usual


# For a server of the MySQL family that can be followed.
BINLOG = ("log-bin=binlog", "binlog-format=ROW", "server-id={port}", "sync-binlog=0")


class MysqlFamily(Server):
    """Mariadb(*BINLOG) has those options. With any, its user may read the binlog."""

    scheme = "mysql"
    stop_signal = signal.SIGTERM
    empty_database = "DROP DATABASE IF EXISTS shop; CREATE DATABASE shop CHARACTER SET utf8mb4"

    def __init__(self, *options):
        self.options = options
        super().__init__()

    def create(self):
        self.socket = self.folder / "socket"
        self.settings = [
            *("--no-defaults", f"--datadir={self.data}", f"--tmpdir={self.folder}"),
            *("--innodb-buffer-pool-size=32M", "--innodb-flush-log-at-trx-commit=0"),
            "--skip-name-resolve",
        ]
        self.install()
        self.start()
        self.administer(f"""SET sql_log_bin = 0;
                            CREATE USER shop@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';
                            GRANT ALL ON shop.* TO shop@'127.0.0.1'""")
        if self.options:
            self.administer("""SET sql_log_bin = 0;
                GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO shop@'127.0.0.1'""")

    def replicate(self, primary):
        """Follows `primary` from the start of its binlog, and takes no other user's writes."""
        login = {"HOST": "127.0.0.1", "PORT": primary.port, "USER": "shop", "PASSWORD": PASSWORD}
        source = ", ".join(f"{self.source}_{name} = {value!r}" for name, value in login.items())
        self.administer(f"SET GLOBAL read_only = 1; {self.follow.format(source)}; START REPLICA")
        return self

    def command(self):
        # Not UTC and no autocommit, so that tests see what a session sets for itself.
        return [
            *(self.program, *self.settings, f"--socket={self.socket}"),
            *("--bind-address=127.0.0.1", f"--port={self.port}"),
            *("--default-time-zone=+09:00", "--autocommit=0"),
            *(f"--{option.format(port=self.port)}" for option in self.options),
        ]

    def tls_settings(self, cert, key):
        return [
            f"--ssl-cert={cert}",
            f"--ssl-key={key}",
            f"--ssl-ca={cert}",
            "--require-secure-transport=ON",
        ]

    def administer(self, script, database="mysql"):
        flags = ["--no-defaults", "-NB", "-uroot", "--default-character-set=utf8mb4"]
        flags += [f"--socket={self.socket}", "--init-command=SET autocommit = 1"]
        return run(["mariadb", *flags, database], input=script)


class Mariadb(MysqlFamily):
    kind = "mariadb"
    program = "/usr/sbin/mariadbd"
    source, follow = "MASTER", "CHANGE MASTER TO {}, MASTER_USE_GTID = slave_pos"

    def install(self):
        self.settings += ["--innodb-log-file-size=8M"]
        flags = ["--auth-root-authentication-method=normal", "--skip-test-db"]
        run(["mariadb-install-db", *self.settings, *flags], **self.as_owner)


class Mysql(MysqlFamily):
    """Oracle's MySQL."""

    kind = "mysql"
    source = "SOURCE"
    follow = "CHANGE REPLICATION SOURCE TO {}, SOURCE_AUTO_POSITION = 1, GET_SOURCE_PUBLIC_KEY = 1"

    def install(self):
        self.program = conda_program("mysql-server", "mysqld")
        # It may run as root, and another user may not reach the folder that it is installed in.
        self.as_owner = {"cwd": self.folder}
        self.settings += [f"--user={pwd.getpwuid(os.geteuid()).pw_name}"]
        self.settings += ["--innodb-redo-log-capacity=8M", "--mysqlx=OFF"]
        self.settings += [] if self.options else ["--skip-log-bin"]
        run([self.program, *self.settings, "--initialize-insecure"], **self.as_owner)


@functools.cache
def shared(server, *arguments):
    return server(*arguments)


@pytest.fixture
def sqlite(tmp_path):
    return Sqlite(tmp_path)


@pytest.fixture
def postgres():
    return shared(Postgres).emptied()


OTHER_VERSIONS = [pytest.param(version, marks=pytest.mark.extended) for version in (14, 18)]


@pytest.fixture(params=[pytest.param(None, id="debian"), *OTHER_VERSIONS])
def each_postgres(request):
    """Debian's, and in the extended tests the oldest and the newest that are supported."""
    return (shared(Postgres, request.param) if request.param else shared(Postgres)).emptied()


@pytest.fixture
def start_server():
    """start_server(Standby, postgres) gives a server for this test alone."""
    with contextlib.ExitStack() as stack:

        def start(kind, *arguments):
            started = kind(*arguments)
            stack.callback(started.remove)
            return started

        yield start


@pytest.fixture
def pooled(postgres, start_server):
    """PostgreSQL through a pooler in transaction mode, which an application uses too."""
    pooler = start_server(Pooler, postgres, "transaction")
    with Application(pooler).watching():
        yield pooler


@pytest.fixture
def mariadb():
    return shared(Mariadb).emptied()


@pytest.fixture
def mysql():
    return shared(Mysql).emptied()


MYSQL = pytest.param("mysql", marks=pytest.mark.extended)


@pytest.fixture(params=["sqlite", "postgres", "pooled", "mariadb", MYSQL])
def database(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["postgres", "mariadb", MYSQL])
def server(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["mariadb", MYSQL])
def mysql_family(request):
    return request.getfixturevalue(request.param)
