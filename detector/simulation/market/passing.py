"""Invalid clicks that only pass through honest publishers. Nobody is to be held for them."""

from functools import partial

import numpy as np

from detector.simulation.chance import Indexes, era, key, unit
from detector.simulation.kinds import Role, Source
from detector.simulation.market.agents import DECLARED, PREVIEWERS
from detector.simulation.market.attacks import bots
from detector.simulation.market.kinds import MarketEpisode, MarketKind, each_round, events, kind
from detector.simulation.people import DAY_S, DESKTOP, Span, alike, with_new_id
from detector.simulation.software import CRAWLERS
from detector.simulation.world import NO_ID, Records, amend

KINDS: dict[str, MarketKind] = {}
_passing = partial(kind, KINDS, Role.ATTACK)


def _bystanders(episode: MarketEpisode, fewest: int, most: int) -> Indexes:
    """Honest sites, from some that hardly notice the clicks to some that have little else meanwhile."""
    count = episode.count(fewest, most)
    return np.concatenate([episode.claim(0.3 / count, 20 / count, app=False) for _ in range(count)])


@_passing((0.08, 0.3), each_round(0.1, 0.6))
def rival(episode: MarketEpisode) -> Source:
    """A competitor drains one dear campaign on the sites where it finds it, and clears its cookies."""
    inventory, sites = episode.world.inventory, _bystanders(episode, 3, 10)
    candidates = episode.rng.choice(np.flatnonzero(~inventory.wants_installs)[:40], 5)
    campaign = candidates[inventory.bid[candidates].argmax()]
    staff = episode.audience(
        sites, countries=episode.home_of(sites), size=episode.headcount(15, 80), roams=True, clicks_a_visit=2
    )
    hides, cookie_s = episode.chance(0.5), episode.between(900, DAY_S)

    def clicks(span: Span) -> Records:
        records = staff.visits(span)
        device, time = records["device"].copy(), records["time"]
        address = (
            episode.servers(records["visit"]) if hides else episode.world.internet.wherever(device, time)
        )
        cookie = with_new_id(device, era(time, cookie_s, device))
        return amend(records, address, device=cookie, campaign=campaign)

    return bots(episode, clicks, mimics=0.5)


@_passing((0.08, 0.25), events(1, hours=(1, 8)))
def crawler(episode: MarketEpisode) -> Source:
    """A crawler that says what it is works through a few sites, and follows every link."""
    sites = episode.world.inventory.small_publishers(episode.rng, 20, new_chance=0)
    sites = sites[np.argsort(episode.world.inventory.is_app[sites], kind="stable")][: episode.count(1, 6)]
    fetches = episode.audience(
        sites, countries=0, one_time=True, clock=episode.world.clocks.flat, clicks_a_visit=4, gap_s=5
    )
    agent = episode.rng.integers(len(CRAWLERS))

    def clicks(span: Span) -> Records:
        records = fetches.visits(span)
        return amend(records, episode.servers(records["visit"]), agent=agent, id_style=NO_ID, quality=0)

    return clicks


@_passing((0.04, 0.12))
def link_preview(episode: MarketEpisode) -> Source:
    """Chat services fetch the links that people paste."""
    fetches = episode.audience(_bystanders(episode, 3, 8), countries=0, one_time=True, clicks_a_visit=1)
    agents = np.array([DECLARED.index(agent) for agent in PREVIEWERS])

    def clicks(span: Span) -> Records:
        records = fetches.visits(span)
        agent = episode.share_out(agents, records["visit"])
        return amend(records, episode.servers(records["visit"]), agent=agent, id_style=NO_ID, quality=0)

    return clicks


@_passing((0.06, 0.2))
def mail_scanner(episode: MarketEpisode) -> Source:
    """A security gateway opens every link in a newsletter as it arrives, and poses as a browser."""
    newsletters = episode.world.newsletters
    site, sends = newsletters[0] if newsletters else (episode.niche(app=False), episode.daily(0, 8))
    scans = episode.audience(
        site,
        countries=episode.home_of(site),
        platforms=(DESKTOP,),
        one_time=True,
        clicks_a_visit=4,
        gap_s=0.7,
    )

    def clicks(span: Span) -> Records:
        records = scans.bursts(span, sends, 40, 0.8)
        sandbox = alike(key(episode.key), records["device"])
        delay = span.rng.uniform(0.1, 3, len(records))
        return amend(records, episode.servers(records["visit"]), software=sandbox, delay=delay, quality=0)

    return clicks


@_passing((0.15, 0.45), each_round(0.3, 1))
def roaming_bot(episode: MarketEpisode) -> Source:
    """Scrapers, or bots that collect cookies: they click wherever they go, and favour a few sites."""
    sites, on_servers = _bystanders(episode, 2, 6), episode.chance(0.5)
    herd = episode.audience(
        platforms=(DESKTOP,),
        size=episode.headcount(10, 120),
        clock=episode.world.clocks.flat,
        clicks_a_visit=2,
    )

    def clicks(span: Span) -> Records:
        records = herd.visits(span)
        visit = records["visit"]
        publisher = np.where(
            unit("returns", visit) < 0.4, episode.share_out(sites, visit), records["publisher"]
        )
        return amend(records, episode.servers(records["device"]) if on_servers else None, publisher=publisher)

    return bots(episode, clicks)
