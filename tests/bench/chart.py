"""A bar chart of jobs a second by system, as SVG."""

from .figures import Figure

# Mid tones on no background, which read on both white and near-black pages.
TEXT_COLOUR, OUR_COLOUR, PEER_COLOUR = "#768390", "#2f81f7", "#9aa4af"
WIDTH_PX, LABEL_PX, LONGEST_BAR_PX, TITLE_PX, ROW_PX, BAR_PX = 560, 120, 380, 34, 28, 18


def render_chart(jobs_per_s: dict[str, Figure]) -> str:
    title = "Million jobs a second, 256 bytes each, 4,096 in flight"
    height_px = TITLE_PX + ROW_PX * len(jobs_per_s)
    ranked = sorted(jobs_per_s.items(), key=lambda entry: -entry[1].value)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH_PX}" height="{height_px}" role="img" '
        f'viewBox="0 0 {WIDTH_PX} {height_px}" font-family="sans-serif" font-size="14" fill="{TEXT_COLOUR}">',
        f"<title>{title}</title>",
        f'<text x="{LABEL_PX}" y="18" font-weight="bold">{title}</text>',
    ]
    for index, (system, figure) in enumerate(ranked):
        top_px, length_px = TITLE_PX + ROW_PX * index, round(LONGEST_BAR_PX * figure.value / ranked[0][1].value)
        colour = OUR_COLOUR if system == "jobstream" else PEER_COLOUR
        parts += [
            f'<text x="{LABEL_PX - 8}" y="{top_px + 14}" text-anchor="end">{system}</text>',
            f'<rect x="{LABEL_PX}" y="{top_px}" width="{length_px}" height="{BAR_PX}" rx="2" fill="{colour}"/>',
            f'<text x="{LABEL_PX + length_px + 8}" y="{top_px + 14}">{figure.value / 1e6:.2f}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
