"""Another home for the review's large tables, to show that it asks for no more than Narwhals gives."""

from itertools import count

import narwhals as nw
import polars as pl


class Spark:
    """Small tables are sent as Parquet files in `scratch`."""

    def __init__(self, session, scratch):
        self._session, self._paths = session, (scratch / f"table-{number}" for number in count())

    def scan(self, folder):
        return nw.from_native(self._session.read.parquet(str(folder)))

    def keep(self, table):
        # Unlike a cache, a checkpoint also cuts the plan, which would otherwise grow with each step.
        return nw.from_native(table.to_native().localCheckpoint())

    def fetch(self, table):
        return pl.from_arrow(table.to_native().toArrow())

    def send(self, table):
        path = next(self._paths)
        table.write_parquet(path)
        return self.scan(path)
