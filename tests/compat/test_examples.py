"""Programs written for a release work with this tree's sidecar and library, and this tree's with the release."""

import ast
import functools
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from compat.versions import CURRENT, mixes
from support.lab import until
from support.redis import Redis

pytestmark = [pytest.mark.xdist_group("examples"), mixes("sidecar")]

# Whose source, and for C++ whose library. This tree's source may use what a release's library lacks.
CPP_ORIGINS = ["old", "old_on_new_library", "new"]
PYTHON_ORIGINS = ["old", "new"]


def check(*arguments):
    done = subprocess.run(arguments, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)
    assert done.returncode == 0, done.stdout


@pytest.fixture(scope="module")
def compiled(tmp_path_factory, release):
    """compiled(origin) is the folder of all those C++ examples."""

    @functools.cache
    def folder_of(origin):
        if origin == "new":
            return CURRENT.build / "examples"
        folder, library = tmp_path_factory.mktemp(origin), release if origin == "old" else CURRENT
        check("cmake", "--install", library.build, "--component", "development", "--prefix", folder / "prefix")
        options = [f"-DCMAKE_PREFIX_PATH={folder}/prefix", f"-DEXAMPLES_DIR={release.source}/docs/examples"]
        check("cmake", "-G", "Ninja", "-S", Path(__file__).with_name("examples"), "-B", folder, *options)
        check("nice", "cmake", "--build", folder)
        return folder / "examples"

    return folder_of


@pytest.fixture
def example(lab, release, compiled):
    def start(origin, name, *arguments):
        if name.endswith(".py"):
            source = {"old": release, "new": CURRENT}[origin].source
            return lab.spawn(sys.executable, source / "docs/examples" / name, *arguments)
        return lab.spawn(compiled(origin) / name.removesuffix(".cpp"), *arguments)

    return start


def assert_all_squared_once(broker, count):
    assert broker.wait() == 0, broker.stderr()
    squares = sorted((event["key"], event["variables"]["square"]) for event in broker.json_lines())
    assert squares == [(n, n * n) for n in range(1, count + 1)]


@pytest.mark.parametrize("worker", CPP_ORIGINS)
@pytest.mark.parametrize("broker", CPP_ORIGINS)
def test_the_cpp_brokers_get_their_squares(mix, example, worker, broker):
    sidecar = mix.sidecar()
    example(worker, "first_worker.cpp", sidecar.endpoint)
    assert_all_squared_once(example(broker, "first_broker.cpp", sidecar.endpoint), 10)
    stream_broker = example(broker, "stream_broker.cpp", sidecar.endpoint)
    assert stream_broker.wait() == 0, stream_broker.stderr()
    assert [event["variables"] for event in stream_broker.json_lines()] == [{"square": 49}]


@pytest.mark.parametrize("origin", CPP_ORIGINS)
def test_the_async_worker_stops_cancelled_jobs_and_closes_gracefully(lab, mix, example, origin):
    sidecar = mix.sidecar()
    worker = example(origin, "async_worker.cpp", sidecar.endpoint)
    endless = lab.jobstream("activate", "--connect", sidecar.endpoint, stdin=subprocess.PIPE, bufsize=0)
    with endless.popen.stdin as jobs:
        jobs.write(b'{"job_type": "sleep", "variables": {"sleep_ms": 3600000}}\n' * 2)
        until(lambda: sidecar.metric("jobs_active") == 2)
        jobs.write(b"a bad line makes the broker cancel its jobs\n")

    # Both slots were taken, so this job starts only if a stop token has fired.
    short = lab.job_file([{"job_type": "sleep", "variables": {"sleep_ms": 1}}])
    assert lab.run("activate", "--connect", sidecar.endpoint, short).code == 0
    worker.signal(signal.SIGTERM)
    assert worker.wait() == 0
    assert sidecar.metric("sessions_ended_total", role="gateway", reason="bye") == 1


@pytest.mark.parametrize("origin", CPP_ORIGINS)
def test_the_redis_adapter_stores_results(lab, mix, example, origin):
    sidecar, redis = mix.sidecar(), Redis(lab)
    example(origin, "first_worker.cpp", sidecar.endpoint)
    example(origin, "redis_adapter.cpp", "127.0.0.1", redis.port, sidecar.endpoint, "adapter-1")
    good, bad = redis.add(("square", {"n": 3}), ("square", {}))
    until(lambda: redis.result_count() == 2 and redis.pending_count() == 0)
    outcomes = {entry: outcome for entry, outcome, _ in redis.results()}
    assert outcomes == {good: "completed", bad: "failed"}


@pytest.mark.parametrize("gateway", PYTHON_ORIGINS)
@pytest.mark.parametrize("broker", PYTHON_ORIGINS)
def test_the_python_pair_survives_the_replacement_of_its_sidecar(mix, example, gateway, broker):
    sidecar = mix.sidecar("--heartbeat-interval", "100ms", "--heartbeat-timeout", "1s", "--reclaim-window", "200ms")
    example(gateway, "gateway.py", sidecar.endpoint)
    offering = example(broker, "broker.py", sidecar.endpoint, 3000)
    until(offering.stdout)
    sidecar.kill()
    assert len(offering.json_lines()) < 3000, "the kill must find work in flight"
    mix.switch("sidecar")
    sidecar.replace_with(mix.version("sidecar").program)
    assert_all_squared_once(offering, 3000)


@pytest.mark.parametrize("python", PYTHON_ORIGINS)
@pytest.mark.parametrize("cpp", ["old", "new"])
def test_the_python_examples_work_with_the_cpp_ones(mix, example, python, cpp):
    sidecar = mix.sidecar("--heartbeat-interval", "100ms")
    gateway = example(python, "gateway.py", sidecar.endpoint)
    assert_all_squared_once(example(cpp, "first_broker.cpp", sidecar.endpoint), 10)
    gateway.kill()
    until(lambda: not sidecar.subscribed_gateways())

    example(cpp, "first_worker.cpp", sidecar.endpoint)
    tap = example(python, "tap.py", sidecar.push)
    until(tap.stdout)
    assert_all_squared_once(example(python, "broker.py", sidecar.endpoint, 3), 3)

    def tapped():
        pushes = map(ast.literal_eval, tap.stdout().split("\n")[:-1])
        return [job["variables"]["n"] for push in pushes for group in push.get("groups", []) for job in group["jobs"]]

    until(lambda: tapped() == [1, 2, 3])
