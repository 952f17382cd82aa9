"""The rules that are derived on MySQL and MariaDB, and what tierce check says of a server."""

import json
import re

import pytest
from databases import PASSWORD
from servers import tierce

SCHEMA = """
CREATE TABLE brand (id int PRIMARY KEY, name varchar(9), code varchar(9) CHARSET latin1);
CREATE TABLE product (id int PRIMARY KEY, sku varchar(9) UNIQUE, brand_id int, tag varchar(9),
                      KEY (brand_id));
CREATE TABLE item (order_id int, product_id int, qty int, PRIMARY KEY (order_id, product_id));
CREATE TABLE setting (factor int) ENGINE = MyISAM; INSERT setting VALUES (1);
CREATE TABLE merged (factor int) ENGINE = MRG_MyISAM UNION = (setting);
CREATE VIEW branded (n, name) AS
    SELECT p.id, b.name FROM product p LEFT JOIN brand b ON b.id = p.brand_id;
CREATE VIEW totals AS SELECT order_id, sum(qty) AS qty FROM item GROUP BY order_id;
CREATE VIEW first_few AS SELECT id FROM product ORDER BY id LIMIT 3;
CREATE FUNCTION twice(n int) RETURNS int DETERMINISTIC RETURN 2 * n;
CREATE VIEW doubled AS SELECT id, twice(id) AS twice FROM product;
"""

P, B = "SELECT p.id FROM product p", "brand b ON b.id = p.brand_id"
JOINED = "brand lookup; product key"
SHAPES = {
    f"{P} WHERE id = :id": "product key",
    f"{P} FORCE INDEX (PRIMARY) WHERE ((:id = `p`.`ID`) AND sku BETWEEN 'a' AND 'b')": (
        "product key"
    ),
    f"{P} WHERE brand_id IN (:id) ORDER BY sku LIMIT 5": "product key",
    f"{P} WHERE id = :id AND sku = 'a' OR 1": "product clear",
    f"{P} WHERE id = :id AND 1 || 1": "product clear",
    f"{P} WHERE NOT id = :id": "product clear",
    f"{P} WHERE id <= :id": "product clear",
    f"{P} WHERE id = :id + 1": "product clear",
    f"{P} WHERE 1 BETWEEN 0 AND id = :id": "product clear",
    f"{P} WHERE sku = :id": "product clear",
    f"{P} JOIN {B} WHERE p.id = :id": JOINED,
    f"{P} LEFT OUTER JOIN {B} AND left(name, 1) = 'a' WHERE p.id = :id": JOINED,
    f"{P}, shop.brand WHERE brand.id = brand_id AND p.id = :id": JOINED,
    f"{P} JOIN {B} WHERE b.id = :id": "brand key; product key",
    f"{P} JOIN brand USING (id) WHERE id = :id": "brand key; product key",
    f"{P} LEFT JOIN {B} AND b.id = :id": "brand key; product clear",
    f"{P} LEFT JOIN {B} AND p.id = :id": "brand clear; product clear",
    f"{P} RIGHT JOIN {B} AND p.id = :id": "brand clear; product key",
    f"{P} JOIN brand b ON b.code = p.tag WHERE p.id = :id": "brand clear; product key",
    f"{P} JOIN brand b ON b.name = p.tag WHERE p.id = :id": JOINED,
    f"{P} LEFT JOIN (item i JOIN brand b ON b.id = qty) ON product_id = p.id WHERE p.id = :id": (
        "brand lookup; item key; product key"
    ),
    f"{P}, setting WHERE id = :id": "product key; setting clear",
    f"{P} WHERE id = :id AND EXISTS (SELECT 1 FROM brand WHERE id = brand_id)": JOINED,
    f"{P} WHERE EXISTS (SELECT 1 FROM brand WHERE p.id = :id)": "brand clear; product clear",
    f"{P} WHERE id IN (SELECT product_id FROM item WHERE order_id = :id)": (
        "item key; product lookup"
    ),
    f"{P} WHERE id NOT IN (SELECT product_id FROM item WHERE order_id = :id)": (
        "item key; product clear"
    ),
    f"{P} WHERE id = :id ORDER BY (SELECT max(id) FROM brand)": "brand clear; product key",
    f"{P} WHERE id = :id UNION ALL (SELECT id FROM brand WHERE id = :id)": "brand key; product key",
    f"{P} WHERE id = :id UNION {P}": "product clear",
    "WITH brand AS (SELECT id FROM product WHERE id = :id) SELECT id FROM brand": "product key",
    "WITH brand AS (SELECT id FROM brand LIMIT 1) SELECT id FROM brand WHERE id = :id": (
        "brand clear"
    ),
    "SELECT name FROM branded WHERE n = :id": JOINED,
    "SELECT qty FROM totals WHERE order_id = :id": "item key",
    "SELECT order_id FROM totals WHERE qty = :id": "item clear",
    "SELECT id FROM first_few WHERE id = :id": "product clear",
    "SELECT n FROM (SELECT id, rank() OVER (ORDER BY id) AS n FROM brand) r WHERE id = :id": (
        "brand clear"
    ),
    "SELECT id FROM (SELECT brand_id AS id FROM product) d WHERE id = :id": "product key",
    "SELECT twice(id) FROM product WHERE id = :id": "error: its query calls twice()",
    "SELECT twice FROM doubled WHERE id = :id": "error: its query calls twice()",
    f"{P} /*! , brand */ WHERE p.id = :id": "error: the tables of its query cannot be told",
    f"{P} USE INDEX FOR JOIN (PRIMARY), brand WHERE p.id = :id": "error: the tables of its query",
    f"{P}, merged WHERE id = :id": "error: its query reads merged, whose rows can change outside",
    "SELECT count(*) FROM information_schema.TABLES WHERE version = :id": (
        "error: its query reads information_schema"
    ),
}
# Another spelling's row is dropped from the value, but it may first push the right one out.
TEXT_SHAPES = {
    "SELECT tag AS id FROM product WHERE tag = :id": "product key",
    "SELECT sku AS id FROM product WHERE sku = :id LIMIT 1": "product key",
    "SELECT tag AS id FROM product WHERE tag = :id LIMIT 1": "product clear",
    "SELECT DISTINCT tag AS id FROM product WHERE tag = :id": "product clear",
    "SELECT sku AS id FROM product WHERE tag = :id": "product clear",
}
ACTIONS = {"invalidates": "key", "looks": "lookup", "clears": "clear"}


@pytest.fixture
def check(tmp_path):
    def run(url, spaces):
        config = {"origins": {"main": {"url": url, "follow": True}}, "spaces": spaces}
        (tmp_path / "tierce.yaml").write_text(json.dumps(config))
        done = tierce("check", "-c", tmp_path / "tierce.yaml")
        return done.stdout + done.stderr

    return run


def summary(report, name):
    lines = re.findall(rf"^( *)space {name}:\n((?:\1  .*\n)*)", report, re.MULTILINE)[-1][1]
    rules = re.findall(r"a change to (\w+) (\w+)", lines)
    errors = re.findall(r"error: .*", lines)
    return errors[0] if errors else "; ".join(sorted({f"{t} {ACTIONS[a]}" for t, a in rules}))


def test_each_shape_gets_its_rules(logging, check):
    logging.execute(SCHEMA)
    cases = [("int", *case) for case in SHAPES.items()] + [
        ("text", *case) for case in TEXT_SHAPES.items()
    ]
    spaces = {
        f"s{n}": {"id": kind, "query": query, "result": "rows"}
        for n, (kind, query, _) in enumerate(cases)
    }
    report = check(logging.url, spaces)
    found = [
        (query, summary(report, f"s{n}"), wanted) for n, (_, query, wanted) in enumerate(cases)
    ]
    wrong = [
        case
        for case in found
        if case[1] != case[2] and not ("error" in case[2] and case[2] in case[1])
    ]
    assert wrong == []


def test_changes_speak_for_what_is_out_of_sight(logging, check):
    logging.execute(SCHEMA)
    query = (
        "SELECT twice(p.id) AS n FROM product p, merged, item WHERE p.id = :id AND item.qty = p.id"
    )
    changes = {"twice()": "ignore", "merged": "ignore", "setting": "clear"}
    spaces = {
        "good": {"id": "int", "query": query, "changes": changes},
        "typo": {"id": "int", "query": query, "changes": changes | {"prodcut": "ignore"}},
        "slow": {"id": "int", "query": f"{P}, item WHERE product_id = p.id AND qty = :id"},
    }
    report = check(logging.url, spaces)
    assert summary(report, "good") == "item key; product key; setting clear"
    assert "there is no table prodcut" in summary(report, "typo")
    assert "a look-up reads all of item; add an index on `product_id`" in report


def test_the_grants_that_check_prints_are_all_that_a_reader_needs(logging, check):
    logging.execute(f"""{SCHEMA}
        CREATE TABLE maker (id int PRIMARY KEY);
        ALTER TABLE brand ADD FOREIGN KEY (id) REFERENCES maker (id) ON DELETE CASCADE;
        DROP USER IF EXISTS reader@'127.0.0.1';
        CREATE USER reader@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';
        GRANT SELECT ON branded TO reader@'127.0.0.1';
        GRANT SELECT (id) ON product TO reader@'127.0.0.1';
        GRANT REPLICATION CLIENT ON *.* TO reader@'127.0.0.1'""")
    url = logging.url.replace("//shop", "//reader")
    spaces = {"name": {"id": "int", "query": "SELECT name FROM branded WHERE n = :id"}}
    granted = []
    while grants := set(re.findall(r"run: (GRANT .*?'127.0.0.1')", report := check(url, spaces))):
        assert not grants & set(granted), report
        logging.execute(";".join(grants))
        granted += grants
    assert summary(report, "name") == JOINED
    assert len(granted) == 5 and "error" not in report
    assert ("a delete from maker clears the space" in report) == (logging.kind == "mariadb")


def test_a_server_without_a_binlog_is_told_how_to_get_one(mysql_family, check):
    mysql_family.execute("CREATE TABLE product (id int)")
    report = check(mysql_family.url, {"row": {"id": "int", "query": f"{P} WHERE id = :id"}})
    assert "add log_bin and binlog_format = ROW" in report
