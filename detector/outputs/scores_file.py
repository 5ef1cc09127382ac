"""`scores.csv`: a line for every record, in input order, though batches come in time order."""

from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import numpy as np
import polars as pl

HEADER = b"row,click_id,score,verdict,reasons,category,finding\n"
ROWS_PER_SHELF = 500_000

# Ids such as -42 or +Zm9v are common and can run nothing, so they are left as they are for joins.
_FORMULA = r"^\s*(?:[=@]|[+-][^(|!]*[(|!])"


class ScoresFile:
    """Writes rows whose turn it is at once. The others wait on disk, shelved by row number."""

    def __init__(self, file: BinaryIO, scratch: Path) -> None:
        self._file = file
        self._scratch = scratch
        self._next_row = 0
        self._shelves: dict[int, list[Path]] = {}
        file.write(HEADER)

    def add(self, scores: pl.DataFrame) -> None:
        """Take the columns of `HEADER`. Only a review gives `finding`."""
        if "finding" not in scores.columns:
            scores = scores.with_columns(finding=pl.lit(None, pl.String))
        if not scores["row"].is_sorted():
            scores = scores.sort("row")
        due = int(np.count_nonzero(scores["row"].to_numpy() == np.arange(len(scores)) + self._next_row))
        self._write(scores.head(due))
        self._next_row += due
        if due < len(scores):
            for (shelf,), rows in scores.slice(due).group_by(pl.col("row") // ROWS_PER_SHELF):
                paths = self._shelves.setdefault(shelf, [])
                paths.append(self._scratch / f"{shelf}-{len(paths)}.arrow")
                rows.write_ipc(paths[-1], compression="lz4")

    def finish(self) -> None:
        for _, paths in sorted(self._shelves.items()):
            self._write(pl.concat(pl.read_ipc(path.read_bytes()) for path in paths).sort("row"))

    def _write(self, scores: pl.DataFrame) -> None:
        ids = scores["click_id"]
        formulas = ids.str.contains(_FORMULA)
        if formulas.any():
            scores = scores.with_columns(click_id=pl.when(formulas).then("'" + ids).otherwise(ids))
        text = BytesIO()
        scores.write_csv(text, include_header=False)
        self._file.write(text.getbuffer())
