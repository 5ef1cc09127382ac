"""Taking hidden fields out of what is archived, while leaving the review all that it can be left."""

from collections.abc import Iterable
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from detector.archive.manifest import Hidden
from detector.archive.view import KEY_CHECK
from detector.engine.verdicts import Verdicts
from detector.events.batch import ALL_FIELDS, TEXT_FIELDS, ClickBatch
from detector.events.kept import KEPT
from detector.messages.privacy import Privacy
from detector.messages.spellings import Secrets
from detector.review.records import MISSING, ClickRows, conversion_rows
from detector.settings import Settings
from detector.settings.output import OPTIONAL

_ANY_TEXT = "archive"
# A stand-in's digits, as many as fit the review's keys.
_KEY_DIGITS = 15
_ID_KEYS = {"click_id": "click", "device_id": "device", "ip": "address", "campaign_id": "campaign"}


class Hiding(Privacy):
    """Values are shown as flags show them, so the two can be joined."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        output, dimensions = settings.output, settings.review.dimensions
        self.hidden = Hidden(
            {
                name: "hashed" if self._is_hashed(name) else "dropped"
                for name in (*ALL_FIELDS, *dimensions)
                if self.hides(name) and name != "timestamp"
            },
            _listed(output.drop_fields),
            _listed(output.hash_fields),
            self._hash(KEY_CHECK) if self.hides_anything and output.hash_key else None,
        )
        self._review_rows = ClickRows(settings) if self.hides_anything else None

    def clicks(self, batch: ClickBatch, verdicts: Verdicts) -> tuple[pl.DataFrame, Verdicts]:
        """The same, as they may be stored. If anything is hidden, the frame gains `STAND_INS`."""
        readable = np.flatnonzero(verdicts.readable)
        if not self._review_rows or not len(readable):
            return batch.frame, verdicts
        sent, review = batch.frame[readable], self._review_rows(batch.frame, verdicts)
        secrets = [found for _, found in self._screened(sent, batch.events(readable))]
        texts = sent.select(name for name in sent.columns if name in TEXT_FIELDS or name.startswith(KEPT))
        shown = self._texts(texts, secrets)
        for field in self.hidden.fields.keys() & _ID_KEYS:
            # Hashed, a placeholder would pass for one busy device.
            shown[field] = shown[field].set(review[_ID_KEYS[field]] == MISSING, None)

        spread = pl.Series([None] * len(batch.frame), dtype=pl.UInt32).scatter(readable, range(len(readable)))
        frame = batch.frame.with_columns(
            *pl.DataFrame(shown | self._stand_ins(review)).select(pl.all().gather(spread)),
            *(pl.lit(None, ALL_FIELDS[name]).alias(name) for name in self._hidden_numbers()),
        )
        own = [secrets[row] for row in readable.searchsorted(verdicts.flags.rows)]
        flags = replace(
            verdicts.flags,
            reasons=[
                [msgspec.structs.replace(reason, entity=self._entity(reason.entity, found)) for reason in why]
                for why, found in zip(verdicts.flags.reasons, own, strict=True)
            ],
            culprits=[
                culprit and self._entity(culprit, found)
                for culprit, found in zip(verdicts.flags.culprits, own, strict=True)
            ],
        )
        return frame, replace(verdicts, flags=flags)

    def conversions(self, frame: pl.DataFrame) -> pl.DataFrame:
        """A click id may hold a hidden value that only its click reveals, so a key takes its place."""
        if not self.hides_anything:
            return frame
        keys = conversion_rows(frame.with_columns(rejection=None))["click"]
        return frame.with_columns(
            click_id=None,
            click_key=self._pseudonyms("click_id", keys),
            value=None if self.hides("value") else pl.col("value"),
        )

    def _texts(self, sent: pl.DataFrame, secrets: list[Secrets]) -> dict[str, pl.Series]:
        """A hidden value may turn up in any other field, such as an address in a referrer."""
        hidden = [name for name in sent.columns if self.hides(name.removeprefix(KEPT))]
        shown, others = {}, sent.drop(hidden)
        for name in hidden:
            values = {text: self.named(name.removeprefix(KEPT), text) for text in sent[name].unique()}
            shown[name] = pl.Series([values[text] for text in sent[name]], dtype=pl.String)
        lines = ("\n".join(filter(None, row)) for row in others.iter_rows())
        rows = [row for row, line in enumerate(lines) if secrets[row].may_be_in(line)]
        for column in others.get_columns():
            pairs = zip(rows, column[rows], strict=True)
            cells = [self._cell(column.name.removeprefix(KEPT), text, secrets[row]) for row, text in pairs]
            shown[column.name] = column.clone().scatter(rows, pl.Series(cells, dtype=pl.String))
        return shown

    def _stand_ins(self, review: pl.DataFrame) -> dict[str, pl.Series]:
        columns = {"click_key": self._pseudonyms("click_id", review["click"])}
        if self.hides("ip"):
            columns |= {
                f"{key}_key": self._pseudonyms("ip", review[key]) for key in ("address", "subnet", "block")
            }
            columns |= {name: review[f"{name}_text"] for name in ("asn", "network_list")}
        if self.hides("user_agent"):
            columns["scripted"] = review["scripts"]
        return columns

    def _pseudonyms(self, field: str, keys: pl.Series) -> pl.Series:
        """Keyed digests of the review's keys. A dropped field leaves nothing that could link its clicks."""
        kept = keys.filter((keys != MISSING) & (self.hidden.fields.get(field) != "dropped")).unique()
        digests = {key: int(self._hash(str(key))[:_KEY_DIGITS], 16) for key in kept}
        return keys.replace_strict(digests, default=MISSING, return_dtype=pl.Int64)

    def _is_hashed(self, name: str) -> bool:
        return ALL_FIELDS.get(name, pl.String) == pl.String and self.named(name, _ANY_TEXT) is not None

    def _hidden_numbers(self) -> list[str]:
        return [name for name in self.hidden.fields if ALL_FIELDS.get(name, pl.String) != pl.String]


def _listed(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({name.removesuffix(OPTIONAL) for name in names}))
