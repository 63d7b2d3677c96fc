"""SVG bar charts. Their colours read on light and dark pages alike."""

import math
from dataclasses import dataclass
from xml.sax.saxutils import escape

# One mid-tone palette, since a page's theme need not be the system's.
TEXT, RULE, MET, SHORT = "#768390", "#76839055", "#2f81f7", "#db6d28"
WIDTH, RIGHT_MARGIN, ROW_HEIGHT, TOP = 860, 70, 24, 62


@dataclass
class Bar:
    label: str
    ratio: float
    target: float | None
    short: bool


def text(x: float, y: float, content: str, extra: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {extra}>{escape(content)}</text>'


def line(x: float, top: int, bottom: int, colour: str, width: int = 1) -> str:
    return f'<path d="M{x:.1f} {top}V{bottom}" stroke="{colour}" stroke-width="{width}"/>'


def estimated_width(label: str) -> float:
    return sum(9.5 if character.isupper() else 6.5 for character in label)


def times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.1f}x" if ratio >= 10 else f"{ratio:.2f}x"


def ratio_chart(title: str, subtitle: str, bars: list[Bar]) -> str:
    """Bars grow from 1x on a logarithmic axis: wins to the right, losses to the left."""
    marks = [1, 2] + [bar.ratio for bar in bars] + [bar.target for bar in bars if bar.target]
    low, high = math.floor(math.log2(min(marks))), math.ceil(math.log2(max(marks)))
    label_width = 20 + max(estimated_width(bar.label) for bar in bars)

    def x(ratio: float) -> float:
        return label_width + (math.log2(ratio) - low) / (high - low) * (WIDTH - label_width - RIGHT_MARGIN)

    bottom = TOP + ROW_HEIGHT * len(bars)
    parts = [text(8, 22, title, 'font-size="17" font-weight="bold"'), text(8, 43, subtitle)]
    step = math.ceil((high - low) / 8)
    for power in (power for power in range(low, high + 1) if power % step == 0):
        parts.append(line(x(2**power), TOP - 4, bottom, RULE if power else TEXT))
        label = f"{2**power}x" if power >= 0 else f"1/{2**-power}"
        parts.append(text(x(2**power), bottom + 17, label, 'text-anchor="middle"'))
    for index, bar in enumerate(bars):
        y = TOP + ROW_HEIGHT * index
        left, right = sorted([x(1), x(bar.ratio)])
        colour = SHORT if bar.short else MET
        parts.append(text(label_width - 10, y + 15, bar.label, 'text-anchor="end"'))
        width = max(right - left, 1)
        parts.append(f'<rect x="{left:.1f}" y="{y + 3}" width="{width:.1f}" height="15" fill="{colour}"/>')
        if bar.target and bar.target != 1:
            parts.append(line(x(bar.target), y, y + 21, TEXT, 2))
            right = max(right, x(bar.target))
        parts.append(text(right + 6, y + 15, times(bar.ratio), f'fill="{colour}" font-weight="bold"'))
    height = bottom + 28
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
        f'role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="{TEXT}">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *parts, "</svg>\n"])
