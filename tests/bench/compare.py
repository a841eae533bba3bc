"""Runs one load on several builds by turns, and prints each build's figures as ratios to the first one's."""

import argparse
import os
import random
import shlex
import statistics
import sys
from pathlib import Path
from unittest import mock

from . import rows, trials
from .processes import BenchError, new_rig
from .trials import Sample, Sizes, Work

LOADS = {
    "bulk": (trials.flow, Work()),
    "confirm": (trials.flow, Work(producer=("--confirm",))),
    "capacity-32": (trials.flow, Work(worker=("--capacity", 32))),
    "window": (trials.flow, rows.small_window("jobstream").work),
    "lone": (trials.flow, rows.lone("jobstream", "value").work),
    "fleet": (trials.fleet, rows.fleet("jobstream", 100).work),
    "gateways": (trials.fleet, rows.fleet("jobstream", 1000).work),
    "idle-fleet": (trials.idle_fleet, Work(gateways=4000)),
    "many-workers": (trials.many_workers, Work()),
    "backlog": (trials.backlog, Work()),
    "keys": (trials.drain_keys, Work()),
    "tenants": (trials.drain_tenants, Work()),
}
METRICS = ("jobs_per_s", "server_cpu_us", "all_cpu_us", "p50_us", "cpu_percent")


def measure(contender: str, load: str, seconds: float) -> Sample:
    *settings, build = shlex.split(contender)
    experiment, work = LOADS[load]
    environment = dict(setting.split("=", 1) for setting in settings)
    with mock.patch.dict(os.environ, environment), new_rig(Path(build).resolve()) as rig:
        (sample,) = experiment(rig, work, Sizes(seconds))
    return sample


def describe(samples: list[Sample], references: list[Sample], metric: str) -> str:
    ratios = [sample[metric] / reference[metric] for sample, reference in zip(samples, references, strict=True)]
    lower, median, upper = statistics.quantiles(ratios, n=4, method="inclusive")
    value = statistics.median(sample[metric] for sample in samples)
    return f"{metric} {value:.4g}: {median:.3f}x ({lower:.2f} to {upper:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tests.bench.compare", description=__doc__)
    add = parser.add_argument
    add("contenders", metavar="'[NAME=VALUE ...] BUILD'", nargs="+", help="a build folder, with its environment")
    add("--load", choices=LOADS, default="bulk")
    add("--runs", metavar="N", type=int, default=15, help="how often each build runs (default: 15)")
    add("--seconds", metavar="S", type=float, default=1.0, help="the measured window (default: 1)")
    arguments = parser.parse_args()
    if arguments.runs < 2 or not arguments.seconds > 0:
        parser.error("--runs must be at least 2, and --seconds above 0")

    contenders: list[tuple[str, list[Sample]]] = [(contender, []) for contender in arguments.contenders]
    for _ in range(arguments.runs):
        # The order is shuffled, because a build's place in it is worth a few percent.
        for contender, samples in random.sample(contenders, len(contenders)):
            samples.append(measure(contender, arguments.load, arguments.seconds))
    print("Each figure is a median, then the median and the quartiles of its ratio within a run.")
    for contender, samples in contenders:
        metrics = [metric for metric in METRICS if metric in samples[0]]
        print(contender, *(describe(samples, contenders[0][1], metric) for metric in metrics), sep="\n  ")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, FileNotFoundError) as error:
        sys.exit(f"compare: {error}")
