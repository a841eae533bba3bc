"""The fault suite's gateway on the Python package: driver.py async|plain GATE ENDPOINT... See test_faults.py."""

import asyncio
import os
import sys
import time

import jobstream

style, gate, *endpoints = sys.argv[1:]


def tell(what, job):
    os.write(1, f"{what} {job.key}\n".encode())


async def await_gate(job):
    tell("started", job)
    try:
        while not os.path.exists(gate):
            await asyncio.sleep(0.01)
    except asyncio.CancelledError:
        tell("stopped", job)
        raise
    return job.variables


def wait_for_gate(job):
    tell("started", job)
    while not job.revoked and not os.path.exists(gate):
        time.sleep(0.01)
    if job.revoked:
        tell("stopped", job)
    return job.variables


gateway = jobstream.Gateway(*endpoints)
gateway.worker("t", capacity=2, reclaim=60)(await_gate if style == "async" else wait_for_gate)
gateway.run()
