"""The rules that a feed derives from queries, or is given, and the keys that they name."""

import itertools
import json
import random
import re

import pytest
from databases import Application, Pooler, Standby
from follow_shapes import SCHEMA, SHAPES, SPACES
from rules_probe import ALL_TABLES, table_id
from sql_probe import Failure

EXPECTED = {name: shape[1] for name, shape in SHAPES.items()}
UUID = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"


def summaries(probe, names):
    return {name: probe.summary(name) for name in names}


@pytest.mark.parametrize(
    "without", ["", "nestloop", pytest.param("nestloop hashjoin", marks=pytest.mark.extended)]
)
def test_each_shape_gets_its_rules_whichever_way_it_is_joined(each_postgres, rules, without):
    each_postgres.execute(SCHEMA)
    options = "%20".join(f"-c%20enable_{method}%3Doff" for method in without.split())
    probe = rules(f"{each_postgres.url}?options={options}", SPACES).derive()
    assert summaries(probe, SPACES) == EXPECTED
    assert probe.depth == 2


@pytest.mark.extended
def test_statistics_change_no_rule(each_postgres, rules):
    each_postgres.execute(f"""{SCHEMA}
        INSERT INTO product SELECT n, n % 2, n % 5, n % 999, n, n FROM generate_series(1, 50000) n;
        INSERT INTO review SELECT n, 1, n % 7, n FROM generate_series(1, 20) n;
        INSERT INTO brand SELECT n, n % 3, n FROM generate_series(1, 90000) n;
        INSERT INTO event SELECT n, n % 2, n, n FROM generate_series(1, 90) n;
        CREATE INDEX ON product (sku) WHERE n > 0; ANALYZE""")
    assert summaries(rules(each_postgres.url, SPACES).derive(), SPACES) == EXPECTED


@pytest.mark.parametrize(
    "mode", [pytest.param("transaction", marks=pytest.mark.extended), "statement"]
)
def test_a_pooler_gives_the_same_rules_and_keeps_nothing(each_postgres, rules, start_server, mode):
    each_postgres.execute(SCHEMA)
    pooler = start_server(Pooler, each_postgres, mode)
    names = ["join", "view", "from_partitions", "reversed"]
    spaces = {name: SPACES[name] for name in names} | {
        "unparsed": "SELECT FROM WHERE :id",
        "unplanned": "SELECT 1 / 0 FROM product WHERE id = :id",
        "unsupported": "SELECT count(*) FROM product WHERE id = :id FOR UPDATE",
    }
    direct = rules(each_postgres.url, spaces).derive()
    with Application(pooler).watching():
        probe = rules(pooler.url, spaces).derive()
        assert probe.fingerprint() == probe.first_fingerprint == direct.fingerprint()
    assert summaries(probe, spaces) == summaries(direct, spaces)
    assert summaries(probe, names) == {name: EXPECTED[name] for name in names}
    assert probe.refusals["unplanned"] == "its query fails: division by zero"
    assert len(probe.refusals) == 3


@pytest.mark.extended
def test_a_standby_gives_the_same_rules_and_fingerprint(each_postgres, rules, start_server):
    each_postgres.execute(SCHEMA)
    probe = rules(start_server(Standby, each_postgres).url, SPACES).derive()
    assert summaries(probe, SPACES) == EXPECTED
    assert probe.fingerprint() == rules(each_postgres.url, SPACES).derive().fingerprint()


# ---- No changed value is missed ----

VALUES = range(4)


def answers_view():
    """Each key of each space, with a hash of its rows."""
    selects = []
    for name, space in SPACES.items():
        parts = ["id"] if space["id"] == "int" else [part.split()[0] for part in space["id"]]
        for values in itertools.product(VALUES[:3], repeat=len(parts)):
            query = space["query"]
            for part, value in zip(parts, values, strict=True):
                query = re.sub(rf"(?<!:):{part}\b", f"({value}::int8)", query)
            selects.append(
                f"SELECT '{name} {':'.join(map(str, values))}' AS key,"
                f" (SELECT string_agg(q::text, '' ORDER BY q::text) FROM ({query}\n) q) AS value"
            )
    return f"CREATE VIEW answers AS {' UNION ALL '.join(selects)};"


def random_write(chance, tables):
    def value():
        return chance.choice([*map(str, VALUES), *map(str, VALUES), "NULL"])

    table, columns = chance.choice(tables)
    row = chance.choice(VALUES)
    if chance.random() < 0.2:
        return f"DELETE FROM {table} WHERE id = {row};"
    if chance.random() < 0.5:
        return f"UPDATE {table} SET {chance.choice(columns[1:])} = {value()} WHERE id = {row};"
    values = ", ".join(value() for _ in columns[1:])
    return f"INSERT INTO {table} VALUES ({row}, {values}) ON CONFLICT DO NOTHING;"


def is_covered(key, aims):
    space, id = key.split(" ")
    prefixes = [id[:end] for end in range(len(id)) if id[end] == ":"]
    wanted = {(space, "space", ""), (space, "key", id), *((space, "prefix", p) for p in prefixes)}
    return bool(wanted & aims)


@pytest.mark.parametrize("rounds", [60, pytest.param(2000, marks=pytest.mark.extended)])
def test_each_value_that_a_transaction_changes_is_invalidated(each_postgres, rules, rounds):
    """Look-ups run after the commit, when the rows that they would have joined may be gone."""
    each_postgres.execute(SCHEMA + answers_view())
    tables = json.loads(
        each_postgres.execute("""
        SELECT json_agg(json_build_array(oid::regclass, ARRAY(SELECT quote_ident(attname)
            FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)) ORDER BY oid)
        FROM pg_class c WHERE oid >= 16384 AND relkind IN ('r', 'p') AND NOT relispartition""")
    )
    rows = " UNION ".join(f"SELECT tableoid::int8, to_jsonb(t) FROM ONLY {t} t" for t, _ in tables)
    prepare = f"""SET jit = off; PREPARE look AS SELECT json_object_agg(key, value) FROM answers
        UNION ALL SELECT to_json(array_agg(jsonb_build_array(id,
            (SELECT jsonb_object_agg(key, value) FROM jsonb_each_text(fields)))))
        FROM ({rows.replace("ONLY event", "event")}) r(id, fields)"""
    probe = rules(each_postgres.url, SPACES).derive()
    chance = random.Random(rounds)
    answers, stored, changed_spaces = {}, [], set()
    with each_postgres.session() as execute:
        execute(prepare)
        for count in [200, *(chance.randint(1, 8) for _ in range(rounds))]:
            writes = "".join(random_write(chance, tables) for _ in range(count))
            new_answers, new_stored = map(json.loads, execute(f"{writes} EXECUTE look"))
            changes = [row for row in stored + new_stored if (row in stored) != (row in new_stored)]
            aims = set().union(*(probe.change(*change) for change in changes))
            changed = [key for key in answers if answers[key] != new_answers[key]]
            assert [key for key in changed if not is_covered(key, aims)] == [], writes
            changed_spaces |= {key.split(" ")[0] for key in changed}
            answers, stored = new_answers, new_stored
    assert len(changed_spaces) > len(SPACES) * 0.8


# ---- Types ----

TYPES = f"""
CREATE EXTENSION citext;
DO $$ BEGIN
    CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN -- a build without ICU
    CREATE COLLATION loose (locale = 'C');
    UPDATE pg_collation SET collisdeterministic = false WHERE collname = 'loose';
END $$;
CREATE TYPE mood AS ENUM ('calm', 'wild');
CREATE DOMAIN small AS int;
CREATE DOMAIN smaller AS small;
CREATE TABLE t (id int PRIMARY KEY, txt text, vc varchar(9), ch char(4), num numeric(6, 2),
    uid uuid, day date, at timestamptz, flag bool, real float8, bin bytea, ci citext,
    odd text COLLATE loose, mood mood, dom smaller, twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE TABLE u (LIKE t);
INSERT INTO t (id, txt, vc, ch, num, uid, at, ci) VALUES
    (1, '7', 'ab', 'ab', 7, '{UUID}', '2024-03-01 10:00Z', 'Ann');
{ALL_TABLES}"""

# A comparison, the id, a column's value, and the key. None: it clears. "": no key has that value.
COMPARISONS = [
    ("txt = :k", "text", "A:b %", "A:b %"),
    ("txt = :k", "text", "", ""),
    ("txt = :k", "text", "x" * 1025, ""),
    ("txt = :k", "int", "007", "7"),
    ("txt = :k", "int", "seven", ""),
    ("txt = :k", "uuid", UUID.upper().replace("-", ""), UUID),
    ("txt = :k", "text_ci", "Ann", "ann"),
    ("lower(txt) = :k", "text_ci", "ÄNN", "Änn"),
    ("lower(txt) = :k", "text", "Ann", None),
    ("txt = :k::varchar(2)", "int", "12", None),
    ("txt COLLATE loose = :k", "int", "7", None),
    ("vc = :k", "text", "ab ", "ab "),
    ("ch = :k", "text", "ab  ", "ab"),
    ("ch = :k", "int", "12  ", "12"),
    ("num = :k", "int", "70.00", "70"),
    ("num = :k", "int", "-0.50", ""),
    ("num = :k", "int", "NaN", ""),
    ("num::int = :k", "int", "7.40", None),
    ("uid = :k", "uuid", UUID, UUID),
    ("uid = :k", "text", UUID, UUID),
    ("uid::text = :k", "uuid", UUID, UUID),
    ("day = :k", "date", "2024-03-01", "2024-03-01"),
    ("day = :k", "date", "infinity", ""),
    ("at::date = :k", "date", "2024-03-01 10:00:00+00", None),
    ("flag = :k", "int", "t", "1"),
    ("real = :k", "int", "1e+15", None),
    ("bin = :k", "text", "\\x61", None),
    ("ci = :k", "text_ci", "Ann", "ann"),
    ("odd = :k", "text", "Ann", "Ann"),
    ("odd = :k", "int", "7", None),
    ("mood = :k", "text", "calm", "calm"),
    ("dom = :k", "int", "-3", "-3"),
    ("twice = :k", "int", "2", None),
]


def test_a_column_gives_the_normal_form_of_its_key(each_postgres, rules):
    each_postgres.execute(TYPES)
    spaces = {
        f"s{i}": {"id": [f"k {type}"], "query": f"SELECT count(*) FROM t WHERE {comparison}"}
        for i, (comparison, type, *_) in enumerate(COMPARISONS)
    }
    probe, table = rules(each_postgres.url, spaces).derive(), table_id(each_postgres, "t")
    for name, (comparison, type, value, key) in zip(spaces, COMPARISONS, strict=True):
        column = re.search(r"(?:lower\()?(\w+)", comparison)[1]
        aims = [aim[1:] for aim in probe.change(table, {column: value}) if aim[0] == name]
        wanted = [("space", "")] if key is None else [("key", key)] if key else []
        assert aims == wanted, (comparison, type, probe.summary(name))


def test_a_loose_comparison_gives_a_key_only_where_loads_check_the_spelling(each_postgres, rules):
    each_postgres.execute(TYPES)
    cases = {
        "SELECT ci AS id FROM t WHERE ci = :id": "t key(ci)",
        "SELECT txt AS id FROM t WHERE lower(txt) = :id": "t key(txt)",
        "SELECT txt AS id FROM t WHERE lower(txt) = :id LIMIT 1": "t clear",
        "SELECT lower(txt) AS id FROM t WHERE lower(txt) = :id": "t clear",
        "SELECT :id::text AS id, count(*) FROM t WHERE ci = :id::citext": "t clear",
        "SELECT :id::text AS id, count(*) FROM t WHERE txt = :id COLLATE loose": "t clear",
        "SELECT :id::text AS id, count(*) FROM t WHERE txt = :id::int::text": "t clear",
        "SELECT ci AS id, u.id n FROM t JOIN u USING (ci) WHERE ci = :id": "t key(ci); u clear",
        "SELECT ch AS id, u.id n FROM t JOIN u USING (ch) WHERE ch = :id": "t key(ch); u key(ch)",
    }
    spaces = {f"s{i}": {"id": "text_ci", "query": query} for i, query in enumerate(cases)}
    probe = rules(each_postgres.url, spaces).derive()
    assert dict(zip(cases, map(probe.summary, spaces), strict=True)) == cases


def test_a_look_up_compares_as_the_join_does(each_postgres, rules):
    each_postgres.execute(TYPES)
    found, cleared = [("key", "1")], [("space", "")]
    cases = [
        ("t.vc = u.txt", {"txt": "ab"}, found),
        ("t.ch = u.ch", {"ch": "ab  "}, found),
        ("t.txt = u.id::text", {"id": "7"}, found),
        ("t.vc = u.ch::text", {"ch": "ab  "}, found),
        ("t.uid::text = u.txt", {"txt": UUID}, found),
        ("t.uid::text = u.txt", {"txt": "no uuid"}, []),
        ("t.num = u.dom", {"dom": "7"}, found),
        ("t.dom = u.num", {"num": "7.50"}, []),
        ("t.ci = u.ci", {"ci": "ANN"}, found),
        ("t.at = u.at", {"at": "2024-03-01 19:00:00+09"}, found),
        ("t.at = u.day", {"day": "2024-03-01"}, cleared),
        ("t.txt = u.odd", {"odd": "7"}, cleared),
        ("t.txt = u.txt COLLATE loose", {"txt": "7"}, cleared),
        ("t.num IS NOT DISTINCT FROM u.num", {"num": None}, cleared),
        ("t.num <= u.num", {"num": "8.00"}, cleared),
    ]
    spaces = {
        f"s{i}": f"SELECT u.id FROM t JOIN u ON {case[0]} WHERE t.id = :id"
        for i, case in enumerate(cases)
    }
    probe, table = rules(each_postgres.url, spaces).derive(), table_id(each_postgres, "u")
    for name, (join, row, wanted) in zip(spaces, cases, strict=True):
        assert [aim[1:] for aim in probe.change(table, row) if aim[0] == name] == wanted, join


def test_written_keys_and_unknown_columns(postgres, rules):
    postgres.execute(TYPES)
    three = ["a text", "b int", "c text"]
    cases = [
        (None, "user-{id}", {"id": "7"}, ("key", "user-7")),
        (None, "{ ID }:en:{ch}", {"id": "7", "ch": "a   "}, ("key", "7:en:a")),
        (None, "{id}:{txt}", {"id": "7"}, ("space", "")),
        (None, "home", {}, ("key", "home")),
        ("text_ci", "{txt}:EN", {"txt": "Ann"}, ("key", "ann:en")),
        ("date", "{at}", {"at": "2024-03-01 10:00:00+00"}, ("space", "")),
        ("uuid", "{bin}", {"bin": "\\x00"}, ("space", "")),
        (
            three,
            "{txt}:{id}:{vc}:x",
            {"txt": "a:%", "id": "7", "vc": ":"},
            ("key", "a%3A%25:7:::x"),
        ),
        (three, "{txt}:007", {"txt": "a"}, ("prefix", "a:7")),
        (three, "{txt}:{id}:{vc}", {"txt": "a", "id": "7"}, ("prefix", "a:7")),
        (three, "{txt}:{id}:{vc}", {"txt": "a", "vc": "b"}, ("prefix", "a")),
        (three, "{txt}:{id}:{vc}", {"id": "7", "vc": "b"}, ("space", "")),
        (three, "{txt}:{id}:{vc}", {"id": "7", "vc": None}, None),
        (three, "{txt}:{id}:{txt}", {"id": "7", "txt": "x" * 600}, None),
    ]
    spaces = {
        f"s{i}": {"changes": {"t": {"key": key}}} | ({"id": id} if id else {})
        for i, (id, key, *_) in enumerate(cases)
    }
    probe, table = rules(postgres.url, spaces).derive(), table_id(postgres, "t")
    for name, (_, key, row, wanted) in zip(spaces, cases, strict=True):
        aims = [aim[1:] for aim in probe.change(table, row) if aim[0] == name]
        assert aims == ([wanted] if wanted else []), key


def test_written_rules_replace_derived_ones(postgres, rules):
    postgres.execute(SCHEMA + "INSERT INTO product VALUES (1, 5, 6, 9), (2, NULL, 6, 9)")
    by_brand = "SELECT tenant FROM product WHERE brand_id = ANY(ARRAY[:ID::int]) -- :not_this"
    spaces = {
        "chain": SPACES["chain"] | {"changes": {"public.maker": "ignore", "Brand": "clear"}},
        "partly": SPACES["partitions"] | {"changes": {"event_b": "ignore"}},
        "whole": {"id": "int", "changes": {"event": {"key": "{n}"}, "note": "clear"}},
        "pages": {"id": ["tenant int", "sku int"], "changes": {"brand": {"lookup": by_brand}}},
    }
    probe = rules(postgres.url, spaces).derive()
    assert summaries(probe, spaces) == {
        "chain": "brand clear; product key(id)",
        "partly": "event_a key(id)",
        "whole": "event_a key(n); event_c key(n); note clear; old_note clear",
        "pages": "brand lookup(id)",
    }
    aims = probe.change(table_id(postgres, "brand"), {"id": "9"})
    assert aims == {("chain", "space", ""), ("pages", "prefix", "5")}


# ---- Refusals ----

HIDDEN = """
CREATE EXTENSION file_fdw;
CREATE EXTENSION pg_trgm;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE far (id int) SERVER files OPTIONS (filename '/dev/null');
CREATE MATERIALIZED VIEW frozen AS SELECT * FROM brand;
CREATE UNLOGGED TABLE fleeting (id int);
CREATE FUNCTION rate(int) RETURNS int STABLE LANGUAGE plpgsql
    AS 'BEGIN RETURN (SELECT n FROM maker WHERE id = $1); END';
CREATE FUNCTION wrapped(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT rate($1) + 1';
CREATE FUNCTION pure(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
CREATE FUNCTION decoded(int8) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN ASSERT $1 IS NOT NULL; RETURN $1 - 7; END';
CREATE FUNCTION folded() RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT max(n) FROM maker';
CREATE FUNCTION step(int, int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN rate($2); END';
CREATE OPERATOR <<< (FUNCTION = step, LEFTARG = int, RIGHTARG = int);
CREATE AGGREGATE rated(int) (SFUNC = step, STYPE = int);
CREATE VIEW limited AS SELECT * FROM brand LIMIT rate(1);
CREATE VIEW wide AS SELECT id, rate(n) FROM brand;
"""


def test_what_is_out_of_sight_is_refused_unless_it_is_declared(each_postgres, rules):
    each_postgres.execute(SCHEMA + HIDDEN)
    rated = "SELECT rate(n) FROM brand WHERE id = :id"
    frozen = "SELECT * FROM frozen JOIN brand USING (id) WHERE id = :id"
    cases = [
        ("SELECT * FROM far WHERE id = :id", {}, "far is a foreign table.*far: ignore"),
        ("SELECT * FROM fleeting WHERE id = :id", {}, "fleeting is an unlogged table"),
        ("SELECT relname FROM pg_class WHERE oid = :id", {}, "pg_class is a system table"),
        ("SELECT relname FROM pg_class WHERE oid = :id", {"pg_class": "ignore"}, "^$"),
        (frozen, {}, "frozen is a materialized view"),
        (frozen, {"frozen": "clear"}, "frozen is a materialized view"),
        (frozen, {"frozen": "ignore"}, r"^brand key\(id\)$"),
        (rated, {}, r"calls rate\(\).*under changes"),
        (rated, {"review": "ignore"}, r"calls rate\(\)"),
        (rated, {"maker": "clear"}, r"^brand key\(id\); maker clear$"),
        (rated, {"rate()": "ignore"}, r"^brand key\(id\)$"),
        ("SELECT wrapped(n) FROM brand WHERE id = :id", {}, r"calls rate\(\)"),
        ("SELECT n <<< 1 FROM brand WHERE id = :id", {}, r"calls step\(\)"),
        ("SELECT rated(n) FROM brand WHERE id = :id", {}, r"calls step\(\)"),
        ("SELECT * FROM limited WHERE id = :id", {}, r"calls rate\(\)"),
        ("SELECT * FROM (VALUES (1), (rate(2))) v(id) WHERE id = :id", {}, r"calls rate\(\)"),
        ("SELECT table_to_xml('maker', true, true, ''), :id::int", {}, "calls table_to_xml"),
        ("SELECT id FROM wide WHERE id = :id", {}, r"^brand key\(id\)$"),
        ("SELECT pure(n % 2), now() FROM brand WHERE id = :id", {}, r"^brand key\(id\)$"),
        ("SELECT n FROM brand WHERE id = decoded(:id)", {}, "^brand clear$"),
        ("SELECT folded() FROM brand WHERE id = :id", {}, r"^brand key\(id\); maker clear$"),
        ("SELECT * FROM nowhere WHERE id = :id", {}, 'fails: relation "nowhere" does not exist'),
        (None, {"nowhere": "clear"}, "there is no table nowhere"),
        (None, {"a.b.c.d": "clear"}, "changes: a.b.c.d: improper"),
        (None, {"catalog": "clear"}, "catalog is a view"),
        (None, {"brand": {"key": "{nothing}"}}, 'brand has no column "nothing"'),
        (None, {"brand": {"lookup": "SELECT 1, :id"}}, "selects 2 columns, but the id has 1 part"),
        (None, {"brand": {"lookup": "SELECT x WHERE :id"}}, 'its lookup fails: column "x"'),
    ]
    spaces = {
        f"s{i}": {"id": "int", "query": query, "changes": changes}
        for i, (query, changes, _) in enumerate(cases)
    }
    probe = rules(each_postgres.url, spaces).derive()
    for name, (query, _, wanted) in zip(spaces, cases, strict=True):
        assert re.search(wanted, probe.summary(name)), query
    assert not probe.refusals.keys() & {rule["space"] for rule in probe.rules}


def test_rules_are_those_of_the_loads_role_and_search_path(each_postgres, rules):
    each_postgres.execute(f"""{SCHEMA}
        CREATE SCHEMA east; CREATE TABLE east.maker (LIKE maker);
        GRANT SELECT ON catalog, east.maker, review, note, event, brand TO pg_monitor;
        GRANT USAGE ON SCHEMA east TO pg_monitor;
        ALTER TABLE review ENABLE ROW LEVEL SECURITY; ALTER TABLE note ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON review USING (tenant = 1);
        CREATE POLICY known ON note USING (n IN (SELECT n FROM maker));
        GRANT SELECT ON maker TO pg_monitor""")
    spaces = {
        "path": "SELECT * FROM maker WHERE id = :id",
        "view": SHAPES["view"][0],
        "denied": SHAPES["row"][0],
        "own": "SELECT b.n FROM review r JOIN brand b ON b.id = r.n WHERE r.id = :id",
        "known": "SELECT b.n FROM ONLY note o JOIN brand b ON b.id = o.n WHERE o.id = :id",
    }
    url = f"{each_postgres.url}?options=-c%20role%3Dpg_monitor%20-c%20search_path%3Deast,public"
    probe = rules(url, spaces).derive()
    assert summaries(probe, spaces) == {
        "path": "maker key(id)",
        "view": "brand clear; product key(sku)",
        "denied": "its query fails: permission denied for table product",
        "own": "brand lookup(id); review key(id)",
        "known": "brand clear; note key(id); public.maker clear",
    }
    assert probe.change(table_id(each_postgres, "east.maker"), {"id": "1"}) == {
        ("path", "key", "1")
    }


def test_a_lock_that_outlasts_the_limit_is_no_refusal(postgres, rules):
    postgres.execute(SCHEMA)
    probe = rules(f"{postgres.url}?options=-c%20lock_timeout%3D20", {"row": SPACES["row"]})
    with postgres.holding("LOCK product"), pytest.raises(Failure, match="space row: .*lock time"):
        probe.derive()
    assert probe.derive().summary("row") == "product key(id)"


# ---- Options ----

NOWHERE = "postgres:///shop?host=/nonexistent"


@pytest.mark.parametrize(
    ("space", "error"),
    [
        ({"id": "int"}, "it has no query to derive rules from, so it needs changes"),
        ("SELECT 1", "query: it must use :id"),
        ({"changes": {"t": "drop"}}, "changes: t: it takes key, lookup, clear or ignore"),
        ({"changes": {"": "clear"}}, "changes: each needs a table"),
        ({"changes": {"t": {"key": ""}}}, "changes: t: key: it is empty"),
        ({"changes": {"t": {"key": "{id"}}}, "must hold a column's name"),
        ({"changes": {"t": {"key": "id}"}}}, "must hold a column's name"),
        ({"changes": {"t": {"key": "".join(f"{{c{i}}}" for i in range(17))}}}, "more than 16"),
        ({"id": "int", "changes": {"t": {"key": "user-{id}"}}}, 'int, so it cannot hold "user-"'),
        ({"id": "int", "changes": {"t": {"key": "id"}}}, 'cannot hold "id"'),
        ({"id": ["a int", "b int"], "changes": {"t": {"key": "{a}:{b}:{c}"}}}, 'cannot hold ":"'),
        ({"id": ["a int", "b int"], "changes": {"t": {"key": "{a}:"}}}, "leaves the part b empty"),
        ({"id": [], "changes": {"t": {"key": "{a}"}}}, "holds one value, so write clear"),
        ({"changes": {"t": {"lookup": "SELECT $1"}}}, r'lookup: unknown parameter "\$1"'),
        ({"changes": {"t": {"lookup": "SELECT :a; SELECT 2"}}}, "a second statement"),
    ],
)
def test_a_mistake_in_a_space_names_it(rules, space, error):
    with pytest.raises(Failure, match=f"^space page: .*{error}"):
        rules(NOWHERE, {"page": space})


@pytest.mark.parametrize(
    ("url", "options", "error"),
    [
        ("sqlite:shop.db", {}, "^only PostgreSQL, MySQL and MariaDB can be"),
        (NOWHERE, {"url": "sqlite:shop.db"}, "^url: .* is another kind of database"),
        (NOWHERE, {"url": "nonsense"}, "^url: "),
        (NOWHERE, {"origin": ""}, "^origin: "),
        (NOWHERE, {"publication": "p" * 64}, "^publication: "),
    ],
)
def test_a_mistake_in_the_options_names_its_cause(rules, url, options, error):
    with pytest.raises(Failure, match=error):
        rules(url, {"row": SPACES["row"]}, **options)


def test_the_hash_covers_what_the_rules_depend_on_and_no_order(rules):
    def hash_of(spaces, url=NOWHERE, /, **options):
        return rules(url, spaces, **options).hash

    page = {"changes": {"a": "clear", "b": {"key": "{id}"}}}
    spaces = {"row": SPACES["row"], "page": page}
    turned = {"page": {"changes": dict(reversed(page["changes"].items()))}, "row": SPACES["row"]}
    assert hash_of(spaces) == hash_of(turned, f"{NOWHERE}/2", url=NOWHERE, publication="tierce")
    others = [
        spaces,
        spaces | {"row": SPACES["list"]},
        spaces | {"row": SPACES["row"] | {"id": "uuid"}},
        spaces | {"page": page | {"id": "int"}},
        spaces | {"page": {"changes": {"a": "ignore", "b": {"key": "{id}"}}}},
        spaces | {"page": {"changes": {"a": "clear", "b": {"key": "{n}"}}}},
        {"row": SPACES["row"], "pages": page},
    ]
    assert len({*map(hash_of, others), hash_of(spaces, publication="other")}) == len(others) + 1
