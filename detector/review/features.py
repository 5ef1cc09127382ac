"""From judged clicks to the reviewed table: one row a click, with every trait that hindsight gives it."""

from dataclasses import dataclass

import narwhals as nw

from detector.review.agents import describe_agents
from detector.review.aims import with_aims
from detector.review.conversions import LAG_RANKS, with_conversions
from detector.review.crowding import with_crowding
from detector.review.devices import Limits, with_actors, with_device_traits
from detector.review.peers import DELAY_BINS, Peers, describe_peers
from detector.review.prices import with_price_ranks
from detector.review.records import DAY, HOUR, MISSING
from detector.review.rings import with_rings
from detector.review.tables import Backend, Lazy, case, looked_up
from detector.review.timing import slot_width, with_time_traits

LAG_CLASSES = 10
"""`outcome` is -1 for no conversion, 0 for an instant one, and else its class of delay, from 1."""
BINS_PER_DOUBLING = 3
SHORTEST_DELAY = 0.25
_CLICK_BINS = 7
_WEIGHT_STEPS = 2**24
_SIZE_RATIO = 4
_UNUSED = ("click", "cost", "conversion_time", "reviewable", "repeated", "overturn")
_DEDICATED = 0.6
"""An office has its favourite site, but its people go everywhere else too."""
_HEAVY_USERS_RATE = 0.5
_NETWORKS = ("subnet", "block", "asn")
# Traits that go together make one dimension, with a value for each combination.
_CLASSES = {
    "habit_class": (
        "timer_rhythm",
        "even_gaps",
        "volleys",
        "same_moment",
        "hasty_devices",
        "changing_networks",
        "campaign_sought",
        "impossible_timing",
        "denied",
        "flagged_devices",
        "flagged_crowd",
    ),
    "network_class": ("few_addresses", "few_networks", "listed_networks", "churning_addresses"),
    "agent_class": ("outdated_browsers", "few_user_agents", "scripts"),
}


@dataclass(frozen=True, slots=True)
class Features:
    table: Lazy
    peers: Peers
    limits: Limits
    partners: dict[int, list[int]]
    """For each publisher in a ring, those that it shares devices with."""
    quality_spread: float
    """The standard deviation of the log of honest publishers' conversion rates."""
    slot_width: int
    fields: list[str]
    """The columns that hold the user's own dimensions."""


def _flag(name: str, value: int) -> nw.Expr:
    return nw.col(name).cast(nw.Int64) * value


def _one_of(count: nw.Expr) -> nw.Expr:
    """1 / count, rounded up to a binary fraction. These add up exactly, in any order.

    Otherwise a sum that should be a whole number falls on either side of a limit, from run to run.
    """
    return (_WEIGHT_STEPS / count.cast(nw.Float64)).ceil() / _WEIGHT_STEPS


def _address_classes(clicks: Lazy) -> Lazy:
    """By subnet, IPv6 or not and how many devices use it, which tells a carrier's from a household's."""
    subnets = clicks.group_by("subnet").agg(nw.col("weight").sum(), nw.col("block").min())
    size = nw.col("weight").clip(1).log(_SIZE_RATIO).floor().cast(nw.Int64)
    return subnets.with_columns(address_class=2 * size + (nw.col("block") < 2**32).cast(nw.Int64))


def extract_features(backend: Backend, judged: Lazy, won: Lazy, fields: list[str]) -> Features:
    columns = [name for name in judged.columns if not name.endswith("_text") and name not in _UNUSED]
    width = slot_width(backend, judged)
    clicks = judged.select(columns).join(won, on="row", how="left")
    clicks = looked_up(
        clicks, describe_agents(backend, judged), ["agent"], platform=0, outdated_browsers=False
    )
    doublings = (nw.col("delay").clip(SHORTEST_DELAY) / SHORTEST_DELAY).log(2)
    delay_bin = (BINS_PER_DOUBLING * doublings).floor().clip(0, DELAY_BINS - 1).cast(nw.Int64)
    clicks = clicks.with_columns(
        day=nw.col("time") // DAY,
        slot=nw.col("time") // width,
        stratum=nw.col("country") + nw.col("platform"),
        delay_bin=case(nw.col("delay").is_null(), nw.lit(-1, nw.Int64), delay_bin),
        no_impression=nw.col("delay").is_null(),
        listed_networks=nw.col("network_list") != MISSING,
    )
    clicks = with_actors(backend.keep(clicks)).with_columns(visit=nw.col("time") // HOUR)
    # Evidence is counted in devices and visits, or one eager shopper would be a crowd.
    clicks = clicks.with_columns(
        weight=_one_of(nw.len().over("actor", "publisher")),
        visit_weight=_one_of(nw.len().over("actor", "publisher", "visit")),
    )
    clicks = backend.keep(clicks.drop("visit", "delay"))

    table, limits = with_device_traits(backend, clicks, clicks)
    table, partners = with_rings(backend, clicks, table)
    for dimension in ("address", *_NETWORKS):
        table = with_crowding(backend, clicks, table, dimension, among="country", least_part=_DEDICATED)
    table = with_crowding(backend, clicks, table, "agent", among="platform", least_part=0)
    table = with_time_traits(backend, clicks, with_aims(backend, clicks, table))
    table = with_price_ranks(backend, judged, table)
    table = looked_up(table, _address_classes(clicks), ["subnet"], address_class=0)
    table, spread = with_conversions(backend, clicks, table)
    table = table.rename(
        {"crowded_address": "few_addresses", "crowded_agent": "few_user_agents"}
    ).with_columns(
        few_networks=nw.any_horizontal((f"crowded_{name}" for name in _NETWORKS), ignore_nulls=True)
    )
    click_bin = (nw.col("actor_clicks") - 0.5).clip(1).log(2).ceil().clip(0, _CLICK_BINS - 1).cast(nw.Int64)
    lag_class = 1 + nw.col("lag_rank") // (LAG_RANKS // LAG_CLASSES)
    reach = _flag("elsewhere", 1) + _flag("shared_devices", 1)
    table = table.with_columns(
        everyone=nw.lit(0),
        # Nobody buys in proportion to how much they click.
        due=nw.col("due") * case(nw.col("busy_devices") | nw.col("dominant_devices"), _HEAVY_USERS_RATE, 1.0),
        converted=nw.col("lag_rank") >= 0,
        device_class=click_bin + _CLICK_BINS * (_flag("repeat_devices", 1) + 2 * reach),
        **{
            name: nw.sum_horizontal(_flag(code, 1 << bit) for bit, code in enumerate(codes))
            for name, codes in _CLASSES.items()
        },
        outcome=case(nw.col("instant"), 0, case(nw.col("lag_rank") < 0, -1, lag_class)),
    )
    table = backend.keep(table.drop("elsewhere", "converted_at", *(f"crowded_{name}" for name in _NETWORKS)))
    return Features(table, describe_peers(backend, table), limits, partners, spread, width, fields)
