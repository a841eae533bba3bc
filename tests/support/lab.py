"""Real processes for a test, on free loopback ports, all gone when it ends."""

import contextlib
import json
import os
import random
import re
import signal
import socket
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("BUILD_DIR", ROOT / "build")).resolve()
JOBSTREAM = BUILD / "jobstream"
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|runtime error: ")

# Below the kernel's range for outgoing connections, so that a port stays free while its server restarts.
PORTS = range(10_000, 30_000)
PORTS_PER_BLOCK = 100


def _reserved_ports():
    """Yields ports that no other test process uses, even while nothing listens on them.

    A process reserves a block by binding an abstract socket, which the kernel releases when the process ends.
    """
    firsts = PORTS[::PORTS_PER_BLOCK]
    with contextlib.ExitStack() as reservations:
        for first in random.SystemRandom().sample(firsts, len(firsts)):
            reservation = reservations.enter_context(socket.socket(socket.AF_UNIX))
            try:
                reservation.bind(f"\0jobstream-test-ports-{first}")
            except OSError:
                continue
            yield from range(first, first + PORTS_PER_BLOCK)


_ports = _reserved_ports()


def free_port():
    for port in _ports:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"every port in {PORTS} has been used")


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def until(condition, seconds=30, pause=time.sleep):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"not within {seconds} s"
        pause(0.01)
    return result


class Process:
    """A child whose output goes to files, and adds up over restarts."""

    def __init__(self, arguments, log_prefix, **options):
        self.arguments, self.options = [str(word) for word in arguments], {"stdin": subprocess.DEVNULL, **options}
        self.stdout_path, self.stderr_path = Path(f"{log_prefix}.out"), Path(f"{log_prefix}.err")
        self.start()

    def start(self):
        with self.stdout_path.open("ab") as stdout, self.stderr_path.open("ab") as stderr:
            options = {"stdout": stdout, "stderr": stderr, **self.options}
            self.popen = subprocess.Popen(self.arguments, start_new_session=True, **options)

    def signal(self, number):
        self.popen.send_signal(number)

    def kill(self):
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def stop(self):
        self.signal(signal.SIGTERM)
        self.wait()
        return self

    def restart(self):
        self.kill()
        self.start()

    def wait(self, seconds=60):
        return self.popen.wait(seconds)

    def running(self):
        return self.popen.poll() is None

    def has_children(self):
        return any(path.read_text() for path in Path(f"/proc/{self.popen.pid}/task").glob("*/children"))

    def stdout(self):
        return self.stdout_path.read_text(errors="replace")

    def stderr(self):
        """All of it. A thread of its own writes jobstream's stderr, so a line can come later than what it tells of."""
        assert not self.running(), f"it still runs, so wait for a line or stop it first:\n{self.stderr_so_far()}"
        return self.stderr_so_far()

    def stderr_so_far(self):
        return self.stderr_path.read_text(errors="replace")

    def wait_for_stderr(self, text):
        """Returns what it has written by then, which has every earlier line."""
        until(lambda: text in self.stderr_so_far())
        return self.stderr_so_far()

    def json_lines(self):
        return [json.loads(line) for line in self.stdout().split("\n")[:-1]]

    def outcomes(self):
        """The lines of `activate`, without their times, which differ from run to run."""
        times = ("waited_ms", "ran_ms")
        return [{name: value for name, value in line.items() if name not in times} for line in self.json_lines()]

    def proc_state(self):
        return Path(f"/proc/{self.popen.pid}/stat").read_text().rsplit(")", 1)[1].split()[0]

    def proc_status(self, field):
        """A number from /proc/PID/status; memory is in KiB."""
        return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{self.popen.pid}/status").read_text())[1])


class HttpProcess(Process):
    """One that serves probes and metrics at `self.http`."""

    def get(self, path):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{self.http}{path}", timeout=20) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        """The sum of the series of `jobstream_NAME` that have these labels."""
        status, text = self.get("/metrics")
        assert status == 200, self.stderr_so_far()
        series = re.findall(rf"^jobstream_{name}(\{{.*\}})? (\S+)$", text, re.M)
        return sum(float(value) for have, value in series if all(f'{k}="{v}"' in have for k, v in labels.items()))


class Sidecar(HttpProcess):
    def __init__(self, flags, log_prefix, listen=None, push=None, prefix=(), program=JOBSTREAM, **options):
        self.endpoint = listen or f"tcp://127.0.0.1:{free_port()}"
        self.push = push or f"tcp://127.0.0.1:{free_port()}"
        self.http = f"127.0.0.1:{free_port()}"
        self._program_at = len(prefix)
        addresses = ["--listen", self.endpoint, "--push", self.push, "--http", self.http]
        super().__init__([*prefix, program, "serve", *addresses, *flags], log_prefix, **options)

    def replace_with(self, program):
        """Kills it, and starts another binary with the same flags and ports."""
        self.arguments[self._program_at] = str(program)
        self.restart()

    def start(self):
        super().start()
        until(lambda: not self.running() or self.get("/readyz")[0] == 200)
        assert self.running(), self.stderr()

    def status(self, namespace="default"):
        return next(each for each in json.loads(self.get("/status")[1])["namespaces"] if each["name"] == namespace)

    def subscribed_gateways(self):
        return [gateway["name"] for gateway in self.status()["gateways"] if gateway["subscribed"]]


class Lab(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.processes = Path(folder), []
        self.callback(self._check_for_sanitizer_reports)

    def _check_for_sanitizer_reports(self):
        for process in self.processes:
            assert not SANITIZER_REPORT.search(process.stderr()), process.stderr()

    def keep(self, process):
        self.processes.append(process)
        self.callback(process.kill)
        return process

    def log_prefix(self):
        return self.folder / f"process-{len(self.processes)}"

    def spawn(self, *arguments, **options):
        return self.keep(Process(arguments, self.log_prefix(), **options))

    def jobstream(self, *arguments, program=JOBSTREAM, **options):
        return self.spawn(program, *arguments, **options)

    def sidecar(self, *flags, **options):
        return self.keep(Sidecar(flags, self.log_prefix(), **options))

    def run(self, *arguments, **options):
        """Runs a jobstream command to its end."""
        process = self.jobstream(*arguments, **options)
        process.code = process.wait()
        return process

    def job_file(self, jobs):
        path = self.folder / f"jobs-{len(list(self.folder.glob('jobs-*')))}.jsonl"
        path.write_text("".join(json.dumps(job) + "\n" for job in jobs))
        return path
