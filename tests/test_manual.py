"""The manual's links, and the README's session with the sidecar."""

# ruff: noqa: F401, F811 (imported fixtures)
import re
import shlex

from databases import postgres
from servers import ROOT, Sidecar, wait_until

PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    ROOT / "examples/README.md",
    ROOT / "examples/shop/README.md",
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_links_lead_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_the_readmes_sidecar_follows_postgres(postgres, redis_server, tmp_path):
    page = (ROOT / "README.md").read_text()
    config = re.search(r"```yaml\n(.*?)```", page, re.S)[1]
    config = re.sub(r"redis://\S+", redis_server.url, config)
    config = re.sub(r"postgres://\S+", f"{postgres.url}\n    load_timeout: 20s", config)
    before, after = re.findall(r"GET order:123\n(.*)", page)
    postgres.execute("""CREATE TABLE orders (id int PRIMARY KEY, status text, total numeric(8, 2));
                        INSERT INTO orders VALUES (123, 'paid', 19.9)""")
    sidecar = Sidecar(tmp_path, config)
    postgres.execute(re.search(r"CREATE PUBLICATION.*", sidecar.cli("check").stdout)[0])
    assert sidecar.cli("check").returncode == 0
    with sidecar:
        client = sidecar.client()
        wait_until(lambda: client("TIERCE.SYNC") == "OK")
        assert client("GET", "order:123").decode() == before
        postgres.execute(shlex.split(re.search(r"\$ psql .*", page)[0])[-1])
        wait_until(lambda: client("GET", "order:123").decode() == after)
