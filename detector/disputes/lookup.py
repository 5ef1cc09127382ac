"""Finding archived clicks, each with the verdict that stands: its latest review's, or else the live one."""

import ipaddress
import re
from functools import cached_property

import polars as pl

from detector.archive.decisions import Decision, in_force, read_log
from detector.archive.layout import ORDER, TIME
from detector.archive.reading import Archive
from detector.archive.register import Entry, Register, overturn_of, read_register
from detector.archive.reviewed import IDENTITY, scan_reviewed
from detector.archive.view import View
from detector.errors import UsageError
from detector.events.costs import micros
from detector.settings import Settings

RECORD = pl.format("{}@{}", "source", "position")
"""Names a click that has no id, or one of several that share an id."""

_RECORD = re.compile(r"(.+)@(\d{1,18})")
_OF_PUBLISHERS = (*ORDER, "publisher_id", "placement_id", "cost", "category")


class Lookup:
    """Tables have the archive's columns, with the live category as `live_category`, and those of `REVIEWED`.

    `statement` is null for a click that no review has billed.
    """

    def __init__(
        self, archive: Archive, settings: Settings, start_us: int | None = None, end_us: int | None = None
    ) -> None:
        self.archive, self.view, self._period = archive, View(archive, settings), (start_us, end_us)
        self.log = read_log(archive.store)
        self.decisions = in_force(self.log)

    @cached_property
    def register(self) -> Register:
        return read_register(self.archive.store)

    def click(self, given: str) -> pl.DataFrame:
        """Every record with that id. The original, if it is among them, comes first."""
        if (record := _RECORD.fullmatch(given)) and record[1] in self.archive.cut.sources:
            rows = self._where(
                "click", (pl.col("source") == record[1]) & (pl.col("position") == int(record[2]))
            )
        else:
            rows = self._where("click", self._having("click_id", "click", given))
        return rows.sort(pl.col("reason").eq_missing("repeated_click_id"), maintain_order=True)

    def device(self, given: str) -> pl.DataFrame:
        return self._where("device", self._having("device_id", "device", given))

    def address(self, given: str) -> pl.DataFrame:
        """An address in any spelling, or a network."""
        text = re.sub("^(address|subnet):", "", given)
        try:
            network = ipaddress.ip_network(text, strict=False)
            # This fails for an address with a zone, which is then looked for as it is written.
            in_full = network.network_address.exploded
        except ValueError:
            return self._where("address", self._having("ip", "address", given))
        if self.view.fields.get("ip") == "hashed" and network.num_addresses > 1:
            raise UsageError(
                "--address: the archive holds addresses as keyed hashes, so give one address, not a range"
            )
        if "ip" in self.view.fields:
            spellings = {text, str(network.network_address), in_full}
            return self._where(
                "address", pl.any_horizontal(self._having("ip", "address", each) for each in spellings)
            )
        rows = self._where("address", _may_be_in(network))
        return self._some(
            "address",
            rows.filter(pl.col("ip").is_in([ip for ip in rows["ip"].unique() if _is_in(ip, network)])),
        )

    def publisher(self, given: str) -> tuple[str, pl.DataFrame]:
        """Its name in the archive, and of its clicks only the columns that add up."""
        theirs = self._having("publisher_id", "publisher", given)
        rows = self._matching("publisher", theirs, *_OF_PUBLISHERS)
        reviewed = scan_reviewed(self.archive.store, *self._period).filter(theirs)
        return rows["publisher_id"][0], _joined(rows, reviewed)

    def finding(self, finding_id: str) -> Entry:
        if entry := self.register.findings.get(finding_id):
            return entry
        root, findings = self.archive.store.root, self.register.findings
        if not findings:
            raise UsageError(
                f"{root}: no review of it has raised a finding. Run `detector review --archive {root}` first"
            )
        raise UsageError(
            f"{root}: no review of it has raised that finding. An id looks like {next(reversed(findings))}"
        )

    def reviewed_of(self, entry: Entry) -> pl.DataFrame:
        """`REVIEWED`, for a finding's clicks that are still charged, under any id, or are overturned."""
        heirs = [key for key, each in self.register.findings.items() if each.subject_key == entry.subject_key]
        numbers = [
            each.number for each in self.log if each.scope and each.scope.subject_key == entry.subject_key
        ]
        first, last = (pl.lit(each, TIME) for each in entry.clicks_us)
        rows = scan_reviewed(self.archive.store, *entry.clicks_us).filter(
            pl.col("timestamp").is_between(first, last),
            pl.col("finding").is_in(heirs) | pl.col("overturn").is_in(numbers),
        )
        return rows.collect(engine="streaming").sort(ORDER)

    def whole(self, reviewed: pl.DataFrame) -> pl.DataFrame:
        """With the archive's columns."""
        meanwhile, start_us, end_us = _at(reviewed)
        rows = self.archive.query("clicks", lambda rows: rows.filter(meanwhile), start_us, end_us)
        return _joined(rows.join(reviewed, IDENTITY, "semi"), reviewed.lazy()).sort(ORDER)

    def conversions(self, clicks: pl.DataFrame) -> pl.DataFrame:
        """`timestamp` and `value` of the clicks' conversions, in order, and the `click` that each names."""
        key = "click_key" if clicks["click_key"].count() else "click_id"
        ids = clicks[key].drop_nulls().unique()
        theirs = pl.col(key).is_in((ids.filter(ids != 0) if key == "click_key" else ids).implode())
        found = self.archive.query("conversions", lambda rows: rows.filter(theirs)).select(
            "timestamp", "value", click=pl.col(key).cast(pl.String)
        )
        inline = clicks.drop_nulls("conversion_time").select(
            timestamp="conversion_time",
            value=pl.lit(None, pl.Float64),
            click=pl.coalesce(pl.col(key).cast(pl.String), RECORD),
        )
        return pl.concat([found, inline]).sort("timestamp")

    def overturn_of(self, entry: Entry) -> Decision | None:
        return overturn_of(entry, self.decisions)

    def _having(self, field: str, kind: str, given: str) -> pl.Expr:
        """`given` may be written as an entity, such as `device:ab12`."""
        texts = {given, given.strip(), given.removeprefix(f"{kind}:")}
        values = {value for text in texts for value in self.view.candidates(field, text)}
        return pl.any_horizontal(pl.col(field) == value for value in values)

    def _matching(self, kind: str, condition: pl.Expr, *columns: str) -> pl.DataFrame:
        found = self.archive.query(
            "clicks", lambda rows: rows.filter(condition).select(columns), *self._period
        )
        return self._some(kind, found)

    def _where(self, kind: str, condition: pl.Expr) -> pl.DataFrame:
        """One column is searched first. The others are then read only where the times say."""
        meanwhile, start_us, end_us = _at(self._matching(kind, condition, "timestamp"))
        rows = self.archive.query("clicks", lambda rows: rows.filter(meanwhile, condition), start_us, end_us)
        return _joined(
            rows.sort(ORDER), scan_reviewed(self.archive.store, start_us, end_us).filter(meanwhile)
        )

    def _some(self, kind: str, rows: pl.DataFrame) -> pl.DataFrame:
        """The value is not repeated: it may be a hidden one."""
        if rows.is_empty():
            where = " between --from and --to" * (self._period != (None, None))
            raise UsageError(
                f"{self.archive.store.root}: it has no such {kind}{where}. Ids must match exactly"
            )
        return rows


def _at(rows: pl.DataFrame) -> tuple[pl.Expr, int, int]:
    """A condition for the times of these rows, and the period that they span."""
    times = rows["timestamp"].unique()
    times_us = times.cast(pl.Int64).to_list() or [0]
    return pl.col("timestamp").is_in(times.implode()), min(times_us), max(times_us) + 1


def _joined(rows: pl.DataFrame, reviewed: pl.LazyFrame) -> pl.DataFrame:
    live_reason = (
        pl.col("reasons").str.split(";").list.first() if "reasons" in rows else pl.lit(None, pl.String)
    )
    both = (
        rows.lazy()
        .rename({"category": "live_category"})
        .join(reviewed.drop("timestamp", "publisher_id"), IDENTITY, "left", maintain_order="left")
    )
    unreviewed = pl.col("statement").is_null()
    return both.with_columns(
        pl.col("cost_micros").fill_null(micros(pl.col("cost")).cast(pl.Int64)),
        category=pl.when(unreviewed).then("live_category").otherwise("category"),
        reason=pl.when(unreviewed).then(live_reason).otherwise("reason"),
    ).collect()


def _may_be_in(network: ipaddress.IPv4Network | ipaddress.IPv6Network) -> pl.Expr:
    """Quick, and true of every spelling of the network's addresses, among others."""
    address = network.network_address
    if network.version == 4:
        octets = str(address).split(".")[: network.prefixlen // 8]
        return pl.col("ip").str.contains(".".join(octets), literal=True)
    if mapped := getattr(address, "ipv4_mapped", None):
        return pl.col("ip").str.contains(str(mapped), literal=True)
    groups = [group.lstrip("0") for group in address.exploded.split(":")[: network.prefixlen // 16]]
    return pl.col("ip").str.contains("(?i)" + ".*".join([*filter(None, groups)] or [":"]))


def _is_in(text: str, network: ipaddress.IPv4Network | ipaddress.IPv6Network) -> bool:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    forms = (
        address,
        getattr(address, "ipv4_mapped", None),
        ipaddress.ip_address(f"::ffff:{address}") if address.version == 4 else None,
    )
    return any(form in network for form in forms if form)
