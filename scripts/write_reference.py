"""Write config/detector.toml, and the reason table in docs/reasons.md, from the code that declares them."""

import json
import textwrap
from pathlib import Path
from typing import Any

from detector.review.wording import MEANINGS
from detector.settings import Settings
from detector.signals.catalogue import RULES, SIGNALS
from detector.signals.declaration import Declaration

ROOT = Path(__file__).parent.parent
CONFIG, REASONS = ROOT / "config/detector.toml", ROOT / "docs/reasons.md"
TABLES_START = "<!-- Written by scripts/write_reference.py from here on. -->\n"

_HEADER = """\
# Every setting, at its default. Give a copy to any command with --config FILE.
# DETECTOR_SECTION__KEY in the environment wins over the file, and --set section.key=value over both.
"""


def _comment(text: str | None) -> list[str]:
    return textwrap.wrap(" ".join((text or "").split()), 108, initial_indent="# ", subsequent_indent="# ")


def _assignment(key: str, value: Any) -> str:
    return f"# {key} =" if value is None else f"{key} = {json.dumps(value)}"


def config_text() -> str:
    lines = [_HEADER]
    for name, section in Settings.model_fields.items():
        kind = type(section.default)
        lines += [*_comment(kind.__doc__), f"[{name}]"]
        for key, field in kind.model_fields.items():
            lines += [*_comment(field.description), _assignment(key, getattr(section.default, key))]
        lines.append("")
    return "\n".join(lines)


def _table(title: str, signals: tuple[Declaration, ...]) -> str:
    rows = [
        f"| `{signal.code}` | {signal.summary} | {', '.join(f'`{field}`' for field in signal.needs)} |"
        for signal in signals
    ]
    return "\n".join([f"\n## {title}\n", "| code | finding | needs |", "| --- | --- | --- |", *rows, ""])


def reasons_text() -> str:
    introduction = REASONS.read_text().partition(TABLES_START)[0]
    tables = _table("Rules: `invalid`", RULES) + _table("Signals: `suspicious`", SIGNALS)
    rows = [f"| `{code}` | {meaning} |" for code, meaning in MEANINGS.items()]
    tables += "\n".join(
        ["\n## The review: `suspicious`\n", "| code | evidence |", "| --- | --- |", *rows, ""]
    )
    return introduction + TABLES_START + tables


if __name__ == "__main__":
    CONFIG.write_text(config_text())
    REASONS.write_text(reasons_text())
