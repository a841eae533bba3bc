"""`jobstream work --url` and wrk post the same body to a web service with an empty handler."""

import json
import math
import resource
import subprocess
from dataclasses import dataclass
from pathlib import Path

from .payload import read_payload
from .processes import PATIENCE_S, Process, Rig, free_ports, require
from .servers import NGINX, get, start_sidecar, wait_for_port
from .trials import Sample, Sizes, Work, start_producer

SERVICES = Path(__file__).parent / "services"
CONNECTIONS = 64


@dataclass
class Service:
    process: Process
    port: int
    body: bytes

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/jobs"

    def requests(self) -> int:
        """How many it has had, this one included."""
        # In nginx's status, that is the last figure before this word. Node sends the figure alone.
        return int(get(self.port, "/requests").partition("Reading:")[0].split()[-1])


def _run_wrk(service: Service, seconds: int) -> Sample:
    def children_cpu_s() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    # The service needs the other core.
    load = ["--threads", "1", "--connections", str(CONNECTIONS), "--duration", f"{seconds}s"]
    script = ["--timeout", f"{PATIENCE_S:.0f}s", "--script", str(SERVICES / "post.lua")]
    first_cpu_s = children_cpu_s()
    run = subprocess.run(["wrk", *load, *script, service.url, service.body.decode()], capture_output=True, text=True)
    cpu_s = children_cpu_s() - first_cpu_s
    require(run.returncode == 0, f"wrk failed\n{run.stderr}")
    result = json.loads(run.stdout.splitlines()[-1])
    jobs = result["requests"]
    require(jobs > 0 and result["errors"] == 0, f"wrk's requests did not all succeed\n{run.stdout}")
    return {"jobs": jobs, "jobs_per_s": 1e6 * jobs / result["duration_us"], "client_cpu_us": 1e6 * cpu_s / jobs}


def _start_service(rig: Rig, work: Work) -> Service:
    body, (port,) = read_payload(rig, work.shape).json, free_ports(1)
    if work.service == "nginx":
        template, config = (SERVICES / "nginx.conf").read_text(), rig.folder / "nginx.conf"
        config.write_text(template.replace("@PORT@", str(port)).replace("@BODY_BYTES@", str(len(body))))
        process = rig.spawn(NGINX, "-p", rig.folder, "-c", config, "-e", "stderr", keep_output=True)
    else:
        process = rig.spawn("node", SERVICES / "node.js", port, len(body), keep_output=True)
    wait_for_port(process, port)
    service = Service(process, port, body)
    if work.service == "node":
        # Node compiles its code as it runs, so both clients get a server that has been busy for a second.
        _run_wrk(service, 1)
    return service


def wrk(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """Each answered request counts as a job."""
    service = _start_service(rig, work)
    first_requests = service.requests()
    sample = _run_wrk(service, math.ceil(sizes.seconds))
    served = service.requests() - first_requests - 1
    # wrk abandons the requests that are in flight at its end, as it may have done after the warm-up.
    require(0 <= served - sample["jobs"] <= 2 * CONNECTIONS, f"wrk counted {sample['jobs']} of {served} requests")
    return [sample]


def url_gateway(rig: Rig, work: Work, sizes: Sizes) -> list[Sample]:
    """The plain case's producer and sidecar, with the gateway and its service in place of the worker."""
    service, sidecar = _start_service(rig, work), start_sidecar(rig)
    flags = ["--connect", sidecar.listen, "--type", "job-0", "--capacity", CONNECTIONS, "--url", service.url]
    gateway = rig.spawn(rig.jobstream, "work", *flags, keep_output=True)
    sidecar.wait_for_gateways(1)
    first_requests = service.requests()
    result = start_producer(sidecar, [gateway], work, sizes).expect("done", PATIENCE_S + 2 * sizes.seconds)
    served = service.requests() - first_requests - 1
    require(served == result["jobs"], f"{result['jobs']} jobs finished, but the service had {served} requests")
    cpu_us = result["cpu_ns_by_pid"][str(gateway.pid)] / result["window_jobs"] / 1000
    return [{"jobs": result["jobs"], "jobs_per_s": result["jobs_per_s"], "client_cpu_us": cpu_us}]
