"""Each peer's best settings among those tried, which docs/performance.md lists."""

import json


def _graphile_worker(instances: int, local_queue_jobs: int, batch_delay_ms: int) -> tuple[object, ...]:
    settings = {
        "concurrentJobs": 24,
        "maxPoolSize": 25,
        "localQueue": {"size": local_queue_jobs},
        "completeJobBatchDelay": batch_delay_ms,
        "failJobBatchDelay": batch_delay_ms,
    }
    return ("--instances", instances, "--settings", json.dumps(settings))


GRAPHILE_WORKER_THROUGHPUT = _graphile_worker(instances=2, local_queue_jobs=8000, batch_delay_ms=25)
GRAPHILE_WORKER_LATENCY = _graphile_worker(instances=1, local_queue_jobs=500, batch_delay_ms=0)
RIVER_THROUGHPUT = ("--max-workers", 2000, "--fetch-cooldown", "2ms", "--fetch-poll-interval", "20ms")
RIVER_LATENCY = ("--max-workers", 100, "--fetch-cooldown", "1ms")
