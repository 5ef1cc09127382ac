"""Who clicked, and what each of them did over the whole period."""

from dataclasses import dataclass

import narwhals as nw
import numpy as np

from detector.review.records import HOUR, MINUTE, MISSING, SECOND
from detector.review.tables import Backend, Lazy, case, counted, looked_up

# No one device has this many browsers, so an id that does is a placeholder and an address a gateway.
_PLACEHOLDER_AGENTS = 12
_GATEWAY_AGENTS = 6
_GATEWAY_PUBLISHERS = 10
_PLACEHOLDER_ADDRESSES = 500

_BUSY_QUANTILE = 0.99
_LEAST_BUSY = 6
SLEEPLESS_HOURS = 21
THROWAWAY_CLICKS = 5
DOMINANT_CLICKS = 15
_DOMINANT_SHARE, _DEVOTED = 0.02, 0.7
_HOUSEHOLD_CLICKS = 3
"""For each id at an address. At a gateway most ids click once."""
_VISIT, _SITTING = HOUR // 2, 2 * HOUR
_EVEN_CLICKS, _RHYTHM_CLICKS = 5, 12
_EVEN_GAP = 0.2
_VOLLEY_CLICKS = 3
VOLLEY_SECONDS = 2
_HASTY_BINS = 6
"""Of delay: four times as soon."""
_HOPPING_NETWORKS = 6
_MOSTLY = 0.6
_CHURN_CLICKS = 20
_CHURN_RETURNS = 8
_FLAGS = 50
_MOST_IN_A_DAY, _MOST_IN_AN_HOUR = 300, 60


@dataclass(frozen=True, slots=True)
class Limits:
    """Clicks by one device. They are multiples of what the busiest hundredth of devices do in a day."""

    busy: int

    @property
    def very_busy(self) -> int:
        return 5 * self.busy

    @property
    def inhuman_day(self) -> int:
        return max(_MOST_IN_A_DAY, 20 * self.busy)

    @property
    def inhuman_hour(self) -> int:
        return max(_MOST_IN_AN_HOUR, 5 * self.busy)


def with_actors(clicks: Lazy) -> Lazy:
    """Add `actor`: the device, or without a real id its address and browser, or at a gateway its visit."""
    agents, addresses = nw.col("agent").n_unique().alias("agents"), nw.col("address").n_unique()
    named = clicks.filter(nw.col("device") != MISSING)
    common = named.group_by("device").agg(nw.len()).filter(nw.col("len") >= _PLACEHOLDER_AGENTS)
    spread = named.join(common, on="device", how="semi").group_by("device").agg(agents, addresses)
    crowd = (nw.min_horizontal("agents", "address") >= _PLACEHOLDER_AGENTS) | (
        nw.col("address") >= _PLACEHOLDER_ADDRESSES
    )
    clicks = looked_up(clicks, spread.with_columns(placeholder=crowd), ["device"], placeholder=False)
    clicks = clicks.with_columns(no_device_id=nw.col("placeholder") | (nw.col("device") == MISSING))

    place = ["address", "day"]
    used = clicks.group_by(place).agg(nw.len()).filter(nw.col("len") >= _GATEWAY_AGENTS)
    shared = (
        clicks.join(used, on=place, how="semi")
        .group_by(place)
        .agg(agents, nw.col("publisher", "device").n_unique(), nw.col("agent").max())
    )
    blind = (nw.col("agent") == MISSING) & (nw.col("publisher") >= _GATEWAY_PUBLISHERS)
    shared = shared.with_columns(gateway=(nw.max_horizontal("agents", "device") >= _GATEWAY_AGENTS) | blind)
    clicks = looked_up(clicks, shared, place, gateway=False)

    browser = nw.col("address") + nw.col("agent")
    visit = browser + nw.col("publisher") + nw.col("time") // _VISIT
    stand_in = case(nw.col("address") == MISSING, nw.col("row"), case(nw.col("gateway"), visit, browser))
    return clicks.with_columns(actor=case(nw.col("no_device_id"), stand_in, nw.col("device"))).drop(
        "placeholder", "gateway"
    )


def with_device_traits(backend: Backend, clicks: Lazy, table: Lazy) -> tuple[Lazy, Limits]:
    """Add to `table` what the actors in `clicks` did."""
    lifetime = nw.col("time") - nw.col("first")
    actors = backend.keep(
        clicks.group_by("actor")
        .agg(nw.len().alias("actor_clicks"), nw.col("time").min().alias("first"), nw.col("time").max())
        .filter(nw.col("actor_clicks") > 1)
        .with_columns(
            repeat_devices=lifetime > _VISIT,
            throwaway_devices=(lifetime <= _SITTING) & (nw.col("actor_clicks") >= THROWAWAY_CLICKS),
        )
    )
    regulars = actors.filter(nw.col("actor_clicks") >= _VOLLEY_CLICKS)
    columns = "actor", "row", "time", "day", "subnet", "campaign", "publisher", "delay_bin", "device_flag"
    gaps = backend.keep(_with_gaps(clicks.select(columns).join(actors, "actor", how="semi")))
    theirs = gaps.join(regulars, "actor", how="semi")
    table = looked_up(table, gaps.filter(nw.col("same_moment")), ["row"], same_moment=False)
    table = looked_up(table, _haste(clicks, theirs), ["actor"], hasty_devices=False)
    everyone = backend.fetch(clicks.select(nw.col("actor").n_unique())).item()
    returning = backend.fetch(actors.filter(nw.col("repeat_devices")).select(nw.len())).item() / everyone
    table = looked_up(table, _churn(clicks, actors, returning), ["address", "day"], churning_addresses=False)
    days, limits = _days(backend, theirs, everyone)
    table = looked_up(table, actors, ["actor"], actor_clicks=1, repeat_devices=False, throwaway_devices=False)
    table = looked_up(table, days, ["actor"], day_clicks=1, hour_clicks=1, hours=1)
    table = looked_up(
        table,
        _habits(theirs),
        ["actor"],
        timer_rhythm=False,
        even_gaps=False,
        volleys=False,
        flagged_devices=False,
        changing_networks=False,
    )
    for source in ("actor", "address"):
        table = looked_up(
            table, _dominant(clicks, source), [source, "publisher"], **{f"dominant_{source}": False}
        )
    day = nw.col("day_clicks")
    # A bare address may be a gateway.
    one_device = ~nw.col("no_device_id") | (nw.col("agent") != MISSING) | nw.col("flagged_devices")
    return table.with_columns(
        one_click_devices=nw.col("actor_clicks") == 1,
        one_visit_devices=~nw.col("repeat_devices"),
        dominant_devices=nw.col("dominant_actor") | nw.col("dominant_address"),
        busy_devices=day >= limits.busy,
        very_busy_devices=day >= limits.very_busy,
        inhuman_rate=one_device
        & ((day >= limits.inhuman_day) | (nw.col("hour_clicks") >= limits.inhuman_hour)),
        sleepless_devices=nw.col("hours") >= SLEEPLESS_HOURS,
    ).drop("dominant_actor", "dominant_address", "day_clicks", "hour_clicks", "hours"), limits


def _dominant(clicks: Lazy, source: str) -> Lazy:
    """Sources that make much of one publisher's traffic. An address counts while it has a household's ids."""
    totals = clicks.group_by(source).agg(nw.len().alias("anywhere"))
    totals = totals.filter(nw.col("anywhere") >= DOMINANT_CLICKS, nw.col(source) != MISSING)
    sizes = clicks.group_by("publisher").agg(nw.len().alias("size"))
    places = clicks.join(totals, on=source).group_by(source, "publisher", "anywhere")
    here = places.agg(nw.len(), nw.col("weight").sum()).join(sizes, on="publisher")
    least = nw.max_horizontal(
        _DOMINANT_SHARE * nw.col("size"), _DEVOTED * nw.col("anywhere"), _HOUSEHOLD_CLICKS * nw.col("weight")
    )
    return here.with_columns((nw.col("len") >= least.clip(DOMINANT_CLICKS)).alias(f"dominant_{source}"))


def _churn(clicks: Lazy, actors: Lazy, returning: float) -> Lazy:
    """A gateway has many devices too, but the usual share of them come back."""
    named = clicks.filter(~nw.col("no_device_id"), nw.col("address") != MISSING)
    large = named.group_by("address", "day").agg(nw.len()).filter(nw.col("len") >= _CHURN_CLICKS)
    visitors = named.join(large, on=["address", "day"], how="semi").select("address", "day", "actor").unique()
    visitors = looked_up(visitors, actors, ["actor"], repeat_devices=False)
    addresses = visitors.group_by("address", "day").agg(nw.len(), counted(nw.col("repeat_devices")))
    due = nw.col("len") * returning
    return addresses.with_columns(
        churning_addresses=(due >= _CHURN_RETURNS) & (nw.col("repeat_devices") <= due / _CHURN_RETURNS)
    )


def _days(backend: Backend, theirs: Lazy, everyone: int) -> tuple[Lazy, Limits]:
    """Each actor's busiest day and hour, and what counts as busy in this traffic."""
    hours = theirs.with_columns(hour=nw.col("time") // HOUR).group_by("actor", "day", "hour").agg(nw.len())
    actors = backend.keep(
        hours.group_by("actor", "day")
        .agg(
            nw.col("len").sum().cast(nw.Int64).alias("day_clicks"),
            nw.col("len").max().alias("hour_clicks"),
            nw.len().alias("hours"),
        )
        .group_by("actor")
        .agg(nw.col("day_clicks", "hour_clicks", "hours").max())
    )
    counts = backend.fetch(actors.group_by("day_clicks").agg(nw.len())).sort("day_clicks", descending=True)
    ordinary = counts["day_clicks"].to_numpy()[np.cumsum(counts["len"]) > everyone * (1 - _BUSY_QUANTILE)]
    return actors, Limits(max(_LEAST_BUSY, int(ordinary.max(initial=0)) + 1))


def _with_gaps(theirs: Lazy) -> Lazy:
    def before(column: str) -> nw.Expr:
        return nw.col(column).shift(1).over("actor", order_by=["time", "row"])

    gaps = theirs.with_columns(gap=nw.col("time") - before("time"), last_campaign=before("campaign"))
    # A log in whole minutes cannot tell one moment from another.
    gap, exact = nw.col("gap"), nw.col("time") % MINUTE > 0
    return gaps.with_columns(
        even=((gap - before("gap")).abs() < _EVEN_GAP * gap).fill_null(False),
        same_moment=(
            (gap <= VOLLEY_SECONDS * SECOND) & exact & (nw.col("campaign") != nw.col("last_campaign"))
        ).fill_null(False),
    )


def _haste(clicks: Lazy, theirs: Lazy) -> Lazy:
    """How long people wait depends on the page, so a delay is measured against its publisher's."""
    timed, delay = nw.col("delay_bin") >= 0, nw.col("delay_bin")
    pages = clicks.filter(timed).group_by("publisher").agg(delay.mean().alias("usual"))
    sooner = theirs.filter(timed).join(pages, on="publisher").with_columns(sooner=nw.col("usual") - delay)
    return (
        sooner.group_by("actor")
        .agg(nw.len(), nw.col("sooner").mean())
        .with_columns(hasty_devices=(nw.col("len") >= _LEAST_BUSY) & (nw.col("sooner") >= _HASTY_BINS))
    )


def _habits(gaps: Lazy) -> Lazy:
    habits = gaps.group_by("actor").agg(
        nw.len(),
        counted(nw.col("even", "device_flag")),
        counted(nw.col("same_moment")),
        nw.col("subnet").n_unique(),
    )
    most = _MOSTLY * nw.col("len")
    return habits.with_columns(
        timer_rhythm=(nw.col("len") >= _RHYTHM_CLICKS) & (nw.col("even") >= most),
        even_gaps=(nw.col("len") >= _EVEN_CLICKS) & (nw.col("even") >= _MOSTLY * (nw.col("len") - 2)),
        flagged_devices=(nw.col("device_flag") >= _FLAGS) & (nw.col("device_flag") >= nw.col("len") / 2),
        volleys=nw.col("same_moment") >= most,
        changing_networks=(nw.col("subnet") >= _HOPPING_NETWORKS)
        & (nw.col("subnet") >= (1 + _MOSTLY) / 2 * nw.col("len")),
    )
