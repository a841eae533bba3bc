"""`jobstream.enqueue` refuses at once what the sidecar would, and what it accepts reaches a worker."""

import bisect

import psycopg
import pytest
import zmq
from support.wire import Peer

MAX_JOB_BYTES = 4 << 20
SPACES = "\u0020\u00a0\u1680\u2000\u200a\u2028\u2029\u202f\u205f\u3000"
LABELS = [
    *("", "x" * 255, "x" * 256, "é" * 127 + "x", "é" * 128, "😀" * 63, "😀" * 64, SPACES, " x ", "a\nb", "x\n", "\tx"),
    *SPACES,
    *(f"a{chr(point)}" for point in [0x01, 0x1F, 0x20, 0x7E, 0x7F, 0x80, 0x85, 0x9F, 0xA0, 0x2028, 0x202E]),
    *("\u180e", "\u200b", "\u1fff", "\u2060", "\ufeff", "\ufffd", "\U0010ffff", "'", '"', "\\", "NULL", "{a,b}", "%s"),
]


def accepts(site, job_type="t", **arguments):
    try:
        site.enqueue(job_type, **arguments)
    except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded):
        return False
    return True


@pytest.fixture
def broker(site):
    with zmq.Context() as context:
        peer = Peer(context, site.sidecar().endpoint).hello("broker", "referee")
        yield peer
        peer.close()


def sidecar_accepts(broker, **fields):
    return broker.call("offer", jobs=[{"key": 1, "job_type": "t", **fields}])["op"] == "ok"


@pytest.mark.parametrize("field", ["job_type", "tenant", "concurrency_key"])
def test_labels_are_judged_as_the_sidecar_judges_them(site, broker, field):
    verdicts = {label: accepts(site, **{field: label}) for label in LABELS}
    assert verdicts == {label: sidecar_accepts(broker, **{field: label}) for label in LABELS}
    assert site.count("pending") == sum(verdicts.values())


def test_every_accepted_label_reaches_its_worker(site):
    labels = [each for each in LABELS if accepts(site, each, tenant=each, concurrency_key=each, idempotency_key=each)]
    worker = site.worker(site.pod())
    for number, label in enumerate(labels):
        worker.add_worker(label, worker_id=f"for-{number}", tenants=[label])
    seen = [(job["job_type"], job["tenant"], job["concurrency_key"]) for job in worker.finish(len(labels))]
    assert len(labels) > 20 and sorted(seen) == [(label,) * 3 for label in sorted(labels)]
    site.wait_for_count("completed", len(labels))


def test_a_bad_argument_is_named(site):
    for name, values in {
        "job_type": [None, ""],
        "tenant": [""],
        "variables": ["[]", "1", '"text"', "null", "true"],
        "headers": ["[]", "1", "null"],
        "concurrency_key": [""],
        "concurrency_limit": [0, -1],
        "max_attempts": [0, -1],
        "idempotency_key": ["".join(str(n**n) for n in range(100))],
    }.items():
        for value in values:
            with pytest.raises(psycopg.DataError, match=name):
                site.enqueue(**{"concurrency_key": "k", name: value})
    assert site.count("pending") == 0


@pytest.mark.parametrize("field", ["variables", "headers"])
def test_the_deepest_nesting_is_the_sidecars(site, broker, field):
    def nested(depth, wrap, core):
        for _ in range(depth):
            core = wrap(core)
        return {"deep": core}

    shapes = [(lambda inner: [inner], 1), (lambda inner: {"a": inner}, 1), (lambda inner: [0, inner], {})]
    values = [nested(depth, *shape) for shape in shapes for depth in (122, 123, 124, 125, 126, 300)]
    verdicts = [accepts(site, **{field: value}) for value in values]
    assert verdicts == [sidecar_accepts(broker, **{field: value}) for value in values]
    jobs = sorted(site.worker(site.pod()).finish(sum(verdicts)), key=lambda job: job["key"])
    assert [job[field] for job in jobs] == [value for value, verdict in zip(values, verdicts, strict=True) if verdict]


@pytest.mark.parametrize(
    ("variables", "bytes_each", "step"),
    [
        ("jsonb_build_object('v', repeat('x', %s))", 1, 64),
        # These take six times as much as JSON, and the next ones less as JSON than as MessagePack.
        ("jsonb_build_object('v', repeat(chr(1), %s))", 1, 16_384),
        ("jsonb_build_object('v', array_fill(0.1, ARRAY[%s]))", 9, 4096),
    ],
    ids=["text", "escapes", "floats"],
)
def test_the_largest_job_is_about_the_sidecars_and_runs(site, variables, bytes_each, step):
    query = f"SELECT jobstream.enqueue('t', {variables})"

    def is_refused(count):
        try:
            with site.connection().transaction(force_rollback=True):
                site.rows(query, count)
        except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded):
            return True
        return False

    limit = MAX_JOB_BYTES // bytes_each
    counts = range(limit - 7 * step, limit + 1, step)
    refused_from = bisect.bisect(counts, False, key=is_refused)
    assert 0 < refused_from < len(counts)
    key = site.value(query, counts[refused_from - 1])
    site.web_worker([site.pod().sidecar], "--fetch", "none").open_all()
    site.wait_for(key, attempts=1, error=None, state="completed")


def test_a_job_over_a_smaller_limit_of_the_sidecar_dies_alone(site):
    large, small = site.enqueue(variables={"v": "x" * 100_000}), site.enqueue()
    worker = site.worker(site.pod(sidecar=site.sidecar("--max-job-bytes", "64KiB")))
    assert worker.finish(1)[0]["key"] == small
    assert "--max-job-bytes" in site.wait_for(large, state="dead", error_code="too_large").error


@pytest.mark.parametrize("field", ["variables", "headers"])
def test_a_number_that_no_worker_could_get_is_refused(site, field):
    too_large = [str(2**64), str(-(2**63) - 1), "1e30", "1e309", "-1e309", "2" + "0" * 308 + ".5"]
    for number in too_large:
        assert not accepts(site, **{field: f'{{"a": [{{"n": {number}}}]}}'}), number
    assert accepts(site, **{field: f'{{"large": {10**308}.0, "small": 1e-400, "text": "{10**400}"}}'})
    assert site.worker(site.pod()).take()[field] == {"large": 1e308, "small": 0, "text": str(10**400)}
