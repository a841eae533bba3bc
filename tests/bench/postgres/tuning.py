"""Each peer's best settings among those tried, which docs/performance.md lists."""

import json


def _graphile_worker(instances: int, **worker: object) -> tuple[object, ...]:
    return ("--instances", instances, "--settings", json.dumps({"concurrentJobs": 24, "maxPoolSize": 25, **worker}))


GRAPHILE_WORKER_THROUGHPUT = _graphile_worker(
    2, localQueue={"size": 2000}, completeJobBatchDelay=25, failJobBatchDelay=25
)
GRAPHILE_WORKER_LATENCY = _graphile_worker(1)
RIVER_THROUGHPUT = ("--max-workers", 2000, "--fetch-cooldown", "2ms", "--fetch-poll-interval", "20ms")
RIVER_LATENCY = ("--max-workers", 100, "--fetch-cooldown", "1ms")
