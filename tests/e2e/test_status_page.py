"""The status page in a browser, and the history behind it."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from support.lab import until

pytestmark = pytest.mark.heavy


def open_page(lab, sidecar):
    """The page's main part, once its script has run."""
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={lab.folder}/browser"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    flags += ["--no-proxy-server", "--virtual-time-budget=900", "--dump-dom", f"http://{sidecar.http}/"]
    browser = lab.spawn(shutil.which("chromium"), *flags, stderr=subprocess.DEVNULL)
    assert browser.wait(120) == 0 and ">updated " in browser.stdout()
    return browser.stdout().partition("<main>")[2].partition("</main>")[0]


def rows(page, caption):
    """A table's rows, by the text of their first cell."""
    body = re.search(rf"<caption[^>]*>{caption} \(.*?<tbody>(.*?)</tbody>", page)[1]
    return {html.unescape(name): rest for name, rest in re.findall(r"<tr><td[^>]*>(.*?)</td>(.*?)</tr>", body)}


def history(sidecar):
    spaces = json.loads(sidecar.get("/history")[1])["namespaces"]
    return {each["job_type"]: each for space in spaces for each in space["job_types"]}


def test_the_page_opens_with_the_recent_past_and_marks_what_is_steered(lab, connect):
    sidecar = lab.sidecar()
    nasty = "<img src=x>"
    broker = connect(sidecar.endpoint).hello("broker", "b")
    gone, busy, empty = (connect(sidecar.endpoint).hello("gateway", name) for name in ("gone", "busy", "empty"))
    gone.subscribe().add_worker("over")
    busy.subscribe().add_worker("keyed", all_tenants=True)
    empty.subscribe().add_worker("stranded")
    controls = [{"kind": "pause", "name": nasty}, {"kind": "rate", "name": "idle", "per_second": 0.5}]
    broker.ok("control", controls=[*controls, {"kind": "cordon", "name": "empty"}])
    job_types = ["over"] * 3 + ["keyed"] * 3 + [nasty] * 4 + ["stranded"]
    keys = {"keyed": {"concurrency_key": "secret"}}
    jobs = [{"key": f"secret-{n}", "job_type": each, **keys.get(each, {})} for n, each in enumerate(job_types)]
    broker.ok("offer", jobs=jobs)
    for op, job in zip(["complete", "complete", "fail"], gone.take_jobs(3), strict=True):
        gone.ok(op, jobs=[{"lease": job["lease"], "error": "secret"}])
    gone.ok("bye")
    busy.take_jobs(1)
    broker.ok("control", controls=[{"kind": "cordon", "name": "busy"}])
    until(lambda: sum(history(sidecar).get("over", {}).get("failed", [])))
    assert sum(history(sidecar)["over"]["completed"]) == 2 and history(sidecar)[nasty]["waiting"][-1] == 4

    page = open_page(lab, sidecar)
    types, gateways = rows(page, "Job types"), rows(page, "Gateways")
    assert list(types) == ["over", nasty, "keyed", "stranded", "idle"]
    assert 'class="completed"' in types["over"] and 'class="failed"' in types["over"]
    assert all(text in types[nasty] for text in (">paused<", ">4 paused<", 'class="waiting"', ">peak 4<"))
    assert ">limited to 30/min<" in types["idle"] and ">1 behind a cordon<" in types["stranded"]
    assert ">2 behind their key<" in types["keyed"]
    assert ">cordoned, empty<" in gateways["empty"] and ">cordoned, not yet empty<" in gateways["busy"]
    assert ">all tenants<" in rows(page, "Workers")["busy"]
    assert rows(page, "Controls").keys() == {nasty, "idle", "busy", "empty"}
    assert "<img" not in page and "secret" not in page + sidecar.get("/history")[1] + sidecar.get("/status")[1]


def test_the_page_shows_the_worst_of_very_many_types(lab, connect):
    sidecar = lab.sidecar()
    job_types = [f"type-{number}" for number in range(1200)] + ["type-700"] * 500
    broker = connect(sidecar.endpoint).hello("broker", "b")
    broker.ok("offer", jobs=[{"key": key, "job_type": each} for key, each in enumerate(job_types)])
    until(lambda: sum(each["waiting"][-1] for each in history(sidecar).values()) == len(job_types))
    assert len(history(sidecar)) == 1001

    page = open_page(lab, sidecar)
    assert "Job types (200 of 1201)" in page and next(iter(rows(page, "Job types"))) == "type-700"
