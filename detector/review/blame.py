"""Who profits: whether a publisher is behind a cohort, or it only passed through."""

import narwhals as nw
import polars as pl

from detector.review.cases import Case
from detector.review.conviction import Fact, weight_of
from detector.review.statistics import share_surprise
from detector.review.tables import Backend, Lazy, looked_up
from detector.review.tally import Tally
from detector.review.traits import HOUSEHOLD

FOCUSED = 0.8
_MOSTLY = 0.5
_LEAST_PART = 0.1
_MAINSTAY = 0.25
"""Of a publisher's clicks. Sources that bring so many work for it, however many others they serve."""
_LEAST_ODDS = 5
_LEAST_SURPRISE = 8
_WORKING_FOR, _PROFITING = 0.75, 0.6
_AT_HOME, _GOOD_PART = 0.4, 0.3
_FEW_MACHINES = 50
_ONE_VISIT = 100
"""The clicks that a crawler or a child may leave in passing."""
_SEVERAL_DEVICES, _BEYOND_DOUBT = 2.5, 6.5


def could_be_anyones(cohort: Tally, facts: list[Fact], here: float, alike: int) -> bool:
    """Any publisher may meet a keen visitor or two, so it takes more to blame it for those than to deduct.

    So many of the cohort's clicks are `here`, and it has so many sources `alike`, this one among them.
    """
    slight = here < _ONE_VISIT or weight_of(facts) < _BEYOND_DOUBT
    lone = slight and cohort.devices < _SEVERAL_DEVICES
    return (lone or here < _ONE_VISIT / 2) and alike < HOUSEHOLD


def is_nobodys(cohort: Tally) -> bool:
    """Whether a cohort would come through any publisher alike, wherever it happened to."""

    def mostly(*codes: str) -> bool:
        return any(cohort.share(code) >= _MOSTLY for code in codes)

    rival = mostly("campaign_sought")
    # A mail gateway opens every link of a message as it arrives, from its own servers.
    from_servers = mostly("few_networks", "few_addresses", "listed_networks")
    scanner = from_servers and mostly("one_visit_devices") and mostly("volleys", "bursts")
    # Some are spread over many servers, and fetch a link without its page or a cookie.
    scanner |= (
        from_servers and mostly("no_device_id") and mostly("no_impression") and not mostly("busy_devices")
    )
    # A crawler keeps no cookie and follows every link of a page, or says what it is. Only a loop is at work.
    follows_links = (
        mostly("volleys")
        and mostly("no_device_id")
        and (from_servers or mostly("no_impression") or cohort.devices < _FEW_MACHINES)
    )
    crawler = follows_links or (
        mostly("scripts") and not mostly("timer_rhythm", "inhuman_rate", "churning_addresses")
    )
    at_work = all(map(mostly, ("timer_rhythm", "inhuman_rate", "dominant_devices")))
    return rival or scanner or (crawler and not at_work)


def is_aimed(case: Case) -> bool:
    """Whether it falls on a campaign or two, as its publisher's other clicks do not.

    Stolen conversions also go where the money is, but no rival brings any.
    """
    claims = any(fact.family == "lag" for fact in case.facts)
    return case.focus[0] >= FOCUSED and case.focus[1] < _MOSTLY and not claims


def profiting(spread: pl.DataFrame, all_clicks: int) -> pl.Series:
    """For each row of `source`, `clicks` and the publisher's `size` in clicks, whether it is blamed.

    A source works for publishers when most of its clicks go to a few, far beyond what their sizes predict.
    """
    total = spread.select(pl.col("clicks").sum().over("source")).to_series().to_numpy()
    share, size = spread["clicks"].to_numpy() / total, spread["size"].to_numpy() / all_clicks
    mainstay = spread.select(pl.sum("clicks").over("publisher") >= _MAINSTAY * pl.col("size"))
    large = (share >= _LEAST_PART) | mainstay.to_series().to_numpy()
    favoured = large & (share * (1 - size) >= _LEAST_ODDS * size * (1 - share))
    favoured &= share_surprise(share, size, total) >= _LEAST_SURPRISE
    rows = spread.with_columns(favoured=favoured, share=share)
    most = (pl.col("share") * pl.col("favoured")).sum().over("source") >= _WORKING_FOR
    return rows.select(blamed=pl.col("favoured") & most).to_series()


def passing_botnets(backend: Backend, table: Lazy, charged: Lazy, cases: list[Case]) -> set[int]:
    """The cases whose devices do much of their clicking away from home.

    `charged` has each `case`'s `row`s. Such devices roam, and a few small publishers get many by chance.
    A device is at home in its ring, and where it is convicted for a good part of its clicks.
    """
    clicks = table.select("row", "actor", "actor_clicks", "shared_devices", "weight")
    theirs = clicks.join(charged, on="row")
    favoured = theirs.filter(nw.col("weight") * nw.col("actor_clicks") * _GOOD_PART <= 1)
    home = nw.concat(
        [each.select("row", "actor") for each in (favoured, clicks.filter(nw.col("shared_devices")))]
    )
    caught = home.unique().group_by("actor").agg(nw.len().alias("caught"))
    devices = looked_up(theirs.select("case", "actor", "actor_clicks").unique(), caught, ["actor"], caught=0)
    # The busiest few must not speak for a cohort of quiet devices.
    devices = devices.with_columns(at_home=nw.col("caught") / nw.col("actor_clicks"))
    shares = theirs.join(devices, on=["case", "actor"]).group_by("case").agg(nw.col("at_home").mean())

    def least_at_home(cohort: Tally) -> float:
        # A quiet device may be a person's, infected, whose own clicks go elsewhere.
        busy, shared = (cohort.share(code) >= _MOSTLY for code in ("busy_devices", "shared_devices"))
        return _AT_HOME if shared else _PROFITING if busy else _GOOD_PART

    return {
        number
        for number, at_home in backend.fetch(shares).iter_rows()
        if at_home < least_at_home(cases[number].cohort)
    }
