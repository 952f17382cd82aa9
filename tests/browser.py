"""Headless Chromium, which can reach only this machine's loopback."""

import os
import shutil

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

# Names under .test lead to loopback, as a rebinding page's would. No other name resolves.
RESOLVER = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
FLAGS = """--headless --disable-gpu --disable-quic --disable-dev-shm-usage --no-first-run
--disable-background-networking --disable-component-update --disable-sync --no-proxy-server
--hide-scrollbars"""


def find_program(name):
    path = shutil.which(name)
    assert path, f"{name} is not on PATH"
    return path


class Browser(webdriver.Chrome):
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

    def find(self, selector):
        return self.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """In one step, since the page may replace an element at any time."""
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.innerText)"
        return self.execute_script(script, selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def complaints(self):
        """Script errors, blocked content and failed requests, since the last call."""
        return [entry["message"] for entry in self.get_log("browser") if entry["level"] == "SEVERE"]
