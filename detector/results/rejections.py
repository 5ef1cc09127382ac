"""Records that could not be read, by cause."""

from dataclasses import dataclass, field
from typing import BinaryIO

import polars as pl

from detector.messages.privacy import Privacy

REJECTED_HEADER = b"row,file,line,cause\n"
_MOST_CAUSES = 30
_EXAMPLES = 20
_OTHER_CAUSES = "other causes"
_PARTICULARS = r"(?s): .*|\d+"


@dataclass
class Alike:
    """Records rejected for the same cause, whatever the values in them."""

    count: int = 0
    examples: list[tuple[str, str]] = field(default_factory=list)
    """Place and cause."""


class Rejections:
    def __init__(self, privacy: Privacy) -> None:
        self._privacy = privacy
        self._causes: dict[str, Alike] = {}

    def __len__(self) -> int:
        return sum(alike.count for alike in self._causes.values())

    def commonest(self) -> list[Alike]:
        return sorted(self._causes.values(), key=lambda alike: -alike.count)

    def add(self, places: pl.Series, causes: pl.Series) -> None:
        if self._privacy.hides_anything:
            causes = pl.Series(map(self._privacy.cause, causes), dtype=pl.String)
        records = pl.DataFrame({"place": places, "cause": causes})
        kinds = records.group_by(kind=pl.col("cause").str.replace_all(_PARTICULARS, ""), maintain_order=True)
        for kind, count, *examples in kinds.agg(
            pl.len(), pl.col("place", "cause").head(_EXAMPLES)
        ).iter_rows():
            known = kind in self._causes or len(self._causes) < _MOST_CAUSES
            alike = self._causes.setdefault(kind if known else _OTHER_CAUSES, Alike())
            alike.count += count
            alike.examples = [*alike.examples, *zip(*examples, strict=True)][:_EXAMPLES]


def places_of(records: pl.DataFrame) -> pl.Series:
    return records.select(pl.format("{}, line {}", "file", "line")).to_series()


def write_rejected(file: BinaryIO, records: pl.DataFrame, privacy: Privacy) -> None:
    """`records` have `row`, `file`, `line` and `rejection`."""
    if privacy.hides_anything:
        causes = pl.Series(map(privacy.cause, records["rejection"]), dtype=pl.String)
        records = records.with_columns(rejection=causes)
    file.write(records.select("row", "file", "line", "rejection").write_csv(include_header=False).encode())
