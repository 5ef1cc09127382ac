"""A click id that has been seen before."""

from detector.signals.declaration import Basis, Evidence, rule
from detector.state.batch import COPIES
from detector.state.click_ids import Copies


@rule(
    COPIES,
    basis=Basis.COPY,
    entity="click",
    needs=("click_id",),
    summary="The click id was seen before; unbillable, not fraud",
    text="A copy of a click with the same id, {observed:,.1f} s apart; "
    "only this copy is void, and the original stands",
)
def repeated_click_id(copies: Copies) -> Evidence:
    return Evidence(copies.repeated, copies.gaps)
