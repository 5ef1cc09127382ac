"""Files of address ranges, as their publishers write them."""

import re
from pathlib import Path

from detector.errors import UsageError
from detector.signals.rules.ranges import Range, parse_range

_COMMENT = re.compile(r"#|//|^\s*;")
_SEPARATORS = re.compile(r"""[\s,;|"']+""")
_SPACED_DASH = re.compile(r"\s+-\s+(?=[0-9A-Fa-f]*[.:][0-9A-Fa-f:])")
_LIKE_AN_ADDRESS = re.compile(r"\d+\.\d+\.\d+\.\d+|[0-9A-Fa-f]*:[0-9A-Fa-f]*:")
_LIKE_A_HEADING = re.compile(r"[A-Za-z_][\w-]*")


def read_ranges(path: Path) -> list[Range]:
    try:
        # Only comments and further columns may hold anything but ASCII.
        lines = path.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    except OSError as error:
        raise UsageError(f"{path}: cannot read this list of networks ({error.strerror})") from None
    ranges, first_row = [], True
    for number, line in enumerate(lines, 1):
        cells = [
            cell for cell in _SEPARATORS.split(_SPACED_DASH.sub("-", _COMMENT.split(line, 1)[0])) if cell
        ]
        if not cells:
            continue
        is_header = first_row and _LIKE_A_HEADING.fullmatch(cells[0]) and not _LIKE_AN_ADDRESS.search(line)
        first_row = False
        try:
            ranges += [] if is_header else [_range_in(cells)]
        except ValueError:
            raise UsageError(
                f"{path}, line {number}: cannot read {line.strip()[:60]!r}. Begin each line with one "
                "address, a block such as 203.0.113.0/24, or a range such as 203.0.113.5-203.0.113.9"
            ) from None
    if not ranges:
        raise UsageError(f"{path}: the list holds no address. If it was downloaded, fetch it again")
    return ranges


def _range_in(cells: list[str]) -> Range:
    if len(cells) < 2 or not _LIKE_AN_ADDRESS.match(cells[1]):
        return parse_range(cells[0])
    # Two addresses and then a name are a range. Without the name they may be two addresses, or a netmask.
    if len(cells) < 3 or _LIKE_AN_ADDRESS.match(cells[2]) or cells[1].startswith("255."):
        raise ValueError("ambiguous")
    return parse_range(f"{cells[0]}-{cells[1]}")
