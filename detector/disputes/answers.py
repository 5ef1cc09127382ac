"""What `detector explain` answers, as the objects that `--json` writes."""

from typing import Any

import msgspec
import polars as pl
from msgspec.structs import replace

from detector.archive.decisions import Decision, records_of
from detector.archive.layout import STAND_INS, in_schema
from detector.archive.register import Entry
from detector.archive.reviewed import IDENTITY
from detector.archive.statements import made_us, read_statement
from detector.disputes.lookup import RECORD, Lookup
from detector.messages.findings import OVERTURNED, FindingMessage, parts_shown
from detector.messages.privacy import Privacy
from detector.messages.wire import SCHEMA, iso_time
from detector.units import MICROS

Answer = dict[str, Any]

_CATEGORIES = ("unbillable", "givt", "sivt")
_FIELDS = (
    "click_id",
    "publisher_id",
    "placement_id",
    "campaign_id",
    "ip",
    "device_id",
    "user_agent",
    "country",
    "referrer",
)
_COMMONEST = 10
_STATEMENTS = 3
_TIME_FORMAT = "%Y-%m-%dT%H:%M:%S%.3fZ"
_FRAUD = pl.col("category").is_in(["givt", "sivt"]).fill_null(False)


class Answers:
    def __init__(self, lookup: Lookup, limit: int | None) -> None:
        """An answer lists `limit` clicks at most."""
        self._lookup, self._limit, self._privacy = lookup, limit, Privacy(lookup.view.settings)

    def click(self, given: str) -> Answer:
        rows = self._lookup.click(given)
        conversions = self._lookup.conversions(rows).select(
            pl.col("timestamp").dt.strftime(_TIME_FORMAT), "value"
        )
        first, *copies = self._clicks(self._shown(rows[: None if self._limit is None else 1 + self._limit]))
        return {
            **_heading("click", first["click_id"] or first["record"]),
            **first,
            "copies": copies,
            "conversions": conversions.with_columns(
                value=None if self._privacy.hides("value") else pl.col("value")
            ).to_dicts(),
            "findings": self._findings(rows),
            "decisions": self._decisions(rows),
        }

    def source(self, kind: str, given: str) -> Answer:
        """What a `device` or an `address` did."""
        rows = self._lookup.device(given) if kind == "device" else self._lookup.address(given)
        shown, own = self._shown(rows), "device_id" if kind == "device" else "ip"
        fields = ("publisher_id", "campaign_id", "device_id", "ip", "user_agent")
        names = shown[own].unique()
        return {
            **_heading(kind, names[0] if len(names) == 1 else self._privacy.value(own, given)),
            **_overall(rows),
            "converted_clicks": self._lookup.conversions(rows)["click"].n_unique(),
            "days": _over_time(rows, "day", "1d"),
            "distinct": {field: shown[field].drop_nulls().n_unique() for field in fields},
            "commonest": {field: _commonest(shown, field) for field in fields},
            "reasons": _commonest(rows.drop_nulls("category"), "reason"),
            "findings": self._findings(rows),
            "decisions": self._decisions(rows),
            "records": self._clicks(shown.reverse()[: self._limit]),
        }

    def publisher(self, given: str) -> Answer:
        name, rows = self._lookup.publisher(given)
        shown = self._privacy.value("publisher_id", name)
        decisions = self._decisions(rows)
        statements = self._statements(
            rows, {name, shown}, max((each["number"] for each in decisions), default=0)
        )
        placements = _commonest(rows, "placement_id", by="fraud_clicks")
        return {
            **_heading("publisher", shown),
            **_overall(rows),
            "advice": statements[0]["advice"] if statements else None,
            "statements": statements,
            "weeks": _over_time(rows, "week", "1w"),
            "days": _over_time(rows, "day", "1d"),
            "commonest": {
                "placement_id": [
                    each | {"value": self._privacy.value("placement_id", each["value"])}
                    for each in placements
                ]
            },
            "reasons": _commonest(rows.filter(_FRAUD), "reason"),
            "findings": self._findings(rows),
            "decisions": decisions,
        }

    def finding(self, finding_id: str) -> Answer:
        entry = self._lookup.finding(finding_id)
        reviewed = self._lookup.reviewed_of(entry)
        rows = self._lookup.whole(reviewed if self._limit is None else _spread(reviewed, self._limit))
        return {
            **self._finding(entry),
            "id": finding_id,
            "charged_now": _overall(reviewed.drop_nulls("finding")),
            "days": _over_time(reviewed, "day", "1d"),
            "decisions": self._decisions(reviewed, entry),
            "records": self._clicks(self._shown(rows)),
        }

    def decision(self, decision: Decision) -> Answer:
        shown = decision.shown(self._privacy)
        return {
            "number": decision.number,
            "time": iso_time(decision.made_us),
            "action": decision.action,
            "target": decision.target,
            "id": shown.id or None,
            "subject": shown.subject,
            "by": decision.by,
            "reason": decision.reason,
            **_amounts(decision.clicks, decision.cost_micros),
            "in_force": decision in self._lookup.decisions,
            "undoes": decision.undoes,
            "until": decision.scope and iso_time(decision.scope.reach_us[1] + 1),
        }

    def _finding(self, entry: Entry) -> Answer:
        """As it was raised, with how it stands."""
        standing = entry.standing
        status = OVERTURNED if self._lookup.overturn_of(entry) else standing.status
        message: Answer = msgspec.to_builtins(self._hidden(entry.raised))
        return message | {
            "status": status,
            "replaced_by": standing.replaced_by,
            "statement": entry.statement_id,
        }

    def _findings(self, rows: pl.DataFrame) -> list[Answer]:
        """Each with its `part` of these clicks, the costliest first."""
        sums = rows.drop_nulls("finding").group_by("finding").agg(pl.len(), pl.sum("cost_micros"))
        entries = self._lookup.register.findings if len(sums) else {}
        return [
            {**self._finding(entries[finding_id]), "part": _amounts(clicks, cost)}
            for finding_id, clicks, cost in sums.sort("cost_micros", "len", "finding", descending=True).rows()
            if finding_id in entries
        ]

    def _decisions(self, rows: pl.DataFrame, entry: Entry | None = None) -> list[Answer]:
        """The log's entries about these clicks, whether or not a review has applied them yet."""
        numbers = set(rows["overturn"].drop_nulls().unique())
        for each in self._lookup.log:
            if each.action == "overturn" and each.number not in numbers:
                named = entry and each.id == entry.raised.finding_id
                if named or len(records_of(self._lookup.archive.store, each).join(rows, IDENTITY, "semi")):
                    numbers.add(each.number)
        return [self.decision(each) for each in self._lookup.log if numbers & {each.number, each.undoes}]

    def _statements(self, rows: pl.DataFrame, names: set[str | None], decided: int) -> list[Answer]:
        """Of those whose verdicts stand, the one made last, then those that have most of its clicks.

        One is `outdated` if it was made before decision number `decided`.
        """
        sizes = (
            rows.drop_nulls("statement").group_by("statement").len().sort("len", "statement", descending=True)
        )
        ids, store = sizes["statement"].to_list(), self._lookup.archive.store
        latest = [max(ids, key=lambda each: made_us(store, each))] if ids else []
        statements = (read_statement(store, each) for each in list(dict.fromkeys(latest + ids))[:_STATEMENTS])
        return [
            {
                "advice": row["advice"],
                "statement": statement.statement_id,
                "made": iso_time(statement.made_us),
                "start": iso_time(statement.start_us),
                "end": iso_time(statement.end_us),
                "outdated": statement.basis.decisions < decided,
                **{
                    kind: _amounts(row[f"{kind}_clicks"], row[f"{kind}_cost"])
                    for kind in ("blamed", "billable", "net")
                },
            }
            for statement in statements
            for row in statement.publishers
            if row["publisher_id"] in names
        ]

    def _clicks(self, rows: pl.DataFrame) -> list[Answer]:
        sources = {key: source.label for key, source in self._lookup.archive.cut.sources.items()}
        live = pl.struct("verdict", "score", "model", category="live_category", reasons="evidence")
        table = rows.with_columns(
            pl.col("timestamp", "impression_time").dt.strftime(_TIME_FORMAT),
            pl.col("score").cast(pl.Float64).round(4),
        )
        table = table.select(
            "timestamp",
            *_FIELDS,
            "impression_time",
            "cost",
            record=RECORD,
            source=pl.col("source").replace(sources),
            verdict=pl.col("category").replace_strict(
                {"sivt": "suspicious", None: "valid"}, default="invalid"
            ),
            category="category",
            reason="reason",
            finding="finding",
            statement="statement",
            live=live,
        )
        clicks = table.to_dicts()
        for click in clicks:
            click["live"]["reasons"] = msgspec.json.decode(click["live"]["reasons"] or "[]")
        return clicks

    def _shown(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Less what the settings hide and the archive does not."""
        if not self._privacy.hides_anything or rows.is_empty():
            return rows
        from detector.archive.hiding import Hiding
        from detector.archive.rows import click_rows, judged_batch

        settings = self._lookup.view.settings
        judged = judged_batch(rows.with_columns(category="live_category"), settings.review.dimensions)
        shown = in_schema(click_rows(*Hiding(settings).clicks(*judged)), "clicks")
        return rows.with_columns(shown.drop("category", *STAND_INS))

    def _hidden(self, finding: FindingMessage) -> FindingMessage:
        privacy = self._privacy
        parts = (
            (name or None, part.clicks, part.cost_micros, part.blamed)
            for name, part in finding.publishers.items()
        )
        return replace(
            finding,
            subject=privacy.entity(finding.subject),
            publishers=parts_shown(parts, privacy),
            partners=[shown for each in finding.partners if (shown := privacy.value("publisher_id", each))],
            shared=[
                replace(each, value=shown)
                for each in finding.shared
                if (shown := privacy.named(each.field, each.value))
            ],
        )


def _heading(kind: str, name: str | None) -> Answer:
    return {"type": kind, "schema": SCHEMA, "id": name}


def _amounts(clicks: int, cost: int) -> Answer:
    return {"clicks": clicks, "cost": cost / MICROS, "cost_micros": cost}


def _sums() -> list[pl.Expr]:
    parts = {
        **{name: pl.col("category").eq_missing(name) for name in _CATEGORIES},
        "net": pl.col("category").is_null(),
        "adjusted": pl.col("overturn").is_not_null(),
        "unreviewed": pl.col("statement").is_null(),
    }
    cost = pl.col("cost_micros")
    return [
        pl.len().alias("clicks"),
        _whole(cost.sum()).alias("cost"),
        _FRAUD.mean().round(4).alias("fraud_share"),
        *(part.sum().alias(f"{name}_clicks") for name, part in parts.items()),
        *(_whole((cost * part).sum()).alias(f"{name}_cost") for name, part in parts.items()),
    ]


def _whole(millionths: pl.Expr) -> pl.Expr:
    """Polars may multiply by a reciprocal, which leaves stray digits."""
    return (millionths / MICROS).round(6)


def _overall(rows: pl.DataFrame) -> Answer:
    times = pl.min("timestamp").alias("start"), pl.max("timestamp").alias("end")
    return rows.select(*(each.dt.strftime(_TIME_FORMAT) for each in times), *_sums()).row(0, named=True)


def _over_time(rows: pl.DataFrame, name: str, every: str) -> list[Answer]:
    """By UTC days, or by weeks from Monday."""
    sums = rows.group_by(pl.col("timestamp").dt.date().dt.truncate(every).alias(name)).agg(_sums())
    return sums.sort(name).cast({name: pl.String}).to_dicts()


def _commonest(rows: pl.DataFrame, field: str, by: str = "clicks") -> list[Answer]:
    sums = rows.drop_nulls(field).group_by(value=field).agg(clicks=pl.len(), fraud_clicks=_FRAUD.sum())
    return sums.sort(by, "value", descending=[True, False]).head(_COMMONEST).to_dicts()


def _spread(rows: pl.DataFrame, count: int) -> pl.DataFrame:
    return rows.gather_every(max(1, len(rows) // max(1, count))).head(count)
