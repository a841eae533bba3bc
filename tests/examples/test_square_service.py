"""The first service of docs/http.md."""

from support.lab import free_port
from support.work import activate, events_by_key, work


def test_it_squares_each_jobs_number(lab, example):
    port, sidecar = free_port(), lab.sidecar()
    work(lab, sidecar, "--url", f"http://127.0.0.1:{port}/")
    example("square_service.py", port)
    events = events_by_key(activate(lab, sidecar, [{"key": n, "variables": {"n": n}} for n in range(4)]))
    assert {n: event["variables"] for n, event in events.items()} == {n: {"square": n * n} for n in range(4)}
