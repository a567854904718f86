"""Draws ratios as an SVG bar chart, with a panel for each group."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

# In pixels. A column holds labels, then bars on a logarithmic axis.
COLUMN, LABELS, AXIS, LINE, HEADER = 440, 215, 190, 17, 48
TICKS = (0.75, 1.0, 1.5, 2.0)
LOWEST, HIGHEST = 0.6, 2.0
# There is no background, and these stand out from white and from black.
INK, FASTER, SLOWER = "#737b85", "#2f81d6", "#d9731a"


@dataclass
class Panel:
    title: str
    ratios: list[tuple[str, float]]

    @property
    def height(self) -> int:
        return (len(self.ratios) + 3) * LINE


def position(ratio: float) -> float:
    """The x of a ratio within its column. One beyond the axis is clamped to the axis's end."""
    ratio = min(max(ratio, LOWEST), HIGHEST)
    return LABELS + AXIS * math.log(ratio / LOWEST) / math.log(HIGHEST / LOWEST)


def text(x: float, y: float, words: str, anchor: str = "start", style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}"{style}>{escape(words)}</text>'


def draw_bar(y: int, name: str, ratio: float) -> Iterator[str]:
    even, end = position(1), position(ratio)
    # A bar that the axis cuts short ends in a point.
    point = 6 * ((ratio > HIGHEST) - (ratio < LOWEST))
    yield text(LABELS - 6, y, name, "end")
    yield (
        f'<path d="M{even:.1f} {y - 10}H{end - point:.1f}l{point} 5.5l{-point} 5.5H{even:.1f}z"'
        f' fill="{FASTER if ratio >= 1 else SLOWER}"/>'
    )
    yield text(max(even, end) + 5, y, f"{ratio:.2f}")


def draw_panel(panel: Panel) -> Iterator[str]:
    bottom = len(panel.ratios) * LINE + 6
    yield text(LABELS - 6, 0, panel.title, "end", ' font-size="13" font-weight="bold"')
    for tick in TICKS:
        x, opacity = position(tick), 1 if tick == 1 else 0.2
        yield f'<path d="M{x:.1f} 4V{bottom}" stroke="{INK}" opacity="{opacity}"/>'
        yield text(x, 0, f"{tick:g}×", "middle")
    for line, (name, ratio) in enumerate(panel.ratios, start=1):
        yield from draw_bar(line * LINE + 2, name, ratio)


def height_of(panels: list[Panel]) -> int:
    return sum(panel.height for panel in panels)


def draw(panels: list[Panel]) -> str:
    """Splits the panels into two columns whose heights are as equal as their order allows."""
    splits = ((panels[:count], panels[count:]) for count in range(len(panels), 0, -1))
    columns = min(splits, key=lambda split: max(map(height_of, split)))
    width, height = 2 * COLUMN, HEADER + max(map(height_of, columns)) - 2 * LINE
    title = "The best peer's time divided by Warpsmith's: above 1 is faster"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" viewBox="0 0 {width} {height}"'
        f' height="{height}" role="img" font-family="sans-serif" font-size="11" fill="{INK}">',
        f"<title>{escape(title)}</title>",
        text(COLUMN, 18, title, "middle", ' font-size="15"'),
    ]
    for index, column in enumerate(columns):
        for count, panel in enumerate(column):
            top = HEADER + height_of(column[:count])
            lines += [
                f'<g transform="translate({index * COLUMN} {top})">',
                *draw_panel(panel),
                "</g>",
            ]
    return "\n".join([*lines, "</svg>\n"])
