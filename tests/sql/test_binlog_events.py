"""P11 through all that can happen to a feed from MySQL or MariaDB."""

import signal
import threading

import prices
import pytest
from databases import BINLOG, Mariadb, Mysql
from fleet import await_problem, feed_of
from prices import MYSQL_SCHEMA, PRICE, set_price, value_of
from servers import wait_until

SHELF = {"shelf": value_of("SELECT count(*) FROM product WHERE shelf = :id")}


def begin(fleet, server, count=1, **settings):
    return prices.begin(fleet, server, count, **settings)


def causes(fleet):
    return set(fleet.clears()) - {"start"}


# ---- Changes ----


def test_a_commit_reaches_every_node_without_a_sync_or_a_clear(logging, fleet):
    application = begin(fleet, logging, 2)
    fleet.expect("price:20", None)
    application("CREATE TABLE more (n int); TRUNCATE other; ANALYZE TABLE product")
    application("FLUSH BINARY LOGS")
    application("REPLACE product (id, price) VALUES (1, 11), (20, 5)")
    for node in fleet.nodes:
        wait_until(lambda node=node: node.ask("MGET", "price:1", "price:20") == [b"11", b"5"])
    assert fleet.clears() == {"start": 1}


def test_nodes_that_follow_for_themselves_do_not_end_each_others_streams(logging, fleet):
    fleet.redis = None
    set_price(begin(fleet, logging, 3), 11)
    fleet.expect("price:1", 11)
    assert not any("problem" in node.log for node in fleet.nodes)


def test_a_minimal_image_clears_only_the_space_whose_column_it_lacks(logging, fleet):
    application = begin(fleet, logging, spaces=PRICE | SHELF)
    fleet.expect("shelf:1", 2)
    application("SET binlog_row_image = MINIMAL; UPDATE product SET shelf = 2, price = 11")
    fleet.expect("shelf:1", 0)
    fleet.expect("price:1", 11)
    assert fleet.clears() == {"start": 2, "column": 1}


def test_a_write_in_statement_format_clears_whatever_table_it_names(logging, fleet):
    trigger = (
        "CREATE TRIGGER t AFTER INSERT ON other FOR EACH ROW UPDATE product SET price = price + 1"
    )
    application = begin(fleet, logging, schema=trigger)
    application("SET binlog_format = STATEMENT")
    writes = ["INSERT INTO other VALUES ('')", "/* drop */ /*!40000 INSERT other VALUES ('') */"]
    if logging.kind == "mariadb":
        writes += ["SET STATEMENT max_sort_length = 99 FOR INSERT other VALUES ('')"]
    for price, write in enumerate(writes, 11):
        application(write)
        fleet.expect("price:1", price)
    assert causes(fleet) == {"unknown"}


def test_a_compressed_transaction_clears(logging, fleet):
    application = begin(fleet, logging)
    name = (
        "GLOBAL log_bin_compress" if logging.kind == "mariadb" else "binlog_transaction_compression"
    )
    application(f"SET {name} = 1; UPDATE product SET price = 11, note = repeat('x', 9999)")
    application(f"SET {name} = 0")
    fleet.expect("price:1", 11)
    assert causes(fleet) == {"unknown"}


@pytest.mark.extended
def test_an_event_of_several_packets_clears_only_if_it_matters(logging, fleet):
    begin(fleet, logging, schema="ALTER TABLE other MODIFY text longtext, ADD more longtext")
    application, long = fleet.session(logging), "repeat('x', 9000000)"
    application(
        f"INSERT other VALUES ({long}, {long}); UPDATE product SET note = {long} WHERE id = 1"
    )
    fleet.sync()
    assert not causes(fleet)
    set_price(application, 11)
    fleet.expect("price:1", 11)
    assert causes(fleet) == {"unknown"}


def test_an_xa_transaction_counts_at_its_commit(logging, fleet):
    logging.execute(MYSQL_SCHEMA)
    early, late = fleet.session(logging), fleet.session(logging)
    prepare = (
        "XA START {0}; UPDATE product SET price = {1} WHERE id = {2}; XA END {0}; XA PREPARE {0}"
    )
    early(prepare.format("'early'", 12, 2))
    fleet.start(1, logging.url, PRICE)
    late(prepare.format("'late', 'branch', 7", 11, 1))
    fleet.expect("price:1", 10)
    late("XA COMMIT 'late', 'branch', 7")
    fleet.expect("price:1", 11)
    late(
        "XA START 'a'; UPDATE product SET price = 13 WHERE id = 1;"
        " XA END 'a'; XA COMMIT 'a' ONE PHASE"
    )
    fleet.expect("price:1", 13)
    fleet.expect("price:2", 10)
    assert not causes(fleet)

    early("XA COMMIT 'early'")
    fleet.expect("price:2", 12)
    assert causes(fleet) == {"unknown"}


def test_a_cascade_is_followed_through_tables_that_no_query_reads(logging, fleet):
    schema = """
        CREATE TABLE hall (id int PRIMARY KEY, name text);
        CREATE TABLE shelf (id int PRIMARY KEY, hall int,
                            FOREIGN KEY (hall) REFERENCES hall (id) ON DELETE CASCADE);
        INSERT hall VALUES (1, ''); INSERT shelf VALUES (1, 1);
        ALTER TABLE product ADD FOREIGN KEY (shelf) REFERENCES shelf (id)
            ON UPDATE CASCADE ON DELETE CASCADE"""
    application = begin(fleet, logging, schema=schema, spaces=PRICE | SHELF)
    application(
        "UPDATE hall SET name = 'x'; INSERT shelf VALUES (3, 1);"
        " UPDATE shelf SET hall = NULL WHERE id = 3"
    )
    fleet.expect("shelf:2", 0)
    assert not causes(fleet)
    application("UPDATE shelf SET id = 2 WHERE id = 1")
    fleet.expect("shelf:2", 2)
    fleet.expect("price:1", 10)
    application("DELETE FROM hall")
    fleet.expect("price:1", None)
    assert causes(fleet) == ({"rule"} if logging.kind == "mariadb" else set())


def test_ddl_clears_and_later_rows_are_read_by_the_new_columns(logging, fleet):
    spaces = PRICE | {"view": value_of("SELECT price FROM seen WHERE id = :id")}
    application = begin(
        fleet, logging, schema="CREATE VIEW seen AS SELECT * FROM product", spaces=spaces
    )
    for change, price in [
        ("ALTER TABLE product ADD first int DEFAULT 2 FIRST; UPDATE product SET price = 11", 11),
        ("UPDATE product SET price = 12 WHERE id = 1", 12),
        (
            "ALTER TABLE product MODIFY first int DEFAULT 2 AFTER id;"
            " UPDATE product SET price = 13 WHERE id = 1;"
            " ALTER TABLE product MODIFY first int DEFAULT 2 FIRST",
            13,
        ),
        (
            "CREATE TABLE fresh LIKE product; INSERT fresh (id, price) VALUES (1, 14);"
            " RENAME TABLE product TO old, fresh TO product",
            14,
        ),
        ("UPDATE product SET price = 15", 15),
        (
            "SET sql_log_bin = 0; ALTER TABLE product ADD unlogged int DEFAULT 3 FIRST;"
            " SET sql_log_bin = 1; UPDATE product SET price = 16",
            16,
        ),
        ("USE mysql; TRUNCATE `shop`.`product`; USE shop", None),
    ]:
        application(change)
        fleet.expect("price:1", price)
        fleet.expect("view:1", price)
    application("CREATE OR REPLACE VIEW seen AS SELECT id, price + 1 AS price FROM old")
    fleet.expect("view:1", 14)
    application("UPDATE old SET price = 20")
    fleet.expect("view:1", 21)
    assert causes(fleet) == {"schema", "truncate"}


@pytest.mark.extended
def test_tagged_gtids_partial_json_and_hidden_columns_are_read(start_server, fleet):
    options = [
        "sql-generate-invisible-primary-key",
        "show-gipk-in-create-table-and-information-schema=0",
    ]
    server = start_server(
        Mysql, *BINLOG, *options, "binlog-row-value-options=PARTIAL_JSON"
    ).emptied()
    tagged = "SET gtid_next = 'AUTOMATIC:job';"
    server.execute(f"""{tagged}
        CREATE TABLE product (a json, b json, id int, price int, KEY ((price + 1)));
        INSERT product VALUES (json_object('k', 1, 'long', repeat('x', 999)), '[]', 1, 10)""")
    fleet.start(1, server.url, PRICE).expect("price:1", 10)
    server.execute(f"{tagged} UPDATE product SET a = json_set(a, '$.k', 2), price = 11")
    fleet.expect("price:1", 11)
    assert not causes(fleet)


# ---- The wait for visibility ----


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (Mariadb, ()),
        pytest.param(Mysql, (), marks=pytest.mark.extended),
        pytest.param(Mysql, ("gtid-mode=OFF",), marks=pytest.mark.extended),
    ],
)
def test_a_commit_that_is_in_the_binlog_but_not_yet_visible(kind, options, start_server, fleet):
    """It waits for a replica to confirm it, and there is none."""
    server = start_server(kind, *BINLOG, *options).emptied()
    application, other = begin(fleet, server), fleet.session(server)
    name = "rpl_semi_sync_master" if kind is Mariadb else "rpl_semi_sync_source"
    if kind is Mariadb:
        other(f"SET GLOBAL {name}_wait_point = AFTER_SYNC")
    else:
        other(f"INSTALL PLUGIN {name} SONAME 'semisync_source.so'")
    for price, write in [(11, "{}"), (12, "XA START 'x'; {}; XA END 'x'; XA PREPARE 'x'")]:
        update = write.format(f"UPDATE product SET price = {price} WHERE id = 1")
        if price == 12:
            application(update)
            update = "XA COMMIT 'x'"
        seen = feed_of(fleet.nodes[0])["transactions"]
        other(f"SET GLOBAL {name}_timeout = 700, GLOBAL {name}_enabled = 1")
        writer = threading.Thread(target=application, args=(update,))
        writer.start()
        wait_until(lambda seen=seen: feed_of(fleet.nodes[0])["transactions"] > seen)
        while writer.is_alive():
            fleet.nodes[0].ask("GET", "price:1")
        other(f"SET GLOBAL {name}_enabled = 0")
        fleet.expect("price:1", price)
    assert not causes(fleet)


# ---- Leaders and servers ----


def test_a_new_leader_resumes_across_files_and_clears_once_they_are_purged(logging, fleet):
    application = begin(fleet, logging, 2)
    killed = fleet.leader()
    killed.kill()
    fleet.nodes.remove(killed)
    set_price(application, 11)
    application("FLUSH BINARY LOGS")
    fleet.expect_no_longer("price:1", 10)
    fleet.expect("price:1", 11)
    assert fleet.clears() == {}

    def purge():
        application(f"PURGE BINARY LOGS TO '{application('SHOW BINARY LOGS')[-1][0]}'")
        return len(application("SHOW BINARY LOGS")) == 1

    fleet.nodes.pop().stop()
    set_price(application, 12)
    application("FLUSH BINARY LOGS")
    wait_until(purge)
    fleet.start(1, logging.url, PRICE).expect("price:1", 12)
    assert fleet.clears() == {"start": 1}


@pytest.mark.extended
def test_a_restart_of_the_server_clears_since_it_may_have_lost_commits(family, start_server, fleet):
    server = start_server(family, *BINLOG).emptied()
    begin(fleet, server)
    for price, ending in [(11, signal.SIGTERM), (12, signal.SIGKILL)]:
        server.execute(f"""SET GLOBAL innodb_flush_log_at_trx_commit = 1;
                           SET sql_log_bin = 0; UPDATE product SET price = {price}""")
        server.stop_signal = ending
        server.stop()
        server.start()
        fleet.expect_no_longer("price:1", price - 1)
        fleet.expect("price:1", price)


@pytest.mark.parametrize("is_lossy", [False, pytest.param(True, marks=pytest.mark.extended)])
def test_a_failover_clears_nothing_unless_it_loses_a_commit(is_lossy, family, start_server, fleet):
    old = start_server(family, *BINLOG).emptied()
    new = start_server(family, *BINLOG, "log-slave-updates")
    new.administer("FLUSH BINARY LOGS")  # so that its positions are not the old one's
    new.replicate(old)
    old.execute(MYSQL_SCHEMA)
    fleet.dataset = "shop"
    fleet.start(2, old.url_at(old.port, new.port), PRICE).expect("price:1", 10)
    wait_until(lambda: new.administer("SHOW DATABASES LIKE 'shop'"))
    wait_until(lambda: new.execute("SHOW TABLES LIKE 'other'"))
    new.administer("STOP REPLICA; RESET REPLICA ALL; SET GLOBAL read_only = 0")
    if is_lossy:
        old.execute("UPDATE product SET price = 99 WHERE id = 2")
        for node in fleet.nodes:
            wait_until(lambda node=node: node.ask("GET", "price:2") == b"99")
    old.stop()
    new.execute("UPDATE product SET price = 11 WHERE id = 1")
    fleet.expect_no_longer("price:1", 10)
    fleet.expect("price:1", 11)
    fleet.expect("price:2", 10)
    assert (fleet.clears() != {"start": 1}) == is_lossy


@pytest.mark.extended
def test_a_replica_is_waited_for_and_its_own_writes_clear(family, start_server, fleet):
    primary = start_server(family, *BINLOG).emptied()
    replica = start_server(family, *BINLOG, "log-slave-updates=0").replicate(primary)
    primary.execute(MYSQL_SCHEMA)
    wait_until(lambda: replica.administer("SHOW DATABASES LIKE 'shop'"))
    fleet.start(1, replica.url, PRICE, follow={"url": primary.url}).expect("price:1", 10)
    replica.execute("STOP REPLICA")
    primary.execute("UPDATE product SET price = 11")
    assert fleet.nodes[0].ask("TIERCE.SYNC") != "OK"
    assert fleet.nodes[0].ask("GET", "price:1") == b"10"
    replica.execute("START REPLICA")
    fleet.expect("price:1", 11)
    assert not causes(fleet)
    replica.execute("UPDATE product SET price = 12")
    fleet.expect("price:1", 12)

    fleet.redis = None
    await_problem(fleet.add(replica.url, PRICE), "turn log_slave_updates on")


@pytest.mark.extended
def test_a_setting_that_is_changed_stops_the_feed_until_it_is_cured(logging, fleet):
    application = begin(fleet, logging)
    application("SET GLOBAL binlog_format = MIXED")
    try:
        await_problem(fleet.nodes[0], "SET GLOBAL binlog_format = ROW")
        set_price(application, 11)
    finally:
        application("SET GLOBAL binlog_format = ROW")
    fleet.expect("price:1", 11)
