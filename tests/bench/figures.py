"""Turns samples into a line's figure, ratio and verdict."""

import math
import statistics
from dataclasses import dataclass

from .rows import Line, Trial
from .trials import Sample

Samples = dict[Trial, list[Sample]]


@dataclass(frozen=True)
class Figure:
    value: float
    lowest: float
    highest: float
    samples: int


@dataclass(frozen=True)
class Result:
    row: str
    label: str
    shape: str
    trial: str
    metric: str
    figure: Figure
    against: str | None
    reference: Figure | None
    ratio: Figure | None
    must_reach: float | None
    aim: float | None
    verdict: str | None


def median_of(values: list[float]) -> Figure:
    return Figure(statistics.median(values), min(values), max(values), len(values))


def p99_of(values: list[float]) -> Figure:
    return Figure(sorted(values)[math.ceil(0.99 * len(values)) - 1], min(values), max(values), len(values))


def more_is_better(metric: str) -> bool:
    return metric == "jobs_per_s"


def best_speed(trials: tuple[Trial, ...], samples: Samples) -> Figure:
    speeds = [median_of([sample["jobs_per_s"] for sample in samples[trial]]) for trial in trials]
    return max(speeds, key=lambda speed: speed.value)


def _verdict(line: Line, value: float) -> str | None:
    def reaches(target: float) -> bool:
        return value >= target if more_is_better(line.metric) else value <= target

    if line.must_reach is None:
        return None
    if line.aim is not None and reaches(line.aim):
        return "aim"
    return "reached" if reaches(line.must_reach) else "missed"


def judge(line: Line, samples: Samples) -> Result:
    def values(trial: Trial) -> list[float]:
        return [sample[line.metric] for sample in samples[trial]]

    # One run has too few kills or moves for a p99, so those of all runs are pooled.
    figure = (p99_of if line.metric in ("failover_ms", "move_ms") else median_of)(values(line.trial))
    against, reference, ratio = None, None, None
    if line.against:
        best = (max if more_is_better(line.metric) else min)(line.against, key=lambda t: statistics.median(values(t)))
        against, reference = best.label, median_of(values(best))
        # A machine's speed drifts, so each ratio is taken within one run.
        ratio = median_of([ours / theirs for ours, theirs in zip(values(line.trial), values(best), strict=True)])
    return Result(
        row=line.row,
        label=line.label,
        shape=line.trial.work.shape,
        trial=line.trial.name,
        metric=line.metric,
        figure=figure,
        against=against,
        reference=reference,
        ratio=ratio,
        must_reach=line.must_reach,
        aim=line.aim,
        verdict=_verdict(line, (ratio or figure).value),
    )
