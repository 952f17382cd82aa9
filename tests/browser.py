"""Headless browsers, which can reach only this machine's loopback."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.firefox.service import Service as FirefoxService
from servers import conda_program, wait_until

# Names under .test lead to loopback, as a rebinding page's would. No other name resolves.
RESOLVER = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
FLAGS = """--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run
--disable-background-networking --disable-component-update --disable-sync --no-proxy-server
--hide-scrollbars"""


def find_program(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH"
    return path


class Page:
    def find(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """In one step, since the page may replace an element at any time."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.execute_script(script, selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def see(self, selector, text):
        wait_until(lambda: text in self.text(selector))

    def visit(self, sidecar):
        self.get(sidecar.admin.url)
        self.see("#about", "up ")

    def pick_mode(self, mode):
        self.find(f"label:has([value={mode}])").click()

    def type(self, selector, text):
        self.find(selector).clear()
        self.find(selector).send_keys(text)

    def row(self, table, name):
        """A member's cells, by the titles of their columns."""
        script = """return [...document.querySelector(arguments[0]).rows].map(
            (row) => [...row.cells].map((cell) => cell.textContent))"""
        titles, *rows = self.execute_script(script, table)
        return next(dict(zip(titles, row, strict=True)) for row in rows if row[0] == name)


class Chromium(Page, webdriver.Chrome):
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = find_program("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        for flag in [*FLAGS.split(), f"--host-resolver-rules={RESOLVER}", *as_root]:
            options.add_argument(flag)
        super().__init__(service=Service(find_program("chromedriver")), options=options)

    def emulate(self, width, height, scheme="light", scale=1, motion="reduce"):
        screen = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        wishes = {"prefers-color-scheme": scheme, "prefers-reduced-motion": motion}
        features = [{"name": name, "value": value} for name, value in wishes.items()]
        self.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})

    def complaints(self):
        """Script errors, blocked content and failed requests, since the last call."""
        return [entry["message"] for entry in self.get_log("browser") if entry["level"] == "SEVERE"]


class Firefox(Page, webdriver.Firefox):
    def __init__(self):
        options = webdriver.FirefoxOptions()
        options.binary_location = find_program("firefox-esr")
        options.add_argument("--headless")
        options.set_preference("network.dns.disabled", True)
        options.set_preference("network.proxy.type", 0)
        options.set_preference("ui.prefersReducedMotion", 1)
        service = FirefoxService(str(conda_program("geckodriver")), log_path=os.devnull)
        super().__init__(service=service, options=options)

    def emulate(self, width, height):
        """Its window is never narrower than 500 px."""
        self.set_window_size(width, height)


@pytest.fixture(scope="module")
def chromium():
    with Chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox():
    with Firefox() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    chromium.emulate(1280, 1100)
    chromium.complaints()
    yield chromium
    chromium.get("about:blank")


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.extended)])
def each_page(request):
    browser = request.getfixturevalue(request.param)
    browser.emulate(1280, 1100)
    yield browser
    browser.get("about:blank")
