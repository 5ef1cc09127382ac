"""Apache's and nginx's access logs, in the combined or the common format."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from urllib.parse import unquote_plus

import numpy as np
import polars as pl

from detector.clicks.tables import table_events
from detector.clicks.text import too_large
from detector.files.lines import TextFile
from detector.files.records import Records

_QUOTED = r'(?:[^"\\]|\\.)*'
# A virtual host may come first, and anything at all after the user agent.
_LINE = (
    r"^\s*(?:[\w.-]+:[0-9]+ )?(?P<ip>\S+) \S+ (?P<remote_user>[^\[]*) \[(?P<timestamp>[^\]]*)\] "
    rf'"(?P<request>{_QUOTED})" (?P<status>\S+) (?P<bytes>\S+)'
    rf'(?: "(?P<referrer>{_QUOTED})" "(?P<user_agent>{_QUOTED})"(?: (?P<extra>.*\S))?| (?P<other>[^"]*))?\s*$'
)


def read_access_log(text: TextFile, names: Iterable[str], limit: int) -> Iterator[Records]:
    """Of `names`, those like `query.campaign` become columns, read from each request's query string."""
    parameters = sorted({name.removeprefix("query.") for name in names if name.startswith("query.")})
    for block, starts, lengths, lines in text.lines(limit):
        if not len(lines):
            continue
        every_line = pl.Series(block.decode(errors="backslashreplace").split("\n"))
        first_line = lines[0] - block[: starts[0]].count(b"\n")
        table = _columns(every_line.gather(lines - first_line), parameters)
        faults = dict.fromkeys(table["timestamp"].is_null().arg_true(), "not a line of an access log")
        faults |= dict.fromkeys(np.flatnonzero(lengths > limit).tolist(), too_large(limit))
        yield Records(table, faults, lines, partial(table_events, table))


def _columns(lines: pl.Series, parameters: list[str]) -> pl.DataFrame:
    request = pl.col("request").str.split(" ")
    target = request.list.get(1, null_on_oob=True).str.splitn("?", 2)
    table = (
        lines.str.extract_groups(_LINE)
        .struct.unnest()
        .select(
            pl.col("ip", "remote_user").replace("-", None),
            "timestamp",
            request.list.first().alias("method"),
            target.struct[0].alias("path"),
            target.struct[1].alias("query_string"),
            "status",
            "bytes",
            pl.col("referrer", "user_agent").replace("-", None).str.replace_all(r'\\"|\\x22', '"'),
            pl.coalesce("extra", "other"),
        )
    )
    return table.with_columns(_parameter(table["query_string"], name) for name in parameters)


def _parameter(queries: pl.Series, name: str) -> pl.Series:
    values = queries.str.extract(f"(?i)(?:^|&){pl.escape_regex(name)}=([^&#]*)").alias(f"query.{name}")
    encoded = values.filter(values.str.contains("[%+]")).unique().to_list()
    return values.replace(encoded, [unquote_plus(value) for value in encoded]) if encoded else values


def is_log_line(line: str) -> bool:
    return bool(re.match(r'\S+ [^\[]{3,200} \[[^\]]{1,60}\] "', line))
