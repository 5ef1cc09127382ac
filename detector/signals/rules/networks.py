"""What the user knows about addresses: named lists of ranges, and MaxMind databases."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.settings import Settings
from detector.signals.rules.maxmind import Database
from detector.signals.rules.range_files import read_ranges
from detector.signals.rules.ranges import Ranges
from detector.state.ip import Groups


class NamedLists:
    """An address on several lists goes by the first."""

    def __init__(self, paths: Mapping[str, Path]) -> None:
        self.names = list(paths)
        listed = [(each, number) for number, path in enumerate(paths.values()) for each in read_ranges(path)]
        listed.reverse()
        self._ranges = Ranges([each for each, _ in listed], (number for _, number in listed), len(paths))

    def numbers_of(self, groups: Groups) -> NDArray[np.int64]:
        """Places in `names`, or one past its end."""
        return self._ranges.look_up(groups).astype(np.int64, copy=False)


class Networks:
    def __init__(self, lists: NamedLists, databases: list[Database]) -> None:
        self._lists, self._databases = lists, databases

    def describe(self, ip_groups: Groups) -> pl.DataFrame:
        """Each address's `asn`, as in "AS64500 Example Hosting", and `network_list`; null where unknown.

        A list that convicts comes before one that is evidence, and both before a database's flags.
        """
        names = pl.Series([*self._lists.names, None], dtype=pl.String)[self._lists.numbers_of(ip_groups)]
        asns = names.clear(len(names))
        for database in self._databases if len(ip_groups) else ():
            known = database.describe(ip_groups)
            asns, names = asns.fill_null(known["asn"]), names.fill_null(known["network_list"])
        return pl.DataFrame({"asn": asns, "network_list": names})


def load_networks(settings: Settings) -> Networks:
    given = settings.networks
    return Networks(NamedLists(given.givt | given.evidence), [Database(path) for path in given.databases])
