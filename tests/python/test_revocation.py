import asyncio
import select
import threading

import jobstream
import pytest
from support.lab import until


@pytest.mark.parametrize("wrap", [lambda handler: handler, lambda handler: lambda job: handler(job)])
async def test_a_task_is_cancelled_and_keeps_its_slot_until_it_has_ended(sidecar, gateway, broker, eventually, wrap):
    steps, cleaned_up = [], asyncio.Event()

    async def handler(job):
        steps.append(job.key)
        try:
            if job.key == 1:
                await asyncio.Event().wait()
        except asyncio.CancelledError:
            steps.append(f"revoked: {job.revoked}")
            await cleaned_up.wait()
            raise

    gateway.worker("t", capacity=1)(wrap(handler))
    async with gateway, broker:
        first, second = await broker.offer("t", key=1), await broker.offer("t", key=2)
        await eventually(lambda: steps)
        broker.cancel(1)
        assert ((await first).kind, (await first).reason) == ("returned", "cancelled")
        await eventually(lambda: len(steps) > 1)
        assert sidecar.metric("jobs_waiting") == 1
        cleaned_up.set()
        await second
    assert steps == [1, "revoked: True", 2]


async def test_a_plain_handler_sees_it_and_keeps_its_slot(sidecar, gateway, broker, eventually):
    steps, go = [], threading.Event()

    @gateway.worker("t", capacity=1)
    def handler(job):
        steps.append(job.wait_revoked(0.001))
        if job.key == 1:
            steps.append(job.wait_revoked())
            go.wait()

    async with gateway, broker:
        _, second = await broker.offer("t", key=1), await broker.offer("t", key=2)
        await eventually(lambda: steps)
        broker.cancel(1)
        await eventually(lambda: len(steps) > 1)
        assert sidecar.metric("jobs_waiting") == 1
        go.set()
        await second
    assert steps == [False, True, False]


async def test_a_task_that_is_cancelled_before_its_first_step_loses_no_job(gateway, broker):
    started, loop = [], asyncio.get_running_loop()

    def cancel_the_first(loop, coroutine, **options):
        loop.set_task_factory(None)
        task = loop.create_task(coroutine, **options)
        task.cancel()
        return task

    @gateway.worker("t", capacity=1)
    async def handler(job):
        started.append(job.attempt)

    async with gateway, broker:
        loop.set_task_factory(cancel_the_first)
        assert (await broker.run("t")).kind == "completed"
    assert started == [1]


async def test_a_job_whose_revocation_comes_in_the_same_poll_frees_its_slot(sidecar, gateway, broker, eventually):
    @gateway.worker("t", capacity=1)
    async def handler(job):
        await asyncio.sleep(job.variables["sleep"])

    async with gateway, broker:
        await broker.run("t", {"sleep": 0})
        await broker.offer("t", {"sleep": 1000}, key=1)
        # These waits block the loop, so the gateway's events pile up.
        until(lambda: sidecar.metric("jobs_active") == 1)
        select.select([gateway._runner.client._fd], [], [])
        broker.cancel(1)
        until(lambda: sidecar.status()["gateways"][0]["streams"][0]["workers"][0]["revoked"])
        assert (await broker.run("t", {"sleep": 0})).kind == "completed"


async def test_a_lease_extends_itself_unless_that_is_off(gateway, broker):
    async def handler(job):
        if job.attempt == 1:
            if job.variables:
                job.extend(60)
            await asyncio.sleep(1000 if job.key == "expires" else 4)
        return {"attempt": job.attempt}

    gateway.worker("auto", lease=3)(handler)
    gateway.worker("fixed", lease=3, auto_extend=False)(handler)
    async with gateway, broker:
        runs = [broker.run("auto"), broker.run("fixed", {"extend": True}), broker.run("fixed", key="expires")]
        assert [outcome.variables["attempt"] for outcome in await asyncio.gather(*runs)] == [1, 1, 2]


async def test_the_end_of_the_grace_revokes_and_another_gateway_takes_over(sidecar, broker, eventually):
    first, second, jobs = jobstream.Gateway(sidecar.endpoint, grace=0.05), jobstream.Gateway(sidecar.endpoint), []

    @first.worker("t")
    async def stuck(job):
        jobs.append(job)
        await asyncio.Event().wait()

    second.worker("t")(lambda job: {"by": "second"})
    async with broker:
        async with first:
            offered = await broker.offer("t")
            await eventually(lambda: jobs)
        assert jobs[0].revoked
        assert asyncio.all_tasks() == {asyncio.current_task()}
        jobs[0].progress({"too": "late"})
        async with second:
            assert (await offered).variables == {"by": "second"}
