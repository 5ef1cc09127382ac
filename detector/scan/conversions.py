"""What became of a scan's conversions."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, BinaryIO

import polars as pl

from detector.files import ConversionSource
from detector.messages.privacy import Privacy
from detector.report.wording import counted
from detector.results.rejections import Rejections, places_of, write_rejected

if TYPE_CHECKING:
    from detector.review.conversions import Joined

_MANY_EARLY = 0.1
WITHOUT = (
    "Without conversions the review needs two unrelated oddities to charge a click, so it finds less, and "
    "seldom sees click injection or faked conversions."
)


class Conversions:
    """Iterate it once, for the review. It keeps count of what could not be read."""

    def __init__(self, source: ConversionSource | None, privacy: Privacy, rejected: BinaryIO | None) -> None:
        self._source, self._privacy, self._rejected = source, privacy, rejected
        self.rejections = Rejections(privacy)

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for frame in self._source or ():
            if len(records := frame.drop_nulls("rejection")):
                self.rejections.add(places_of(records), records["rejection"])
                if self._rejected:
                    write_rejected(self._rejected, records.with_columns(row=None), self._privacy)
            yield frame

    def notes(self, joined: "Joined") -> list[str]:
        source = self._source
        if not (source or joined.read):
            return []
        counts = f"{joined_counts(joined, 'is not in the input')}, {len(self.rejections):,} rejected"
        if source and source.passed_over:
            counts += f", {source.passed_over:,} skipped by the filter"
        return [f"{counts}.", *map(self._privacy.sentence, source.notes if source else ())]

    def warnings(self, joined: "Joined", click_mapping: Mapping[str, str]) -> list[str]:
        if joined.joined:
            return early_warnings(joined)
        if self._source is None:
            return [f"No conversions were given. {WITHOUT} Add --conversions FILE if you have them."]
        if not joined.read:
            cause = "none could be read" if self.rejections else "the files hold none"
            cause += " that input.conversion_filter keeps" * bool(self._source.passed_over)
        elif "click_id" not in click_mapping:
            cause = "no click has a click_id. Try --map click_id=COLUMN"
        else:
            cause = (
                "no click has any of their ids. The files may cover different days, or the ids be of "
                "different kinds; `detector check FILE --conversions FILE` shows one of each"
            )
        return [f"No conversion joined a click: {cause}. {WITHOUT}"]


def joined_counts(joined: "Joined", orphan_is: str) -> str:
    return (
        f"Conversions: {joined.joined:,} joined, {counted(joined.duplicates, 'duplicate')}, "
        f"{counted(joined.orphans, 'orphan')} (their click {orphan_is})"
    )


def early_warnings(joined: "Joined") -> list[str]:
    if joined.early > _MANY_EARLY * joined.joined:
        return [
            f"{joined.early:,} of {counted(joined.joined, 'conversion')} are dated before their click, "
            "so their delays mislead the review. Check their time zone (input.conversion_settings)."
        ]
    return []
