"""The fingerprint of the catalog changes with all that the rules depend on, and nothing else."""

import pytest
from follow_shapes import SCHEMA, SPACES

MORE = """
DROP PUBLICATION tierce;
CREATE SCHEMA first;
CREATE TYPE mood AS ENUM ('calm');
CREATE TYPE size AS (width int);
CREATE TABLE pet (id int PRIMARY KEY, n int NOT NULL UNIQUE, moods mood[], size size);
CREATE TABLE other (id int PRIMARY KEY);
CREATE MATERIALIZED VIEW frozen AS SELECT * FROM other;
ALTER TABLE brand ENABLE ROW LEVEL SECURITY;
CREATE POLICY some_rows ON brand USING (n > 0);
CREATE FUNCTION vat() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 20';
CREATE FUNCTION taxed(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT $1 * vat()';
CREATE PUBLICATION tierce FOR TABLE product, brand, event, note, pet;
INSERT INTO product SELECT generate_series(1, 300); DELETE FROM product WHERE id > 9;
"""
WATCHED = {
    "view": SPACES["view"],
    "events": SPACES["partitions"],
    "pet": "SELECT *, taxed(n) FROM pet WHERE id = :id",
    "notes": {"changes": {"note": {"key": "{id}"}, "frozen": "ignore"}},
}

# Most are undone at once.
ALTERATIONS = {
    "ALTER TABLE product RENAME n TO m; ALTER TABLE product RENAME m TO n": "view",
    "ALTER TABLE pet ALTER n TYPE int USING n + 1": "pet",
    "ALTER TABLE pet ADD x int; ALTER TABLE pet DROP x": "pet",
    "ALTER TABLE pet RENAME TO cat; ALTER TABLE cat RENAME TO pet": "pet",
    "ALTER TABLE pet REPLICA IDENTITY USING INDEX pet_pkey": "pet",
    "ALTER TABLE pet REPLICA IDENTITY USING INDEX pet_n_key": "pet",
    "ALTER TABLE brand DROP CONSTRAINT brand_pkey": "view",
    "CREATE OR REPLACE VIEW catalog AS SELECT p.id, sku, p.n, b.n brand FROM product p, brand b": (
        "view"
    ),
    "ALTER POLICY some_rows ON brand USING (n > 0)": "view",
    "CREATE POLICY more_rows ON brand USING (true)": "view",
    "ALTER TABLE pet ENABLE ROW LEVEL SECURITY; ALTER TABLE pet DISABLE ROW LEVEL SECURITY": "pet",
    "ALTER TABLE event_b DETACH PARTITION event_c;"
    " ALTER TABLE event_b ATTACH PARTITION event_c DEFAULT": "events",
    "CREATE TABLE event_d PARTITION OF event DEFAULT": "events",
    "DROP TABLE event_d": "events",
    "ALTER TABLE event RENAME n TO m": "events",
    "CREATE TABLE older_note () INHERITS (old_note)": "notes",
    "ALTER PUBLICATION tierce DROP TABLE event; ALTER PUBLICATION tierce ADD TABLE event": "events",
    "ALTER PUBLICATION tierce SET (publish = 'insert');"
    " ALTER PUBLICATION tierce SET (publish = 'insert, update, delete, truncate')": " ".join(
        WATCHED
    ),
    "CREATE OR REPLACE FUNCTION vat() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 21'": "pet",
    "ALTER TYPE mood RENAME VALUE 'calm' TO 'still'": "pet",
    "ALTER TYPE size RENAME ATTRIBUTE width TO height": "pet",
    "CREATE TABLE first.pet (LIKE pet)": "pet",
}
HARMLESS = [
    "VACUUM ANALYZE",
    "VACUUM FREEZE",
    "VACUUM FULL pg_class; VACUUM FULL pg_attribute",
    "UPDATE product SET n = 1",
    "CREATE INDEX ON product (brand_id)",
    "ALTER TABLE other ADD n int; TRUNCATE other",
    "CREATE TABLE third (id int); DROP TABLE review CASCADE",
    "CREATE SCHEMA apart; CREATE TABLE apart.product (id int); CREATE TEMP TABLE pet (id int)",
    "ALTER PUBLICATION tierce ADD TABLE other; CREATE PUBLICATION theirs FOR TABLE product",
    "CREATE FUNCTION unrelated() RETURNS int LANGUAGE sql AS 'SELECT 1'",
    "REFRESH MATERIALIZED VIEW frozen",
]


@pytest.fixture
def watched(each_postgres, rules):
    each_postgres.execute(SCHEMA + MORE)
    url = f"{each_postgres.url}?options=-c%20search_path%3Dfirst,public"
    return rules(url, WATCHED).derive()


def test_each_alteration_shows_and_only_in_its_spaces(each_postgres, watched):
    assert watched.refusals == {}
    for sql, spaces in ALTERATIONS.items():
        assert watched.fingerprint() == watched.first_fingerprint
        each_postgres.execute(sql)
        assert watched.fingerprint() != watched.first_fingerprint, sql
        before = watched.fingerprints
        after = watched.derive().fingerprints
        assert {name for name in before if before[name] != after[name]} == set(spaces.split()), sql


def test_upkeep_and_other_tables_leave_it_alone(each_postgres, watched, rules):
    for sql in HARMLESS:
        each_postgres.execute(sql)
        assert watched.fingerprint() == watched.first_fingerprint, sql
    before = watched.first_fingerprint, watched.fingerprints
    watched.derive()
    assert (watched.first_fingerprint, watched.fingerprints) == before


def test_it_waits_for_no_table(each_postgres, watched):
    with each_postgres.holding("LOCK product, brand, catalog, event, note, pet"):
        assert watched.fingerprint() == watched.first_fingerprint


CURES = [
    ("SELECT * FROM later WHERE id = :id", "CREATE TABLE later (id int)"),
    (
        "SELECT * FROM Far.later WHERE id = :id",
        "CREATE SCHEMA far; CREATE TABLE far.later (id int)",
    ),
    ("SELECT later FROM brand WHERE id = :id", "ALTER TABLE brand ADD later int"),
    (
        "SELECT soon(id) FROM brand WHERE id = :id",
        "CREATE FUNCTION soon(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN END'",
    ),
    ("SELECT soon(id) FROM brand WHERE id = :id", "ALTER FUNCTION soon IMMUTABLE"),
    ("SELECT 'a'::mood FROM brand WHERE id = :id", "CREATE TYPE mood AS ENUM ('a')"),
    ({"changes": {'"Later"': "clear"}}, 'CREATE TABLE "Later" ()'),
    ({"changes": {"brand": {"key": "{x}"}}}, "ALTER TABLE brand ADD x int"),
    ({"changes": {"brand": {"lookup": "SELECT y FROM maker"}}}, "ALTER TABLE maker ADD y int"),
    ("SELECT * FROM fleeting WHERE id = :id", "ALTER TABLE fleeting SET LOGGED"),
    ("SELECT * FROM secret WHERE id = :id", "GRANT SELECT ON secret TO PUBLIC"),
]


def test_the_cure_of_a_refusal_shows(each_postgres, rules):
    each_postgres.execute(f"""{SCHEMA} CREATE TABLE secret (id int);
        CREATE UNLOGGED TABLE fleeting (id int); GRANT SELECT ON brand, maker, fleeting TO PUBLIC;
        ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC;
        ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO PUBLIC""")
    for space, cure in CURES:
        probe = rules(f"{each_postgres.url}?options=-c%20role%3Dpg_monitor", {"s": space}).derive()
        refusal = probe.refusals["s"]
        each_postgres.execute(cure)
        assert probe.fingerprint() != probe.first_fingerprint, cure
        assert probe.derive().refusals.get("s") != refusal
