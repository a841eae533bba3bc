"""The benchmark still runs and counts its jobs. Nothing here depends on speed."""

import json
import math
import os
import signal
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

from bench.figures import judge
from bench.processes import BUILD, new_rig
from bench.python_trials import python_worker
from bench.rows import LINES, ROWS, SHAPES, SYSTEMS, Line, plain
from bench.servers import start_sidecar
from bench.trials import Sizes, Work


@pytest.mark.heavy
def test_every_scenario_counts_jobs_and_the_report_is_whole(tmp_path: Path) -> None:
    report_path, chart_path = tmp_path / "report.json", tmp_path / "chart.svg"
    flags = ["--tiny", "--runs", "1", "--seconds", "0.05", "--json", str(report_path), "--chart", str(chart_path)]
    # These rows' peers come from PyPI, npm and Go's modules. Our side of each has a test below.
    rows = [row for row in ROWS if row not in ("python", "pg-backlog", "pg-latency", "pg-recovery")]
    run = subprocess.run(
        [sys.executable, "-m", "bench", *flags, "--only", ",".join(rows)],
        cwd=Path(__file__).parents[1],
        env={**os.environ, "BUILD_DIR": str(BUILD)},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr

    report = json.loads(report_path.read_text())
    assert {"jobstream", "nats-server", "redis-server", "libzmq", "wrk"} <= report["versions"].keys()
    assert report["hardware"]["cores"] > 0
    for name, samples in report["samples"].items():
        assert samples, name
        assert all(sample["jobs"] > 0 for sample in samples), name
    assert [result["row"] for result in report["results"]] == [line.row for line in LINES if line.row in rows]
    for result in report["results"]:
        assert result["trial"] in report["samples"]
        assert math.isfinite(result["figure"]["value"]), result
        assert result["against"] is None or result["ratio"]["value"] > 0, result
        assert (result["verdict"] is None) == (result["must_reach"] is None), result
    assert {result["shape"] for result in report["results"] if result["row"] == "throughput"} == set(SHAPES)
    assert all(f"| {row} " in run.stdout for row in rows)
    assert set(SYSTEMS.values()) <= {element.text for element in ElementTree.parse(chart_path).iter()}


def test_our_python_worker_works_off_its_backlog(monkeypatch: pytest.MonkeyPatch) -> None:
    # Debian's msgpack and uvloop stand in for PyPI's.
    monkeypatch.setattr("bench.python_trials.python_for", lambda _system: sys.executable)
    with new_rig() as rig:
        (sample,) = python_worker(rig, Work(shape="fields"), Sizes(seconds=0.02))
    assert sample["jobs"] > 1000
    assert sample["jobs_per_s"] > 0


OURS_ON_POSTGRES = {line.trial.label: line for line in LINES if line.row in ("pg-backlog", "pg-latency", "pg-recovery")}


@pytest.mark.heavy
@pytest.mark.xdist_group("bench-postgres")
@pytest.mark.parametrize("line", OURS_ON_POSTGRES.values(), ids=OURS_ON_POSTGRES)
def test_our_side_of_a_row_on_postgres_counts_its_jobs(line: Line, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr("bench.python_trials.python_for", lambda _system: sys.executable)
    sizes = Sizes(seconds=1, stored_jobs=500, lone_jobs=10, long_job_ms=50)
    with new_rig() as rig:
        (sample,) = line.trial.experiment(rig, line.trial.work, sizes)
    assert sample["jobs"] == {"pg-backlog": 500, "pg-latency": 10, "pg-recovery": 1}[line.row]
    assert 0 < sample[line.metric] < math.inf


def test_a_drainer_stops_at_jobs_of_one_key_that_run_together() -> None:
    with new_rig() as rig:
        sidecar = start_sidecar(rig)
        drainer = sidecar.client("drainer", "--group-by", "key")
        drainer.expect("paused")
        # These jobs are stamped like those of one key, but have none.
        sidecar.client("filler", "--jobs", 1000).expect("offered")
        drainer.signal(signal.SIGUSR1)
        sidecar.process.until("the drainer has stopped", lambda: not drainer.running())
        assert "broke its key's limit" in drainer.log.read_text()


@pytest.mark.parametrize(
    ("metric", "must_reach", "aim", "against", "ratio", "verdict"),
    [
        ("jobs_per_s", 2, 3, "Redis Streams", 2, "reached"),
        ("jobs_per_s", 3, 4, "Redis Streams", 2, "missed"),
        ("p99_us", 5, 4, "JetStream", 4, "aim"),
        ("p99_us", 3, 2, "JetStream", 4, "missed"),
    ],
)
def test_a_line_is_judged_against_the_best_peer(
    metric: str, must_reach: float, aim: float, against: str, ratio: float, verdict: str
) -> None:
    ours, jetstream, redis = (plain("value", system) for system in ("jobstream", "jetstream", "redis"))
    runs = {ours: (40.0, 80.0, 900.0), jetstream: (10.0, 20.0, 30.0), redis: (20.0, 40.0, 60.0)}
    samples = {trial: [{metric: value} for value in values] for trial, values in runs.items()}
    result = judge(Line("row", "label", ours, metric, (jetstream, redis), must_reach, aim), samples)
    assert result.ratio
    assert (result.against, result.ratio.value, result.verdict) == (against, ratio, verdict)
