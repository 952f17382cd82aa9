"""The dashboard's parts and controls, in headless browsers."""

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
from browser import chromium, each_page, firefox, page
from databases import postgres
from selenium.webdriver import ActionChains, Keys
from servers import wait_until
from shop import SPACES, order

MARKUP = "<img/src=x/onerror=document.title='run'><b>bold</b>"


def test_numbers_move_and_a_killed_redis_is_reported_within_3_seconds(page, shop, redis_server):
    sidecar = start(shop, redis_server)
    page.emulate(1280, 800, motion="no-preference")
    page.visit(sidecar)
    assert (page.text("h1"), page.text("#station-reads strong")) == ("All is well", "0")
    with traffic(sidecar, [order(number) for number in range(1, 30)]):
        for selector in ("#station-reads strong", "#spaces", ".legend", "#hot-keys"):
            seen = {page.text(selector)}
            wait_until(lambda s=selector, seen=seen: seen.add(page.text(s)) or len(seen) > 1)
        page.see("#station-l1 p", "29 copies")
        assert page.texts(".chart .line.l1")
        picture = functools.partial(
            page.execute_script, "return document.querySelector('canvas').toDataURL()"
        )
        before = picture()
        wait_until(lambda: picture() != before)

        redis_server.kill()
        killed_at = time.monotonic()
        page.see("h1", "Redis is down")
        assert time.monotonic() - killed_at < 3
        assert page.text("#station-l2 .badge") == page.text("#shards td:last-child") == "down"
        assert page.text("#database h2") == "The database is safe"
        wait_until(lambda: page.texts(".chart .outage"))
        redis_server.start()
        page.see("#shards td:last-child", "up")
    assert page.complaints() == []
    fetched = page.execute_script("return performance.getEntriesByType('resource')")
    assert fetched and all(entry["name"].startswith(sidecar.admin.url) for entry in fetched)


def test_a_lapsed_feed_is_named_with_its_space_and_cause(page, postgres, start_sidecar):
    postgres.execute(followed.SCHEMA + followed.PUBLISH)
    sidecar = followed.start(
        start_sidecar, postgres.url, spaces={MARKUP: followed.ORDER}, max_lag="1s"
    )
    page.visit(sidecar)
    page.see("#feed p", "This node leads the feed from main")
    page.see("#feeds td:last-child", "leading")
    postgres.execute("TRUNCATE orders")
    page.see("#feed-notes", "truncate 1")
    assert MARKUP in page.text("#feed-notes") and "temporary" in page.text("#feed-notes")

    postgres.execute("ALTER PUBLICATION tierce DROP TABLE orders")
    page.see("h1", "The feed from main has lapsed")
    page.see("#summary > p", "publication")
    assert f"Copies of {MARKUP} are unconfirmed" in page.text("#summary > p")
    assert page.text("#feeds td:last-child") == "lapsed"
    postgres.execute("ALTER PUBLICATION tierce ADD TABLE orders")
    page.see("h1", "All is well")
    assert page.complaints() == []


def test_a_feed_that_is_late_but_within_max_lag_is_behind(page, postgres, start_sidecar):
    postgres.execute(followed.SCHEMA + followed.PUBLISH)
    page.visit(followed.start(start_sidecar, postgres.url, max_lag="60s"))
    page.see("#feeds td:last-child", "leading")
    page.see("h1", "All is well")
    postgres.execute("ALTER PUBLICATION tierce DROP TABLE orders")
    page.see("h1", "The feed from main is behind")
    assert page.text("#feeds td:last-child") == "behind"


def test_the_mode_switch_asks_twice(page, shop):
    sidecar = start(shop)
    page.visit(sidecar)
    assert not page.find("#feed").is_displayed() and not page.find("#feeds").is_displayed()
    page.pick_mode("bypass")
    page.find("#mode-cancel").click()
    page.pick_mode("cache-only")
    page.see("#mode-effect", "no loads")
    assert sidecar.info()["mode_name"] == "normal"
    page.type("#mode-duration input", "1h")
    page.find("#mode-apply").click()
    page.see("h1", "The mode is cache-only")
    assert "cache-only" in page.text("#mode-badge")
    assert 3_500_000 < sidecar.info()["mode_left_ms"] <= 3_600_000
    assert sidecar.client()("GET", order(1)) == "UNAVAILABLE"
    page.pick_mode("normal")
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
        page.visit(sidecar)
        page.see("#hot-keys code", key)
        page.find("#hot-keys button").click()
        page.see("#lookup-result", "fresh")
    assert page.texts("#lookup-result dd")[:2] == [MARKUP, MARKUP]
    assert page.texts("#members td:first-child") == [MARKUP, f"{MARKUP} (clients)", "main"]
    page.find("#lookup input").clear()
    page.find("#lookup input").send_keys("<b>nowhere</b>\n")
    page.see("#lookup-error", "<b>nowhere</b>")
    assert not page.texts("main img, #hot b, #lookup b, #members b")
    assert page.title == "All is well · Tierce"


def test_a_mode_takes_any_duration_under_a_label_that_is_true(each_page, shop):
    page, sidecar = each_page, start(shop)
    sidecar.admin.ask("mode", {"mode": "degraded", "for": "14m"})
    page.visit(sidecar)
    page.pick_mode("degraded")
    page.type("#mode-duration input", "7" + Keys.ENTER)
    page.see("#mode-error", "unit")
    page.find("#mode-duration input").send_keys("m")
    assert (page.text("#mode-error"), page.text("#mode-apply")) == ("", "End 7m from now")
    page.find("#mode-apply").click()
    wait_until(lambda: 360_000 < sidecar.info()["mode_left_ms"] <= 420_000)


def test_keys_and_the_mode_need_the_token_and_its_errors_go_with_it(each_page, shop):
    page, sidecar = each_page, start(shop, admin=Admin(token="sésame"))
    with traffic(sidecar, [order(1)]):
        page.visit(sidecar)
        wait_until(page.find("#unlock").is_displayed)
        page.pick_mode("degraded")
        page.find("#mode-apply").click()
        page.type("#lookup input", "user:7" + Keys.ENTER)
        for box in ("#mode-error", "#lookup-error"):
            page.see(box, "needs the admin token")
        page.find("#unlock input").send_keys("guess" + Keys.ENTER)
        page.see("#hot-note", "wrong")
        assert order(1) not in page.page_source.replace(order(123), "")
        assert page.switch_to.active_element == page.find("#unlock input")
        page.switch_to.active_element.send_keys("sésame" + Keys.ENTER)
        page.see("#hot-keys", order(1))
    assert page.texts("#mode-error, #lookup-error, #hot-note") == ["", "", ""]
    assert page.switch_to.active_element == page.find("#hot-space")
    page.find("#mode-apply").click()
    wait_until(lambda: sidecar.info()["mode_name"] == "degraded")
    assert not page.get_cookies()


@pytest.mark.parametrize("hold", ["pointer", pytest.param("focus", marks=pytest.mark.extended)])
def test_hot_keys_hold_still_and_each_finds_its_own_key(each_page, shop, hold):
    page, sidecar = each_page, start(shop)
    client = sidecar.client()
    keys = {b"report:\xfe": "a", b"report:\xff": "bb", b"report:a\nb": "ccc"}
    client.pipeline([("SET", key, value) for key, value in keys.items()])
    client.pipeline([("GET", key) for key in keys] * 300)
    page.visit(sidecar)
    before = wait_until(lambda: len(shown := page.texts("#hot-keys code")) == 3 and shown)
    spelled = ["report:\\xfe", "report:\\xff", "report:a\\u{a}b"]
    assert sorted(before) == spelled
    assert all(key in sidecar.cli("hot").stdout for key in spelled[:2])

    if hold == "pointer":
        ActionChains(page, duration=0).move_to_element(page.find("#hot-keys button")).perform()
    else:
        page.execute_script("document.querySelector('#hot-keys button').focus()")
    client.pipeline([("GET", order(1))] * 5000)
    rates = page.texts("#hot-keys span")
    page.see("#station-reads p", "5.9k reads")
    wait_until(lambda: page.texts("#hot-keys span") != rates)
    assert page.texts("#hot-keys code") == before

    for size, key in enumerate(spelled, 1):
        page.find(f"#hot-keys li:nth-child({before.index(key) + 1}) button").click()
        page.see("#lookup-result", f"fresh: {size} B")
    page.find("h1").click()
    page.see("#hot-keys li:first-child", order(1))


def test_a_lost_sidecar_is_not_shown_as_healthy(page, shop):
    sidecar = start(shop)
    page.visit(sidecar)
    sidecar.kill()
    page.see("h1", "The sidecar does not answer")
    assert float(page.find("#flow").value_of_css_property("opacity")) < 0.5
    sidecar.start()
    page.see("h1", "All is well")


def test_it_fits_a_phone_in_light_and_dark(page, shop, redis_server):
    long = "x" * 120
    sidecar = start(shop, redis_server, spaces=SPACES | {long: {}})
    redis_server.kill()
    with traffic(sidecar, [f"{long}:{'y' * 1000}"]):
        page.visit(sidecar)
        page.see("#hot-keys", long)
        page.see("h1", "Redis is down")
    page.find("#hot-keys button").click()
    page.see("#lookup-result", "yyy")
    page.pick_mode("bypass")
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


# The texts that are hidden, or cut off by their own box or by the screen.
UNREADABLE = """return [...document.querySelectorAll("header span, td, .station p, code")]
    .filter((e) => !e.checkVisibility() || e.scrollWidth > e.clientWidth + 1
        || e.getBoundingClientRect().right > innerWidth).map((e) => e.textContent)"""


def test_everything_can_be_read_at_390_px(each_page, shop, redis_server):
    page, sidecar = each_page, start(shop, redis_server)
    page.emulate(390, 700)
    sidecar.client().pipeline([("GET", f"user:{'long' * 20}")] * 300)
    page.visit(sidecar)
    page.see("#hot-keys", "longlong")
    assert page.execute_script(UNREADABLE) == []
    label = "return getComputedStyle(document.querySelector('#spaces td + td'), ':before').content"
    assert page.execute_script(label) in ('"Reads/s"', "attr(data-title)")
    page.find("#hot-keys button").click()
    page.see("#lookup-result", "no such row")
    in_sight = """const { top, bottom } = document.querySelector("#lookup-result")
        .getBoundingClientRect(); return top >= 0 && bottom <= innerHeight"""
    assert page.execute_script(in_sight)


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
    page.visit(sidecar)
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
    page.see("#summary p", "not a known name")
    post = """fetch("api/mode", {method: "POST", body: '{"mode":"bypass"}',
        headers: {"Content-Type": "application/json"}}).then((r) => r.text()).then(arguments[0])"""
    assert "error" in json.loads(page.execute_async_script(post))
    assert sidecar.info()["mode_name"] == "normal"
