"""Apache's and nginx's access logs, in the combined or the common format."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from urllib.parse import unquote_plus

import numpy as np
import polars as pl

from detector.events.tables import table_events
from detector.events.text import too_large
from detector.files.lines import TextFile
from detector.files.records import Records

_QUOTED = r'(?:[^"\\]|\\.)*'
# The client stands before the identity, which is all but always `-`. A virtual host or syslog's stamp may
# come before it, and anything at all after the size or the user agent.
_LINE = (
    r'^\s*(?:(?:(?P<host>[^"]*?) )??(?P<ip>[^\s,]+(?:, ?[^\s,]+)*) -|(?:\S+:[0-9]+ )?(?P<identified>\S+) \S+)'
    r" (?P<remote_user>\S.*?) \[(?P<timestamp>[^\[\]]*)\] "
    rf'"(?P<request>{_QUOTED})" (?P<status>\S+) (?P<bytes>\S+)'
    rf'(?: "(?P<referrer>{_QUOTED})" "(?P<user_agent>{_QUOTED})")?(?:\s+(?P<extra>.*\S))?\s*$'
)
_TRAILING_FIELD = rf'(?:"{_QUOTED}"|[^\s"])+'


def read_access_log(text: TextFile, names: Iterable[str], limit: int) -> Iterator[Records]:
    """Of `names`, those like `query.campaign`, `extra.2` and `extra.xff` become columns."""
    parts = sorted({name for name in names if name.startswith(("query.", "extra."))})
    for block, starts, lengths, lines in text.lines(limit):
        if not len(lines):
            continue
        every_line = pl.Series(block.decode(errors="backslashreplace").split("\n"))
        first_line = lines[0] - block[: starts[0]].count(b"\n")
        table = _columns(every_line.gather(lines - first_line), parts)
        faults = dict.fromkeys(table["timestamp"].is_null().arg_true(), "not a line of an access log")
        faults |= dict.fromkeys(np.flatnonzero(lengths > limit).tolist(), too_large(limit))
        yield Records(table, faults, lines, partial(table_events, table))


def _columns(lines: pl.Series, parts: list[str]) -> pl.DataFrame:
    request = pl.col("request").str.split(" ")
    target = request.list.get(1, null_on_oob=True).str.splitn("?", 2)
    table = (
        lines.str.extract_groups(_LINE)
        .struct.unnest()
        .select(
            pl.coalesce("ip", "identified").replace("-", None),
            pl.col("remote_user").replace("-", None),
            "timestamp",
            request.list.first().alias("method"),
            target.struct[0].alias("path"),
            target.struct[1].alias("query_string"),
            "status",
            "bytes",
            pl.col("referrer", "user_agent").replace("-", None).str.replace_all(r'\\"|\\x22', '"'),
            "extra",
            "host",
        )
    )
    asked = (
        _parameter(table["query_string"], key) if kind == "query" else _trailing_field(table["extra"], key)
        for kind, _, key in (name.partition(".") for name in parts)
    )
    return table.with_columns(_unquoted(table["extra"]), *asked)


def _trailing_field(extras: pl.Series, key: str) -> pl.Series:
    """By its place, from 1, or by its name in `name=value`."""
    fields = extras.str.extract_all(_TRAILING_FIELD)
    if key.isdecimal():
        values = fields.list.get(min(int(key), 2**31) - 1, null_on_oob=True)
    else:
        named = pl.element().str.extract(f"(?i)^{pl.escape_regex(key)}=(.*)")
        values = fields.list.eval(named.drop_nulls()).list.first()
    return _unquoted(values).alias(f"extra.{key}")


def _unquoted(values: pl.Series) -> pl.Series:
    return values.str.replace(f'^"({_QUOTED})"$', "${1}").replace("-", None)


def _parameter(queries: pl.Series, name: str) -> pl.Series:
    values = queries.str.extract(f"(?i)(?:^|&){pl.escape_regex(name)}=([^&#]*)").alias(f"query.{name}")
    encoded = values.filter(values.str.contains("[%+]")).unique().to_list()
    return values.replace(encoded, [unquote_plus(value) for value in encoded]) if encoded else values


def is_log_line(line: str) -> bool:
    return bool(re.match(r'[^\s{]\S* [^"]{2,300}(?:"" )?\[[^\]]{1,60}\] "', line))
