"""A sidecar's admin port, for the tests that use it."""

import contextlib
import http.client
import json
import re
import threading

from servers import PATIENCE, Client, free_port, wait_until


class Admin:
    """Pass `settings` as the config's `admin` section."""

    def __init__(self, **settings):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}/"
        self.settings = {"listen": self.address, **settings}

    def request(self, path, body=None, method=None, **headers):
        """A GET, or a POST of `body`, with the token. An underscore in a header's name is a
        hyphen, and None leaves the header out. The response has `text`."""
        token = self.settings.get("token")
        usual = {"Authorization": token and f"Bearer {token}", "Content_Type": "application/json"}
        headers = {k.replace("_", "-"): v.encode() for k, v in (usual | headers).items() if v}
        body = json.dumps(body) if isinstance(body, dict) else body
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method or ("GET" if body is None else "POST"), path, body, headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        return response

    def ask(self, path, body=None):
        response = self.request(f"/api/{path}", body)
        assert response.status == 200, response.text
        return json.loads(response.text)

    def await_finding(self, pattern):
        """Returns the diagnosis, once it has a finding with such a title."""

        def look():
            diagnosis = self.ask("status")["diagnosis"]
            titles = [finding["title"] for finding in diagnosis["findings"]]
            return any(re.fullmatch(pattern, title) for title in titles) and diagnosis

        return wait_until(look)

    def metrics(self):
        """{'tierce_l1_hits_total{space="user"}': 3.0, ...}"""
        lines = self.request("/metrics").text.splitlines()
        samples = [line.rsplit(" ", 1) for line in lines if not line.startswith("#")]
        assert len(dict(samples)) == len(samples), "a series is repeated"
        return {series: float(value) for series, value in samples}


def start(shop, redis=None, admin=None, **settings):
    """A sidecar of the shop, with its admin port as `admin`."""
    admin = admin or Admin()
    sidecar = shop.start(redis, admin=admin.settings, **settings)
    sidecar.admin = admin
    return sidecar


@contextlib.contextmanager
def traffic(sidecar, keys):
    """Reads the keys over and over, meanwhile."""
    done = threading.Event()

    def read():
        with Client(sidecar.port) as client:
            while not done.wait(0.02):
                client.pipeline([("GET", key) for key in keys])

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
