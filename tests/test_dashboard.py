"""The dashboard, in headless Chromium."""

# ruff: noqa: F401, F811 (imported fixtures)
import contextlib
import functools
import http.server
import json
import threading
import time

import followed
import pytest
from admin import Admin, start, traffic
from browser import Browser
from databases import postgres
from servers import wait_until
from shop import SPACES, order

MARKUP = "<img/src=x/onerror=document.title='run'><b>bold</b>"


@pytest.fixture(scope="module")
def chromium():
    with Browser() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    chromium.emulate(1280, 1100)
    chromium.complaints()
    yield chromium
    chromium.get("about:blank")


def see(page, selector, text):
    wait_until(lambda: text in page.text(selector))


def visit(page, sidecar):
    page.get(sidecar.admin.url)
    see(page, "#about", "up ")


def pick_mode(page, mode):
    page.find(f"label:has([value={mode}])").click()


def test_numbers_move_and_a_killed_redis_is_reported_within_3_seconds(page, shop, redis_server):
    sidecar = start(shop, redis_server)
    page.emulate(1280, 800, motion="no-preference")
    visit(page, sidecar)
    assert (page.text("h1"), page.text("#station-reads strong")) == ("All is well", "0")
    with traffic(sidecar, [order(number) for number in range(1, 30)]):
        for selector in ("#station-reads strong", "#spaces", ".legend", "#hot-keys"):
            seen = {page.text(selector)}
            wait_until(lambda s=selector, seen=seen: seen.add(page.text(s)) or len(seen) > 1)
        see(page, "#station-l1 p", "29 copies")
        assert page.texts(".chart .line.l1")
        picture = functools.partial(
            page.execute_script, "return document.querySelector('canvas').toDataURL()"
        )
        before = picture()
        wait_until(lambda: picture() != before)

        redis_server.kill()
        killed_at = time.monotonic()
        see(page, "h1", "Redis is down")
        assert time.monotonic() - killed_at < 3
        assert page.text("#station-l2 .badge") == page.text("#shards td:last-child") == "down"
        assert page.text("#database h2") == "The database is safe"
        wait_until(lambda: page.texts(".chart .outage"))
        redis_server.start()
        see(page, "#shards td:last-child", "up")
    assert page.complaints() == []
    fetched = page.execute_script("return performance.getEntriesByType('resource')")
    assert fetched and all(entry["name"].startswith(sidecar.admin.url) for entry in fetched)


def test_a_lapsed_feed_is_named_with_its_space_and_cause(page, postgres, start_sidecar):
    postgres.execute(followed.SCHEMA + followed.PUBLISH)
    sidecar = followed.start(
        start_sidecar, postgres.url, spaces={MARKUP: followed.ORDER}, max_lag="1s"
    )
    visit(page, sidecar)
    see(page, "#feed p", "This node leads the feed from main")
    see(page, "#feeds td:last-child", "leading")
    postgres.execute("TRUNCATE orders")
    see(page, "#feed-notes", "truncate 1")
    assert MARKUP in page.text("#feed-notes") and "temporary" in page.text("#feed-notes")

    postgres.execute("ALTER PUBLICATION tierce DROP TABLE orders")
    see(page, "h1", "The feed from main has lapsed")
    see(page, "#summary > p", "publication")
    assert f"Copies of {MARKUP} are unconfirmed" in page.text("#summary > p")
    assert page.text("#feeds td:last-child") == "lapsed"
    postgres.execute("ALTER PUBLICATION tierce ADD TABLE orders")
    see(page, "h1", "All is well")
    assert page.complaints() == []


def test_the_mode_switch_asks_twice(page, shop):
    sidecar = start(shop)
    visit(page, sidecar)
    assert not page.find("#feed").is_displayed() and not page.find("#feeds").is_displayed()
    pick_mode(page, "bypass")
    page.find("#mode-cancel").click()
    pick_mode(page, "cache-only")
    see(page, "#mode-effect", "no loads")
    assert sidecar.info()["mode_name"] == "normal"
    page.find("option[value='1h']").click()
    page.find("#mode-apply").click()
    see(page, "h1", "The mode is cache-only")
    assert "cache-only" in page.text("#mode-badge")
    assert 3_500_000 < sidecar.info()["mode_left_ms"] <= 3_600_000
    assert sidecar.client()("GET", order(1)) == "UNAVAILABLE"
    pick_mode(page, "normal")
    page.find("#mode-apply").click()
    wait_until(lambda: sidecar.info()["mode_name"] == "normal")
    assert page.complaints() == []


def test_keys_and_names_that_contain_html_are_shown_as_text(page, shop):
    sidecar = start(shop, spaces={MARKUP: {}})
    key = f"{MARKUP}:{MARKUP}"
    client = sidecar.client()
    token = client("TIERCE.FETCH", key)[1]
    assert client("TIERCE.FILL", key, token, "VALUE", "v", "TAG", MARKUP) == 1
    with traffic(sidecar, [key]):
        visit(page, sidecar)
        see(page, "#hot-keys code", key)
        page.find("#hot-keys button").click()
        see(page, "#lookup-result", "fresh")
    assert page.texts("#lookup-result dd")[:2] == [MARKUP, MARKUP]
    assert page.texts("#members td:first-child") == [MARKUP, MARKUP, "main"]
    page.find("#lookup input").clear()
    page.find("#lookup input").send_keys("<b>nowhere</b>\n")
    see(page, "#lookup-error", "<b>nowhere</b>")
    assert not page.texts("main img, #hot b, #lookup b, #members b")
    assert page.title == "All is well · Tierce"


def test_figures_need_no_token_but_keys_and_the_mode_do(page, shop):
    sidecar = start(shop, admin=Admin(token="sésame"))
    with traffic(sidecar, [order(1)]):
        visit(page, sidecar)
        wait_until(page.find("#unlock").is_displayed)
        pick_mode(page, "degraded")
        page.find("#mode-apply").click()
        see(page, "#mode-error", "needs the admin token")
        page.find("#unlock input").send_keys("guess\n")
        see(page, "#hot-note", "wrong")
        assert order(1) not in page.page_source.replace(order(123), "")
        page.find("#unlock input").send_keys("sésame\n")
        see(page, "#hot-keys", order(1))
    page.find("#mode-apply").click()
    wait_until(lambda: sidecar.info()["mode_name"] == "degraded")
    assert not page.get_cookies()


def test_a_lost_sidecar_is_not_shown_as_healthy(page, shop):
    sidecar = start(shop)
    visit(page, sidecar)
    sidecar.kill()
    see(page, "h1", "The sidecar does not answer")
    assert float(page.find("#flow").value_of_css_property("opacity")) < 0.5
    sidecar.start()
    see(page, "h1", "All is well")


def test_it_fits_a_phone_in_light_and_dark(page, shop, redis_server):
    long = "x" * 120
    sidecar = start(shop, redis_server, spaces=SPACES | {long: {}})
    redis_server.kill()
    with traffic(sidecar, [f"{long}:{'y' * 1000}"]):
        visit(page, sidecar)
        see(page, "#hot-keys", long)
        see(page, "h1", "Redis is down")
    page.find("#hot-keys button").click()
    see(page, "#lookup-result", "yyy")
    pick_mode(page, "bypass")
    overflow = """return [document.documentElement, ...document.querySelectorAll(
        ".panel, .station, .segments")].filter((e) => e.scrollWidth > e.clientWidth + 1)
        .map((e) => e.id || e.tagName)"""
    for width in (340, 800, 1200, 2560):
        page.emulate(width, 800)
        assert page.execute_script(overflow) == [], width
    colours = []
    for scheme in ("light", "dark"):
        page.emulate(390, 800, scheme)
        colours.append(page.find("html").value_of_css_property("background-color"))
    page.find("#theme").click()
    assert colours[1] != colours[0] == page.find("html").value_of_css_property("background-color")
    page.find("#theme").click()


@contextlib.contextmanager
def other_site(folder):
    """Yields the port of a server with an empty page."""
    (folder / "index.html").write_text("<!doctype html><body>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


# Tries each way that a page has to send a request, and returns what it could read.
REACH = """
const [url, done] = arguments;
const body = '{"mode":"bypass"}';
const read = (path, options) => fetch(url + path, options).then((r) => r.text(), () => "");
const loaded = (frame) => new Promise((resolve) => (frame.onload = resolve));
const frame = (name) => document.body.appendChild(
    Object.assign(document.createElement("iframe"), { name }));
const form = document.body.appendChild(Object.assign(document.createElement("form"),
    { action: url + "api/mode", method: "POST", enctype: "text/plain", target: "sink" }));
form.append(Object.assign(document.createElement("input"),
    { name: '{"mode":"bypass","x":"', value: '"}' }));
const posted = loaded(frame("sink"));
form.submit();
const framed = Object.assign(frame("framed"), { src: url });
Promise.all([
    read("api/hot"),
    read("api/status"),
    read("api/mode", { method: "POST", body, mode: "no-cors" }),
    read("api/mode", { method: "POST", body, headers: { "Content-Type": "application/json" } }),
    posted.then(() => ""),
    loaded(framed).then(() => ""),
]).then((texts) => done(texts.join("")));
"""


@pytest.mark.parametrize(
    "settings",
    [{}, pytest.param({"token": "sesame"}, marks=pytest.mark.extended)],
    ids=["open", "token"],
)
def test_another_page_can_neither_read_nor_steer(page, shop, tmp_path, settings):
    sidecar = start(shop, admin=Admin(**settings))
    visit(page, sidecar)
    page.execute_script("sessionStorage.token = 'sesame'")
    with other_site(tmp_path) as port:
        for host in ("127.0.0.1", "other.test"):
            page.get(f"http://{host}:{port}/")
            assert page.execute_async_script(REACH, sidecar.admin.url) == ""
            page.switch_to.frame(1)
            assert not page.texts("#mode")
            page.switch_to.default_content()

    # After DNS rebinding, a page has the sidecar's port under a name of its own.
    page.get(f"http://other.test:{sidecar.admin.port}/")
    see(page, "#summary p", "not a known name")
    post = """fetch("api/mode", {method: "POST", body: '{"mode":"bypass"}',
        headers: {"Content-Type": "application/json"}}).then((r) => r.text()).then(arguments[0])"""
    assert "error" in json.loads(page.execute_async_script(post))
    assert sidecar.info()["mode_name"] == "normal"
