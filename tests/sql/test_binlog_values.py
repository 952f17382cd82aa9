"""Keys are read rightly from the binlog: of each type that can be one, and behind every type."""

POINT = "ST_GeomFromText('POINT(1 2)')"
FILLERS = [
    *(
        (f"{size}int{sign}", "99")
        for size in ("tiny", "small", "medium", "", "big")
        for sign in ("", " unsigned")
    ),
    *((f"decimal({digits})", "0.5") for digits in ("1,1", "9,0", "10,2", "28,19", "65,30")),
    *((f"bit({bits})", "1") for bits in (1, 8, 13, 64)),
    *((f"time({digits})", "'-10:11:12.345678'") for digits in range(7)),
    *(
        (f"{name}({digits})", "'2020-01-02 03:04:05.678901'")
        for name in ("datetime", "timestamp")
        for digits in range(7)
    ),
    *(
        (f"{size}{name}", "repeat('é', 99)")
        for size in ("tiny", "", "medium", "long")
        for name in ("text", "blob")
    ),
    *(
        (f"{name}({size})", "'é'")
        for name in ("char", "varchar", "binary", "varbinary")
        for size in (2, 63, 64, 255)
    ),
    *((f"varchar(99) CHARSET {name}", "'a'") for name in ("latin1", "utf16", "utf32", "gbk")),
    *(
        (f"set({', '.join(repr(f'm{n}') for n in range(size))})", "'m1'")
        for size in (2, 9, 17, 25, 64)
    ),
    *((f"enum({', '.join(repr(f'm{n}') for n in range(size))})", "'m1'") for size in (2, 300)),
    ("float", "1.5"),
    ("double", "1.5"),
    ("year", "2020"),
    ("date", "'2020-01-02'"),
    ("char(0)", "''"),
    ("varbinary(256)", "repeat('x', 256)"),
    ("json", "'{\"a\": [1, 2]}'"),
    ("geometry", POINT),
    ("point", POINT),
    ("int AS (1 + 1) VIRTUAL", "DEFAULT"),
    ("int AS (1 + 1) STORED", "DEFAULT"),
    ("int INVISIBLE", "1"),
]
OWN_FILLERS = {
    "mariadb": [
        ("uuid", "uuid()"),
        ("inet4", "'1.2.3.0'"),
        ("inet6", "'1::'"),
        *(
            (f"{name} COMPRESSED", "repeat('x', 200)")
            for name in ("varbinary(254)", "varbinary(255)", "text")
        ),
        ("blob UNIQUE", "uuid()"),  # with a hidden column for its hash
    ],
    "mysql": [("vector(3)", "string_to_vector('[1, 2, 3]')")],
}

UUID = "0a1b2c3d-4e5f-1a7b-8c9d-0e1f2a3b0000"
UUID_BYTES = f"X'{UUID.replace('-', '')}'"
# A column's type, the id's, a value in SQL, and its id.
KEYS = [
    *(
        (f"{size}int{sign}", "int", number, number)
        for size, bits in (("tiny", 8), ("small", 16), ("medium", 24), ("", 32), ("big", 64))
        for sign, number in (("", -(2 ** (bits - 1))), (" unsigned", 2**bits - 1))
    ),
    ("bigint", "int", 2**53 + 1, 2**53 + 1),
    ("int(5) unsigned zerofill", "int", 42, 42),
    ("decimal(30,0)", "int", -(10**18) - 7, -(10**18) - 7),
    ("decimal(21,11)", "int", 1234567890, 1234567890),
    ("date", "date", "'1999-12-31'", "1999-12-31"),
    ("binary(16)", "uuid", UUID_BYTES, UUID),
    ("char(36)", "uuid", repr(UUID.upper()), UUID),
    ("varbinary(40)", "text", "'bytes é'", "bytes é"),
    ("enum('a', 'it''s é')", "text", "'it''s é'", "it's é"),
    ("char(100)", "text", "'pad 😀  '", "pad 😀"),
    ("varchar(40)", "text_ci", "'Mixed'", "mixed"),
    *((f"{name}(9) CHARSET latin1", "text", "'€é'", "€é") for name in ("char", "varchar")),
    *(
        (f"char(9) CHARSET {name}", "text", "'a漢'", "a漢")
        for name in ("utf8mb3", "ucs2", "utf16", "utf32", "gbk", "sjis")
    ),
    ("varchar(9) CHARSET koi8r", "text", "'да'", "да"),
]


def count_of(part, column):
    query = f"SELECT count(*) FROM wide w JOIN twin t USING ({column}) WHERE w.{column} = :id"
    return {"id": [f"id {part}"], "query": query, "result": "value"}


def test_each_kind_of_key_is_read_behind_a_column_of_every_type(logging, fleet):
    keys = KEYS + [("uuid", "uuid", repr(UUID), UUID)] * (logging.kind == "mariadb")
    fillers = FILLERS + OWN_FILLERS[logging.kind]
    columns = [f"f{n} {kind}" for n, (kind, _) in enumerate(fillers)]
    own = ", ".join(f"k{n} {key[0]}" for n, key in enumerate(keys))
    values = ", ".join(str(key[2]) for key in keys)
    names = ", ".join(
        [*(f"f{n}" for n in range(len(fillers))), *(f"k{n}" for n in range(len(keys)))]
    )
    application = fleet.session(logging)
    application(f"""
        SET innodb_strict_mode = 0, sql_mode = '';
        CREATE TABLE wide ({", ".join(columns)}, {own});
        CREATE TABLE twin (n int, {own}); INSERT twin VALUES (1, {values});
        CREATE TABLE joined (n int, {own})""")
    spaces = {f"k{n}": count_of(key[1], f"k{n}") for n, key in enumerate(keys)}
    # These are found by a look-up that takes the value.
    for n in range(len(keys)):
        query = f"SELECT count(*) FROM twin JOIN joined USING (k{n}) WHERE twin.n = :id"
        spaces[f"j{n}"] = {"id": "int", "query": query, "result": "value"}
    fleet.start(1, logging.url, spaces)

    def expect(count):
        fleet.sync()
        for n, key in enumerate(keys):
            assert fleet.nodes[0].ask("GET", f"k{n}:{key[3]}") == b"%d" % count, key
            assert fleet.nodes[0].ask("GET", f"j{n}:1") == b"%d" % count, key

    expect(0)
    for count, is_null in enumerate([lambda n: False, lambda n: n % 2, lambda n: not n % 2], 1):
        row = ", ".join("DEFAULT" if is_null(n) else value for n, (_, value) in enumerate(fillers))
        application(
            f"INSERT wide ({names}) VALUES ({row}, {values}); INSERT joined VALUES (1, {values})"
        )
        expect(count)
    nulls = ", ".join(f"k{n} = NULL" for n in range(len(keys)))
    application(f"UPDATE wide SET {nulls} LIMIT 1; UPDATE joined SET {nulls} LIMIT 1")
    expect(2)
    application("DELETE FROM wide; DELETE FROM joined")
    expect(0)
    assert set(fleet.clears()) == {"start"}


def test_a_written_lookup_gets_each_value_in_its_own_type(logging, fleet):
    application = fleet.session(logging)
    application(f"""
        CREATE TABLE brand (id binary(16), name text); INSERT brand VALUES ({UUID_BYTES}, 'a');
        CREATE TABLE product (id int, brand binary(16)); INSERT product VALUES (1, {UUID_BYTES})""")
    space = {
        "id": "int",
        "result": "value",
        "query": "SELECT name FROM product p, brand b WHERE p.id = :id AND b.id <=> p.brand",
        "changes": {"shop.`brand`": {"lookup": "SELECT id FROM product WHERE brand = :ID"}},
    }
    fleet.start(1, logging.url, {"name": space}).expect("name:1", "a")
    application("UPDATE brand SET name = 'b'")
    fleet.expect("name:1", "b")
    assert fleet.clears() == {"start": 1}
