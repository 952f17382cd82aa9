"""/metrics, and the alerts, the Grafana dashboard and the runbook that rest on it."""

# ruff: noqa: F401, F811 (imported fixtures)
import http.client
import json
import re
import subprocess
from contextlib import closing
from functools import partial
from urllib.parse import urlencode

import followed
import pytest
import yaml
from admin import Admin, start
from databases import postgres
from servers import PATIENCE, ROOT, Server, free_port, wait_until
from shop import SPACES, order

RULES = ROOT / "deploy/prometheus"
ALERTS = [
    rule
    for rule in yaml.safe_load((RULES / "alerts.yml").read_text())["groups"][0]["rules"]
    if "alert" in rule
]
DASHBOARD = json.loads((ROOT / "deploy/grafana/tierce.json").read_text())
TARGETS = [target for panel in DASHBOARD["panels"] for target in panel["targets"]]


def promtool(*arguments, text=None):
    done = subprocess.run(
        ["promtool", *arguments], input=text, capture_output=True, text=True, cwd=RULES
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_promtool_accepts_the_metrics_whatever_the_names(shop, redis_server):
    odd = {'a"b\\n\\': {}, "größe€": {}}
    sidecar = start(shop, redis_server, spaces=SPACES | odd)
    sidecar.client()("GET", "user:secret@example.org")
    response = sidecar.admin.request("/metrics")
    assert response.headers["Content-Type"].startswith("text/plain; version=0.0.4")
    promtool("check", "metrics", text=response.text)
    assert "secret" not in response.text
    metrics = sidecar.admin.metrics()
    assert metrics['tierce_l1_hits_total{space="a\\"b\\\\n\\\\"}'] == 0
    assert metrics['tierce_l1_hits_total{space="größe€"}'] == 0
    assert metrics[f'tierce_redis_up{{shard="{redis_server.url}"}}'] == 1
    assert metrics["tierce_max_lag_seconds"] == 60


def test_every_row_of_the_table_is_a_metric(shop, redis_server):
    text = start(shop, redis_server).admin.request("/metrics").text
    rows = re.findall(r"^\| `(\w+)` \| (\w+) \|", (ROOT / "docs/metrics.md").read_text(), re.M)
    assert len(rows) > 50
    for name, kind in rows:
        suffix = {"counter": "_total", "gauge": "", "histogram": "_seconds"}[kind]
        name = f"tierce_{re.sub('_ms$', '_seconds', name)}{suffix}"
        assert f"# TYPE {name} {kind}\n{name}" in text


def test_counters_equal_what_the_loader_and_redis_saw(shop, redis_server):
    first, second = start(shop, redis_server), start(shop, redis_server)
    one, two = first.client(), second.client()
    redis, monitor = redis_server.client(), redis_server.client()
    assert monitor("MONITOR") == "OK"

    # This test is the loader of "report": it has rows 0 to 39, and fails on 50 to 52.
    loads = 0
    for number in range(53):
        key = f"report:{number}"
        state, token, _ = one("TIERCE.FETCH", key)
        loads += state == b"load"
        if number < 50:
            outcome = ["VALUE", "v" * 500] if number < 40 else ["ABSENT"]
            assert one("TIERCE.FILL", key, token, *outcome) == 1
        else:
            one("TIERCE.ABORT", key, token)
    rows = [f"report:{number}" for number in range(40)]
    wait_until(lambda: all(redis("STRLEN", f"tierce:{key}") > 500 for key in rows))
    report_gets = count_gets(redis, monitor, "report")
    sources = [two("TIERCE.GET", key)[2] for key in rows * 3]
    assert (sources.count(b"l2"), sources.count(b"l1")) == (40, 80)
    assert count_gets(redis, monitor, "report") == 40
    for number in range(50):
        one("GET", f"report:{number}")

    for number in [*range(1, 31), *range(1, 11), 9999]:
        two("GET", order(number))
    order_gets = count_gets(redis, monitor, "order")
    assert one("DEL", *rows[:7]) == 7
    shard = f'{{shard="{redis_server.url}"}}'
    wait_until(lambda: second.admin.metrics()[f"tierce_log_applied_total{shard}"] == 7)

    report, orders, main = '{space="report"}', '{space="order:detail"}', '{origin="main"}'
    assert loads == report_gets == 53 and order_gets == 31
    expected = {
        first: {
            'tierce_origin_loads_total{origin="report"}': loads,
            'tierce_origin_latency_seconds_count{origin="report"}': loads,
            'tierce_origin_failures_total{origin="report"}': 3,
            f"tierce_misses_total{report}": loads,
            f"tierce_l1_hits_total{report}": 50,
            f"tierce_absent_total{report}": 10,
            f"tierce_invalidations_total{report}": 7,
            f"tierce_redis_reads_total{shard}": report_gets,
        },
        second: {
            f"tierce_l2_hits_total{report}": 40,
            f"tierce_l1_hits_total{report}": 80,
            f"tierce_origin_answers_total{orders}": 31,
            f"tierce_l1_hits_total{orders}": 10,
            f"tierce_absent_total{orders}": 1,
            f"tierce_origin_loads_total{main}": 31,
            f"tierce_redis_reads_total{shard}": 40 + order_gets,
        },
    }
    for sidecar, counts in expected.items():
        metrics = sidecar.admin.metrics()
        assert {series: metrics[series] for series in counts} == counts
        info, totals = sidecar.info(), sidecar.admin.ask("status")["totals"]
        for name in ("l1_hits", "l2_hits", "origin_loads", "redis_reads"):
            series = [v for k, v in metrics.items() if k.startswith(f"tierce_{name}_total")]
            assert sum(series) == info[name] == totals[name]


def count_gets(redis, monitor, space):
    """The keys of a space that clients, and not scripts, have read since the last call."""
    redis("ECHO", "so far")
    keys = 0
    while "so far" not in (line := monitor.read()):
        # In a cold space, SET ... NX GET reads the key and takes its lease at once.
        if re.search(r'(?<!lua)\] ("M?GET"|"SET" .* "NX" "GET"$)', line, re.I):
            keys += line.count(f'"tierce:{space}:')
    return keys


def test_histograms_are_cumulative_and_in_seconds(shop):
    sidecar = start(shop)
    for number in range(1, 21):
        sidecar.client()("GET", order(number))
    wait_until(lambda: sidecar.info()["origin_latency_count"] == 20)
    own = sidecar.admin.ask("status")["totals"]["origin_latency"]
    metrics = sidecar.admin.metrics()
    name = "tierce_origin_latency_seconds"
    buckets = {
        k.split('"')[3]: v for k, v in metrics.items() if f'{name}_bucket{{origin="main' in k
    }
    assert list(buckets) == [*(f"{0.000125 * 2**i:g}" for i in range(15)), "+Inf"]
    assert list(buckets.values()) == [sum(own["buckets"][: i + 1]) for i in range(16)]
    assert buckets["+Inf"] == metrics[f'{name}_count{{origin="main"}}'] == 20
    assert metrics[f'{name}_sum{{origin="main"}}'] == pytest.approx(own["sum_us"] / 1e6)


def test_promtool_accepts_the_rules_and_each_alert_fires():
    promtool("check", "rules", "--lint-fatal", "alerts.yml")
    promtool("test", "rules", "alerts_test.yml")
    cases = yaml.safe_load((RULES / "alerts_test.yml").read_text())["tests"]
    fired = {t["alertname"] for case in cases for t in case["alert_rule_test"] if t["exp_alerts"]}
    assert fired == {alert["alert"] for alert in ALERTS}


def test_each_alert_has_its_entry_in_the_runbook():
    entries = re.findall(r"^### (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.M)
    assert entries == [alert["alert"] for alert in ALERTS]
    for alert in ALERTS:
        assert alert["annotations"]["runbook"] == f"docs/runbook.md#{alert['alert'].lower()}"


@pytest.fixture
def with_a_feed(postgres):
    """Settings under which the shop's orders come from a PostgreSQL that is followed."""
    postgres.execute(f"{followed.SCHEMA}{followed.PUBLISH}")
    origins = followed.config(postgres.url)["origins"]
    return {"origins": origins, "spaces": {"order:detail": followed.ORDER}}


def test_alerts_and_grafana_ask_only_for_series_that_exist(shop, redis_server, with_a_feed):
    text = start(shop, redis_server, **with_a_feed).admin.request("/metrics").text
    queries = "\n".join([(RULES / "alerts.yml").read_text(), *(t["expr"] for t in TARGETS)])
    for name in set(re.findall(r"(?<![:\w])tierce_\w+", queries)):
        assert re.search(rf"^{name}[{{ ]", text, re.M), name
    for bound in re.findall(r'le="[\d.]+"', queries):
        assert bound in text


def test_grafana_queries_are_promql(tmp_path):
    rules = [
        {"record": f"panel:{index}", "expr": target["expr"].replace("$__rate_interval", "1m")}
        for index, target in enumerate(TARGETS)
    ]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")


class Prometheus(Server):
    """Scrapes the sidecars with the manual's config, but more often."""

    READY = "Server is ready to receive web requests"

    def __init__(self, folder, sidecars, token):
        page = (ROOT / "docs/prometheus.md").read_text()
        config = yaml.safe_load(re.search(r"```yaml\n(rule_files.*?)```", page, re.S)[1])
        config["global"] = {"evaluation_interval": "1s"}
        config["rule_files"] = [str(RULES / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        job["scrape_interval"] = "1s"
        job["authorization"]["credentials_file"] = "token"
        job["static_configs"][0]["targets"] = [sidecar.admin.address for sidecar in sidecars]
        (folder / "token").write_text(token)
        (folder / "prometheus.yml").write_text(json.dumps(config))
        port = free_port()
        files = ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        super().__init__(
            folder, ["prometheus", *files, f"--web.listen-address=127.0.0.1:{port}"], port
        )

    def query(self, expression):
        """The labels of each series that has a number."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        with closing(connection):
            connection.request("GET", "/api/v1/query?" + urlencode({"query": expression}))
            reply = json.load(connection.getresponse())
        assert reply["status"] == "success", (expression, reply)
        return [row["metric"] for row in reply["data"]["result"] if row["value"][1] != "NaN"]


def panel_queries(instance, space):
    """Each query as Grafana sends it, and the labels that its legend names."""
    for target in TARGETS:
        query = target["expr"].replace("$instance", instance).replace("$space", space)
        yield (
            query.replace("$__rate_interval", "1m"),
            re.findall(r"{{(\w+)}}", target["legendFormat"]),
        )


def alert_queries():
    """Each condition, made to give a series also where it is false, and the summary's labels."""
    for alert in ALERTS:
        labels = re.findall(r"\$labels\.(\w+)", alert["annotations"]["summary"])
        for condition in re.split(r"\sor\s|\sunless on \(instance\)\s", alert["expr"]):
            wanted = ["instance"] if condition.startswith("tierce_mode ") else labels
            yield re.sub(r" (>|==) ", r" \1 bool ", condition), wanted


@pytest.mark.extended
def test_every_panel_and_alert_finds_its_series_in_prometheus(
    shop, redis_server, with_a_feed, tmp_path
):
    sidecars = [start(shop, redis_server, Admin(token="secret"), **with_a_feed) for _ in range(2)]
    one, two = (sidecar.client() for sidecar in sidecars)
    queries = [
        *panel_queries(".*", ".*"),
        *panel_queries(sidecars[0].admin.address, "order:detail"),
        *alert_queries(),
    ]
    for variable in DASHBOARD["templating"]["list"][1:]:
        metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable["query"]).groups()
        queries.append((metric, [label]))

    with Prometheus(tmp_path, sidecars, "secret") as prometheus:

        def answered(query, labels):
            for writer, reader in ((one, two), (two, one)):
                assert writer("DEL", order(1)) == 1
                assert reader("GET", order(1))
            rows = prometheus.query(query)
            return rows and all(label in row for row in rows for label in labels)

        for query, labels in queries:
            wait_until(partial(answered, query, labels))

        sidecars[0].admin.ask("mode", {"mode": "bypass"})
        (alert,) = wait_until(lambda: prometheus.query('ALERTS{alertname="TierceModeSet"}'))
        assert alert["instance"] == sidecars[0].admin.address
