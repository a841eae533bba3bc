import asyncio
import json

import jobstream
import pytest
from support.lab import free_port


async def echo(job):
    return job.variables


async def test_many_jobs_flow_through_little_room(sidecar, gateway):
    gateway.worker("t", capacity=256)(echo)
    async with gateway, jobstream.Broker(sidecar.endpoint, max_pending_jobs=500) as broker:
        runs = (broker.run("t", {"n": n}, concurrency_key=f"k{n}" if n % 2 else "") for n in range(10_000))
        outcomes = await asyncio.gather(*runs)
    assert [outcome.variables["n"] for outcome in outcomes] == list(range(10_000))


async def test_a_full_type_waits_in_order_and_delays_no_other(sidecar, gateway):
    order = []
    gateway.worker("full", capacity=0)(lambda job: order.append(job.key))
    gateway.worker("other")(echo)
    async with gateway, jobstream.Broker(sidecar.endpoint, max_pending_jobs=2) as broker:
        offers = [asyncio.create_task(broker.offer("full", key=key)) for key in range(6)]
        await broker.run("other")
        urgent = await broker.offer("full", key="urgent", priority=1)
        await broker.run("other")
        assert [offer.done() for offer in offers] == [True] * 2 + [False] * 4
        offers.pop(3).cancel()
        broker.cancel(4)
        gateway.set_capacity("full", 1)
        outcomes = [await (await offer) for offer in offers]
        await urgent
    assert order == ["urgent", 0, 1, 2, 5]
    assert [outcome.reason for outcome in outcomes] == ["", "", "", "cancelled", ""]


async def test_a_key_without_an_outcome_runs_once_and_a_timeout_does_not_cancel_it(gateway, broker):
    runs = []
    gateway.worker("t")(lambda job: runs.append(job.variables))
    async with broker:
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(broker.run("t", {"n": 1}, key="k"), 0.01)
        joined = await broker.offer("t", {"n": 2}, key="k")
        async with gateway:
            assert (await joined).kind == "completed"
            await broker.run("t", {"n": 3}, key="k")
    assert runs == [{"n": 1}, {"n": 3}]


@pytest.mark.parametrize(
    ("fields", "error", "words"),
    [
        ({"key": -1}, ValueError, "key"),
        ({"key": ""}, ValueError, "key"),
        ({"key": "k" * 256}, ValueError, "key"),
        ({"key": 1.0}, TypeError, "key"),
        ({"priority": 2**31}, ValueError, "priority"),
        ({"variables": [1]}, TypeError, "variables"),
        ({"variables": {1: 1}}, ValueError, "string keys"),
        ({"headers": {"a": object()}}, TypeError, "headers"),
        ({"tenant": "\n"}, ValueError, "tenant"),
        ({"concurrency_limit": 2}, ValueError, "concurrency_key"),
        ({"checkpoint": {"a": "x" * 5000}}, ValueError, "checkpoint"),
    ],
)
async def test_a_bad_offer_raises_and_leaves_its_key_free(gateway, broker, fields, error, words):
    gateway.worker("t")(echo)
    async with gateway, broker:
        with pytest.raises(error, match=words):
            await broker.offer("t", **{"key": 1} | fields)
        assert (await broker.run("t", key=1)).kind == "completed"


async def test_a_bad_offer_that_had_to_wait_raises_too(sidecar, gateway):
    gateway.worker("t")(echo)
    async with gateway, jobstream.Broker(sidecar.endpoint, max_pending_jobs=1) as broker:
        runs = (broker.run("t", variables) for variables in [{}, {}, {1: 1}, {}])
        outcomes = await asyncio.gather(*runs, return_exceptions=True)
    assert [isinstance(outcome, ValueError) for outcome in outcomes] == [False, False, True, False]


async def test_closing_abandons_what_is_left():
    broker = jobstream.Broker(f"127.0.0.1:{free_port()}", max_pending_jobs=1)
    with pytest.raises(jobstream.Error, match="async with"):
        await broker.offer("t")
    async with broker:
        offered = await broker.offer("t", checkpoint={"at": 1})
        waiting = asyncio.create_task(broker.run("t"))
        await asyncio.sleep(0)
    assert [(outcome.kind, outcome.checkpoint) for outcome in [await offered, await waiting]] == [
        ("abandoned", {"at": 1}),
        ("abandoned", {}),
    ]
    with pytest.raises(jobstream.Error, match="closed"):
        await broker.offer("t")


async def test_an_offer_that_waits_is_abandoned_even_if_an_event_comes_during_the_close(sidecar):
    async with jobstream.Broker(sidecar.endpoint, max_pending_jobs=1000) as broker:
        # Their outcomes take several polls, and after each the waiting offer is tried.
        for _ in range(1000):
            await broker.offer("t")
        waiting = asyncio.create_task(broker.run("t"))
        await asyncio.sleep(0)
    assert (await waiting).kind == "abandoned"


async def test_a_higher_term_deposes_and_takes_over_the_running_job(sidecar, gateway, eventually):
    starts, go = [], asyncio.Event()

    @gateway.worker("t")
    async def handler(job):
        starts.append(job.key)
        await go.wait()

    async with gateway, jobstream.Broker(sidecar.endpoint, name="p", term=1, max_pending_jobs=1) as old:
        running, waiting = await old.offer("t", key=1), asyncio.create_task(old.run("t", key=2))
        await eventually(lambda: starts)
        async with jobstream.Broker(sidecar.endpoint, name="p", term=2) as new:
            taken_over = await new.offer("t", key=1, again=True)
            for deposed in (running, waiting, old.wait(), old.offer("t")):
                with pytest.raises(jobstream.Deposed):
                    await deposed
            go.set()
            assert (await taken_over).kind == "completed"
    assert starts == [1]


async def test_a_result_is_kept_until_it_is_confirmed(sidecar, gateway):
    starts = []
    gateway.worker("t")(lambda job: starts.append(job.key))
    async with gateway:
        async with jobstream.Broker(sidecar.endpoint, name="b", confirms=True) as broker:
            await broker.run("t", key=1, run=7)
        async with broker:
            outcome = await broker.run("t", key=1, run=7, again=True)
            assert (outcome.kind, outcome.run, starts) == ("completed", 7, [1])
            broker.confirm(outcome)
    assert sidecar.metric("commands_total", op="confirm") == 1
    with pytest.raises(RuntimeError, match="confirms=True"):
        jobstream.Broker().confirm(outcome)


async def test_controls_take_effect_and_can_be_stored(lab, sidecar, gateway, eventually):
    gateway.worker("t")(echo)
    stored = {}

    def store(control):
        stored[control["kind"]] = json.dumps(control)
        raise RuntimeError("a callback's trouble loses no event")

    async with gateway, jobstream.Broker(sidecar.endpoint, on_control=store) as broker:
        broker.pause("t")
        offered = await broker.offer("t")
        await eventually(lambda: [each["blocked"] for each in sidecar.status()["job_types"]] == [{"paused": 1}])
        broker.resume("t")
        await offered
        broker.limit("t", 2.5)
        await eventually(lambda: "rate" in stored)
        with pytest.raises(ValueError, match="pause"):
            broker.limit("t", 0)

    other = lab.sidecar()
    async with jobstream.Broker(other.endpoint, controls=map(json.loads, stored.values())) as broker:
        [control] = await eventually(lambda: other.status().get("controls"))
        assert (control["kind"], control["name"], control["per_second"]) == ("rate", "t", 2.5)
        broker.limit("t", None)
        await eventually(lambda: not other.status().get("controls"))


async def test_progress_comes_before_the_outcome_and_is_a_failures_checkpoint(sidecar, gateway):
    @gateway.worker("t")
    async def handler(job):
        job.progress({"done": 1})
        raise jobstream.Failure("no")

    heard = []
    async with gateway, jobstream.Broker(sidecar.endpoint, on_progress=lambda *update: heard.append(update)) as broker:
        assert (await broker.run("t", key="k")).checkpoint == {"done": 1}
        assert heard == [("k", {"done": 1})]


async def test_a_namespace_can_be_made(sidecar):
    gateway = jobstream.Gateway(sidecar.endpoint, namespace="own")
    gateway.worker("t")(echo)
    async with jobstream.Broker(sidecar.endpoint, namespace="own", create_namespace=True) as broker, gateway:
        assert (await broker.run("t")).kind == "completed"
        assert sidecar.status("own")["gateways"]
