"""Values on their way to a worker and back, and those that PostgreSQL cannot hold."""

import contextlib
import json
import random
import struct

import psycopg
import pytest
from support.lab import until
from support.odd_values import ODD_VALUES, PLACEHOLDER, call_with
from support.postgres_site import controls_of

VALUES = {
    "integers": [0, -1, 127, 128, -33, 2**31, 2**53 + 1, 2**63 - 1, -(2**63), 2**64 - 1],
    "floats": [0.1, 1.0, -2.5, 1e-7, 1 / 3, 5e-324, 2.2250738585072014e-308, 123456789.12345679],
    "texts": ["", "é😀\u2028", "\"'\\", "\\u0000", "\x01\t\r\n\x7f", "NULL", "{a,b}", "$1 %s", "\\.", "\uffff"],
    "others": [None, True, False, [], {}, [[{"": {}}]]],
    "": "an empty key",
    "k'\"\\😀": "x" * 100_000,
}


def exactly(value):
    """Tells 1 from 1.0 and from True, as == does not."""
    return json.dumps(value, sort_keys=True)


def test_values_arrive_exactly_and_come_back_exactly(site):
    key = site.enqueue(variables=VALUES, headers=VALUES)
    worker = site.worker(site.pod())
    job = worker.take()
    assert exactly(job["variables"]) == exactly(job["headers"]) == exactly(VALUES)
    worker.complete(job, variables=VALUES)
    assert exactly(site.wait_for(key, state="completed").result) == exactly(VALUES)


def test_no_float_is_rounded(site):
    bits = random.Random(1)
    floats = [each for each in struct.unpack("2000d", bits.randbytes(16_000)) if abs(each) < float("inf")]
    # jsonb would make an integer of 1e30, so these have a decimal point and no exponent.
    digits = (f"{each:.1f}" if each.is_integer() else repr(each) for each in floats)
    key = site.enqueue(variables=f'{{"floats": [{", ".join(digits)}]}}')
    worker = site.worker(site.pod())
    job = worker.take()
    assert exactly(job["variables"]["floats"]) == exactly(floats)
    worker.complete(job, variables={"floats": floats})
    assert [float(each) for each in site.wait_for(key, state="completed").result["floats"]] == floats


def test_a_result_that_jsonb_cannot_hold_fails_its_job_alone(site):
    causes = {
        b"\xa3a\x00b": "\\u0000",
        b"\x81\xa1\x00\x01": "\\u0000",
        ODD_VALUES["NaN"]: "NaN",
        b"\xca\x7f\x80\x00\x00": "infinit",
        ODD_VALUES["invalid UTF-8"]: "UTF-8",
        ODD_VALUES["invalid UTF-8 in a key"]: "UTF-8",
        b"\xa3\xed\xa0\x80": "UTF-8",
    }
    worker = site.worker(site.pod())
    for value, cause in causes.items():
        site.enqueue_many(3)
        before, odd, after = worker.take_jobs(3)
        results = [(before, 1), (odd, PLACEHOLDER), (after, 1)]
        call_with(worker, value, "complete", jobs=[{"lease": j["lease"], "variables": {"v": v}} for j, v in results])
        dead = site.wait_for(odd["key"], state="dead", attempts=1, result=None)
        assert cause.lower() in dead.error.lower() and dead.error_code, value
        for job in (before, after):
            site.wait_for(job["key"], state="completed", attempts=1, result={"v": 1})
        worker.wait_for_confirmation(odd)


def test_any_result_ends_its_job(site):
    worker = site.worker(site.pod())
    for name, value in {**ODD_VALUES, "binary": b"\xc4\x02\x00\xff", "twice": b"\x82\xa1k\x01\xa1k\x02"}.items():
        key = site.enqueue()
        call_with(worker, value, "complete", jobs=[{"lease": worker.take()["lease"], "variables": {"v": PLACEHOLDER}}])
        job = site.wait_for(key, attempts=1)
        assert (job.state, bool(job.result), bool(job.error)) in [("completed", True, False), ("dead", False, True)], (
            name
        )


def test_an_error_that_text_cannot_hold_is_kept_readably(site):
    worker = site.worker(site.pod())
    for error in ["before\0after", "before'\"\\{,}\n😀after", "before" + "é" * 1_000_000 + "after"]:
        key = site.enqueue(max_attempts=1)
        worker.fail(worker.take(), error=error, code="a\0b", variables={"nul": "\0"})
        dead = site.wait_for(key, state="dead", attempts=1)
        assert dead.error.startswith("before") and (dead.error_code[0], dead.error_code[-1]) == ("a", "b")
        assert len(error) > 1000 or dead.error.endswith("after")


def test_a_checkpoint_that_jsonb_cannot_hold_harms_no_job(site):
    worker = site.worker(site.pod("--retry-delay", "10ms"))
    site.enqueue_many(2)
    jobs = odd, plain = worker.take_jobs(2)
    checkpoints = {odd["lease"]: {"at": "\0", "nan": float("nan")}, plain["lease"]: {"at": 7}}
    worker.ok("progress", jobs=[{"lease": lease, "variables": value} for lease, value in checkpoints.items()])
    worker.fail(*jobs)
    assert {job["key"]: job for job in worker.finish(2)}[plain["key"]]["checkpoint"] == {"at": 7}
    site.wait_for_count("completed", 2)


def site_in(make_site, encoding):
    site = make_site(f"TEMPLATE template0 ENCODING '{encoding}'")
    site.database.migrate()
    return site


@pytest.mark.parametrize(("encoding", "text"), [("SQL_ASCII", "é😀"), ("LATIN1", "éÿ")])
def test_text_is_exact_in_a_database_of_another_encoding(make_site, encoding, text):
    site = site_in(make_site, encoding)
    key = site.enqueue(text, variables=json.dumps({text: text}, ensure_ascii=False), tenant=text)
    worker = site.worker(site.pod(), text, tenants=[text])
    job = worker.take()
    assert job["variables"] == {text: text}
    worker.complete(job, variables={text: text + "\x01"})
    site.wait_for(key, state="completed", result={text: text + "\x01"})


def test_what_latin1_lacks_fails_a_result_alone_and_loses_no_failure_or_pause(make_site):
    site = site_in(make_site, "LATIN1")
    pod = site.pod()
    site.steer(pod, "pause", "😀")
    worker = site.worker(pod)
    site.worker(pod, "😀")
    site.enqueue_many(3, "'t', max_attempts => 1")
    odd, plain, failing = worker.take_jobs(3)
    worker.ok("complete", jobs=[{"lease": j["lease"], "variables": {"v": v}} for j, v in [(odd, "😀"), (plain, "é")]])
    worker.fail(failing, error="no 😀 today", code="😀")
    assert "LATIN1" in site.wait_for(odd["key"], state="dead").error
    site.wait_for(plain["key"], state="completed", result={"v": "é"})
    assert "today" in site.wait_for(failing["key"], state="dead").error
    site.steer(pod, "pause", "t")
    pod.stop()
    later = site.pod()
    until(lambda: ("pause", "t") in controls_of(later))


def test_bytes_that_are_not_utf8_in_an_sql_ascii_database_block_no_other_job(make_site):
    site = site_in(make_site, "SQL_ASCII")
    odd = "convert_from('\\xe9', 'SQL_ASCII')"
    for arguments in (odd, f"'t', tenant => {odd}", f"'t', jsonb_build_object('v', {odd})"):
        with contextlib.suppress(psycopg.DataError):
            site.enqueue_many(1, arguments)
    key, pod = site.enqueue(), site.pod()
    site.web_worker([pod.sidecar]).open_all()
    site.wait_for(key, state="completed")
    until(lambda: pod.metric("postgres_outcomes_total", outcome="completed"))
