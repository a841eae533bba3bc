"""Signals, forks, threads and the interpreter's lock, each in a process of its own."""

import signal

import pytest
from support.lab import ROOT, until

WAITS_FOR_A_FILE = """
    import asyncio, os, signal, sys, time, jobstream
    gateway = jobstream.Gateway(sys.argv[1], grace=float(sys.argv[2]))

    @gateway.worker("async")
    async def on_loop(job):
        print("started")
        try:
            while not os.path.exists("go"):
                await asyncio.sleep(0.01)
        except asyncio.CancelledError:
            await asyncio.sleep(0.01)
            print("cleaned up")
            raise

    @gateway.worker("plain")
    def on_thread(job):
        print("started")
        while not os.path.exists("go"):
            time.sleep(0.01)

    @gateway.worker("blocking")
    async def blocks_the_loop(job):
        on_thread(job)

    signal.signal(signal.SIGTERM, print)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    gateway.run()
    assert signal.getsignal(signal.SIGTERM) is print and signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert signal.set_wakeup_fd(-1) == -1
"""


def activate(lab, sidecar, *job_types):
    return lab.jobstream(
        "activate", "--connect", sidecar.endpoint, lab.job_file({"job_type": each} for each in job_types)
    )


def results(lab, sidecar, *job_types):
    broker = activate(lab, sidecar, *job_types)
    assert broker.wait() == 0, broker.stdout()
    return [outcome.get("variables", {}) for outcome in broker.outcomes()]


@pytest.fixture
def closing(lab, sidecar, script):
    """A worker that has had a signal while it runs a job, and the job's broker."""

    def start(job_type, number=signal.SIGTERM, grace_s=600):
        worker = script(WAITS_FOR_A_FILE, sidecar.endpoint, grace_s, cwd=lab.folder)
        broker = activate(lab, sidecar, job_type)
        until(worker.stdout)
        worker.signal(number)
        until(lambda: sidecar.metric("workers") == 0)
        return worker, broker

    return start


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_a_signal_ends_an_idle_worker(lab, sidecar, script, loop):
    choose_loop = "import uvloop; uvloop.install()" if loop == "uvloop" else "pass"
    worker = script(f"    {choose_loop}{WAITS_FOR_A_FILE}", sidecar.endpoint, 600)
    until(sidecar.subscribed_gateways)
    worker.signal(signal.SIGTERM)
    assert (worker.wait(), worker.stderr()) == (0, "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize("job_type", ["async", "plain", "blocking"])
def test_a_signal_lets_running_jobs_finish(lab, closing, job_type, number):
    worker, broker = closing(job_type, number)
    (lab.folder / "go").touch()
    assert (worker.wait(), worker.stderr(), broker.wait()) == (0, "", 0)


def test_a_second_signal_hurries(sidecar, closing):
    worker, _ = closing("async")
    worker.signal(signal.SIGINT)
    assert (worker.wait(), worker.stdout(), worker.stderr()) == (0, "started\ncleaned up\n", "")
    until(lambda: sidecar.metric("jobs_waiting") == 1)


def test_a_third_signal_ends_even_a_blocked_loop(sidecar, closing):
    worker, _ = closing("blocking")
    worker.signal(signal.SIGTERM)
    until(lambda: sidecar.metric("jobs_waiting") == 1)
    worker.signal(signal.SIGTERM)
    assert worker.wait() == -signal.SIGTERM


def test_a_thread_that_ignores_its_revocation_does_not_keep_the_process(closing):
    worker, _ = closing("plain", grace_s=0.1)
    assert worker.wait() == 0
    assert "goes on after its revocation" in worker.stderr()


def test_heartbeats_go_on_while_a_handler_holds_the_interpreters_lock(lab, script):
    sidecar = lab.sidecar("--heartbeat-interval", "100ms", "--heartbeat-timeout", "3s")
    source = """
        import ctypes, sys, jobstream
        gateway = jobstream.Gateway(sys.argv[1], on_notice=lambda notice: print(notice.kind))

        @gateway.worker("t", lease=3)
        def handler(job):
            ctypes.PyDLL(None).sleep(5)  # PyDLL keeps the lock during a call.
            return {"attempt": job.attempt}

        gateway.run()
    """
    worker = script(source, sidecar.endpoint)
    assert results(lab, sidecar, "t") == [{"attempt": 1}]
    worker.signal(signal.SIGTERM)
    assert (worker.wait(), worker.stdout()) == (0, "connected\nleft\n")


def test_nothing_starts_before_run_so_a_forked_child_may_run_it(lab, sidecar, script):
    source = """
        import os, sys
        def resources():
            return os.listdir("/proc/self/task"), os.listdir("/proc/self/fd")
        before = resources()
        import jobstream
        gateway, broker = jobstream.Gateway(sys.argv[1]), jobstream.Broker(sys.argv[1])
        gateway.worker("t")(lambda job: gateway.close())
        assert resources() == before
        if os.fork() == 0:
            gateway.run()
        else:
            assert os.wait()[1] == 0
    """
    worker = script(source, sidecar.endpoint)
    assert results(lab, sidecar, "t") == [{}]
    assert (worker.wait(), worker.stderr()) == (0, "")


FORKS = """
    import asyncio, multiprocessing, os, sys, time, warnings, jobstream
    warnings.filterwarnings("ignore", ".*multi-threaded")
    gateway, fork = jobstream.Gateway(sys.argv[1]), multiprocessing.get_context("fork")

    def refusals(job):
        gateway.close()
        for use in (lambda: job.progress({}), lambda: gateway.set_capacity("t", 1), gateway.run):
            try:
                use()
            except jobstream.Error as error:
                yield error.code == "forked" and "fork()" in str(error)

    def handler(job):
        if os.fork() == 0:
            sys.exit(40 + sum(refusals(job)))
        statuses = [os.waitstatus_to_exitcode(os.wait()[1])]
        if os.fork() == 0:
            return {"from": "the child"}
        statuses.append(os.waitstatus_to_exitcode(os.wait()[1]))
        quick, stuck = fork.Process(), fork.Process(target=time.sleep, args=[600])
        quick.start(), stuck.start(), stuck.terminate(), quick.join(), stuck.join()
        with fork.Pool(2) as pool:
            return {"statuses": [*statuses, quick.exitcode, stuck.exitcode], "mapped": pool.map(abs, [-1, -2])}

    async def on_loop(job):
        return handler(job)

    gateway.worker("t", capacity=1)(on_loop if sys.argv[2] == "async" else handler)
    gateway.run()
"""


@pytest.mark.parametrize("kind", ["async", "plain"])
def test_a_handlers_children_cannot_use_or_harm_the_gateway(lab, sidecar, script, kind):
    worker = script(FORKS, sidecar.endpoint, kind)
    assert results(lab, sidecar, "t", "t") == [{"statuses": [43, 0, 0, -signal.SIGTERM], "mapped": [1, 2]}] * 2
    worker.signal(signal.SIGTERM)
    assert (worker.wait(), worker.stderr()) == (0, "")


def test_a_child_that_leaves_the_applications_blocks_harms_nothing(sidecar, script):
    source = """
        import asyncio, os, sys, warnings, jobstream
        warnings.filterwarnings("ignore", ".*multi-threaded")
        gateway = jobstream.Gateway(sys.argv[1])
        gateway.worker("t")(lambda job: None)

        async def main():
            async with gateway, jobstream.Broker(sys.argv[1]) as broker:
                await broker.run("t")
                if os.fork() == 0:
                    try:
                        await broker.run("t")
                    except jobstream.Error as error:
                        print(error.code)
                else:
                    assert os.wait()[1] == 0
                    print((await broker.run("t")).kind)
                    return
            os._exit(0)

        asyncio.run(main())
    """
    program = script(source, sidecar.endpoint)
    assert (program.wait(), program.stdout()) == (0, "forked\ncompleted\n"), program.stderr()


def test_the_interpreter_may_exit_under_a_running_gateway(sidecar, script):
    source = """
        import sys, threading, jobstream
        connected = threading.Event()
        gateway = jobstream.Gateway(sys.argv[1], on_notice=lambda notice: connected.set())
        threading.Thread(target=gateway.run, daemon=True).start()
        connected.wait()
    """
    program = script(source, sidecar.endpoint)
    assert (program.wait(), program.stderr()) == (0, "")


def test_the_first_worker_serves_the_first_broker(sidecar, script):
    def example(name):
        return script((ROOT / "docs/examples" / name).read_text().replace("127.0.0.1:5570", sidecar.endpoint))

    worker, broker = example("first_worker.py"), example("first_broker.py")
    assert broker.wait() == 0, broker.stderr()
    assert broker.stdout() == f"completed {{'square': 49}}\n{sum(n * n for n in range(1000))}\n"
    worker.signal(signal.SIGINT)
    assert (worker.wait(), worker.stderr()) == (0, "")
