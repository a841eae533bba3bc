"""What is reported: each line's trial, what it is compared with, and its targets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from . import trials
from .postgres import trials as postgres
from .postgres import tuning
from .processes import Rig
from .python_trials import python_worker
from .trials import DEFAULT_CAPACITY, Sample, Sizes, Work
from .url_trials import url_gateway, wrk

SHAPES = ("value", "fields")
SYSTEMS = {
    "jobstream": "jobstream",
    "nats": "NATS core",
    "jetstream": "JetStream",
    "redis": "Redis Streams",
    "relay": "libzmq relay",
}
PYTHON_PEERS = {"jetstream": "nats-py", "celery": "Celery", "arq": "arq"}
SERVICES = {"node": "Node", "nginx": "nginx"}
# Whether the producer and the worker write each message at once. The best of these counts for NATS.
NATS_MODES = {"send-asap": (True, True), "buffered": (False, False), "send-asap, buffered replies": (True, False)}


@dataclass(frozen=True)
class Trial:
    label: str
    work: Work
    experiment: Callable[[Rig, Work, Sizes], list[Sample]] = trials.flow
    # A trial that only waits for a long timer takes part in the first run alone.
    once: bool = False

    @property
    def name(self) -> str:
        return f"{self.label} / {self.work.shape}"


@dataclass(frozen=True)
class Line:
    row: str
    label: str
    trial: Trial
    metric: str
    # The one with the best median is the reference. With one, the targets are ratios to it.
    against: tuple[Trial, ...] = ()
    must_reach: float | None = None
    aim: float | None = None


def plain(shape: str, system: str = "jobstream") -> Trial:
    return Trial(SYSTEMS[system], Work(system, shape))


def _timed(system: str, shape: str, case: str, *load: object) -> Trial:
    return Trial(f"{SYSTEMS[system]}, {case}", Work(system, shape, producer=("--timed", *load), worker=("--timed",)))


def _in_nats_modes(trial: Trial) -> tuple[Trial, ...]:
    work, flags = trial.work, {True: ("--send-asap",), False: ()}
    return tuple(
        Trial(
            f"{trial.label}, {mode}",
            replace(work, producer=work.producer + flags[producer], worker=work.worker + flags[worker]),
        )
        for mode, (producer, worker) in NATS_MODES.items()
    )


def _shortened(trial: Trial, window_share: float) -> Trial:
    return replace(trial, work=replace(trial.work, window_share=window_share))


def lone(system: str, shape: str) -> Trial:
    return _shortened(_timed(system, shape, "one in flight", "--in-flight", 1), 0.1 if system == "nats" else 0.5)


def _against_peers(shape: str) -> Iterator[Line]:
    ours, nats = plain(shape), (plain(shape, "nats"),)
    yield Line("throughput", "jobs/s", ours, "jobs_per_s", nats, 2.2, 3)
    yield Line("throughput", "jobs/s", ours, "jobs_per_s", (plain(shape, "relay"),))
    yield Line("queues", "jobs/s", ours, "jobs_per_s", (plain(shape, "jetstream"), plain(shape, "redis")), 6, 10)
    yield Line("cpu", "server CPU a job", ours, "server_cpu_us", nats, 0.5, 0.35)

    alone, label = lone("jobstream", shape), "offer to handler, median"
    yield Line("latency", label, alone, "p50_us", (lone("relay", shape),), 1.15, 1)
    yield Line("latency", label, alone, "p50_us", _in_nats_modes(lone("nats", shape)))

    steady, steady_nats = (
        _timed(system, shape, "50,000/s", "--jobs-per-s", 50_000) for system in ("jobstream", "nats")
    )
    yield Line("steady", "due time to handler, p99", steady, "p99_us", _in_nats_modes(steady_nats), 1, 0.5)


def small_window(system: str, capacity: int = DEFAULT_CAPACITY) -> Trial:
    work = Work(system, producer=("--in-flight", DEFAULT_CAPACITY), worker=("--capacity", capacity))
    return Trial(f"{SYSTEMS[system]}, 32 in flight" + (f", reads of {capacity}" if system == "redis" else ""), work)


def _small_windows(system: str) -> tuple[Trial, ...]:
    """The ways to drive a system, of which the best counts."""
    if system == "redis":
        return small_window(system), small_window(system, DEFAULT_CAPACITY // 2)
    return _in_nats_modes(small_window(system)) if system == "nats" else (small_window(system),)


def fleet(system: str, gateways: int) -> Trial:
    """The jobs in flight are the plain case's, or as many as fill every slot if that is fewer."""
    work = Work(system, producer=("--in-flight", min(4096, gateways * DEFAULT_CAPACITY)), gateways=gateways)
    return Trial(f"{SYSTEMS[system]}, {gateways:,} gateways", work, trials.fleet)


def _small_window() -> Iterator[Line]:
    for peer in ("relay", "redis", "nats", "jetstream"):
        ours, must_reach = small_window("jobstream"), 0.8 if peer == "relay" else None
        yield Line("window", "jobs/s, 32 in flight", ours, "jobs_per_s", _small_windows(peer), must_reach)


def _fleets() -> Iterator[Line]:
    for row, gateways, speed_targets, cpu_targets in (
        ("fleet", 100, (1, 1.5), (0.8, 0.5)),
        ("gateways", 1000, (None, None), (1, 0.6)),
    ):
        ours, nats, size = fleet("jobstream", gateways), (fleet("nats", gateways),), f"{gateways:,} gateways"
        yield Line(row, f"jobs/s, {size}", ours, "jobs_per_s", nats, *speed_targets)
        yield Line(row, f"jobs/s, {size}", ours, "jobs_per_s", (fleet("redis", gateways),))
        yield Line(row, f"server CPU a job, {size}", ours, "server_cpu_us", nats, *cpu_targets)
    idle = Trial("4,000 idle gateways", Work(gateways=4000), trials.idle_fleet)
    yield Line("idle-fleet", "share of a core, 4,000 gateways", idle, "cpu_percent", (), 15, 5)


def _failover(shape: str) -> Iterator[Line]:
    for label, flags in (("default reclaim", ()), ("reclaim 0", ("--reclaim-ms", 0))):
        trial = Trial(f"failover, {label}", Work(shape=shape, worker=flags), trials.failover)
        yield Line("failover", f"SIGKILL to handler, p99, {label}", trial, "failover_ms", (), 50, 10)


def _cluster() -> Iterator[Line]:
    alone = Trial("one sidecar", Work(), trials.bursts)
    for count in (3, 10):
        trial = Trial(f"{count} sidecars", Work(sidecars=count), trials.bursts)
        yield Line("bursts", f"wait for a handler, p99, {trial.label}", trial, "p99_ms", (alone,), 1.25)
    moves = Trial("moves", Work(), trials.moves)
    yield Line("move", "new leader to its backlog's first handler, p99", moves, "move_ms", (), 100)
    for shape in SHAPES:
        confirmed = Trial("confirmed", Work(shape=shape, producer=("--confirm",)))
        yield Line("confirm", "jobs/s, each result confirmed", confirmed, "jobs_per_s", (plain(shape),), 0.85)


def _scale(shape: str) -> Iterator[Line]:
    workers = Trial("many workers", Work(shape=shape), trials.many_workers)
    backlog = Trial("backlog", Work(shape=shape), trials.backlog)
    for row, trial in (("workers", workers), ("backlog", backlog)):
        yield Line(row, "sidecar CPU a job", trial, "server_cpu_us", (plain(shape),), 2, 1.3)
        yield Line(row, "all processes' CPU a job", trial, "all_cpu_us", (plain(shape),), 2, 1.3)
    yield Line("worker-memory", "a worker", workers, "worker_bytes", (), 1024, 400)
    yield Line("job-memory", "a waiting job beyond its payload", backlog, "waiting_job_bytes", (), 160, 96)


def _steering() -> Iterator[Line]:
    plain_backlog = Trial("plain backlog", Work(), trials.drain_plain)
    ten_tenants = Trial("ten tenants", Work(), trials.drain_ten_tenants)
    for row, trial, against, most_cost in (
        ("priorities", Trial("1,000 priorities", Work(), trials.drain_priorities), plain_backlog, 2),
        ("keys", Trial("100,000 keys", Work(), trials.drain_keys), plain_backlog, 2),
        ("tenants", Trial("100,000 tenants", Work(), trials.drain_tenants), ten_tenants, 1),
    ):
        yield Line(row, f"jobs/s, {trial.label}", trial, "jobs_per_s", (against,), 1 / most_cost)
        yield Line(row, f"sidecar CPU a job, {trial.label}", trial, "server_cpu_us", (against,), most_cost)


def _python(shape: str) -> Iterator[Line]:
    ours = Trial("Python", Work(shape=shape), python_worker)
    peers = tuple(Trial(label, Work(system, shape), python_worker) for system, label in PYTHON_PEERS.items())
    yield Line("python", "jobs/s, against the best peer", ours, "jobs_per_s", peers, 3, 10)
    for peer in peers:
        yield Line("python", "jobs/s", ours, "jobs_per_s", (peer,))
    yield Line("python", "worker CPU a job", ours, "worker_cpu_us", peers)

    # Celery and arq claim one job at a time, so a small capacity matters only to the other two.
    small = Work(shape=shape, worker=("--capacity", 32), window_share=0.25)
    nats = Trial("nats-py, capacity 32", replace(small, system="jetstream"), python_worker)
    yield Line(
        "python", "jobs/s, capacity 32", Trial("Python, capacity 32", small, python_worker), "jobs_per_s", (nats,)
    )


def _url() -> Iterator[Line]:
    for service, label in SERVICES.items():
        work = Work(shape="fields", service=service)
        ours, bare = Trial(f"work --url on {label}", work, url_gateway), Trial(f"wrk on {label}", work, wrk)
        yield Line("url", f"jobs/s, on {label}", ours, "jobs_per_s", (bare,), 0.4, 0.7)
        yield Line("url", f"gateway CPU a job, on {label}", ours, "client_cpu_us", (bare,))


def _postgres_backlog() -> Iterator[Line]:
    def trial(label: str, system: str, settings: tuple[object, ...] = (), keeps_rows: bool = True) -> Trial:
        return Trial(label, Work(system, "fields", worker=settings, keeps_rows=keeps_rows), postgres.backlog)

    keeping = trial("PostgreSQL, rows kept", "jobstream")
    deleting = trial("PostgreSQL, rows deleted", "jobstream", ("--retention", "0s"), keeps_rows=False)
    python = trial("PostgreSQL, rows kept, Python", "jobstream-python")
    river = trial("River", "river", tuning.RIVER_THROUGHPUT)
    graphile = trial("graphile-worker", "graphile-worker", tuning.GRAPHILE_WORKER_THROUGHPUT, keeps_rows=False)
    yield Line("pg-backlog", "jobs/s, both keep rows", keeping, "jobs_per_s", (river,), 1, 2)
    yield Line("pg-backlog", "jobs/s, both delete rows", deleting, "jobs_per_s", (graphile,), 1, 2)
    yield Line("pg-backlog", "jobs/s, rows kept, against the best", keeping, "jobs_per_s", (river, graphile), 1, 2)
    yield Line("pg-backlog", "the same with a Python worker", python, "jobs_per_s", (river, graphile))

    work = Work(shape="fields")
    deep, shallow = (
        Trial("10M pending", work, postgres.deep_backlog),
        Trial("200k pending", work, postgres.shallow_backlog),
    )
    yield Line("pg-depth", "jobs/s, ten million rows pending", deep, "jobs_per_s", (shallow,), 0.8, 1)


def _postgres_latency() -> Iterator[Line]:
    def trial(label: str, system: str, settings: tuple[object, ...] = ()) -> Trial:
        return Trial(f"{label}, lone jobs", Work(system, "fields", worker=settings), postgres.latency)

    ours = trial("PostgreSQL", "jobstream")
    peers = (
        trial("graphile-worker", "graphile-worker", tuning.GRAPHILE_WORKER_LATENCY),
        trial("River", "river", tuning.RIVER_LATENCY),
    )
    yield Line("pg-latency", "commit to handler, median, against the best", ours, "p50_ms", peers, 1.2, 0.5)
    for metric, label in (("p50_ms", "median"), ("p99_ms", "p99")):
        for peer in peers:
            yield Line("pg-latency", f"commit to handler, {label}", ours, metric, (peer,))


def _postgres_recovery() -> Iterator[Line]:
    short = Trial("killed after 1 s", Work(shape="fields"), postgres.short_job_recovery)
    long = Trial("killed after 12 s", Work(shape="fields"), postgres.long_job_recovery, once=True)
    yield Line("pg-recovery", "SIGKILL to handler, a job 1 s old", short, "recovery_seconds")
    for system, label in (("river", "River"), ("graphile-worker", "graphile-worker")):
        peer = Trial(f"{label}, by aged locks", Work(system, "fields"), postgres.aged_lock_recovery, once=True)
        yield Line("pg-recovery", "SIGKILL to handler, a job 12 s old", long, "recovery_seconds", (peer,))


def _idle() -> Iterator[Line]:
    trial = Trial("idle", Work(), trials.idle)
    yield Line("idle", "resident memory", trial, "resident_mib", (), 25, 12)
    yield Line("idle", "share of a core", trial, "cpu_percent", (), 0.5)


def _scrape() -> Line:
    trial = Trial("scraped", Work(), trials.scraped)
    return Line("scrape", "longest delay of a job, 100,000 workers", trial, "longest_ms", (), 50)


def _without_targets() -> Iterator[Line]:
    def line(row: str, trial: Trial, against: Trial | None = None) -> Line:
        reference = against or plain(trial.work.shape)
        return Line(row, f"jobs/s, {trial.label}", trial, "jobs_per_s", (reference,))

    short = Work(window_share=0.5)
    for capacity in (32, 200):
        yield line("capacity", Trial(f"capacity {capacity}", replace(short, worker=("--capacity", capacity))))
    # The client libraries batch whatever is ready, so only a lone job has every message to itself.
    ours, relay = lone("jobstream", "value"), lone("relay", "value")
    yield Line("unbatched", "jobs/s, one job to a message", ours, "jobs_per_s", (relay,))
    for size, value_bytes in (("64 KiB", 2**16), ("1 MiB", 2**20)):
        # 32 MiB in flight stays under the backlog at which nats-server drops a consumer.
        work = replace(short, producer=("--value-bytes", value_bytes, "--in-flight", 2**25 // value_bytes))
        yield line("large", Trial(size, work), Trial(f"NATS core, {size}", replace(work, system="nats")))
    fetching = replace(short, shape="fields", worker=("--fetch", "order", "--fetch", "total", "--fetch", "trace"))
    yield line("fetch", Trial("3 of 12 fields fetched", fetching))
    yield line("curve", Trial("CURVE", replace(short, curve=True)))
    yield line("tap", Trial("a tap attached", short, trials.tapped))


def _all_lines() -> list[Line]:
    lines = [line for part in (_against_peers, _failover, _scale, _python) for shape in SHAPES for line in part(shape)]
    lines += [*_small_window(), *_fleets()]
    lines += [*_url(), *_steering(), *_idle(), _scrape(), *_cluster(), *_without_targets()]
    lines += [*_postgres_backlog(), *_postgres_latency(), *_postgres_recovery()]
    rows = [line.row for line in lines]
    return sorted(lines, key=lambda line: rows.index(line.row))


LINES = _all_lines()
ROWS = list(dict.fromkeys(line.row for line in LINES))
# The trials behind each bar, by load and system.
CHART: dict[str, dict[str, tuple[Trial, ...]]] = {
    "32 in flight": {label: _small_windows(system) for system, label in SYSTEMS.items()},
    "100 gateways of 32 slots": {SYSTEMS[system]: (fleet(system, 100),) for system in ("jobstream", "nats", "redis")},
    "4,096 in flight": {label: (plain("value", system),) for system, label in SYSTEMS.items()},
}
