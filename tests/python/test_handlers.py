"""What a handler is given, and what becomes of what it returns or raises."""

import asyncio
import contextvars
import functools
import logging
import threading
from datetime import timedelta
from types import MappingProxyType

import jobstream
import pytest
from support.lab import until


@pytest.fixture(params=["async", "plain"])
def serve(request, gateway):
    """Adds a function as a handler of either kind."""

    def add(function, job_type="t", **options):
        async def on_loop(job):
            return function(job)

        gateway.worker(job_type, **options)(on_loop if request.param == "async" else function)

    return add


def raising(error):
    def handler(job):
        if job.key == 1:
            raise error

    return handler


async def first_outcome(gateway, broker):
    """The outcome of the job with the key 1, which must not disturb the jobs around it."""
    async with gateway, broker:
        before, outcome, after = await asyncio.gather(*(broker.run("t", key=key) for key in range(3)))
        assert [before.kind, after.kind, (await broker.run("t")).kind] == ["completed"] * 3
        return outcome


@pytest.mark.parametrize("key", [0, 2**64 - 1, "schlüssel\0"])
async def test_a_job_has_its_offers_fields(sidecar, gateway, serve, key):
    fields = {"key": key, "tenant": "acme", "priority": -7, "headers": {"h": "ü"}, "checkpoint": {"at": 3}}
    variables = {"bytes": b"\0\xff", "nested": [{1: None, 2.5: True}]}
    names = [*fields, "variables", "job_type", "attempt", "broker", "revoked"]
    serve(lambda job: {name: getattr(job, name) for name in names}, tenants="acme")
    async with gateway, jobstream.Broker(sidecar.endpoint, name="b") as broker:
        outcome = await broker.run("t", variables, **fields)
    assert (outcome.kind, outcome.key) == ("completed", key)
    rest = {"variables": variables, "job_type": "t", "attempt": 1, "broker": "b", "revoked": False}
    assert outcome.variables == fields | rest
    assert min(outcome.waited, outcome.ran) >= 0


@pytest.mark.parametrize(
    ("result", "variables"), [(None, {}), (MappingProxyType({"a": MappingProxyType({"b": (1,)})}), {"a": {"b": [1]}})]
)
async def test_a_return_completes(gateway, broker, serve, result, variables):
    serve(lambda job: result)
    outcome = await first_outcome(gateway, broker)
    assert (outcome.kind, outcome.variables) == ("completed", variables)


def nested(depth):
    return functools.reduce(lambda inner, _: {"a": inner}, range(depth), {})


BAD_RESULTS = {
    "list": ([1], "invalid_result", "must be a mapping"),
    "false": (False, "invalid_result", "not bool"),
    "int key": ({1: 2}, "invalid_result", "string keys"),
    "bytes key": ({b"a": 2}, "invalid_result", "string keys"),
    "set": ({"a": {1}}, "invalid_result", "no type for set"),
    "huge int": ({"a": 2**64}, "invalid_result", "64 bits"),
    "surrogate": ({"a": "\ud800"}, "invalid_result", "surrogates"),
    "deep for the wire": (nested(200), "invalid_result", "too deep"),
    "deep for msgpack": (nested(2000), "invalid_result", "recursion"),
    "large": ({"a": bytes(5 << 20)}, "result_too_large", "--max-job-bytes"),
}


@pytest.mark.parametrize("case", BAD_RESULTS)
async def test_a_bad_result_fails_its_job_alone(gateway, broker, serve, case):
    result, code, words = BAD_RESULTS[case]
    serve(lambda job: result if job.key == 1 else None)
    outcome = await first_outcome(gateway, broker)
    assert (outcome.kind, outcome.code) == ("failed", code)
    assert words in outcome.error


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

    @property
    def __notes__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    "error",
    [ValueError("x"), SystemExit(3), KeyboardInterrupt(), asyncio.CancelledError(), GeneratorExit(), Unprintable()],
    ids=lambda error: type(error).__name__,
)
async def test_any_exception_fails_with_its_traceback(gateway, broker, serve, error):
    serve(raising(error))
    outcome = await first_outcome(gateway, broker)
    assert (outcome.kind, outcome.code, outcome.retry_after) == ("failed", "exception", None)
    assert "raise error" in outcome.error
    assert type(error).__name__ in outcome.error


@pytest.mark.parametrize("limit", ["1KiB", "4MiB"])
async def test_a_huge_traceback_keeps_both_ends(lab, limit):
    sidecar = lab.sidecar("--max-job-bytes", limit)
    gateway = jobstream.Gateway(sidecar.endpoint)
    gateway.worker("t")(raising(ValueError("€" * 3_000_000 + "\ud800 end")))
    outcome = await first_outcome(gateway, jobstream.Broker(sidecar.endpoint))
    assert outcome.code == "exception"
    assert outcome.error.startswith("Traceback")
    assert outcome.error.endswith("€\\ud800 end\n")
    assert len(outcome.error.encode()) <= 16384


class Throttled(jobstream.Failure):
    code = "throttled"
    retry_after = timedelta(minutes=1)


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (jobstream.Failure("no", code="c", retry_after=0.07, variables={"a": 1}), ("no", "c", 0.07, {"a": 1})),
        (jobstream.Failure("now", retry_after=0), ("now", "", 0, {})),
        (Throttled(), ("Throttled", "throttled", 60, {})),
    ],
)
async def test_a_failure_sets_the_outcome(gateway, broker, serve, error, expected):
    serve(raising(error))
    outcome = await first_outcome(gateway, broker)
    assert (outcome.error, outcome.code, outcome.retry_after, outcome.variables) == expected


@pytest.mark.parametrize("fields", [{"retry_after": -1}, {"variables": [1]}, {"variables": {1: 1}}])
async def test_a_bad_failure_still_fails(gateway, broker, serve, fields):
    serve(raising(jobstream.Failure("the reason", **fields)))
    outcome = await first_outcome(gateway, broker)
    assert (outcome.kind, outcome.code) == ("failed", "invalid_result")
    assert "the reason" in outcome.error


async def test_a_released_job_runs_again_from_its_checkpoint(gateway, broker, serve):
    def handler(job):
        if not job.checkpoint:
            job.progress({"done": 5})
            raise jobstream.Release
        return job.checkpoint

    serve(handler)
    assert (await first_outcome(gateway, broker)).variables == {"done": 5}


async def test_too_much_progress_raises(gateway, broker, serve):
    serve(lambda job: job.progress({"a": "x" * (5000 if job.key == 1 else 1)}))
    assert "ValueError: progress must be" in (await first_outcome(gateway, broker)).error


async def test_a_jobs_text_cannot_forge_a_log_line(gateway, broker, serve, caplog):
    serve(raising(ValueError("%s\nERROR forged\x1b[2J\r\u2028")))
    await first_outcome(gateway, broker)
    [message] = [record.getMessage() for record in caplog.records if record.levelno == logging.ERROR]
    assert message.endswith("ValueError: %s\n  ERROR forged\\x1b[2J\\r\\u2028")


async def test_each_job_has_its_own_copy_of_the_context(gateway, broker, serve):
    variable = contextvars.ContextVar("variable")
    variable.set("outer")
    serve(lambda job: {"before": variable.set("inner").old_value}, capacity=1)
    assert (await first_outcome(gateway, broker)).variables == {"before": "outer"}


async def where(job, **extra):
    await asyncio.sleep(0)
    return {"thread": threading.current_thread().name, **extra}


class Callable:
    async def __call__(self, job):
        return await where(job)


@pytest.mark.parametrize(
    "handler",
    [Callable(), Callable().__call__, functools.partial(where), functools.partial(Callable()), lambda job: where(job)],
)
async def test_every_kind_of_async_callable_runs_on_the_loop(gateway, broker, handler):
    assert gateway.worker("t")(handler) is handler
    assert (await first_outcome(gateway, broker)).variables == {"thread": "MainThread"}


async def test_plain_handlers_fill_their_capacity_and_leave_the_loop_free(sidecar, gateway, broker, eventually):
    started, go = [], threading.Event()
    gateway.worker("async")(where)

    @gateway.worker("t", capacity=50)
    def handler(job):
        started.append(job.key)
        go.wait()

    async with gateway, broker:
        offered = [await broker.offer("t") for _ in range(60)]
        await eventually(lambda: len(started) >= 50)
        await broker.run("async")
        assert (len(started), sidecar.metric("jobs_waiting")) == (50, 10)
        go.set()
        assert {outcome.kind for outcome in await asyncio.gather(*offered)} == {"completed"}
    await eventually(lambda: all(thread.name != "jobstream-handler" for thread in threading.enumerate()))


async def run_in_one_poll(sidecar, gateway, broker, count):
    """Blocks the loop until the jobs have been pushed, so that they start together."""
    async with gateway, broker:
        await broker.run("t", key="warm-up")
        offered = [await broker.offer("t", key=key) for key in range(count)]
        until(lambda: sidecar.metric("jobs_active") == count)
        return await asyncio.gather(*offered)


async def test_jobs_that_start_together_wait_together_on_tasks_of_their_own(sidecar, gateway, broker):
    tasks, all_waiting = set(), asyncio.Barrier(5)

    @gateway.worker("t")
    async def handler(job):
        if job.key in range(5, 10):
            tasks.add(asyncio.current_task())
            await all_waiting.wait()

    assert {outcome.kind for outcome in await run_in_one_poll(sidecar, gateway, broker, 15)} == {"completed"}
    assert len(tasks) == 5


class Incomparable:
    def __eq__(self, other):
        raise ValueError


@pytest.mark.parametrize("left_behind", ["a cancellation", "a variable", "an incomparable variable"])
async def test_a_job_inherits_nothing_from_the_one_before(sidecar, gateway, broker, left_behind):
    variable = contextvars.ContextVar("variable")
    variable.set("outer")

    @gateway.worker("t")
    async def handler(job):
        if job.key != 0:
            await asyncio.sleep(0)
            return {"variable": variable.get()}
        if left_behind == "a cancellation":
            asyncio.current_task().cancel()
        else:
            variable.set("inner" if left_behind == "a variable" else Incomparable())

    outcomes = await run_in_one_poll(sidecar, gateway, broker, 3)
    assert [outcome.variables for outcome in outcomes] == [{}, {"variable": "outer"}, {"variable": "outer"}]
