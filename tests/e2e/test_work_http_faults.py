"""`jobstream work --url` with a service that is down, busy, slow, crashing or stopping."""

import email.utils
import itertools
import signal
import socket
import struct
import sys
import threading
import time

import pytest
from support import service as service_module
from support.lab import free_port, until
from support.service import Service
from support.work import activate, events_by_key, send_second_signal, work

COMPLETED = "completed"


@pytest.fixture(params=["tcp", "unix"])
def address(request, lab):
    return free_port() if request.param == "tcp" else lab.folder / "socket"


def flags_for(address):
    if isinstance(address, int):
        return ["--url", f"http://127.0.0.1:{address}/"]
    return ["--url", "http://service/", "--unix-socket", address]


def start(lab, answer, *flags, address=None, max_attempts=1):
    """With one attempt, a job that loses it is returned."""
    address = address or free_port()
    service, sidecar = lab.enter_context(Service(address, answer)), lab.sidecar("--max-attempts", max_attempts)
    return service, sidecar, work(lab, sidecar, *flags_for(address), *flags)


def ends_of(activator, exit_code=0):
    events = events_by_key(activator, exit_code)
    return [events[key].get("reason") or events[key].get("code") or events[key]["event"] for key in sorted(events)]


def test_no_job_is_taken_until_the_service_is_up(lab, address):
    sidecar = lab.sidecar("--max-attempts", 1)
    activator = activate(lab, sidecar, [{}] * 3)
    until(lambda: sidecar.metric("jobs_waiting") == 3)
    worker = work(lab, sidecar, *flags_for(address))
    until(lambda: "cannot be reached" in worker.stderr_so_far() and sidecar.subscribed_gateways())
    assert sidecar.metric("jobs_pushed_total") == 0
    service = lab.enter_context(Service(address))
    assert ends_of(activator) == [COMPLETED] * 3
    assert [request.attempt for request in service.requests] == [1] * 3
    assert worker.wait_for_stderr("is up").count("cannot be reached") == 1


@pytest.mark.heavy
def test_a_name_that_does_not_resolve_yet_is_a_service_that_is_down(lab, resolver):
    port, sidecar = free_port(), lab.sidecar("--max-attempts", 1)
    lab.enter_context(Service(port))
    worker = work(lab, sidecar, "--url", f"http://shop.test:{port}/", env=resolver.environment)
    activator = activate(lab, sidecar, [{}])
    worker.wait_for_stderr("Could not resolve host")
    resolver.answer("shop.test", "127.0.0.1")
    assert ends_of(activator) == [COMPLETED]


def test_a_service_that_goes_away_between_jobs_costs_no_attempt(lab):
    port = free_port()
    service, sidecar, worker = start(lab, lambda request: request.reply(), address=port)
    assert ends_of(activate(lab, sidecar, [{}])) == [COMPLETED]
    service.stop()
    activator = activate(lab, sidecar, [{}] * 40)
    until(lambda: "Connection refused" in worker.stderr_so_far() and sidecar.metric("jobs_waiting") == 40)
    lab.enter_context(Service(port))
    assert ends_of(activator) == [COMPLETED] * 40


def test_a_socket_whose_backlog_is_full_costs_no_attempt(lab):
    path, sidecar = lab.folder / "socket", lab.sidecar("--max-attempts", 1)
    service = lab.enter_context(Service(path))
    worker = work(lab, sidecar, *flags_for(path))
    assert ends_of(activate(lab, sidecar, [{}])) == [COMPLETED]
    service.shutdown()
    service.socket.listen(0)
    activator = activate(lab, sidecar, [{}] * 16)
    worker.wait_for_stderr("cannot be reached")
    service.socket.listen(16)
    service.start()
    assert ends_of(activator) == [COMPLETED] * 16


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_service_is_tried_ever_more_slowly_and_fails_nothing(lab, status):
    service, sidecar, worker = start(lab, lambda request: request.reply(status if request.attempt < 5 else 200))
    assert ends_of(activate(lab, sidecar, [{}])) == [COMPLETED]
    gaps_s = [after.at - before.at for before, after in itertools.pairwise(service.requests)]
    assert all(gap_s >= least_s for gap_s, least_s in zip(gaps_s, [0.05, 0.1, 0.2, 0.4], strict=True))
    assert worker.stop().stderr().count(f"answers {status}") == 1


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_holds_back_every_job(lab, as_date):
    def answer(request):
        when = email.utils.formatdate(time.time() + 2, usegmt=True) if as_date else 1
        request.reply(429 if len(service.requests) == 1 else 200, headers=[f"Retry-After: {when}"])

    service, sidecar, _ = start(lab, answer, "--capacity", 1)
    assert ends_of(activate(lab, sidecar, [{}] * 2)) == [COMPLETED] * 2
    assert service.requests[1].at - service.requests[0].at >= 1


class Hanging:
    """Answers no request, and counts those that the worker closes."""

    def __init__(self):
        self.closed = threading.Semaphore(0)

    def __call__(self, request):
        request.wait_until_readable()
        self.closed.release()


def test_a_cancelled_job_closes_its_request_and_frees_its_slot(lab):
    hanging = Hanging()
    service, sidecar, _ = start(lab, hanging, "--capacity", 1)
    activator = activate(lab, sidecar, [{}] * 2)
    for key in (1, 2):
        until(lambda key=key: len(service.requests) == key)
        assert lab.run("cancel", "--connect", sidecar.endpoint, key).code == 0
        assert hanging.closed.acquire(timeout=30)
    assert ends_of(activator, 1) == ["cancelled"] * 2


def test_a_slow_request_times_out(lab):
    hanging = Hanging()
    _, sidecar, _ = start(lab, hanging, "--timeout", "300ms")
    assert ends_of(activate(lab, sidecar, [{}]), 1) == ["timeout"]
    assert hanging.closed.acquire(timeout=30)


@pytest.mark.parametrize(
    "sent",
    [b"", b"HTTP/1.1 200 OK\r\nDate: no", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{}", b"not HTTP at all\r\n"],
)
def test_a_request_that_breaks_is_a_lost_attempt_also_on_a_kept_alive_connection(lab, address, sent):
    def answer(request):
        if request.key == "1":
            return request.reply()
        if sent:
            request.wfile.write(sent)
        return request.hang_up()

    service, sidecar, _ = start(lab, answer, "--capacity", 1, address=address, max_attempts=2)
    assert ends_of(activate(lab, sidecar, [{}] * 2), 1) == [COMPLETED, "attempts_exhausted"]
    assert [(request.key, request.attempt) for request in service.requests] == [("1", 1), ("2", 1), ("2", 2)]
    assert service.requests[0].request is service.requests[1].request


def test_a_connection_that_closes_as_a_request_arrives_costs_no_attempt(lab, address):
    def answer(request):
        request.reply()
        request.wait_until_readable()
        request.hang_up()

    service, sidecar, worker = start(lab, answer, "--capacity", 1, address=address)
    assert ends_of(activate(lab, sidecar, [{}] * 3)) == [COMPLETED] * 3
    assert sorted(request.key for request in service.requests) == ["1", "2", "3"]
    worker.wait_for_stderr("closed its kept-alive connection")


def test_a_reset_that_looks_like_that_spares_a_job_only_once(lab):
    def answer(request):
        if request.key != "2":
            return request.reply()
        request.request.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return request.hang_up()

    service, sidecar, _ = start(lab, answer, "--capacity", 1)
    assert ends_of(activate(lab, sidecar, [{}] * 3), 1) == [COMPLETED, "attempts_exhausted", COMPLETED]
    assert [request.attempt for request in service.requests if request.key == "2"] == [1, 2]


def test_a_job_that_crashes_the_service_is_returned_and_its_neighbours_complete(lab):
    port, log, sidecar = free_port(), lab.folder / "keys", lab.sidecar("--max-attempts", 3)
    service = lab.spawn(sys.executable, "-B", service_module.__file__, port, log)
    jobs = [{"variables": {"poison": True, "sleep_s": 0.1}}] + [{"variables": {"sleep_s": 0.4}}] * 3
    activator = activate(lab, sidecar, jobs)
    until(lambda: sidecar.metric("jobs_waiting") == len(jobs))
    work(lab, sidecar, *flags_for(port))

    def keep_service_running():
        if not service.running():
            service.start()
        return not activator.running()

    until(keep_service_running, 90)
    assert ends_of(activator, 1) == ["attempts_exhausted", *[COMPLETED] * 3]
    assert log.read_text().split().count("1") == 3


def test_a_stop_lets_requests_finish_and_takes_no_more(lab):
    may_answer = threading.Event()
    service, sidecar, worker = start(lab, lambda request: may_answer.wait(60) and request.reply(), "--capacity", 2)
    activator = activate(lab, sidecar, [{}] * 3)
    until(lambda: len(service.requests) == 2)
    worker.signal(signal.SIGTERM)
    until(lambda: not any(gateway["streams"] for gateway in sidecar.status()["gateways"]))
    may_answer.set()
    assert worker.wait() == 0
    until(lambda: len(activator.outcomes()) == 2)
    assert (len(service.requests), sidecar.metric("jobs_waiting")) == (2, 1)


@pytest.mark.parametrize("ending", ["grace", "second signal", "service stops"])
def test_a_request_that_a_stop_cuts_short_costs_no_attempt(lab, ending):
    service, sidecar, worker = start(lab, Hanging(), "--grace", "100ms" if ending == "grace" else "1h")
    activator = activate(lab, sidecar, [{}])
    until(lambda: service.requests)
    worker.signal(signal.SIGTERM)
    worker.wait_for_stderr("finishing the running jobs")
    if ending == "second signal":
        send_second_signal(worker, signal.SIGINT)
    if ending == "service stops":
        service.stop()
    assert worker.wait() == 0
    work(lab, sidecar, "--", "true")
    assert ends_of(activator) == [COMPLETED]


def test_a_server_error_just_after_the_stop_signal_fails_no_job(lab):
    may_answer = threading.Event()
    service, sidecar, worker = start(lab, lambda request: may_answer.wait(60) and request.reply(500))
    activator = activate(lab, sidecar, [{}])
    until(lambda: service.requests)
    signalled_at = time.monotonic()
    worker.signal(signal.SIGTERM)
    worker.wait_for_stderr("finishing the running jobs")
    may_answer.set()
    worker.wait_for_stderr("job 1 ")
    if time.monotonic() - signalled_at > 0.5:
        pytest.skip("the machine is too busy to answer within the half second")
    work(lab, sidecar, "--", "true")
    assert ends_of(activator) == [COMPLETED]
