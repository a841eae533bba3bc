"""A gateway's options, and changing it while it runs."""

import asyncio
import signal
import threading
from datetime import timedelta

import jobstream
import pytest


async def echo(job):
    return job.variables


def streams(sidecar):
    return {stream["job_type"]: stream for gateway in sidecar.status()["gateways"] for stream in gateway["streams"]}


def capacities(sidecar):
    return {job_type: stream["workers"][0]["capacity"] for job_type, stream in streams(sidecar).items()}


async def test_a_workers_options_reach_the_sidecar(sidecar, gateway, broker):
    options = {"tenants": ["a", "b"], "fetch_variables": ["kept"], "worker_name": "w"}
    gateway.worker("t", id="mine", capacity=3, lease=timedelta(seconds=90), reclaim=1.5, **options)(echo)
    gateway.worker("all", all_tenants=True)(echo)
    async with gateway, broker:
        assert (await broker.run("t", {"kept": 1, "left": 2}, tenant="b")).variables == {"kept": 1}
        assert (await broker.run("all", tenant="any")).kind == "completed"
        stream = streams(sidecar)["t"]
    assert stream["properties"] == options | {"lease_ms": 90_000, "reclaim_ms": 1500}
    assert (stream["workers"][0]["worker_id"], stream["workers"][0]["capacity"]) == ("mine", 3)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"capacity": -1}, ValueError),
        ({"capacity": 2**32 + 1}, ValueError),
        ({"capacity": 1.5}, TypeError),
        ({"lease": 0}, ValueError),
        ({"lease": float("nan")}, ValueError),
        ({"lease": "5s"}, TypeError),
        ({"worker_name": b"w"}, TypeError),
    ],
)
def test_a_bad_option_is_named(options, error):
    with pytest.raises(error, match=next(iter(options))):
        jobstream.Gateway().worker("t", **options)


async def test_other_mistakes_are_named_too(gateway):
    with pytest.raises(TypeError, match="job_type must be a str, not function"):
        gateway.worker(echo)
    gateway.worker("t")(echo)
    with pytest.raises(ValueError, match="another id"):
        gateway.worker("t")(echo)
    with pytest.raises(ValueError, match="no worker 'u'"):
        gateway.set_capacity("u", 1)
    with pytest.raises(ValueError, match="port"):
        await jobstream.Gateway("127.0.0.1").__aenter__()
    with pytest.raises(RuntimeError, match="async with"):
        gateway.run()
    async with gateway:
        with pytest.raises(ValueError, match="job_type"):
            gateway.worker(" ")(echo)
        with pytest.raises(RuntimeError, match="running already"):
            await gateway.__aenter__()


async def test_workers_come_change_and_go_while_it_runs(sidecar, gateway, broker, eventually):
    started, go = asyncio.Event(), asyncio.Event()

    async def slow(job):
        started.set()
        await go.wait()
        return {"by": "slow"}

    async with gateway, broker:
        await asyncio.to_thread(gateway.worker("t", capacity=0), slow)
        gateway.worker("u", shares_capacity_with="t")(echo)
        running = await broker.offer("t")
        await eventually(lambda: capacities(sidecar) == {"t": 0, "u": 0})
        assert not started.is_set()
        gateway.set_capacity("u", 5)
        await started.wait()
        await eventually(lambda: capacities(sidecar) == {"t": 5, "u": 5})
        gateway.remove_worker("t")
        gateway.worker("t")(echo)
        assert (await broker.run("t", {"by": "echo"})).variables == {"by": "echo"}
        go.set()
        assert (await running).variables == {"by": "slow"}
    async with gateway:
        await eventually(lambda: capacities(sidecar) == {"t": 32, "u": 5})


async def test_it_serves_several_sidecars(lab, eventually):
    sidecars = [lab.sidecar() for _ in range(4)]
    first, second, found, late = (sidecar.endpoint.removeprefix("tcp://") for sidecar in sidecars)
    gateway = jobstream.Gateway(first, [second], discover=found.replace("127.0.0.1", "localhost"), name="g")
    gateway.worker("t")(echo)
    async with gateway:
        gateway.add_sidecar(late)
        for sidecar in sidecars:
            async with jobstream.Broker(sidecar.endpoint) as broker:
                assert (await broker.run("t")).kind == "completed"
        assert sidecars[0].subscribed_gateways() == ["g"]
        gateway.remove_sidecar(first)
        await eventually(lambda: not sidecars[0].subscribed_gateways())


async def test_it_may_be_without_a_sidecar_for_a_while(sidecar, broker, eventually):
    kinds = []
    gateway = jobstream.Gateway(sidecar.endpoint, on_notice=lambda notice: kinds.append(notice.kind))
    gateway.worker("t")(echo)
    async with gateway, broker:
        await broker.run("t")
        gateway.remove_sidecar(sidecar.endpoint)
        await eventually(lambda: "left" in kinds)
        gateway.add_sidecar(sidecar.endpoint)
        assert (await broker.run("t")).kind == "completed"


async def test_leaving_the_block_lets_jobs_finish_and_no_signal_is_taken(gateway, broker, eventually):
    started = asyncio.Event()

    @gateway.worker("t")
    async def handler(job):
        started.set()
        await eventually(lambda: is_leaving)
        await asyncio.sleep(0.1)

    is_leaving, before = False, [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    async with broker:
        async with gateway:
            offered = await broker.offer("t")
            await started.wait()
            assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == before
            is_leaving = True
        assert (await offered).kind == "completed"


async def test_a_cancelled_close_leaves_at_once(sidecar, gateway, broker, eventually):
    jobs = []

    @gateway.worker("t")
    async def handler(job):
        jobs.append(job)
        await asyncio.Event().wait()

    async with broker:
        await broker.offer("t")
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(None) as timeout, gateway:
                await eventually(lambda: jobs)
                timeout.reschedule(0)
        assert jobs[0].revoked
        await eventually(lambda: sidecar.metric("jobs_waiting") == 1)


async def test_run_works_off_the_main_thread_and_close_ends_it(gateway, broker):
    gateway.worker("t")(echo)
    running = asyncio.create_task(asyncio.to_thread(gateway.run))
    async with broker:
        assert (await broker.run("t")).kind == "completed"
    gateway.close()
    await running


@pytest.mark.parametrize("sidecar_count", [0, 1])
def test_a_close_that_comes_before_the_start_is_not_lost(sidecar, sidecar_count):
    gateway = jobstream.Gateway([sidecar.endpoint] * sidecar_count)
    gateway.close()
    thread = threading.Thread(target=gateway.run, daemon=True)
    thread.start()
    thread.join(60)
    assert not thread.is_alive()


@pytest.fixture
def with_key(lab):
    """Makes gateways for a sidecar that admits the key "known", and not "stranger"."""
    keys = {name: lab.run("keygen", lab.folder / name).stdout() for name in ("sidecar", "known", "stranger")}
    (lab.folder / "authorized").write_text(f"gateway default {keys['known']}")
    sidecar = lab.sidecar(
        "--secret-key", lab.folder / "sidecar.key_secret", "--authorized-keys", lab.folder / "authorized"
    )

    def make(name, on_notice):
        files = {"secret_key_file": lab.folder / f"{name}.key_secret", "server_key_file": lab.folder / "sidecar.key"}
        return jobstream.Gateway(sidecar.endpoint, on_notice=on_notice, **files)

    return make


def test_a_known_key_gets_in(with_key):
    kinds = []
    gateway = with_key("known", lambda notice: (kinds.append(notice.kind), gateway.close()))
    gateway.run()
    assert kinds == ["connected", "left"]


def test_run_raises_when_the_gateway_gives_up(with_key, caplog):
    notices = []
    with pytest.raises(jobstream.Error, match="key") as raised:
        with_key("stranger", notices.append).run()
    assert (notices[-1].kind, notices[-1].code) == ("rejected", raised.value.code)
    assert notices[-1].endpoint in str(raised.value)
    assert notices[-1].message in caplog.messages


async def test_the_block_raises_if_no_one_has_heard_that_it_gave_up(with_key, eventually):
    notices = []
    with pytest.raises(jobstream.Error, match="key"):
        async with with_key("stranger", notices.append) as gateway:
            await eventually(lambda: gateway._runner.client.ended.is_set())
            gateway.close()
            await asyncio.sleep(0.05)
    assert notices[-1].kind == "rejected"
