"""Draw the README's chart from the first table of times in docs/accuracy.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW, LEFT, LONGEST = 28, 220, 360  # pixels

table = (DOCS / "accuracy.md").read_text().partition("| | minutes |")[2].partition("\n\n")[0]
times = {}
for data, ours, rival in re.findall(r"^\| `(\w+).*?\| \d+ \| \d+ \| ([\d.]+) \| ([\d.]+) \|", table, re.MULTILINE):
    times |= {f"ultralytics INT8, {data}": float(rival), f"lookonce optimize, {data}": float(ours)}
parts = [
    f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{ROW * len(times) + 52}" '
    'font-family="sans-serif" font-size="14" fill="#222">',
    '<rect width="100%" height="100%" fill="white"/>',
    '<text x="12" y="24" font-weight="bold">From an image\'s file to its boxes, in milliseconds</text>',
]
for row, (name, time) in enumerate(times.items()):
    top, length = 40 + ROW * row, round(LONGEST * time / max(times.values()))
    colour = "#1f6feb" if name.startswith("lookonce") else "#a8b0b8"
    parts += [
        f'<text x="{LEFT - 10}" y="{top + 15}" text-anchor="end">{name}</text>',
        f'<rect x="{LEFT}" y="{top}" width="{length}" height="20" fill="{colour}"/>',
        f'<text x="{LEFT + length + 8}" y="{top + 15}">{time}</text>',
    ]
(DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]))
