"""Measures jobstream against NATS, Redis, Celery, River and other peers. A missed target is reported, not an error."""

import argparse
import json
import resource
import signal
import sys
import time
from dataclasses import asdict, replace
from pathlib import Path

from . import machine
from .chart import render_chart
from .figures import Samples, best_speed, judge
from .processes import BUILD, BenchError, new_rig
from .rows import CHART, LINES, ROWS, Trial
from .table import render_table
from .trials import Sizes


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    add = parser.add_argument
    add("--only", metavar="ROW[,ROW]", type=lambda text: text.split(","), default=ROWS, help=", ".join(ROWS))
    add("--runs", metavar="N", type=int, default=5, help="how often each trial runs (default: 5)")
    add("--seconds", metavar="S", type=float, default=1.0, help="a full trial's measured window (default: 1)")
    add("--json", metavar="FILE", type=Path, default=BUILD / "bench.json", help="(default: bench.json in the build)")
    add("--chart", metavar="FILE", type=Path, help="also draw jobs/s by system, as SVG")
    add("--tiny", action="store_true", help="few workers, gateways, jobs, kills and moves: to test the benchmark")
    arguments = parser.parse_args()
    if unknown := [row for row in arguments.only if row not in ROWS]:
        parser.error(f"there is no row '{unknown[0]}'; the rows are {', '.join(ROWS)}")
    if arguments.runs < 1 or not arguments.seconds > 0:
        parser.error("--runs and --seconds must be above 0")
    for path in (arguments.json, arguments.chart):
        if path and not path.parent.is_dir():
            parser.error(f"there is no folder {path.parent}")
    return arguments


def run_interleaved(trials: list[Trial], runs: int, sizes: Sizes) -> Samples:
    samples: Samples = {trial: [] for trial in trials}
    for run in range(runs):
        # Every other run goes backwards, so that no system always follows the same one.
        for trial in reversed(trials) if run % 2 else trials:
            if trial.once and run > 0:
                continue
            print(f"run {run + 1} of {runs}: {trial.name}", end="", file=sys.stderr, flush=True)
            started_s = time.monotonic()
            with new_rig() as rig:
                samples[trial] += trial.experiment(rig, trial.work, replace(sizes, seed=run))
            print(f" ({time.monotonic() - started_s:.1f} s)", file=sys.stderr)
    return samples


def main() -> None:
    arguments = parse_arguments()
    sizes = Sizes(arguments.seconds)
    if arguments.tiny:
        sizes = replace(sizes, types=20, waiting_jobs=5000, priorities=50, customers=500)
        sizes = replace(sizes, fleet_divisor=10, kills=2, moves=2, long_job_ms=100)
        sizes = replace(sizes, stored_jobs=500, depth=10, lone_jobs=10)
    lines = [line for line in LINES if line.row in arguments.only]
    charted = [trial for bars in CHART.values() for bar in bars.values() for trial in bar] if arguments.chart else []
    needed = [trial for line in lines for trial in (line.trial, *line.against)]
    # Trials that are compared have one shape, so this keeps them close in time.
    trials = sorted(dict.fromkeys(charted + needed), key=lambda trial: trial.work.shape)

    setting = {"versions": machine.versions(arguments.only), "hardware": machine.hardware()}
    samples = run_interleaved(trials, arguments.runs, sizes)
    results = [judge(line, samples) for line in lines]

    print(render_table(results), end="\n\n")
    for name, facts in setting.items():
        print(f"{name}: {json.dumps(facts)}")
    report = {
        **setting,
        "runs": arguments.runs,
        "sizes": asdict(sizes),
        "results": [asdict(result) for result in results],
        "samples": {trial.name: samples[trial] for trial in trials},
    }
    arguments.json.write_text(json.dumps(report, indent=1) + "\n")
    print(f"wrote {arguments.json}", file=sys.stderr)
    if charted:
        chart = {
            load: {system: best_speed(bar, samples) for system, bar in bars.items()} for load, bars in CHART.items()
        }
        arguments.chart.write_text(render_chart(chart))


if __name__ == "__main__":
    # Both signals unwind, so that the children are killed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A hundred gateways in one process need more than the usual 1,024 descriptors.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    try:
        main()
    except (BenchError, FileNotFoundError) as error:
        sys.exit(f"\nbench: {error}")
    except KeyboardInterrupt:
        sys.exit("\nbench: interrupted")
