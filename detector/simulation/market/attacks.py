"""Fraud that a publisher is behind. An attack chooses only what its method forces."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from detector.simulation.chance import Floats, Indexes, below, key, unit
from detector.simulation.kinds import Role, Source
from detector.simulation.market.agents import BROWSER, DECLARED, TOOLS
from detector.simulation.market.audience import Audience
from detector.simulation.market.kinds import MarketEpisode, MarketKind, each_round, from_some_day, kind
from detector.simulation.people import (
    ANDROID,
    DAY_S,
    DESKTOP,
    DESKTOPS,
    LOW_WAGE_COUNTRIES,
    Span,
    alike,
    devices,
    with_new_id,
)
from detector.simulation.world import NO_ID, OPEN, Records, amend, draft

KINDS: dict[str, MarketKind] = {}
_attack = partial(kind, KINDS, Role.ATTACK)
_ADS_COMPARED = 4


def bots(episode: MarketEpisode, source: Source, *, mimics: float = 0.6) -> Source:
    """Clicks that never convert. `mimics` is the chance that their operator copies people's delays."""
    scripted, wait_s, slack = not episode.chance(mimics), episode.between(1.5, 20), episode.between(0.15, 0.7)
    greedy = episode.chance(0.3)

    def clicks(span: Span) -> Records:
        records = amend(source(span), quality=0)
        if scripted:
            records["delay"] = span.rng.lognormal(np.log(wait_s), slack, len(records))
        return _best_ads(episode, span, records, episode.world.inventory.bid, 2) if greedy else records

    return clicks


def _best_ads(
    episode: MarketEpisode, span: Span, records: Records, worth: NDArray[Any], among: int
) -> Records:
    """Of the ads that a publisher serves, click the one that is worth most."""
    served = (records["device"], records["publisher"], records["time"])
    ads = np.array([episode.world.inventory.campaign_for(span.rng, *served) for _ in range(among)])
    best = ads[worth[ads].argmax(axis=0), np.arange(len(records))]
    return amend(records, campaign=np.where(records["campaign"] == OPEN, best, records["campaign"]))


def _install_ads(episode: MarketEpisode, span: Span, records: Records) -> Records:
    return _best_ads(episode, span, records, episode.world.inventory.wants_installs, _ADS_COMPARED)


def _from_homes(episode: MarketEpisode, audience: Audience) -> Source:
    def clicks(span: Span) -> Records:
        records = audience.visits(span)
        return amend(records, episode.world.internet.at_home(records["device"], records["time"]))

    return clicks


def _scripted_lags(episode: MarketEpisode) -> Callable[[Span, int], Floats]:
    wait_s, slack = episode.between(40, 900), episode.between(0.2, 0.7)
    return lambda span, count: span.rng.lognormal(np.log(wait_s), slack, count)


@_attack((0.1, 0.5), each_round(0.03, 0.25))
def crude_script(episode: MarketEpisode) -> Source:
    """A loop on a server or three: a steady beat, no cookies, and often a tool's user agent."""
    site, machines = episode.cash_out(1, 1, app=False), episode.count(1, 3)
    agent = DECLARED.index(episode.rng.choice(TOOLS)) if episode.chance(0.5) else OPEN
    wait_s = episode.between(0.05, 2)

    def clicks(span: Span) -> Records:
        time, machine = span.ticks(episode.key, machines, machines / episode.rate, jitter=0.03)
        device = episode.devices(machine, episode.home_of(site))
        delay = wait_s * span.rng.uniform(1, 1.2, len(time))
        records = draft(time, device, episode.servers(device), publisher=site, delay=delay)
        return amend(records, agent=agent, id_style=NO_ID, quality=0)

    return clicks


@_attack((0.04, 0.12), each_round(0.3, 1), by_hand=True)
def self_click(episode: MarketEpisode) -> Source:
    """An owner and their friends click their own ads, in sittings."""
    site, size = episode.cash_out(1, 1), max(episode.count(2, 8), episode.headcount(60, 150))
    friends = episode.audience(
        site, countries=episode.home_of(site), size=size, clicks_a_visit=5, gap_s=episode.between(10, 60)
    )

    def clicks(span: Span) -> Records:
        records = friends.visits(span)
        return amend(
            records, episode.households(1 + size // 3, records["device"], records["time"]), quality=0
        )

    return clicks


@_attack((0.4, 1), each_round(0.2, 0.8), by_hand=True)
def device_farm(episode: MarketEpisode) -> Source:
    """Racks of a few Android models take a new id for each sitting, and install a few of the apps."""
    apps, models = episode.cash_out(1, 3, app=True), episode.count(3, 12)
    lines, on_sim_cards = episode.count(2, 15), episode.chance(0.4)
    racks = episode.audience(
        apps,
        countries=episode.home_of(apps),
        platforms=(ANDROID,),
        size=episode.headcount(25, 100),
        roams=True,
        clock=episode.world.clocks.flat if episode.chance(0.6) else None,
        clicks_a_visit=2,
        gap_s=30,
    )
    installs, lags = episode.between(0.002, 0.04), _scripted_lags(episode)

    def clicks(span: Span) -> Records:
        records = racks.visits(span)
        handset = records["device"].copy()
        amend(
            records,
            None if on_sim_cards else episode.households(lines, handset, records["time"]),
            device=with_new_id(handset, records["visit"].view(np.int64)),
            software=alike(key(episode.key, below(models, "model", handset)), handset),
            conversion_rate=installs,
            lag=lags(span, len(records)),
        )
        return _install_ads(episode, span, records)

    return bots(episode, clicks, mimics=0.5)


@_attack((0.5, 1.5), each_round(0.2, 0.8))
def residential_proxy(episode: MarketEpisode) -> Source:
    """A fresh profile and a rented home address for every click."""
    profiles = episode.audience(episode.cash_out(2, 5), one_time=True, clicks_a_visit=1)
    return bots(episode, _from_homes(episode, profiles))


@_attack((0.8, 2), each_round(0.5, 1))
def low_rate_botnet(episode: MarketEpisode) -> Source:
    """Infected computers click a few times a day while switched on, and for cover on innocent sites too."""
    infected = episode.audience(
        episode.cash_out(3, 9, app=False),
        platforms=(DESKTOP,),
        size=episode.headcount(1.5, 6),
        stays_s=episode.between(3, 20) * DAY_S,
        known=episode.between(0.05, 0.4),
        roams=True,
        clicks_a_visit=1.1,
    )
    cover = episode.between(0.03, 0.25)

    def clicks(span: Span) -> Records:
        records = infected.visits(span)
        anywhere = episode.world.inventory.publisher_for(records["device"], records["visit"], records["time"])
        covers = unit("cover", records["visit"]) < cover
        return amend(records, publisher=np.where(covers, anywhere, records["publisher"]))

    return bots(episode, clicks)


@_attack((0.3, 1), each_round(0.1, 0.5))
def bot_waves(episode: MarketEpisode) -> Source:
    """Bots obey each order from their controller within a minute or two."""
    length_s = episode.end - episode.start
    waves = int(max(3, min(length_s / episode.between(1200, 10_000), episode.clicks / 20)))
    orders = episode.start + (np.arange(waves) + episode.rng.uniform(0, 0.6, waves)) * length_s / waves
    size, answer_s = round(episode.clicks / waves * episode.between(1.2, 4)), episode.between(10, 90)
    herd = episode.audience(episode.cash_out(2, 6), size=size, roams=True, clicks_a_visit=1)
    return bots(episode, lambda span: herd.bursts(span, orders, answer_s, 0.6), mimics=0.5)


@_attack((0.5, 1.4), each_round(0.4, 1))
def publisher_ring(episode: MarketEpisode) -> Source:
    """Small publishers pool their devices, so that none of them sees one often."""
    ring = episode.cash_out(4, 16, fronts=("shell", "mixed", "mixed", "mixed"))
    size = episode.headcount(0.3 * len(ring), 0.8 * len(ring))
    pool = episode.audience(ring, size=size, roams=True, clicks_a_visit=1)
    return bots(episode, pool.visits, mimics=0.8)


@_attack((0.6, 1.6), each_round(0.1, 0.7))
def data_centre(episode: MarketEpisode) -> Source:
    """Browsers with lasting cookies, on a few thousand leased addresses."""
    sites, addresses = episode.cash_out(2, 6, app=False), episode.count(200, 3000)
    browsers = episode.audience(
        sites,
        countries=episode.home_of(sites),
        size=episode.headcount(2, 10),
        roams=True,
        clock=episode.world.clocks.flat if episode.chance(0.5) else None,
    )

    def clicks(span: Span) -> Records:
        records = browsers.visits(span)
        return amend(records, episode.gateways(addresses, records["device"]))

    return bots(episode, clicks, mimics=0.4)


def _vendor(episode: MarketEpisode, buyer: Indexes) -> Source:
    """Visitors by the thousand, from bots made to pass for the buyer's own."""
    visitors = episode.audience(
        buyer,
        size=episode.headcount(1.5, 4) if episode.chance(0.4) else None,
        one_time=True,
        stays_s=2 * DAY_S,
        clock=episode.world.clocks.flat if episode.chance(0.3) else None,
    )
    return bots(episode, visitors.visits, mimics=0.7)


@_attack((0.7, 1.6), from_some_day(2))
def bought_traffic(episode: MarketEpisode) -> Source:
    """A publisher with a real audience starts to top it up."""
    return _vendor(episode, episode.cash_out(1, 1, fronts=("mixed",)))


@_attack((0.3, 1), from_some_day())
def bought_placement(episode: MarketEpisode) -> Source:
    """A network passes bought traffic off as a new placement, or adds it to one that it has."""
    network = episode.claim(1.5, 6, network=True)
    episode.accomplices.extend(network)
    anyone, at_first = key(episode.key), np.array([episode.start])
    existing = episode.world.inventory.placement_for(anyone, anyone, network, at_first)
    placement = existing if episode.chance(0.4) else episode.new_placement()
    vendor = _vendor(episode, network)
    return lambda span: amend(vendor(span), placement=placement)


@_attack((0.4, 1), each_round(0.7, 1))
def no_daily_cycle(episode: MarketEpisode) -> Source:
    """Convincing devices that click as much at four in the morning as in the evening."""
    sleepless = episode.audience(episode.cash_out(1, 3), clock=episode.world.clocks.flat)
    return bots(episode, sleepless.visits, mimics=1)


@_attack((0.3, 1), each_round(0.15, 0.7))
def narrow_agents(episode: MarketEpisode) -> Source:
    """A kit with a few built-in browser strings, usually out of date."""
    sites, strings = episode.cash_out(2, 5, app=False), episode.count(1, 4)
    profiles = episode.audience(sites, platforms=(DESKTOP,), size=episode.headcount(1.3, 3), roams=True)
    kit = devices(key(episode.key, np.arange(strings)), episode.home_of(sites), DESKTOPS)
    behind = episode.count(4, 20) if episode.chance(0.7) else 0
    agents = episode.world.agents.of(kit, BROWSER, np.full(strings, episode.start), behind)

    def clicks(span: Span) -> Records:
        records = profiles.visits(span)
        return amend(records, agent=episode.share_out(agents, records["device"]))

    return bots(episode, clicks)


@_attack((0.25, 0.8), each_round(0.4, 1), by_hand=True)
def paid_to_click(episode: MarketEpisode) -> Source:
    """People in low-wage countries work through a list of sites against a timer."""
    workers = episode.audience(
        episode.cash_out(2, 8, app=False),
        countries=LOW_WAGE_COUNTRIES,
        size=episode.headcount(10, 35),
        known=0.15,
        roams=True,
        clicks_a_visit=3.5,
        gap_s=episode.between(20, 70),
        gap_spread=0.35,
    )
    timer_s = episode.rng.choice([5, 10, 20, 30])

    def clicks(span: Span) -> Records:
        records = workers.visits(span)
        return amend(records, delay=timer_s + span.rng.lognormal(1, 0.8, len(records)), quality=0.04)

    return clicks


@_attack((1, 2.5), each_round(0.5, 1))
def click_flooding(episode: MarketEpisode) -> Source:
    """An app clicks unseen for its users, to claim the installs that they make anyway in the next week."""
    phones = episode.audience(
        episode.cash_out(1, 2, app=True),
        size=episode.headcount(3, 12),
        known=episode.between(0.1, 0.5),
        clock=episode.world.clocks.flat if episode.chance(0.4) else None,
        clicks_a_visit=1.6,
        gap_s=15,
    )
    organic, window_s = episode.between(0.002, 0.008), episode.rng.choice([1, 1, 7]) * DAY_S

    def clicks(span: Span) -> Records:
        records = _install_ads(episode, span, phones.visits(span))
        return amend(records, conversion_rate=organic, lag=span.rng.uniform(0, window_s, len(records)))

    return bots(episode, clicks, mimics=0.4)


@_attack((0.06, 0.2), each_round(0.3, 1))
def click_injection(episode: MarketEpisode) -> Source:
    """An Android app sees another being installed, and clicks just before it is first opened."""
    apps = episode.cash_out(1, 2, app=True)
    phones = episode.audience(apps, platforms=(ANDROID,), one_time=True, known=0.4, clicks_a_visit=1)
    wins, lag_s = episode.between(0.4, 0.9), episode.between(3, 12)

    def clicks(span: Span) -> Records:
        records = _install_ads(episode, span, phones.visits(span))
        return amend(records, conversion_rate=wins, lag=span.rng.lognormal(np.log(lag_s), 0.7, len(records)))

    return bots(episode, clicks, mimics=0.5)


@_attack((0.3, 0.9), each_round(0.3, 0.9))
def faked_conversions(episode: MarketEpisode) -> Source:
    """Bots on home addresses that also fill in forms or report installs, often enough to look good."""
    profiles = episode.audience(episode.cash_out(1, 3), one_time=True, clicks_a_visit=1.1)
    source, rate, lags = _from_homes(episode, profiles), episode.between(0.015, 0.15), _scripted_lags(episode)

    def clicks(span: Span) -> Records:
        records = source(span)
        return amend(records, conversion_rate=rate, lag=lags(span, len(records)))

    return bots(episode, clicks)


@_attack((0.3, 1), each_round(0.08, 0.5))
def short_lived_bots(episode: MarketEpisode) -> Source:
    """Each identity makes a handful of clicks in one sitting, and is thrown away."""
    identities = episode.audience(
        episode.cash_out(2, 6),
        one_time=True,
        clicks_a_visit=episode.between(5, 13),
        gap_s=episode.between(12, 150),
        gap_spread=0.8,
    )
    return bots(episode, identities.visits, mimics=0.5)
