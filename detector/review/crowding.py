"""One test for every dimension: a value that a publisher's devices share far more than its peers' do."""

import narwhals as nw

from detector.review.records import MISSING
from detector.review.tables import Backend, Lazy, case, looked_up

_LEAST_DEVICES = 4
_LEAST_LIFT = 5
_LEAST_SURPRISE = 12
_PRIOR_DEVICES = 0.1
_SUSPECT_LIFT = 3


def _surprise(observed: nw.Expr, expected: nw.Expr) -> nw.Expr:
    return observed * (observed / expected).log() - observed + expected


def far_above(observed: nw.Expr, expected: nw.Expr, lift: float = _LEAST_LIFT) -> nw.Expr:
    expected = expected + _PRIOR_DEVICES
    return (observed >= lift * expected) & (_surprise(observed, expected) >= _LEAST_SURPRISE)


def with_crowding(
    backend: Backend, clicks: Lazy, table: Lazy, dimension: str, among: str, least_part: float
) -> Lazy:
    """Add `crowded_<dimension>` to `table`. Peers are other publishers' clicks with the same `among`.

    At least `least_part` of the value's devices must be on publishers that it crowds.
    """
    value, devices = [among, dimension], nw.col("devices")
    known = clicks.filter(nw.col(dimension) != MISSING)
    sizes = known.group_by("publisher", among).agg(nw.col("weight").sum().alias("size"))
    sizes = sizes.with_columns(all_sizes=nw.col("size").sum().over(among))
    common = known.group_by(value).agg(nw.col("weight").sum()).filter(nw.col("weight") >= _LEAST_DEVICES)
    cells = (
        known.join(common, on=value, how="semi")
        .group_by("publisher", *value)
        .agg(nw.col("weight").sum().alias("devices"))
        .join(sizes, on=["publisher", among])
    )

    def expected(peers: nw.Expr) -> nw.Expr:
        """From the cells in `peers`, and never from the cell itself."""
        theirs, left_out = case(peers, devices, 0.0), case(peers, 0.0, nw.col("size"))
        rest = nw.col("all_sizes") - left_out.sum().over(value) - (nw.col("size") - left_out)
        return nw.col("size") * (theirs.sum().over(value) - theirs + _PRIOR_DEVICES) / (rest + 1)

    # Accomplices share their values, and would vouch for each other.
    cells = cells.with_columns(expected=expected(devices > 0))
    cells = cells.with_columns(peer=~far_above(devices, nw.col("expected"), _SUSPECT_LIFT))
    cells = cells.with_columns(expected=expected(nw.col("peer")))
    name = f"crowded_{dimension}"
    cells = cells.with_columns(far_above(devices, nw.col("expected")).alias(name))
    part = case(nw.col(name) | ~nw.col("peer"), devices, 0.0).sum().over(dimension) / devices.sum().over(
        dimension
    )
    crowded = cells.with_columns(part=part).filter(nw.col(name), nw.col("part") >= least_part)
    return looked_up(table, backend.keep(crowded), ["publisher", *value], **{name: False})
