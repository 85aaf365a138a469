"""Draws ratios as an SVG chart: one bar a row, going left of 1 for a loss and right for a win."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from html import escape

WIDTH, LABEL_WIDTH, BAR_SPACE = 450, 225, 175  # Of a panel.
LINE, MARGIN, TOP = 15, 12, 56
TICKS = (0.5, 1, 2, 4)  # A logarithmic axis. A bar past an end stops there, with a point.
WIN, LOSS, GREY = "#1a6fb5", "#d1541a", "#59636e"


@dataclass(frozen=True)
class Panel:
    title: str
    ratios: Mapping[str, float]

    @property
    def height(self) -> int:
        return (len(self.ratios) + 3) * LINE


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def place(ratio: float) -> float:
    share = math.log(max(ratio, TICKS[0]) / TICKS[0]) / math.log(TICKS[-1] / TICKS[0])
    return LABEL_WIDTH + BAR_SPACE * min(share, 1)


def draw_row(y: int, name: str, ratio: float) -> Iterator[str]:
    start, end, fill = place(1), place(ratio), f'fill="{WIN if ratio >= 1 else LOSS}"'
    point = 0 if TICKS[0] <= ratio <= TICKS[-1] else math.copysign(5, ratio - 1)
    yield text(LABEL_WIDTH - 8, y, name, 'text-anchor="end"')
    yield f'<path d="M{start:.1f} {y - 9}H{end:.1f}l{point:g} 5l{-point:g} 5H{start:.1f}z" {fill}/>'
    yield text(max(start, end) + 7, y, f"{ratio:.2f}x", fill)


def draw_panel(panel: Panel) -> Iterator[str]:
    yield text(0, LINE - 2, panel.title, 'font-size="13" font-weight="bold"')
    for tick in TICKS:
        x, colour = place(tick), GREY if tick == 1 else "#dde1e6"
        yield text(x, 2 * LINE - 2, f"{tick:g}x", f'text-anchor="middle" fill="{GREY}"')
        yield f'<path d="M{x:.1f} {2 * LINE + 2}v{len(panel.ratios) * LINE}" stroke="{colour}"/>'
    for line, (name, ratio) in enumerate(panel.ratios.items(), 3):
        yield from draw_row(line * LINE - 1, name, ratio)


def chart(panels: Sequence[Panel], devices: str) -> str:
    """The panels go in order down two columns of about one height."""

    def tallest(split: int) -> int:
        return max(sum(each.height for each in part) for part in (panels[:split], panels[split:]))

    split = min(range(len(panels), -1, -1), key=tallest)
    width, height = 2 * (WIDTH + MARGIN), TOP + tallest(split)
    title = "The peer's time over Lanewise's: right of 1x Lanewise is faster, left it is slower"
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" font-family="Helvetica, Arial, sans-serif" '
        'font-size="11" fill="#1f2328">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        text(MARGIN, 24, title, 'font-size="15" font-weight="bold"'),
        text(MARGIN, 42, devices, f'fill="{GREY}"'),
    ]
    for column, part in enumerate((panels[:split], panels[split:])):
        y = TOP
        for panel in part:
            lines.append(f'<g transform="translate({MARGIN + column * WIDTH} {y})">')
            lines += [*draw_panel(panel), "</g>"]
            y += panel.height
    return "\n".join([*lines, "</svg>", ""])
