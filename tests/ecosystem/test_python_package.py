"""The Python package as users install it: from git and from a wheel, into clean environments outside the checkout."""

import os
import re
import signal
import subprocess
import zipfile
from pathlib import Path

import pytest
from support.lab import ROOT, until

# One process builds the wheel, and runs all these tests.
pytestmark = pytest.mark.xdist_group("python_package")

PINS = """
msgpack==1.2.4
opentelemetry-api==1.46.2
opentelemetry-sdk==1.46.2
pyzmq==27.3.0
"""
FROM_GIT = f"git+file://{ROOT}#subdirectory=bus/python"
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "LD_LIBRARY_PATH")}


class VirtualEnvironment:
    def __init__(self, folder):
        self.folder, self.python = folder / "venv", folder / "venv/bin/python"
        subprocess.run([ROOT / "deploy/setup.sh", "build", "wheel"], check=True)
        subprocess.run(["/usr/bin/python3", "-m", "venv", self.folder], check=True)
        (self.folder / "pins.txt").write_text(PINS + (ROOT / "bus/python/build-requirements.txt").read_text())

    def pip_install(self, *requirements, **variables):
        environment = {**ENVIRONMENT, "PIP_CONSTRAINT": str(self.folder / "pins.txt"), **variables}
        command = [self.python, "-m", "pip", "install", *requirements]
        return subprocess.run(command, cwd=self.folder, env=environment, text=True, capture_output=True)

    def install(self, *requirements):
        pip = self.pip_install(*requirements)
        assert pip.returncode == 0, pip.stdout + pip.stderr
        return self

    def start(self, lab, source):
        return lab.spawn(self.python, "-c", source, cwd=self.folder, env=ENVIRONMENT)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    command = [ROOT / "deploy/python-wheel.sh", tmp_path_factory.mktemp("wheel")]
    return Path(subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE).stdout.strip())


def run_the_examples(lab, venv):
    """Returns the files that the worker has mapped."""
    sidecar = lab.sidecar()
    worker, broker = (
        venv.start(lab, (ROOT / "docs/examples" / name).read_text().replace("127.0.0.1:5570", sidecar.endpoint))
        for name in ("first_worker.py", "first_broker.py")
    )
    until(lambda: not (worker.running() and broker.running()))
    assert broker.stdout().startswith("completed {'square': 49}\n"), worker.stderr_so_far() + broker.stderr_so_far()
    mapped = set(re.findall(r"/\S+", Path(f"/proc/{worker.popen.pid}/maps").read_text()))
    worker.signal(signal.SIGTERM)
    assert (worker.wait(), worker.stderr(), broker.wait()) == (0, "", 0)
    return mapped


def test_it_installs_from_git(lab):
    venv = VirtualEnvironment(lab.folder).install(FROM_GIT)
    [library] = [path for path in run_the_examples(lab, venv) if path.endswith("/libjobstream.so")]
    assert Path(library).is_relative_to(venv.folder)


def test_a_missing_dependency_is_named_with_its_debian_package(lab):
    pip = VirtualEnvironment(lab.folder).pip_install(FROM_GIT, PKG_CONFIG_LIBDIR=str(lab.folder))
    assert pip.returncode != 0
    assert re.search("apt-get install .* libzmq3-dev", pip.stderr), pip.stderr


def test_the_wheel_needs_no_libzmq_of_the_system(lab, wheel):
    venv = VirtualEnvironment(lab.folder).install(wheel)
    libraries = [path for path in run_the_examples(lab, venv) if re.search("/lib(zmq|sodium|jobstream)[^/]*$", path)]
    assert [Path(path).is_relative_to(venv.folder) for path in libraries] == [True] * 3, libraries


def test_the_wheel_is_typed_and_carries_its_notices(wheel):
    version = re.search(r"project\(jobstream VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[1]
    assert wheel.name.startswith(f"jobstream-{version}-py3-none-manylinux_")
    with zipfile.ZipFile(wheel) as archive:
        names = set(archive.namelist())
    notices = f"jobstream-{version}.dist-info/licenses"
    assert {"jobstream/py.typed", f"{notices}/libzmq5/copyright", f"{notices}/common-licenses/LGPL-3"} <= names
    assert {name.split("/")[0] for name in names} == {"jobstream", "jobstream.libs", f"jobstream-{version}.dist-info"}


BESIDE_PYZMQ = """
import asyncio, {imports}
gateway = jobstream.Gateway("{endpoint}")

@gateway.worker("t")
def through_pyzmq(job):
    with zmq.Context() as context, context.socket(zmq.PAIR) as one, context.socket(zmq.PAIR) as other:
        other.connect(f"tcp://127.0.0.1:{{one.bind_to_random_port('tcp://127.0.0.1')}}")
        other.send_json(job.variables)
        return one.recv_json()

async def main():
    async with gateway, jobstream.Broker("{endpoint}") as broker:
        print((await broker.run("t", dict(n=1))).variables)

asyncio.run(main())
"""


def test_the_wheel_lives_beside_pyzmq(lab, wheel):
    venv, sidecar = VirtualEnvironment(lab.folder).install(wheel, "pyzmq"), lab.sidecar()
    for imports in ("jobstream, zmq", "zmq, jobstream"):
        program = venv.start(lab, BESIDE_PYZMQ.format(imports=imports, endpoint=sidecar.endpoint))
        assert (program.wait(), program.stdout()) == (0, "{'n': 1}\n"), program.stderr()


TRACED = """
import asyncio, json, jobstream
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

exporter, provider = InMemorySpanExporter(), TracerProvider()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
tracer, gateway = trace.get_tracer("test"), jobstream.Gateway("ENDPOINT")

def plain(job):
    tracer.start_span(f"inside {job.job_type}").end()

async def on_loop(job):
    await asyncio.sleep(0)
    plain(job)

def troubled(job):
    raise jobstream.Release if job.attempt == 1 else ValueError

for job_type, handler in dict(plain=plain, on_loop=on_loop, given=plain, bad=plain, troubled=troubled).items():
    gateway.worker(job_type)(handler)

async def main():
    with tracer.start_as_current_span("outer"):
        async with gateway, jobstream.Broker("ENDPOINT") as broker:
            with tracer.start_as_current_span("offer"):
                for job_type in ("plain", "on_loop", "troubled"):
                    await broker.run(job_type, headers={"other": 1})
                await broker.run("given", headers={"TraceParent": f"00-{1:032x}-{2:016x}-01", "tracestate": "a=b"})
                await broker.run("bad", headers={"traceparent": 7})

asyncio.run(main())
spans = exporter.get_finished_spans()
names = {span.context.span_id: span.name for span in spans}
for span in spans:
    parent = span.parent and names.get(span.parent.span_id, span.parent.span_id)
    print(json.dumps([span.name, parent, span.context.trace_state.to_header(), span.status.is_ok]))
"""


def test_handlers_join_the_trace_of_their_offer(lab, wheel):
    venv = VirtualEnvironment(lab.folder).install(wheel, "opentelemetry-sdk")
    program = venv.start(lab, TRACED.replace("ENDPOINT", lab.sidecar().endpoint))
    assert program.wait() == 0, program.stderr()
    assert program.json_lines() == [
        ["inside plain", "process plain", "", True],
        ["process plain", "offer", "", True],
        ["inside on_loop", "process on_loop", "", True],
        ["process on_loop", "offer", "", True],
        ["process troubled", "offer", "", True],
        ["process troubled", "offer", "", False],
        ["inside given", "process given", "a=b", True],
        ["process given", 2, "a=b", True],
        ["inside bad", "process bad", "", True],
        ["process bad", None, "", True],
        ["offer", "outer", "", True],
        ["outer", None, "", True],
    ]
