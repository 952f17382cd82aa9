"""The check's report, the SQL that it advises, and what a server needs for a feed."""

import re

import pytest
from databases import PASSWORD, Pooler, Postgres, Standby
from follow_shapes import SCHEMA, SPACES
from sql_probe import Failure

SHOP = """
CREATE TABLE brand (id int PRIMARY KEY, name text);
CREATE TABLE product (id int PRIMARY KEY, brand_id int NOT NULL, sku text NOT NULL UNIQUE);
CREATE TABLE orders (id int PRIMARY KEY, customer int NOT NULL, total int);
CREATE TABLE setting (name text, value text);
"""
SHOP_SPACES = {
    "product": {
        "id": ["sku text"],
        "query": "SELECT name FROM product p JOIN brand b ON b.id = brand_id WHERE sku = :sku",
    },
    "orders": {
        "id": ["customer int", "page int"],
        "query": "SELECT * FROM orders WHERE customer = :customer LIMIT 20 OFFSET 20 * :page",
    },
    "large": "SELECT count(*) FROM orders WHERE total > :id",
    "page": {
        "changes": {
            "brand": {"key": "brand-{id}:en"},
            "orders": {"lookup": "SELECT name\n FROM brand WHERE length(name) = :id"},
            "setting": "clear",
            "product": "ignore",
        }
    },
}
REPORT = """\
space large:
  a change to orders clears the space, since no plain equality leads from its rows to :id
space orders:
  a change to orders invalidates every key under orders:{customer}
space page:
  a change to brand invalidates page:brand-{id}:en
  a change to orders looks its keys up: SELECT name FROM brand WHERE length(name) = :id
  a change to setting clears the space, as written
  product is ignored, as written
space product:
  a change to brand looks its keys up: SELECT DISTINCT sku FROM product WHERE brand_id = :id
  a change to product invalidates product:{sku}
"""
SETUP = """\
CREATE UNIQUE INDEX CONCURRENTLY orders_tierce_identity ON orders (customer, id);
CREATE INDEX CONCURRENTLY ON product (brand_id);
SET lock_timeout = '200ms'; -- if that stops a statement, check again
ALTER TABLE orders REPLICA IDENTITY USING INDEX orders_tierce_identity;
ALTER TABLE product REPLICA IDENTITY USING INDEX product_sku_key;
BEGIN;
ALTER TABLE setting REPLICA IDENTITY FULL;
CREATE PUBLICATION tierce FOR TABLE orders, brand, setting, product;
COMMIT;
RESET lock_timeout;
"""


def version_of(postgres):
    return int(postgres.execute("SHOW server_version_num")) // 10000


def write_to_each_table(postgres):
    """PostgreSQL refuses these for a table's identity even where they match no row."""
    postgres.execute(r"""
        SELECT format('DELETE FROM ONLY %s WHERE random() < 0', oid::regclass),
               format('UPDATE ONLY %s SET %I = DEFAULT WHERE random() < 0', oid::regclass, attname)
        FROM pg_class JOIN pg_attribute ON attrelid = oid AND attnum = 1
        WHERE oid >= 16384 AND relkind = 'r' \gexec""")


def set_up(postgres, probe):
    """Pastes the advice, after which nothing more is advised. Returns it and the next report."""
    sql = probe.check()[2]
    postgres.execute(sql)
    write_to_each_table(postgres)
    error, report, more = probe.check()
    assert (error, more) == (None, ""), report
    return sql, report


def test_the_report_explains_each_rule_and_its_sql_makes_it_pass(each_postgres, rules):
    each_postgres.execute(SHOP)
    probe = rules(each_postgres.url, SHOP_SPACES)
    error, report, sql = probe.check()
    assert error == "the database has no publication tierce"
    assert sql == SETUP
    warnings = re.findall("^warning: (.*);", report, re.MULTILINE)
    assert warnings == [
        "updates and deletes of orders clear the space orders, since its replica identity lacks "
        "the old customer",
        "updates and deletes of product clear the space product, since its replica identity "
        "lacks the old sku",
        "the look-up for a change to orders reads all of brand",
        "the look-up for a change to brand reads all of product",
    ]
    assert "tierce check prints the SQL" in probe.derive().refusals["page"]

    _, report = set_up(each_postgres, probe)
    assert probe.fingerprint() != probe.first_fingerprint
    assert probe.derive().refusals == {}
    assert sorted(report.splitlines()[:-2]) == sorted(REPORT.splitlines())
    assert "reads all of brand; add an index" in report.splitlines()[-2]
    assert report.splitlines()[-1].startswith("note: max_slot_wal_keep_size is unlimited")


def test_the_sql_for_every_shape_is_enough(each_postgres, rules):
    each_postgres.execute(SCHEMA + "DROP PUBLICATION tierce")
    sql, report = set_up(each_postgres, rules(each_postgres.url, SPACES))
    assert "warning" not in report
    assert re.search(r"PUBLICATION tierce FOR TABLE .*\bevent[,;]", sql)


def test_a_missing_old_value_costs_only_a_prefix_where_the_first_part_is_known(postgres, rules):
    postgres.execute(SHOP)
    page = {"id": ["a int", "b int"], "changes": {"orders": {"key": "{id}:{customer}"}}}
    assert (
        "of orders clear prefixes of page, since" in rules(postgres.url, {"page": page}).check()[1]
    )


def test_no_advice_makes_a_write_fail(each_postgres, rules):
    each_postgres.execute("""
        CREATE TABLE long (id int PRIMARY KEY, k text NOT NULL, other text);
        CREATE TABLE joined (k text PRIMARY KEY);
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE, k int NOT NULL);
        CREATE TABLE nothing (id int PRIMARY KEY, k int NOT NULL);
        ALTER TABLE nothing REPLICA IDENTITY NOTHING;
        CREATE INDEX nothing_tierce_identity ON nothing (id);
        CREATE TABLE "Order" (id int PRIMARY KEY, k int NOT NULL);
        CREATE TABLE keyless (id int, k int) PARTITION BY LIST (id);
        CREATE TABLE keyless_1 PARTITION OF keyless FOR VALUES IN (1);
        CREATE TABLE parent (id int PRIMARY KEY, k int); CREATE TABLE heir () INHERITS (parent);
        CREATE TABLE shared (id int PRIMARY KEY, k int NOT NULL UNIQUE);
        CREATE PUBLICATION theirs FOR TABLE shared""")
    tables = ["deferred", "nothing", '"Order"', "keyless", "ONLY parent", "shared"]
    spaces = {f"s{i}": f"SELECT * FROM {table} WHERE k = :id" for i, table in enumerate(tables)}
    spaces["long"] = {
        "id": ["k text"],
        "query": "SELECT 1 FROM long JOIN joined j ON j.k = other WHERE long.k = :k",
    }
    sql, _ = set_up(each_postgres, rules(each_postgres.url, spaces))
    assert "ON shared (k, id)" in sql
    each_postgres.execute("""
        INSERT INTO long SELECT 1, string_agg(md5(n::text), ''), string_agg(md5(n::text), '')
            FROM generate_series(1, 500) n;
        CREATE TABLE keyless_2 PARTITION OF keyless FOR VALUES IN (2)""")
    write_to_each_table(each_postgres)


def test_a_lock_that_is_not_granted_leaves_the_tables_unpublished(postgres, rules):
    postgres.execute(SHOP)
    sql = rules(postgres.url, {"page": {"changes": {"setting": "clear"}}}).check()[2]
    with postgres.holding("SELECT FROM setting"):
        postgres.execute("\\set ON_ERROR_STOP off\n" + sql)
        write_to_each_table(postgres)
    assert postgres.execute("SELECT count(*) FROM pg_publication") == "0\n"


def test_generated_columns_rule_out_a_full_identity_from_version_18(each_postgres, rules):
    each_postgres.execute("""
        CREATE TABLE keyed (id int PRIMARY KEY, k int, g int GENERATED ALWAYS AS (id) STORED);
        CREATE TABLE keyless (k int, g int GENERATED ALWAYS AS (k) STORED)""")
    spaces = {name: f"SELECT * FROM {name} WHERE k = :id" for name in ("keyed", "keyless")}
    probe = rules(each_postgres.url, spaces | {"by_g": {"changes": {"keyed": {"key": "{g}"}}}})
    each_postgres.execute(probe.check()[2])
    write_to_each_table(each_postgres)
    error, report, sql = probe.check()
    assert "each change to keyed clears by_g" in report
    assert sql == ""
    if version_of(each_postgres) < 18:
        assert error is None
    else:
        assert error == "space keyless: the publication tierce lacks the table keyless"
        assert "error: publishing keyless would make its updates fail" in report


FLAWS = {
    "brand WITH (publish = 'insert')": "leaves out each update",
    "brand WITH (publish = 'insert, update, delete')": "leaves out each truncate",
    "event WITH (publish_via_partition_root)": "publish_via_partition_root",
    "event_a, brand": "lacks the table event_c",
    "event, brand WHERE (id > 0)": "only some rows or columns of brand",
    "event, brand (id)": "only some rows or columns of brand",
}


def test_a_flawed_publication_is_refused_and_repaired(each_postgres, rules):
    each_postgres.execute(SCHEMA)
    probe = rules(each_postgres.url, {"s": SPACES["from_partitions"]})
    for tables, refusal in list(FLAWS.items())[: 4 if version_of(each_postgres) < 15 else None]:
        each_postgres.execute(
            f"DROP PUBLICATION tierce; CREATE PUBLICATION tierce FOR TABLE {tables}"
        )
        if "root" in tables:
            each_postgres.execute("ALTER PUBLICATION tierce ADD TABLE brand")
        assert refusal in probe.derive().refusals["s"]
        set_up(each_postgres, probe)
        assert probe.fingerprint() != probe.first_fingerprint
        assert probe.derive().refusals == {}


def test_a_publication_is_widened_only_once_its_tables_can_bear_that(postgres, rules):
    postgres.execute(f"""{SHOP} CREATE TABLE log (n int) PARTITION BY LIST (n);
        CREATE PUBLICATION tierce FOR TABLE setting WITH (publish = 'insert')""")
    probe = rules(postgres.url, {"page": {"changes": {"setting": "clear", "log": "clear"}}})
    assert "setting REPLICA IDENTITY FULL" in set_up(postgres, probe)[0]
    for flaw in ["log WITH (publish = 'insert')", "brand, orders (id, total)"]:
        postgres.execute(f"DROP PUBLICATION tierce; CREATE PUBLICATION tierce FOR TABLE {flaw}")
        spaces = {"log": {"changes": {"log": "clear", "orders": {"key": "{total}"}}}}
        _, report, sql = rules(postgres.url, spaces).check()
        assert "set follow's publication to a new name" in report
        assert sql == ""


def test_what_others_publish_is_left_alone(postgres, rules):
    postgres.execute(f"""{SHOP}
        CREATE PUBLICATION tierce FOR TABLE orders, setting WITH (publish = 'insert');
        CREATE PUBLICATION narrow FOR TABLE orders (id, total);
        CREATE SCHEMA sales; CREATE TABLE sales.deal (id int PRIMARY KEY);
        CREATE PUBLICATION sales FOR TABLES IN SCHEMA sales""")
    spaces = {"orders": SHOP_SPACES["orders"], "deal": "SELECT * FROM sales.deal WHERE id = :id"}
    error, report, sql = rules(postgres.url, spaces).check()
    assert "leaves out each update" in error
    assert "set follow's publication to a new name" in report
    assert sql == ""
    assert list(rules(postgres.url, spaces, publication="sales").derive().refusals) == ["orders"]
    sql, report = set_up(postgres, rules(postgres.url, spaces, publication='New "one"'))
    assert "REPLICA IDENTITY" not in sql
    assert "lacks the old customer; a publication filters it" in report


# ---- The server ----


def test_a_server_and_a_role_that_are_not_set_up_get_each_cause_and_cure(rules, start_server):
    postgres = start_server(Postgres).emptied()
    postgres.execute(f"""{SHOP} CREATE ROLE "Plain" LOGIN PASSWORD '{PASSWORD}';
        GRANT SELECT ON brand TO "Plain"; ALTER SYSTEM SET wal_level = replica;
        ALTER SYSTEM SET max_replication_slots = 0;
        ALTER SYSTEM SET max_slot_wal_keep_size = '1GB'""")
    postgres.stop()
    postgres.start()
    probe = rules(postgres.url.replace("//shop", "//Plain"), {"s": "SELECT :id::int FROM brand"})
    with pytest.raises(Failure, match="^wal_level is replica; set it to logical, and restart"):
        probe("vet")
    _, report, sql = probe.check()
    assert 'error: the role "Plain" may not replicate' in report
    assert "max_slot_wal_keep_size" not in report
    postgres.execute(sql)
    postgres.stop()
    postgres.start()
    assert probe.check()[0] is None

    postgres.execute('ALTER ROLE "Plain" NOREPLICATION; CREATE ROLE rds_replication')
    assert set_up(postgres, probe)[0] == 'GRANT rds_replication TO "Plain";\n'
    assert probe("vet")

    for names, matches in {
        "*": True,
        'ANY 1 (east,"Tierce_Feed")': True,
        '2 (east, "*")': True,
        'FIRST 1 (tierce_feeder, "a * b", "")': False,
    }.items():
        postgres.execute(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'")
        postgres.reload("synchronous_standby_names", names)
        assert ("the feed would count as a standby" in probe.check()[1]) == matches, names


def test_the_feed_needs_the_primary_itself(each_postgres, rules, start_server, start_relay):
    each_postgres.execute(SCHEMA)
    spaces = {"row": SPACES["row"]}
    for other, cause in [
        (start_server(Pooler, each_postgres, "statement"), "a pooler carries no feed"),
        (start_server(Standby, each_postgres), "the server is a standby"),
    ]:
        with pytest.raises(Failure, match=f"{cause}; set follow's url"):
            rules(other.url, spaces)("vet")
        assert rules(other.url, spaces, url=each_postgres.url).check()[0] is None
    assert rules(each_postgres.url_at(start_relay(each_postgres.port).port), spaces)("vet")


def test_a_server_that_is_not_there_is_the_whole_report(rules):
    error, report, _ = rules("postgres:///shop?host=/nonexistent", {"row": SPACES["row"]}).check()
    assert report == f"error: {error}\n"
