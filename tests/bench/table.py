"""The results as a Markdown table that also lines up in a terminal."""

from .figures import Figure, Result, more_is_better

HEADINGS = ["row", "measure", "shape", "jobstream (range)", "against", "ratio (range)", "must reach", "aim", "verdict"]
UNITS = {"s": "", "seconds": " s", "us": " µs", "ms": " ms", "bytes": " B", "mib": " MiB", "percent": "%"}
TIMES = "\N{MULTIPLICATION SIGN}"


def format_number(value: float) -> str:
    if value >= 1e6:
        return f"{value / 1e6:.2f}M"
    if value >= 1e4:
        return f"{format_number(value / 1e3)}k"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _with_range(figure: Figure, unit: str) -> str:
    return f"{format_number(figure.value)}{unit} ({format_number(figure.lowest)} to {format_number(figure.highest)})"


def _cells(result: Result) -> list[str]:
    unit = UNITS[result.metric.rpartition("_")[2]]
    bound = "≥" if more_is_better(result.metric) else "≤"
    targets = [
        "" if target is None else f"{bound} {target:g}{TIMES if result.ratio else unit}"
        for target in (result.must_reach, result.aim)
    ]
    return [
        result.row,
        result.label,
        result.shape,
        _with_range(result.figure, unit),
        f"{result.against}: {format_number(result.reference.value)}{unit}" if result.reference else "",
        _with_range(result.ratio, TIMES) if result.ratio else "",
        *targets,
        result.verdict or "",
    ]


def render_table(results: list[Result]) -> str:
    body = [_cells(result) for result in results]
    widths = [max(map(len, column)) for column in zip(HEADINGS, *body, strict=True)]
    lines = [HEADINGS, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, cells, widths))} |" for cells in lines)
