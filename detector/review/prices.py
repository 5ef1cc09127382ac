"""How dear a click's campaign is. An ad server shows people all kinds; fraud picks those that pay most."""

import narwhals as nw
import polars as pl

from detector.review.tables import Backend, Lazy, looked_up

PRICE_RANKS = 10


def with_price_ranks(backend: Backend, judged: Lazy, table: Lazy) -> Lazy:
    """Add `price_rank`: which tenth of its country's clicks a click is in, by their campaigns' mean cost."""
    pair = ["country", "campaign"]
    prices = backend.fetch(judged.group_by(pair).agg(nw.len(), nw.col("cost").sum()))
    clicks, price = pl.col("len"), pl.col("cost") // pl.col("len")
    prices = prices.with_columns(price=price).sort("price")
    # Campaigns of one price share a rank.
    middle = (clicks.cum_sum() - clicks / 2) / clicks.sum()
    prices = prices.with_columns(middle=middle.over("country"))
    rank = (pl.col("middle").mean().over("country", "price") * PRICE_RANKS).floor().cast(pl.Int32)
    return looked_up(table, backend.send(prices.with_columns(price_rank=rank)), pair, price_rank=0)
