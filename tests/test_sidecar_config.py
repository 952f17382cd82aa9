"""Configs as people save them, and configs that are wrong."""

import os

import pytest
from servers import Sidecar, free_port, tierce, wait_until

CONFIG = """\
listen: [127.0.0.1:6380, unix:tierce.sock]
origins:
  main:
    url: sqlite:café.db   # beside this file
spaces:
  order:détail:
    id: int
    query: |
      SELECT status || ' à $${x}'
      FROM orders WHERE id = :id
    result: value
    ttl: ${TTL}
"""
FORMS = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "blank lines": lambda text: ("\n---\n" + text.replace("\ns", "\n \n\ns") + "\n---\n").encode(),
    "quotes": lambda text: text.replace("int", "'int'").replace("${TTL}", '"${TTL}"').encode(),
    "upper case": lambda text: text.replace("int", "INT").replace("value", "Value").encode(),
    "block scalars": lambda text: text.replace("id: int", "id: |\n      int").encode(),
    "quoted key": lambda text: text.replace("order:détail", '"order:d\\u00e9tail"').encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_the_same(shop, tmp_path, form):
    shop.path.rename(tmp_path / "café.db")
    sidecar = Sidecar(tmp_path, "", env={"TTL": "100s"})
    sidecar.config_path.write_bytes(FORMS[form](CONFIG.replace("6380", str(sidecar.port))))
    with sidecar:
        client = sidecar.client()
        assert client("GET", "order:détail:1").decode() == "new à ${x}"
        assert 60 < client("TTL", "order:détail:1") <= 100


def test_a_variable_is_text_and_never_yaml(start_sidecar):
    secret = "a: [b] #'\"${c}"
    sidecar = start_sidecar("password: ${SECRET}\nspaces: {a: }", env={"SECRET": secret})
    assert sidecar.client()("AUTH", secret) == "OK"


def test_anchors_and_defaults(start_sidecar):
    config = "defaults: {ttl: 1h, jitter: off}\nspaces:\n  a: &short {ttl: 100s}\n  b: *short\n  c:"
    client = start_sidecar(config).client()
    client("MSET", "b:1", "v", "c:1", "v")
    assert 70 < client("TTL", "b:1") <= 100 and 3570 < client("TTL", "c:1") <= 3600


def test_merge_keys(start_sidecar):
    client = start_sidecar("""
x-short: &short {ttl: 100s, jitter: off}
.long: &long
  <<: *short
  ttl: 1h
log_format: TEXT
spaces:
  a:
    <<: *short
  b:
    ttl: 1000s
    <<: *short
  c:
    <<: [*long, *short]
""").client()
    client("MSET", "a:1", "v", "b:1", "v", "c:1", "v")
    for key, ttl in (("a:1", 100), ("b:1", 1000), ("c:1", 3600)):
        assert ttl - 30 < client("TTL", key) <= ttl


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("${UNSET:-a:b}", "a:b"),
        ("${EMPTY:-a}", "a"),
        ("a${EMPTY-b}${UNSET-c}", "ac"),
        ("${SET:-${UNSET}}", "heron"),
        ("${UNSET:-${UNSET:-${SET}}}!", "heron!"),
        ("${UNSET:-{a\\}$${b}}c", "{a\\}${b}c"),
        ("${ECHOED}", "heron"),
        ("${FROM_WINDOWS}@${ECHOED}", "heron@heron"),
        ("${TWO_LINE_ENDS}", "heron\n"),
        ("|\n  heron", "heron"),
        ('"heron\\r\\n"', "heron"),
    ],
)
def test_variables_defaults_and_line_ends(start_sidecar, written, meant):
    env = {"SET": "heron", "EMPTY": "", "ECHOED": "heron\n", "FROM_WINDOWS": "heron\r\n"}
    env["TWO_LINE_ENDS"] = "heron\n\n"
    sidecar = start_sidecar(f"password: {written}\nspaces: {{a: }}", env=env)
    assert sidecar.client()("AUTH", meant) == "OK"


def test_urls_from_secrets_with_line_ends(shop, start_redis, start_sidecar):
    redis = start_redis("--requirepass", "heron")
    config = shop.config(redis)
    config["redis"]["url"] = f"redis://:${{SECRET}}@127.0.0.1:{redis.port}"
    config["origins"]["main"]["url"] = "${DATABASE_URL}"
    sidecar = start_sidecar(config, env={"SECRET": "heron\n", "DATABASE_URL": f"{shop.url}\n"})
    assert b"new" in sidecar.wait_for_redis().client()("GET", "order:detail:1")


def test_a_fallback_keeps_its_line_end(start_sidecar):
    config = QUERY + "    id: int\n    query: SELECT :id\n    fallback: |\n      sorry\n"
    assert start_sidecar(config).client()("GET", "a:1") == b"sorry\n"


@pytest.mark.parametrize(("own", "served"), [({}, False), ({"stale_if_error": "1h"}, True)])
def test_the_catch_all_space_serves_nothing_stale_unless_it_says_so(
    redis_server, start_sidecar, own, served
):
    config = {
        "max_lag": "200ms",
        "redis": {"url": redis_server.url, "timeout": "5s"},
        "defaults": {"stale_if_error": "1h"},
        "spaces": {"*": own, "page": {}},
    }
    client = start_sidecar(config).wait_for_redis().client()
    assert client("MSET", "session", "v", "page:1", "v") == "OK"
    wait_until(lambda: client("TIERCE.GET", "session")[2] == b"l1")
    wait_until(lambda: client("TIERCE.GET", "page:1")[2] == b"l1")
    redis_server.kill()
    wait_until(lambda: client("TIERCE.GET", "page:1")[0] == b"stale")
    assert (client("GET", "session") == b"v") == served


SPACE = "spaces:\n  a:\n"
QUERY = "origins: {m: {url: 'sqlite:x'}}\n" + SPACE
PARTS = QUERY + "    id: [a int, b int]\n"
WRONG = [
    ("", 1, "at least one space"),
    ("- a\n", 1, "key: value"),
    (SPACE + "lisen: 6380\n", 3, 'unknown key "lisen"'),
    (SPACE + "    tll: 1m\n", 3, 'unknown key "tll"'),
    (SPACE + "    ttl: 10\n", 3, "with its unit"),
    (SPACE + "    ttl:\n", 3, "missing"),
    (SPACE + "    ttl: 1m\n    ttl: 2m\n", 4, "already set on line 3"),
    (SPACE + "\tttl: 1m\n", 3, "not tabs"),
    (SPACE + "    ttl:\xa01m\n    jitter: off\n", 4, "non-breaking"),
    (SPACE + "    fallback: []\n", 3, "put quotes around"),
    (SPACE + '    fallback: "a\\0b"\n', 3, "NUL"),
    (SPACE + "    fallback: caf\udce9\n", 3, "UTF-8"),
    (SPACE + "    tags: [x]\n", 3, "with a query"),
    (SPACE + "    query: SELECT :id\n", 3, "origins:"),
    (SPACE + "    origin: m\n", 3, "no such name"),
    (SPACE + "  a:b:\n", 3, "a:b"),
    (SPACE + "  a b:\n", 3, "blank"),
    (SPACE + "---\n" + SPACE, 4, "second document"),
    (SPACE + "password: ${NOT_SET}\n", 3, "NOT_SET is not set"),
    (SPACE + "password: ${A:?b}\n", 3, "${NAME:-default}"),
    (SPACE + "password: ${A:-SECRET\n", 3, "${NAME:-default}"),
    (SPACE + "password: ${A:-${NOT_SET}}\n", 3, "NOT_SET is not set"),
    (SPACE + "    <<: SECRET\n", 3, "<< takes a map"),
    ("x-a: &a {tll: 1m}\n" + SPACE + "    <<: *a\nlisten: ${PORT}\n", 1, 'unknown key "tll"'),
    (SPACE + "origins:\n  m:\n    dataset: shop\n", 5, "with a url"),
    (SPACE + "password: ''\n", 3, "empty"),
    (SPACE + "password: !SECRET x\n", 3, "put quotes around"),
    (SPACE + "redis: {url:redis://:SECRET@127.0.0.1}\n", 3, "unknown key"),
    (SPACE + "redis: redis://:SECRET@127.0.0.1\n", 3, '"url:"'),
    (SPACE + "redis:\n  timeout: 1s\n  url: http://:SECRET@127.0.0.1\n", 5, "URL"),
    (SPACE + "redis:\n  url: redis://127.0.0.1:${PORT}\n  namespace: a b\n", 5, "namespace"),
    (SPACE + "namespace: shop\n", 3, 'under "redis:"'),
    (SPACE + "listen: redis://:SECRET@127.0.0.1:1\n", 3, "host:port"),
    (SPACE + "listen:\n  - 6380\n  - 127.0.0.1:99999\n", 5, "65535"),
    (SPACE + "listen: 0.0.0.0:${PORT}\n", 3, '"password:" is required'),
    (SPACE + "admin:\n  listen: '[::]:${PORT}'\n", 4, '"token:" is required'),
    (SPACE + "threads: 0\n", 3, "from 1 to"),
    (SPACE + "memory: 256\n", 3, "with its unit"),
    (SPACE + "tls:\n  key: k\n  cert: none.pem\n", 5, "No such file"),
    (SPACE + "x: " + "[" * 100_000, 3, "nested too deeply"),
    (SPACE + "origins:\n  m:\n    url: oracle://u:SECRET@127.0.0.1\n", 5, "sqlite:"),
    (QUERY + "    query: SELECT :id\n", 4, '"id:"'),
    (QUERY + "    id: integer\n", 4, "uuid"),
    (QUERY + "    id: [a int, b]\n", 4, "its name and its type"),
    (QUERY + "    id: [a: int]\n", 4, "its name and its type"),
    (QUERY + "    id: {a: int}\n", 4, "a list of parts"),
    (QUERY + "    id: a int, b int\n", 4, "a list of parts"),
    (QUERY + "    id:\n      - a int\n      - b float\n", 6, "text_ci or date"),
    (QUERY + "    id:\n      - a int\n      - a text\n", 6, "two parts are named a"),
    (QUERY + "    id: [a-b int]\n", 4, "letters, digits"),
    (QUERY + "    id: [ids int]\n", 4, "reserved"),
    (QUERY + f"    id: [{', '.join(f'{name} int' for name in 'abcdefghi')}]\n", 4, "at most 8"),
    (PARTS + "    query: SELECT :a, :b, :c\n", 5, 'unknown parameter ":c"; it takes :a, :b'),
    (PARTS + "    query: SELECT :a, ':b'\n", 5, "it must use :b"),
    (PARTS + "    query: SELECT :id\n", 5, 'unknown parameter ":id"'),
    (PARTS + "    query: SELECT :a, :b\n    batch_query: SELECT :a, :ids\n", 6, "takes :ids"),
    (PARTS + "    query: SELECT :a, :b\n    tags: ['{:c}']\n", 6, 'no part ":c"'),
    (PARTS + "    query: SELECT :a, :b\n    id_column: a\n", 6, "needs none"),
    (PARTS + "    query: SELECT :a, :b\n    filter: {query: SELECT * FROM t}\n", 6, "without *"),
    (QUERY + "    id: []\n    query: SELECT :id\n", 5, "it takes none"),
    (QUERY + "    id: []\n    query: SELECT 1\n    filter: {query: SELECT 1}\n", 6, "one key"),
    ("spaces:\n  '*':\n    id: [a int, b int]\n", 3, "no parts"),
    (QUERY + "    id: int\n    query: SELECT 1\n", 5, ":id"),
    (QUERY + "    id: int\n    query: SELECT :id\n    tags: ['a{']\n", 6, "tags"),
    (QUERY + "    id: int\n    query: SELECT :id\n    max_loads: many\n", 6, "max_loads"),
    (QUERY + "    id: int\n    query: SELECT :id\n    filter: {error_rate: 1%}\n", 6, "query"),
]


@pytest.mark.parametrize(("text", "line", "cause"), WRONG, ids=[row[0][-40:] for row in WRONG])
def test_a_fault_is_reported_with_its_line(tmp_path, text, line, cause):
    if "listen:" not in text and text.startswith(("spaces", "origins")):
        text += "\nlisten: ${PORT}\n"
    (tmp_path / "tierce.yaml").write_bytes(os.fsencode(text))
    run = tierce("serve", cwd=tmp_path, env={"PORT": str(free_port())})
    assert run.returncode == 1
    assert run.stderr.splitlines()[-1].startswith(f"tierce: tierce.yaml:{line}: ")
    assert cause in run.stderr
    assert "SECRET" not in run.stderr
    assert not (tmp_path / "tierce-state").exists()
