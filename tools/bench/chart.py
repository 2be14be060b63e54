"""Draws bars and curves as SVG."""

from collections.abc import Mapping, Sequence
from html import escape

LABEL, BAR, PANEL, ROW = 150, 150, 215, 22
COLOURS = ["#57606a", "#1f6feb", "#d1242f"]


def bar_chart(panels: Mapping[str, Mapping[str, float]], highlighted: str) -> str:
    """A panel for each title, side by side. All have the same names, in one order."""
    names = list(next(iter(panels.values())))
    width, height = LABEL + PANEL * len(panels), ROW * (len(names) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        'font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]
    for row, name in enumerate(names, 2):
        parts.append(f'<text x="{LABEL - 8}" y="{ROW * row}" text-anchor="end">{escape(name)}</text>')
    for column, (title, values) in enumerate(panels.items()):
        x = LABEL + PANEL * column
        parts.append(f'<text x="{x}" y="{ROW}" font-weight="bold">{escape(title)}</text>')
        for row, (name, value) in enumerate(values.items(), 2):
            length, y = BAR * value / max(values.values()), ROW * row
            colour = "#1f6feb" if name == highlighted else "#adb5bd"
            parts.append(f'<rect x="{x}" y="{y - 13}" width="{length:.0f}" height="16" fill="{colour}"/>')
            parts.append(f'<text x="{x + length + 5:.0f}" y="{y}">{value:.2f}</text>')
    return "\n".join([*parts, "</svg>\n"])


def line_chart(panels: Mapping[str, Mapping[str, Sequence[float]]]) -> str:
    """A panel for each title, side by side, with a curve over the steps for each name."""
    width, height, margin = 380, 220, 40
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{(width + 2 * margin) * len(panels)}" '
        f'height="{height + 2 * margin}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
    ]

    def write(x: float, y: float, text: object, colour: str = "black", anchor: str = "end") -> None:
        place = f'x="{x:.0f}" y="{y:.0f}" fill="{colour}" text-anchor="{anchor}"'
        parts.append(f"<text {place}>{escape(str(text))}</text>")

    for column, (title, curves) in enumerate(panels.items()):
        left, steps = margin + column * (width + 2 * margin), len(next(iter(curves.values())))
        low, high = min(map(min, curves.values())), max(map(max, curves.values()))
        parts.append(f'<path d="M{left} {margin}v{height}h{width}" fill="none" stroke="#adb5bd"/>')
        write(left, margin - 14, title, anchor="start")
        write(left - 4, margin + 10, f"{high:.2f}")
        write(left - 4, margin + height, f"{low:.2f}")
        write(left + width, margin + height + 18, f"step {steps}")

        for row, (name, values) in enumerate(curves.items()):
            points = " ".join(
                f"{left + width * step / (steps - 1):.0f},"
                f"{margin + height * (high - value) / (high - low):.1f}"
                for step, value in enumerate(values)
            )
            parts.append(f'<polyline points="{points}" fill="none" stroke="{COLOURS[row]}"/>')
            write(left + width, margin + 16 * row, name, COLOURS[row])
    return "\n".join([*parts, "</svg>\n"])
