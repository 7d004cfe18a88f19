"""Draw the README's chart from the first table of times in docs/benchmarks.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW, LEFT, LONGEST = 28, 190, 380  # pixels

table = (DOCS / "benchmarks.md").read_text().partition("| | yolov8n")[2].partition("\n\n")[0]
times = {name: float(time) for name, time in re.findall(r"^\| (.+?) \| ([\d.]+) \|", table, re.MULTILINE)}
times = {name.replace("peer", "ultralytics"): time for name, time in times.items() if "one array" not in name}
parts = [
    f'<svg xmlns="http://www.w3.org/2000/svg" width="640" height="{ROW * len(times) + 52}" '
    'font-family="sans-serif" font-size="14" fill="#222">',
    '<rect width="100%" height="100%" fill="white"/>',
    '<text x="12" y="24" font-weight="bold">From a COCO photo\'s file to its boxes, in milliseconds</text>',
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
