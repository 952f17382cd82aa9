"""/metrics, and the alerts, the Grafana dashboard and the runbook that rest on it."""

import json
import re
import subprocess

import pytest
import yaml
from admin import start
from servers import ROOT, wait_until
from shop import SPACES, order

RULES = ROOT / "deploy/prometheus"
ALERTS = [
    rule
    for rule in yaml.safe_load((RULES / "alerts.yml").read_text())["groups"][0]["rules"]
    if "alert" in rule
]


def promtool(*arguments, text=None):
    done = subprocess.run(
        ["promtool", *arguments], input=text, capture_output=True, text=True, cwd=RULES
    )
    assert done.returncode == 0, done.stdout + done.stderr


def grafana_queries():
    dashboard = json.loads((ROOT / "deploy/grafana/tierce.json").read_text())
    return [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]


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
        if re.search(r'(?<!lua)\] "M?GET"', line, re.I):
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


def test_alerts_and_grafana_ask_only_for_series_that_exist(shop, redis_server):
    text = start(shop, redis_server).admin.request("/metrics").text
    queries = "\n".join([(RULES / "alerts.yml").read_text(), *grafana_queries()])
    for name in set(re.findall(r"(?<![:\w])tierce_\w+", queries)):
        assert re.search(rf"^{name}[{{ ]", text, re.M), name
    for bound in re.findall(r'le="[\d.]+"', queries):
        assert bound in text


def test_grafana_queries_are_promql(tmp_path):
    rules = [
        {"record": f"panel:{index}", "expr": query.replace("$__rate_interval", "1m")}
        for index, query in enumerate(grafana_queries())
    ]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "a", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "panels.yml")
