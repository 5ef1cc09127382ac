"""The block list: what this review can safely block, and what earlier ones listed that still stands."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import polars as pl
import tomli_w

from detector.archive.blocked import BLOCKED, KEY, as_entries, read_blocked
from detector.archive.decisions import Decision
from detector.archive.store import Store
from detector.archive.view import View
from detector.engine.verdicts import Verdict
from detector.errors import UsageError
from detector.messages.privacy import Privacy
from detector.review.blocking import TESTS
from detector.review.identity import address_or_network
from detector.review.outcome import Outcome
from detector.review.replay import ReviewedBatch
from detector.signals.rules.lists import FIELDS, PLURALS, is_range, list_of
from detector.state.columns import open_columns
from detector.units import DAY_US

PLAIN, LISTS = "the block list as text", "the block list as TOML"

_HEADING = (
    "# Written by `detector review --blocklist`, which replaces it. Keep your own entries in another file.\n"
)
_MOST_PAID = {kind: tests[0].most_people for kind, tests in TESTS.items()}
_EPOCH = datetime.fromtimestamp(0, UTC)


def blocklist_targets(path: Path | None) -> dict[str, Path | None]:
    """The file that is named, and the other form beside it. Refuses to replace what someone has written."""
    if path is None:
        return {}
    if path.name in ("", "-") or (path.exists() and not path.is_file()):
        raise UsageError(f"--blocklist {path}: it is two files, so name one, such as block.toml")
    is_plain = path.suffix.lower() == ".txt"
    other = path.with_suffix(".toml" if is_plain else ".txt")
    for each in filter(Path.is_file, (path, other)):
        with each.open("rb") as file:
            if file.read(len(_HEADING)) not in (b"", _HEADING.encode()):
                raise UsageError(
                    f"--blocklist: {each} holds something else, which would be lost. Choose another name; "
                    "rules.lists takes several files, as [lists.toml,block.toml]"
                )
    return {LISTS: other, PLAIN: path} if is_plain else {LISTS: path, PLAIN: other}


class Blocklist:
    """What is blocked stops being charged, so it is remembered until it expires or a click of it is paid."""

    def __init__(self, store: Store, view: View, outcome: Outcome, decisions: Sequence[Decision]) -> None:
        self._view, self._settings = view, view.settings.blocklist
        self._new = self._found(outcome)
        cleared = [each.scope.subject_key for each in decisions if each.scope]
        self._earlier = read_blocked(store).filter(~pl.col("subject_key").is_in(cleared))
        self._listed = list_of(as_entries(self._earlier))
        self._seen: list[pl.DataFrame] = []

    def add(self, each: ReviewedBatch) -> None:
        """Show it the period's clicks, which may speak for what was listed earlier."""
        if self._earlier.is_empty():
            return
        frame = each.batch.frame.with_columns(paid=each.verdicts.verdict == Verdict.VALID)
        with open_columns(frame) as columns:
            held = dict(zip(FIELDS, self._listed.holds(columns), strict=True))
        for kind in _MOST_PAID:
            owner = pl.col("publisher_id") if kind == "placement" else pl.lit(None, pl.String)
            sums = (
                frame.filter(held[kind])
                .group_by(value=FIELDS[kind], publisher_id=owner)
                .agg(pl.sum("paid"), pl.len())
            )
            self._seen.append(_with_networks(sums.with_columns(kind=pl.lit(kind))))

    def entries(self, now_us: int) -> pl.DataFrame:
        """`BLOCKED` and `until_us`, for what is in force at this event time."""
        earlier = self._earlier
        if self._seen:
            sums = pl.concat(self._seen).group_by(KEY).agg(pl.sum("paid", "len"))
            shared = sums.filter(pl.col("paid") > pl.col("kind").replace_strict(_MOST_PAID) * pl.col("len"))
            earlier = earlier.join(shared, KEY, "anti", nulls_equal=True)
        both = pl.concat([earlier, self._new]).sort("last_us", maintain_order=True).unique(KEY, keep="last")
        days = pl.col("kind").replace_strict(
            {kind: getattr(self._settings, f"{kind}_days") for kind in _MOST_PAID}
        )
        until_us = (pl.col("last_us") // DAY_US + 1 + days) * DAY_US
        return both.with_columns(until_us=until_us).filter(days > 0, until_us > now_us).sort(KEY)

    def as_lists(self, entries: pl.DataFrame) -> bytes:
        """In the form that `rules.lists` reads."""
        return (_HEADING + "\n" + tomli_w.dumps({"deny": list(self._tables(self._shown(entries)))})).encode()

    def as_text(self, entries: pl.DataFrame) -> bytes:
        """A line for each: kind, value, expiry, finding, and whose placement it is, with tabs between."""
        lines = (
            (
                row["kind"],
                row["value"],
                f"{_time(row['until_us']):%FT%TZ}",
                row["finding"],
                row["publisher_id"] or "",
            )
            for row in self._shown(entries).to_dicts()
        )
        # A tab or a line end within a value would forge another entry.
        return (
            _HEADING
            + "".join("\t".join(line).rstrip() + "\n" for line in lines if "".join(line).isprintable())
        ).encode()

    def notes(self, entries: pl.DataFrame) -> list[str]:
        kinds, privacy = self._shown(entries)["kind"], Privacy(self._view.settings)
        notes = [
            "On the block list are "
            + ", ".join(f"{PLURALS[kind]}: {(kinds == kind).sum():,}" for kind in _MOST_PAID)
            + "."
        ]
        for field in (FIELDS[kind] for kind in _MOST_PAID):
            if field in self._hashed_fields():
                notes.append(f"Its `{field}` is hashed, which rules.lists can match but an ad server cannot.")
            elif field in self._view.fields or privacy.hides(field):
                notes.append(f"It has no `{field}`, which is dropped.")
        return notes

    def _hashed_fields(self) -> list[str]:
        privacy = Privacy(self._view.settings)
        return [
            field
            for field in FIELDS.values()
            if self._view.fields.get(field) == "hashed" or privacy.value(field, field) not in (field, None)
        ]

    def _found(self, outcome: Outcome) -> pl.DataFrame:
        findings = pl.DataFrame(
            [(each.finding_id, each.subject_key) for each in outcome.findings],
            dict.fromkeys(("finding", "subject_key"), pl.String),
            orient="row",
        )
        found = outcome.blockable.drop("finding").hstack(findings[outcome.blockable["finding"]])
        if len(outcome.publishers):
            # With no publisher named, the entry would block that placement of them all.
            found = found.filter((pl.col("kind") != "placement") | pl.col("publisher_id").is_not_null())
        return _with_networks(found).drop_nulls("value").select(BLOCKED.names())

    def _shown(self, entries: pl.DataFrame) -> pl.DataFrame:
        privacy = Privacy(self._view.settings)
        if not privacy.hides_anything:
            return entries
        rows = []
        for row in entries.to_dicts():
            value, owner = (
                privacy.value(FIELDS[row["kind"]], row["value"]),
                privacy.value("publisher_id", row["publisher_id"]),
            )
            if value and (owner or not row["publisher_id"]):
                rows.append(row | {"value": value, "publisher_id": owner})
        return pl.DataFrame(rows, entries.schema)

    def _tables(self, entries: pl.DataFrame) -> Iterator[dict[str, Any]]:
        hashed, keys = self._hashed_fields(), ("finding", "kind", "publisher_id", "until_us")
        for (finding, kind, owner, until_us), rows in entries.sort(*keys, "value").group_by(
            keys, maintain_order=True
        ):
            table = {
                "note": f"finding {finding}",
                "until": _time(until_us),
                "hashed": [field for field in (FIELDS[kind], owner and "publisher_id") if field in hashed],
                "of_publisher": owner,
                PLURALS[kind]: rows["value"].to_list(),
            }
            yield {key: value for key, value in table.items() if value}


def _with_networks(rows: pl.DataFrame) -> pl.DataFrame:
    """Addresses as the review counts them, where IPv6 goes by its /64. Null for what only looks like one."""
    is_address = pl.col("kind") == "address"
    texts = filter(is_range, rows.filter(is_address)["value"].drop_nulls().unique())
    networks = {text: address_or_network("address", text) for text in texts}
    return rows.with_columns(
        value=pl.when(is_address).then(pl.col("value").replace(networks)).otherwise("value")
    )


def _time(time_us: int) -> datetime:
    return _EPOCH + timedelta(microseconds=time_us)
