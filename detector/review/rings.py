"""Publishers that share far more devices than their sizes and audiences explain."""

import narwhals as nw
import numpy as np
import polars as pl
from scipy.sparse import coo_array

from detector.review.statistics import count_surprise
from detector.review.tables import Backend, Lazy, counted, looked_up

RING_PARTNERS = 5
"""Sister sites share their readers too, but seldom as many as that."""
_MOST_PUBLISHERS = 30
"""A device on more is a wanderer, and would cost the square of that number in pairs."""
_ENOUGH_IDS = 0.3
_CONFINED = 0.5
_LEAST_SHARED = 3
_PRIOR_DEVICES = 0.01
_LEAST_SURPRISE = 14
_LIFTS = (4, 4, 7)
"""How far above chance a link is, in each round of the fit."""


def with_rings(backend: Backend, clicks: Lazy, table: Lazy) -> tuple[Lazy, dict[int, list[int]]]:
    """Add `shared_devices`, `ring_devices` and `elsewhere` to `table`, and give each publisher's partners."""
    named = counted(~nw.col("no_device_id")).alias("named")
    visitors = clicks.group_by("actor", "publisher").agg(nw.col("stratum").min(), named)
    visitors = backend.keep(visitors.with_columns(publishers=nw.len().over("actor")))
    roamers = visitors.filter(nw.col("publishers").is_between(2, _MOST_PUBLISHERS))
    pairs = roamers.join(roamers.select("actor", partner="publisher"), on="actor")
    pairs = pairs.filter(nw.col("publisher") != nw.col("partner"))
    # An address and a browser may be a proxy's, so where there are ids only those link publishers.
    with_ids = backend.fetch(visitors.select(nw.col("named").clip(0, 1).mean())).item() >= _ENOUGH_IDS
    telling = nw.col("named") >= int(with_ids)
    shared = backend.keep(pairs.filter(telling).group_by("publisher", "partner").agg(nw.len()))
    links = _links(
        backend.fetch(shared.filter(nw.col("len") >= _LEAST_SHARED)).sort("publisher", "partner"),
        backend.fetch(visitors.filter(telling).group_by("publisher", "stratum").agg(nw.len())),
        backend.fetch(shared.group_by("publisher").agg(nw.col("len").sum())),
    )
    members = pairs.join(backend.send(links), on=["publisher", "partner"], how="semi")
    members = members.group_by("actor", "publisher", "publishers").agg(nw.len())
    # A device that goes everywhere meets a ring's members by chance.
    members = members.with_columns(shared_devices=nw.col("len") >= _CONFINED * (nw.col("publishers") - 1))
    table = looked_up(table, backend.keep(members), ["actor", "publisher"], shared_devices=False)
    rings = links.group_by("publisher").agg("partner", ring_devices=pl.len() >= RING_PARTNERS)
    table = looked_up(table, backend.send(rings.drop("partner")), ["publisher"], ring_devices=False)
    table = table.with_columns(ring_devices=nw.col("shared_devices") & nw.col("ring_devices"))
    seen = visitors.filter(nw.col("publishers") > 1).with_columns(elsewhere=nw.lit(True))
    table = looked_up(table, seen, ["actor", "publisher"], elsewhere=False)
    return table, dict(rings.select("publisher", "partner").iter_rows())


def _links(shared: pl.DataFrame, audiences: pl.DataFrame, totals: pl.DataFrame) -> pl.DataFrame:
    """Both ways round. By chance, visitors who roam go to other publishers in proportion to their size."""
    if shared.is_empty():
        return shared.select("publisher", "partner")
    publishers, rows = np.unique(audiences["publisher"], return_inverse=True)
    _, strata = np.unique(audiences["stratum"], return_inverse=True)
    sizes = coo_array((audiences["len"].to_numpy().astype(np.float64), (rows, strata))).tocsr()
    scaled = (sizes / np.sqrt(sizes.sum(axis=0))).tocsr()
    one, other = (np.searchsorted(publishers, shared[side]) for side in ("publisher", "partner"))
    chance = (scaled[one] * scaled[other]).sum(axis=1)
    all_chance = sizes.sum(axis=1) - (scaled * scaled).sum(axis=1)
    all_shared = np.bincount(np.searchsorted(publishers, totals["publisher"]), totals["len"], len(publishers))
    observed, linked = shared["len"].to_numpy(), np.zeros(len(shared), np.bool_)
    # A ring makes up most of its members' sharing, so how much visitors roam is fitted again without it.
    for lift in _LIFTS:
        seen = all_shared - np.bincount(one, observed * linked, len(publishers))
        due = all_chance - np.bincount(one, chance * linked, len(publishers))
        usual = (seen.sum() + 1) / (due.sum() + 1)
        roaming = np.maximum((seen + 1) / (due + 1 / usual), usual / 2)
        expected = (
            chance * (np.maximum(roaming[one], roaming[other]) if linked.any() else usual) + _PRIOR_DEVICES
        )
        linked = (observed >= lift * expected) & (count_surprise(observed, expected) >= _LEAST_SURPRISE)
    return shared.filter(linked).select("publisher", "partner")
