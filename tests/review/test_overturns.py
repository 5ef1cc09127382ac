from types import SimpleNamespace

import polars as pl
import pytest

from detector.engine.verdicts import Category
from detector.review.identity import FindingIds
from detector.review.overturns import NO_OVERTURN, Overturns
from detector.review.scope import Scope
from detector.review.tables import InMemory
from detector.settings.output import OutputSettings

SAME, OTHER = ["network", "rhythm"], ["conversions", "ring"]


@pytest.mark.parametrize("was_blamed", [True, False])
@pytest.mark.parametrize(
    ("raised", "charged"),
    [
        pytest.param([("as before", SAME)], [], id="the same finding"),
        pytest.param([("reversed", SAME)], [], id="only its blame has changed"),
        pytest.param([("reversed", OTHER)], [0], id="other blame on other grounds"),
        pytest.param([("as before", SAME), ("reversed", SAME)], [1], id="a second finding beside it"),
    ],
)
def test_an_overturned_finding_is_known_again_whoever_is_blamed(was_blamed, raised, charged):
    backend, subject_key = InMemory(), FindingIds(OutputSettings(), None).subject_key
    scope = Scope(subject_key("publisher", 7, was_blamed), tuple(SAME), (0, 10), (0, 100))
    convictions = [
        SimpleNamespace(
            level="publisher", key=7, blamed=was_blamed == (blame == "as before"), grounds=grounds
        )
        for blame, grounds in raised
    ]
    charges = pl.DataFrame({"row": range(len(raised)), "finding": range(len(raised))}).with_columns(
        time=pl.lit(50, pl.Int64), category=int(Category.VALID), overturn=pl.lit(NO_OVERTURN, pl.Int64)
    )
    left = Overturns(backend, [scope]).spare(convictions, backend.send(charges), subject_key)
    assert backend.fetch(left)["finding"].to_list() == charged
