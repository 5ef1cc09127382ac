"""Draw the chart in docs/performance.md from the JSON that `bench_run.py --json` writes.

python scripts/draw_speeds.py run.json > docs/images/speed.svg
"""

import json
import sys
from pathlib import Path

NAMES = {
    "bare_orjson": "bare consumer with orjson (only parses)",
    "detector": "detector run (does everything)",
    "bare": "bare consumer (only parses)",
    "quix": "Quix Streams, one counter",
    "recipe": "kafka-python with scikit-learn",
}
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 280, 330, 30


def draw(speeds):
    height, longest = 45 + ROW_HEIGHT * len(speeds), max(speeds.values())
    font = 'font-family="sans-serif" font-size="13"'
    yield f'<svg xmlns="http://www.w3.org/2000/svg" width="700" height="{height}" {font}>'
    yield '<rect width="100%" height="100%" fill="white"/>'
    yield '<text x="10" y="22" font-weight="bold">Clicks a second, draining a Kafka backlog</text>'
    for row, name in enumerate(sorted(speeds, key=speeds.get, reverse=True)):
        top, width = 38 + row * ROW_HEIGHT, BAR_WIDTH * speeds[name] / longest
        colour = "#2459c9" if name == "detector" else "#b4c0d3"
        yield f'<text x="{LABEL_WIDTH - 8}" y="{top + 15}" text-anchor="end">{NAMES[name]}</text>'
        yield f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width:.0f}" height="21" fill="{colour}"/>'
        yield f'<text x="{LABEL_WIDTH + width + 6:.0f}" y="{top + 15}">{round(speeds[name], -3):,.0f}</text>'
    yield "</svg>"


if __name__ == "__main__":
    consumers = json.loads(Path(sys.argv[1]).read_text())["rows"]["plain"]
    print(*draw({name: result["clicks_per_second"] for name, result in consumers.items()}), sep="\n")
