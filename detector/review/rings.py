"""Publishers that share far more devices than their sizes and audiences explain."""

import narwhals as nw
import numpy as np
import polars as pl
from scipy.sparse import coo_array

from detector.review.statistics import count_surprise
from detector.review.tables import Backend, Lazy, counted, looked_up

RING_PARTNERS = 4
"""Sister sites share their readers too, but come in twos and threes."""
_MOST_PUBLISHERS = 30
"""A device on more is a wanderer, and would cost the square of that number in pairs."""
_ENOUGH_IDS = 0.3
_LEAST_SHARED = 3
_LEAST_LIFT = 8
_LEAST_SURPRISE = 14


def with_rings(backend: Backend, clicks: Lazy, table: Lazy) -> tuple[Lazy, dict[int, list[int]]]:
    """Add `shared_devices` and `elsewhere` to `table`, and give each publisher's partners."""
    visitors = clicks.group_by("actor", "publisher").agg(nw.col("stratum").min(), counted(~nw.col("no_device_id")).alias("named"))
    visitors = backend.keep(visitors.with_columns(publishers=nw.len().over("actor")))
    roamers = visitors.filter(nw.col("publishers").is_between(2, _MOST_PUBLISHERS))
    pairs = roamers.join(roamers.select("actor", partner="publisher"), on="actor")
    # An address and a browser may be a proxy's, so where most clicks have ids only those link publishers.
    named = nw.col("named") > 0
    with_ids = backend.fetch(visitors.select(named.cast(nw.Int32).mean())).item() >= _ENOUGH_IDS
    telling = named if with_ids else nw.col("named") >= 0
    shared = pairs.filter(telling, nw.col("publisher") < nw.col("partner")).group_by("publisher", "partner").agg(nw.len())
    links = _links(
        backend.fetch(shared.filter(nw.col("len") >= _LEAST_SHARED)),
        backend.fetch(visitors.filter(telling).group_by("publisher", "stratum").agg(nw.len())),
        backend.fetch(shared.select(nw.col("len").sum().fill_null(0))).item(),
    )
    both_ways = pl.concat([links, links.select(publisher="partner", partner="publisher")])
    members = pairs.join(backend.send(both_ways), on=["publisher", "partner"], how="semi")
    members = members.select("actor", "publisher").unique().with_columns(shared_devices=nw.lit(True))
    rings = both_ways.group_by("publisher").agg(in_ring=pl.len() >= RING_PARTNERS)
    table = looked_up(table, backend.send(rings), ["publisher"], in_ring=False)
    table = looked_up(table, backend.keep(members), ["actor", "publisher"], shared_devices=False)
    table = table.with_columns(ring_devices=nw.col("shared_devices") & nw.col("in_ring")).drop("in_ring")
    seen = visitors.filter(nw.col("publishers") > 1).with_columns(elsewhere=nw.lit(True))
    partners = dict(both_ways.group_by("publisher").agg(pl.col("partner").sort()).iter_rows())
    return looked_up(table, seen, ["actor", "publisher"], elsewhere=False), partners


def _links(shared: pl.DataFrame, audiences: pl.DataFrame, all_shared: int) -> pl.DataFrame:
    """By chance, two publishers share devices as the products of their audiences do, stratum by stratum."""
    publishers, rows = np.unique(audiences["publisher"], return_inverse=True)
    _, columns = np.unique(audiences["stratum"], return_inverse=True)
    sizes = coo_array((audiences["len"].to_numpy().astype(np.float64), (rows, columns))).tocsr()
    totals = sizes.sum(axis=0)
    scaled = (sizes / np.sqrt(totals)).tocsr()
    one, other = (np.searchsorted(publishers, shared[side]) for side in ("publisher", "partner"))
    chance = (scaled[one] * scaled[other]).sum(axis=1) if len(shared) else np.zeros(0)
    all_chance = (totals.sum() - (scaled * scaled).sum()) / 2
    observed, linked = shared["len"].to_numpy(), np.zeros(len(shared), np.bool_)
    # Rings make up much of all sharing, so how often people roam is fitted again without them.
    for _ in range(3):
        roaming = (all_shared - observed[linked].sum() + 1) / max(all_chance - chance[linked].sum(), 1)
        expected = roaming * chance + 0.01
        linked = (observed >= _LEAST_LIFT * expected) & (
            count_surprise(observed, expected) >= _LEAST_SURPRISE
        )
    return shared.filter(linked).select("publisher", "partner")
