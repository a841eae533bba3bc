import asyncio
import inspect
import os
import sys
import textwrap

import pytest
from support.lab import BUILD

sys.path.insert(0, str(BUILD / "python"))

TEST_TIMEOUT_S = 120


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs an async test on a loop of its own, and fails it for an exception that the loop could only have logged."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    unhandled = []

    async def run():
        asyncio.get_running_loop().set_exception_handler(lambda _, context: unhandled.append(context))
        async with asyncio.timeout(TEST_TIMEOUT_S):
            await test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters})

    asyncio.run(run())
    assert unhandled == []
    return True


@pytest.fixture
def sidecar(lab):
    return lab.sidecar()


@pytest.fixture
def gateway(sidecar):
    import jobstream

    return jobstream.Gateway(sidecar.endpoint)


@pytest.fixture
def broker(sidecar):
    import jobstream

    return jobstream.Broker(sidecar.endpoint)


@pytest.fixture
def eventually():
    """Waits for a condition's first true value, while the loop goes on."""

    async def wait(condition):
        while not (result := condition()):
            await asyncio.sleep(0.01)
        return result

    return wait


@pytest.fixture
def script(lab):
    """Starts a program that can import the package, and for which a warning is an error."""

    def start(source, *arguments, environment=os.environ, **options):
        command = (sys.executable, "-B", "-u", "-W", "error", "-c", textwrap.dedent(source), *arguments)
        return lab.spawn(*command, env={**environment, "PYTHONPATH": str(BUILD / "python")}, **options)

    return start
