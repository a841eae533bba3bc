"""Alerts, dashboard, scaling query and the docs' tables, against a real Prometheus that scrapes a loaded pod."""

import json
import math
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

import msgpack
import pytest
import yaml
import zmq
from deploy.manifests import KUBERNETES, only, render_chart
from support.lab import ROOT, Lab, free_port, until
from support.postgres import Postgres, start_activator

pytestmark = pytest.mark.xdist_group("monitoring")

ALERTS_PATH = ROOT / "deploy/monitoring/alerts.yaml"
ALERTS = [rule for group in yaml.safe_load(ALERTS_PATH.read_text())["groups"] for rule in group["rules"]]
CASES_PATH = Path(__file__).with_name("alert_cases.yaml")
DASHBOARD = json.loads((ROOT / "deploy/monitoring/dashboard.json").read_text())
TARGETS = {f"{panel['title']} {each['refId']}": each for panel in DASHBOARD["panels"] for each in panel["targets"]}
MANUAL_PATH = ROOT / "docs/operations.md"
# Exact values rather than "All", which would also match a label that is not there.
CHOICES = {
    "namespace": "jobstream-example",
    "pod": "broker-0",
    "jobstream_namespace": "default",
    "job_type": "checksum",
}
JOB_COUNT = 2000
SCALER = yaml.safe_load((KUBERNETES / "example-scaling/scaled-object.yaml").read_text())
SCALING_QUERY = SCALER["spec"]["triggers"][0]["metadata"]["query"]


def with_choices(query):
    values = {**CHOICES, "__rate_interval": "5m"}
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], query)


class Prometheus:
    """Scrapes one pod with the PodMonitor's relabelling, and the target labels that the operator would add."""

    def __init__(self, lab, sidecar, activator):
        def in_prometheus_spelling(rules):
            return [{re.sub("([A-Z])", r"_\1", name).lower(): value for name, value in r.items()} for r in rules]

        monitor = yaml.safe_load((KUBERNETES / "pod-monitor/pod-monitor.yaml").read_text())
        labels = {name: CHOICES[name] for name in ("namespace", "pod")}
        addresses = {"js-http": sidecar.http, "js-postgres": activator.http}
        scrapes = [
            {
                "job_name": f"podMonitor/jobstream-example/jobstream/{index}",
                "scrape_interval": "250ms",
                "static_configs": [{"targets": [addresses[endpoint["port"]]], "labels": labels}],
                "relabel_configs": in_prometheus_spelling(endpoint["relabelings"]),
                "metric_relabel_configs": in_prometheus_spelling(endpoint.get("metricRelabelings", [])),
            }
            for index, endpoint in enumerate(monitor["spec"]["podMetricsEndpoints"])
        ]
        config = lab.folder / "prometheus.yaml"
        config.write_text(yaml.safe_dump({"scrape_configs": scrapes}))
        self.address = f"127.0.0.1:{free_port()}"
        flags = [f"--config.file={config}", f"--storage.tsdb.path={lab.folder}/tsdb"]
        lab.spawn("prometheus", f"--web.listen-address={self.address}", *flags)

    def query(self, expression):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://{self.address}/api/v1/query?{urllib.parse.urlencode({'query': expression})}"
        try:
            with opener.open(url, timeout=20) as reply:
                return json.load(reply)["data"]["result"]
        except urllib.error.HTTPError as error:
            assert error.code == 503, error.read()
        except urllib.error.URLError:
            pass  # It is still starting.
        return []


def misbehave(sidecar):
    """Causes what a healthy load does not: a stale report, a returned job and refused commands."""
    with zmq.Context() as context, context.socket(zmq.DEALER) as socket:
        socket.linger, socket.rcvtimeo, socket.routing_id = 0, 20_000, b"odd"
        socket.connect(sidecar.endpoint)

        def ask(op, **fields):
            socket.send(msgpack.packb({"op": op, **fields}))
            while (reply := msgpack.unpackb(socket.recv_multipart()[-1]))["op"] == "events":
                pass
            return reply

        gateway = ask("hello", version=1, role="gateway", name="odd")["session"]
        assert ask("complete", session=gateway, jobs=[{"lease": 1}])["stale"] == [1]
        assert ask("status", session=gateway)["code"] == "forbidden"
        broker = ask("hello", version=1, role="broker", name="odd")["session"]
        ask("offer", session=broker, jobs=[{"key": 1, "job_type": "unserved"}])
        ask("cancel", session=broker, keys=[1])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("monitoring")) as lab:
        yield lab


@pytest.fixture(scope="module")
def database(cluster):
    """Its backlog outlasts the tests, and one job is not due."""
    made = cluster.enter_context(Postgres()).create_database().migrate()
    made.rows("SELECT jobstream.enqueue('checksum', max_attempts => 1) FROM generate_series(1, %s::int)", [JOB_COUNT])
    made.rows("SELECT jobstream.enqueue('checksum', run_at => now() + interval '1 day')")
    return made


@pytest.fixture(scope="module")
def pod(cluster, database):
    """A sidecar and an activator that work through the backlog, and fail a tenth of it."""
    sidecar = cluster.sidecar()
    script = 'sleep 0.2; [ "${JOBSTREAM_KEY%0}" = "$JOBSTREAM_KEY" ]'
    flags = ["--connect", sidecar.endpoint, "--name", "gw", "--type", "checksum", "--capacity", "2"]
    cluster.jobstream("work", *flags, "--", "sh", "-c", script)
    activator = start_activator(cluster, database.url, sidecar)
    misbehave(sidecar)
    until(lambda: sidecar.metric("jobs_finished_total", outcome="failed"))
    return sidecar, activator


@pytest.fixture(scope="module")
def sidecar(pod):
    return pod[0]


@pytest.fixture(scope="module")
def prometheus(cluster, pod, sidecar):
    made = Prometheus(cluster, *pod)
    # A rate needs a sample from before the event.
    until(lambda: made.query("jobstream_build_info") and made.query("jobstream_postgres_jobs_due"))
    misbehave(sidecar)
    assert cluster.run("evict", "gw", "--connect", sidecar.endpoint).code == 0
    until(lambda: made.query('rate(jobstream_sessions_ended_total{reason="evicted"}[5m]) > 0'))
    until(lambda: made.query("rate(jobstream_job_run_seconds_count[5m]) > 0"))
    until(lambda: made.query("rate(jobstream_postgres_outcomes_total[5m]) > 0"))
    return made


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def test_promtool_accepts_a_live_scrape(pod):
    for process in pod:
        status, text = process.get("/metrics")
        assert status == 200
        promtool("check", "metrics", input=text)


def test_the_manual_lists_each_metric_with_its_type_and_labels(sidecar):
    text = sidecar.get("/metrics")[1]
    live = {}
    for name, kind in re.findall(r"^# TYPE jobstream_(\w+) (\w+)$", text, re.M):
        labels = re.search(rf"^jobstream_{name}(?:_count)?(\{{.*\}}|) ", text, re.M)[1]
        live[name] = (kind, set(re.findall(r'(\w+)="', labels)))
    rows = re.findall(r"^\| `jobstream_(\w+)` \| (\w+) \|([^|]*)\|", MANUAL_PATH.read_text(), re.M)
    assert {name: (kind, set(re.findall(r"`(\w+)`", labels))) for name, kind, labels in rows} == live


def test_alerts_pass_their_cases():
    promtool("check", "rules", ALERTS_PATH)
    promtool("test", "rules", CASES_PATH)


def test_each_alert_fires_in_a_case_and_is_in_the_manual():
    checks = [check for case in yaml.safe_load(CASES_PATH.read_text())["tests"] for check in case["alert_rule_test"]]
    names = {rule["alert"] for rule in ALERTS}
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == names
    assert set(re.findall(r"`(Jobstream\w+)`", MANUAL_PATH.read_text())) == names


def test_counters_that_alerts_read_exist_at_zero_before_their_first_event(lab, database):
    """increase() and rate() do not see the event that makes a series."""
    fresh = lab.sidecar()
    lab.jobstream("work", "--connect", fresh.endpoint, "--type", "t", "--", "true")
    until(lambda: fresh.metric("workers"))
    activator = start_activator(lab, database.server.create_database().migrate().url, fresh)
    text = fresh.get("/metrics")[1] + activator.get("/metrics")[1]
    selectors = set(re.findall(r"(jobstream_\w+_total)(\{[^}]*\})?", " ".join(rule["expr"] for rule in ALERTS)))
    assert selectors
    for name, matchers in selectors:
        at_zero = " ".join(re.findall(rf"^{name}(?:\{{.*\}})? 0$", text, re.M))
        assert at_zero, name
        for label, values in re.findall(r'(\w+)=~?"([^"]*)"', matchers):
            assert set(values.split("|")) <= set(re.findall(rf'{label}="(\w+)"', at_zero)), name


@pytest.mark.parametrize("rule", ALERTS, ids=lambda rule: rule["alert"])
def test_alert_reads_series_and_labels_that_exist(prometheus, rule):
    selectors = re.findall(r"\b(?:up|jobstream_(?!namespace)\w+)(?:\{[^}]*\})?", rule["expr"])
    assert selectors
    for selector in selectors:
        series = prometheus.query(selector)
        assert series, selector
        assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= series[0]["metric"].keys()


@pytest.mark.parametrize("name", TARGETS)
def test_dashboard_query_has_data_and_the_labels_of_its_legend(prometheus, name):
    series = prometheus.query(with_choices(TARGETS[name]["expr"]))
    assert series
    for each in series:
        assert math.isfinite(float(each["value"][1]))
        assert set(re.findall(r"\{\{(\w+)\}\}", TARGETS[name]["legendFormat"])) <= each["metric"].keys()


def test_dashboard_variables_offer_the_live_values(prometheus):
    offered = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            offered[variable["name"]] = {each["metric"][label] for each in prometheus.query(with_choices(selector))}
    assert offered == {name: {value} for name, value in CHOICES.items()}


def test_scaling_query_counts_the_stored_backlog_and_tells_none_from_unknown(prometheus, database):
    def values(expression):
        return [float(each["value"][1]) for each in prometheus.query(expression)]

    # Far more than the sidecar holds. The backlog only shrinks, so the older count is the higher.
    (counted,) = values(SCALING_QUERY)
    assert values("sum(jobstream_jobs_waiting)")[0] < database.count("pending") - 1 <= counted <= JOB_COUNT
    assert values(SCALING_QUERY.replace("checksum", "no-such-type")) == [0]
    assert values(SCALING_QUERY.replace("jobstream-example", "no-pod-here")) == []


def chart_scaling_query(job_types):
    gateway = {"image": "worker", "jobTypes": job_types, "autoscaling": {"maxReplicas": 2, "jobsPerReplica": 1}}
    scaler = only(render_chart({"gateways": {"g": gateway}}), "ScaledObject")
    return scaler["spec"]["triggers"][0]["metadata"]["query"]


def pod_series(pod, job_type, changes):
    """A pod whose database has 10,006 jobs due. Its sidecar runs 3, and holds 100 more."""
    labels = f'namespace="jobstream-example", pod="{pod}"'
    typed = f"{labels}, job_type={json.dumps(job_type)}"
    names = {
        "up": f"jobstream_postgres_database_up{{{labels}}}",
        "due": f"jobstream_postgres_jobs_due{{{typed}}}",
        "waiting": f"jobstream_jobs_waiting{{{typed}}}",
        "active": f"jobstream_jobs_active{{{typed}}}",
        "is_paused": f"jobstream_job_type_paused{{{typed}}}",
    }
    for reason in ("paused", "rate_limited", "concurrency_limit", "cordoned"):
        names[reason] = f'jobstream_jobs_blocked{{{typed}, reason="{reason}"}}'
    values = dict.fromkeys(names, "0x4") | {"up": "1x4", "due": "10006x4", "waiting": "100x4", "active": "3x4"}
    return {names[name]: each for name, each in (values | changes).items() if each}


def assert_query_gives(folder, query, series, expected):
    samples = [] if expected is None else [{"value": expected}]
    case = {
        "interval": "15s",
        "input_series": [{"series": name, "values": values} for name, values in series.items()],
        "promql_expr_test": [{"expr": query, "eval_time": "1m", "exp_samples": samples}],
    }
    (folder / "case.yaml").write_text(yaml.safe_dump({"tests": [case]}))
    promtool("test", "rules", folder / "case.yaml")


@pytest.fixture(scope="module", params=["example", "chart"])
def scaling_query(request):
    return SCALING_QUERY if request.param == "example" else chart_scaling_query(["checksum"])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        pytest.param({}, 10_006, id="too few gateways"),
        pytest.param({"due": "6x4", "waiting": "0x4"}, 6, id="gateways keep up"),
        pytest.param({"waiting": None, "active": None}, 10_006, id="no sidecar has seen the type"),
        pytest.param({"due": None, "waiting": "0x4", "active": "0x4"}, 0, id="no rows"),
        pytest.param({"is_paused": "1x4", "paused": "100x4"}, 6, id="paused"),
        pytest.param({"is_paused": "1x4", "waiting": "0x4"}, 6, id="paused before a job was read"),
        pytest.param({"concurrency_limit": "90x4"}, 1006, id="mostly behind keys"),
        pytest.param({"concurrency_limit": "120 110 100 100 99"}, 6, id="scraped when a key had room"),
        pytest.param({"rate_limited": "99 99 99 99 0"}, 6, id="scraped when the rate had room"),
        pytest.param({"cordoned": "100x4"}, 10_006, id="new gateways are not cordoned"),
        pytest.param({"up": "0x4"}, None, id="the database is down"),
    ],
)
def test_scaling_query_counts_only_jobs_that_more_gateways_would_help(tmp_path, scaling_query, changes, expected):
    series = pod_series("shop-jobstream-0", "checksum", changes) | pod_series("shop-jobstream-1", "checksum", changes)
    assert_query_gives(tmp_path, scaling_query, series, expected)


def test_the_charts_scaling_query_adds_up_its_own_types_of_its_own_release(tmp_path):
    odd_type = 'a.b|"c\\'
    series = (
        pod_series("shop-jobstream-0", odd_type, {"due": "500x4"})
        | pod_series("shop-jobstream-0", "paused", {"is_paused": "1x4"})
        | pod_series("shop-jobstream-0", "a-b", {})
        | pod_series("shop-jobstream-jobstream-0", odd_type, {})
    )
    assert_query_gives(tmp_path, chart_scaling_query([odd_type, "paused"]), series, 503)
