"""What `jobstream work --url` sends to a service, and what it makes of the answers."""

import contextlib
import json
import os
import select
import ssl
import subprocess
import threading
import time
from urllib.parse import unquote

import pytest
from support.lab import free_port, until
from support.service import Service, echo
from support.work import activate, events_by_key, work

SECRET = "s3cret"


def serve(lab, answer=echo, address=None, **options):
    return lab.enter_context(Service(address or free_port(), answer, **options))


def run_jobs(lab, service, jobs, *flags, exit_code=0, sidecar_flags=(), **options):
    sidecar = lab.sidecar(*sidecar_flags)
    work(lab, sidecar, "--url", service.url, *flags, **options)
    return events_by_key(activate(lab, sidecar, jobs), exit_code)


def test_a_job_is_posted_as_json_with_its_facts_in_headers(lab):
    service = serve(lab)
    trace = {"TraceParent": f"00-{'a' * 32}-{'b' * 16}-01", "tracestate": "a=50%"}
    job = {"key": "order 7", "priority": -3, "variables": {"n": 1.0}, "headers": {"step": "pay", "n": [1], **trace}}
    proxy = f"http://127.0.0.1:{free_port()}"
    events = run_jobs(lab, service, [job], env={**os.environ, "http_proxy": proxy, "ALL_PROXY": proxy, "no_proxy": ""})
    assert events == {"order 7": {"event": "completed", "variables": {"n": 1.0}}}
    (request,) = service.requests
    assert (request.path, request.body) == ("/jobs", b'{"n":1.0}')
    expected = {
        "Content-Type": "application/json",
        "Jobstream-Key": "order 7",
        "Jobstream-Attempt": "1",
        "Jobstream-Job-Type": "t",
        "Jobstream-Tenant": "<default>",
        "Jobstream-Priority": "-3",
        "Jobstream-Header-step": "pay",
        "Jobstream-Header-n": "[1]",
        "traceparent": trace["TraceParent"],
        "tracestate": "a=50%",
    }
    assert {name: request.headers[name] for name in expected} == expected
    assert request.headers["Jobstream-Broker"]


def test_users_text_stays_text(lab):
    service = serve(lab)
    texts = ["a\r\nAuthorization: other", "\0", "naïve 🙂\u2028\x7f", " padded ", " ", "", "100%25", "a:b;", "\t"]
    headers = {text: text for text in texts} | {"Authorization": "other", "Host": "other", "traceparent": "a\nb"}
    key = " é\r\nHost: other "
    run_jobs(lab, service, [{"key": key, "headers": headers}], "--header", "Authorization: mine")
    sent = service.requests[0].headers
    assert all(f"{name}{value}".isascii() and f"{name}{value}".isprintable() for name, value in sent.items())
    assert json.loads(sent["Jobstream-Headers"]) == headers
    prefix = "Jobstream-Header-"
    own = {unquote(name.removeprefix(prefix)): unquote(text) for name, text in sent.items() if name.startswith(prefix)}
    assert own == headers
    assert unquote(sent["Jobstream-Key"]) == key
    assert (sent.get_all("Authorization"), len(sent.get_all("Host")), sent["traceparent"]) == (["mine"], 1, None)


def test_a_large_body_is_sent_without_asking_and_large_headers_fail_their_job(lab):
    service = serve(lab)
    large = {"v": "x" * 2**21}
    jobs = [{"variables": large}, {"headers": large}, {"headers": {"v": "é" * 40_000}}]
    events = run_jobs(lab, service, jobs, exit_code=1)
    assert events[1]["variables"] == large
    assert [events[key]["code"] for key in (2, 3)] == ["cannot_run"] * 2
    assert [request.headers["Expect"] for request in service.requests] == [None]


def test_the_status_and_the_body_decide_the_outcome(lab):
    answers = [
        (200, b'\xef\xbb\xbf {"a": 1}'),
        (201, b"plain"),
        (204, b""),
        (404, b" no such\0 order\xff\n"),
        (500, b"x" + "é".encode() * 100_000),
        (502, b"", ["Retry-After: 7"]),
        (307, b"moved", ["Location: /elsewhere"]),
    ]
    service = serve(lab, lambda request: request.reply(*answers[int(request.key) - 1]))
    events = run_jobs(lab, service, [{}] * len(answers), exit_code=1)
    assert [(events[key]["event"], events[key].get("variables") or {}) for key in (1, 2, 3)] == [
        ("completed", {"a": 1}),
        ("completed", {"stdout": "plain"}),
        ("completed", {}),
    ]
    assert [(events[key]["code"], events[key]["error"]) for key in (4, 5, 6, 7)] == [
        ("http_404", "no such\0 order\ufffd"),
        ("http_500", "x" + "é" * 1023),
        ("http_502", "the service answered with status 502"),
        ("http_307", "moved"),
    ]
    assert events[6]["retry_after_ms"] == 7000
    assert [request.path for request in service.requests] == ["/jobs"] * len(answers)


def test_a_body_is_limited_as_a_commands_output_is(lab):
    def answer(request):
        if "body" in request.variables:
            return request.reply(body=request.variables["body"].replace("_", " " * 1000).encode())
        request.wfile.write(f"HTTP/1.1 {request.variables['status']} Endless\r\n\r\n{{".encode())
        while True:
            request.wfile.write(b" " * 65536)

    jobs = [{"body": "{" + "_" * 200 + '"a":1}'}, {"body": "x" + "_" * 200}, {"status": 200}, {"status": 400}]
    limit = ["--max-job-bytes", "64KiB"]
    events = run_jobs(lab, serve(lab, answer), [{"variables": job} for job in jobs], sidecar_flags=limit, exit_code=1)
    assert events[1]["variables"] == {"a": 1}
    assert [events[key]["code"] for key in (2, 3, 4)] == ["result_too_large", "result_too_large", "http_400"]


def test_requests_share_kept_alive_connections_and_need_no_threads(lab):
    capacity, threads = 200, []
    all_there = threading.Barrier(capacity, lambda: threads.append(worker.proc_status("Threads")))

    def answer(request):
        all_there.wait(60)
        request.reply()

    service, sidecar = serve(lab, answer), lab.sidecar()
    worker = work(lab, sidecar, "--url", service.url, "--capacity", capacity)
    assert len(events_by_key(activate(lab, sidecar, [{}] * 3 * capacity))) == 3 * capacity
    assert len({request.client_address for request in service.requests}) == capacity
    assert max(threads) < capacity / 4


def test_a_header_file_is_read_as_people_save_it_and_again_when_it_changes(lab):
    path = lab.folder / "headers"
    path.write_bytes("\ufeff# The team's token\r\nAuthorization :  Bearer one \r\n\r\nX-Empty:\r\n".encode())
    service, sidecar = serve(lab), lab.sidecar()
    worker = work(lab, sidecar, "--url", service.url, "--header-file", path, "--header", "content-type: text/plain")

    def next_headers():
        events_by_key(activate(lab, sidecar, [{}]))
        return service.requests[-1].headers

    sent = next_headers()
    assert (sent["Authorization"], sent["X-Empty"], sent.get_all("Content-Type")) == ("Bearer one", "", ["text/plain"])
    path.write_text(f"Bearer {SECRET}")
    until(lambda: next_headers() and "its last headers stay in use" in worker.stderr_so_far())
    assert next_headers()["Authorization"] == "Bearer one"
    path.write_text("Authorization: Bearer two", "utf-16")
    until(lambda: next_headers()["Authorization"] == "Bearer two")
    assert SECRET not in worker.stop().stderr()


def test_credentials_in_the_url_reach_the_service_and_no_log(lab):
    port, sidecar = free_port(), lab.sidecar()
    worker = work(lab, sidecar, "--url", f"http://ann:{SECRET}@127.0.0.1:{port}/{SECRET}?token={SECRET}")
    worker.wait_for_stderr("cannot be reached")
    service = serve(lab, address=port)
    events_by_key(activate(lab, sidecar, [{}]))
    assert service.requests[0].headers["Authorization"] == "Basic YW5uOnMzY3JldA=="
    assert SECRET not in worker.stop().stderr()


class SlowHandshakes:
    """Judges a client's certificate long after that has sent it, as a distant server does."""

    def __init__(self, tls):
        self.tls = tls

    def wrap_socket(self, plain, **options):
        wrapped = self.tls.wrap_socket(plain, do_handshake_on_connect=False, **options)
        wrapped.setblocking(False)
        while True:
            select.select([wrapped], [], [])
            time.sleep(0.2)
            with contextlib.suppress(ssl.SSLWantReadError):
                wrapped.do_handshake()
                wrapped.setblocking(True)
                return wrapped


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_https_checks_both_certificates(lab, version):
    certificate, key = lab.folder / "tls.crt", lab.folder / "tls.key"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1", "-out", certificate, "-keyout", key], check=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certificate)
    tls.load_cert_chain(certificate, key)
    tls.maximum_version = version
    service, sidecar = serve(lab, tls=SlowHandshakes(tls)), lab.sidecar()

    activator = activate(lab, sidecar, [{"variables": {"n": 1}}])
    distrustful = work(lab, sidecar, "--url", service.url)
    distrustful.wait_for_stderr("certificate")
    tls.verify_mode = ssl.CERT_REQUIRED
    anonymous = work(lab, sidecar, "--url", service.url, "--ca-file", certificate)
    anonymous.wait_for_stderr("cannot be reached")
    anonymous.kill()
    work(
        lab, sidecar, "--url", service.url, "--ca-file", certificate, "--client-cert", certificate, "--client-key", key
    )
    assert events_by_key(activator)[1]["variables"] == {"n": 1}


URL = ["--url", "http://127.0.0.1:1/"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ([], "--url or COMMAND is required"),
        ([*URL, "--", "cat"], "--url excludes a command"),
        (["--url", f"ftp://ann:{SECRET}@127.0.0.1/"], "must start with http:// or https://"),
        (["--url", f"http://ann:{SECRET}@127.0.0.1:99999/"], "not a valid URL"),
        (["--header", "A: b", "--", "cat"], "--header requires --url"),
        ([*URL, "--header", f"Bearer {SECRET}"], "must look like `Name: value`"),
        ([*URL, "--header", f"A: {SECRET}\r\nB: c"], "must be printable ASCII"),
        ([*URL, "--header", "Content-Length: 0"], "the worker's own to set"),
        ([*URL, "--header", "jobstream-key: 0"], "the worker's own to set"),
        ([*URL, "--header-file", "absent"], "No such file"),
        ([*URL, "--header-file", "token"], '"token": line 2: a header must look like'),
        ([*URL, "--header-file", "/dev/null"], "it has no header"),
        ([*URL, "--unix-socket", "s" * 108], "107 bytes at most"),
        ([*URL, "--ca-file", "token"], "does not start with https://"),
        (["--url", "https://127.0.0.1:1/", "--ca-file", "token"], "not a PEM file"),
    ],
)
def test_bad_settings_are_refused_without_showing_a_secret(lab, flags, complaint):
    (lab.folder / "token").write_text(f"\n{SECRET}\n")
    worker = lab.run("work", "--connect", f"127.0.0.1:{free_port()}", "--type", "t", *flags, cwd=lab.folder)
    assert worker.code == 2
    assert complaint in worker.stderr()
    assert SECRET not in worker.stderr()


def test_only_a_url_needs_libcurl(lab):
    (lab.folder / "libcurl.so.4").touch()
    without = {"env": {**os.environ, "LD_LIBRARY_PATH": str(lab.folder)}}
    assert lab.run("--version", **without).code == 0
    refused = lab.run("work", "--type", "t", "--url", f"http://127.0.0.1:{free_port()}/", **without)
    assert refused.code == 1 and "--url needs libcurl" in refused.stderr()
