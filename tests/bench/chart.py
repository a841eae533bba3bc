"""Bar charts of jobs a second by system, one below the other, as SVG."""

from .figures import Figure
from .table import format_number

# Mid tones on no background, which read on both white and near-black pages.
TEXT_COLOUR, OUR_COLOUR, PEER_COLOUR = "#768390", "#2f81f7", "#9aa4af"
WIDTH_PX, LABEL_PX, LONGEST_BAR_PX, TITLE_PX, ROW_PX, BAR_PX, GAP_PX = 560, 120, 380, 28, 24, 16, 14


def _panel(load: str, jobs_per_s: dict[str, Figure], top_px: int) -> list[str]:
    ranked = sorted(jobs_per_s.items(), key=lambda entry: -entry[1].value)
    parts = [f'<text x="{LABEL_PX}" y="{top_px + 18}" font-weight="bold">Jobs a second with {load}</text>']
    for index, (system, figure) in enumerate(ranked):
        bar_px, length_px = (
            top_px + TITLE_PX + ROW_PX * index,
            round(LONGEST_BAR_PX * figure.value / ranked[0][1].value),
        )
        colour = OUR_COLOUR if system == "jobstream" else PEER_COLOUR
        parts += [
            f'<text x="{LABEL_PX - 8}" y="{bar_px + 13}" text-anchor="end">{system}</text>',
            f'<rect x="{LABEL_PX}" y="{bar_px}" width="{length_px}" height="{BAR_PX}" rx="2" fill="{colour}"/>',
            f'<text x="{LABEL_PX + length_px + 8}" y="{bar_px + 13}">{format_number(figure.value)}</text>',
        ]
    return parts


def render_chart(jobs_per_s_by_load: dict[str, dict[str, Figure]]) -> str:
    """Each load has a scale of its own."""
    panels: list[str] = []
    height_px = 0
    for load, jobs_per_s in jobs_per_s_by_load.items():
        panels += _panel(load, jobs_per_s, height_px)
        height_px += TITLE_PX + ROW_PX * len(jobs_per_s) + GAP_PX
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH_PX}" height="{height_px}" role="img" '
        f'viewBox="0 0 {WIDTH_PX} {height_px}" font-family="sans-serif" font-size="14" fill="{TEXT_COLOUR}">'
    )
    return "\n".join([opening, "<title>Jobs a second, by load and system</title>", *panels, "</svg>\n"])
