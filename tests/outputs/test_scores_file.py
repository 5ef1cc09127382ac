import csv
import io
from itertools import pairwise
from unittest.mock import patch

import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from detector.outputs import scores_file


def written(batches, scratch):
    file = io.BytesIO()
    scores = scores_file.ScoresFile(file, scratch)
    for batch in batches:
        scores.add(pl.DataFrame(batch, {"row": pl.Int64, "click_id": pl.String}, orient="row"))
    scores.finish()
    return list(csv.reader(io.StringIO(file.getvalue().decode())))[1:]


@given(st.permutations(range(30)) | st.just(range(30)), st.lists(st.integers(0, 30), max_size=5))
def test_rows_come_out_in_input_order(tmp_path_factory, order, cuts):
    rows = [(row, f"k{row}") for row in order]
    batches = [rows[start:end] for start, end in pairwise([0, *sorted(cuts), 30])]
    with patch.object(scores_file, "ROWS_PER_SHELF", 7):
        assert written(batches, tmp_path_factory.mktemp("shelves")) == [
            [str(n), f"k{n}", ""] for n in range(30)
        ]


def test_only_ids_that_a_spreadsheet_would_run_are_changed(tmp_path):
    harmless, formulas = ["-42", "+Zm9v=", "007", 'a,"b"\nc'], ["=1+1", "@SUM(A1)", "-2+cmd|x!A0", " =A1"]
    lines = written([list(enumerate(harmless + formulas))], tmp_path)
    assert [click_id for _, click_id, _ in lines] == harmless + [f"'{formula}" for formula in formulas]
