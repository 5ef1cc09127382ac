"""Honest traffic that spreads over many publishers: the ordinary audience, shared addresses, habits."""

from functools import partial

import numpy as np

from detector.simulation import honest as basic
from detector.simulation.chance import era, key, unit
from detector.simulation.kinds import Role, Source
from detector.simulation.market.agents import BROWSER
from detector.simulation.market.kinds import MarketEpisode, MarketKind, always, events, from_some_day, kind
from detector.simulation.people import (
    ANDROID,
    DESKTOP,
    IOS,
    LOW_WAGE_COUNTRIES,
    Span,
    alike,
    with_new_id,
)
from detector.simulation.world import OPEN, Records, amend

KINDS: dict[str, MarketKind] = {}
_honest = partial(kind, KINDS, Role.HONEST)
PHONES = (ANDROID, IOS)


@_honest((100, 100))
def honest(episode: MarketEpisode) -> Source:
    """The ordinary audience."""
    return episode.audience(known=1).visits


@_honest((2, 4), always(3))
def carrier_nat(episode: MarketEpisode) -> Source:
    """A mobile carrier puts all its phones behind a few neighbouring addresses."""
    people = episode.audience(countries=episode.country(), platforms=PHONES, known=0.3)
    gateways, lease_s = episode.count(5, 80), episode.between(600, 40_000)

    def clicks(span: Span) -> Records:
        records = people.visits(span)
        device = records["device"]
        return amend(records, episode.gateways(gateways, key(device, era(records["time"], lease_s, device))))

    return clicks


@_honest((0.3, 0.8), always(2))
def campus(episode: MarketEpisode) -> Source:
    """Students behind a university's addresses, a quarter of them on a site of their own."""
    country, gateways = episode.country(), episode.count(2, 30)
    students = episode.audience(countries=country, size=episode.headcount(1, 3))
    forum = episode.claim(0.05, 0.5, app=False, country=country)

    def clicks(span: Span) -> Records:
        records = students.visits(span)
        publisher = np.where(unit("forum", records["visit"]) < 0.25, forum, records["publisher"])
        return amend(records, episode.gateways(gateways, records["device"]), publisher=publisher, quality=0.7)

    return clicks


@_honest((0.2, 0.5), always(2))
def corporate_vpn(episode: MarketEpisode) -> Source:
    """Staff on a few addresses, in working hours, most with the same managed browser."""
    world, exits = episode.world, episode.count(1, 4)
    staff = episode.audience(
        countries=episode.country(), platforms=(DESKTOP,), clock=world.clocks.working_hours
    )

    def clicks(span: Span) -> Records:
        records = staff.visits(span)
        device = records["device"]
        managed = alike(key(episode.key), device)
        software = np.where(unit("managed", device) < 0.8, managed, device)
        return amend(records, episode.gateways(exits, device), software=software, quality=0.7)

    return clicks


@_honest((2, 4))
def privacy_relay(episode: MarketEpisode) -> Source:
    """iPhones leave through a relay's shared exits, a new one on every visit."""
    people, exits = episode.audience(platforms=(IOS,), known=0.3), episode.count(100, 500)

    def clicks(span: Span) -> Records:
        records = people.visits(span)
        return amend(records, episode.gateways(exits, records["visit"], ipv6_share=0.4))

    return clicks


@_honest((0.4, 1), always(2))
def consumer_vpn(episode: MarketEpisode) -> Source:
    """People from everywhere on rented servers, many of them for the sake of one publisher."""
    people, favourite = episode.audience(), episode.claim(0.1, 1, app=False)

    def clicks(span: Span) -> Records:
        records = people.visits(span)
        publisher = np.where(unit("fan", records["device"]) < 0.3, favourite, records["publisher"])
        return amend(records, episode.servers(records["visit"]), publisher=publisher, quality=0.7)

    return clicks


@_honest((0.15, 0.4), events(0.5, hours=(2.5, 4)))
def stadium(episode: MarketEpisode) -> Source:
    """Phones on a ground's wireless network, busiest in the interval."""
    gateways = episode.count(2, 10)
    fans = episode.audience(
        countries=episode.country(at_hour=18),
        platforms=PHONES,
        known=0.4,
        clock=episode.world.clocks.flat,
        shape=lambda progress: 1 + 6 * (abs(progress - 0.5) < 0.05),
    )

    def clicks(span: Span) -> Records:
        records = fans.visits(span)
        return amend(records, episode.gateways(gateways, records["device"]), quality=0.5)

    return clicks


@_honest((0.25, 0.6), events(1.5, hours=(0.2, 0.3)))
def tv_spot(episode: MarketEpisode) -> Source:
    """An advertisement on television sends a country after one campaign for a few minutes."""
    viewers = episode.audience(countries=episode.country(at_hour=20), known=0.4, clicks_a_visit=1.05)
    campaign = episode.rng.choice(np.flatnonzero(~episode.world.inventory.wants_installs)[:30])
    aired = np.array([episode.start])
    return lambda span: amend(viewers.bursts(span, aired, 100, 0.8), campaign=campaign, quality=1.3)


@_honest((0.6, 1.5), from_some_day(2))
def campaign_launch(episode: MarketEpisode) -> Source:
    """A new campaign starts at full budget, on the publishers that it has chosen."""
    inventory = episode.world.inventory
    campaign = inventory.new_campaign(episode.rng)
    people = episode.audience(
        inventory.small_publishers(episode.rng, episode.count(4, 30), new_chance=0),
        known=0.7,
        shape=lambda progress: 1 + np.exp(-5 * progress),
    )
    return lambda span: amend(people.visits(span), campaign=campaign)


@_honest((0.15, 0.4))
def comparison_shopper(episode: MarketEpisode) -> Source:
    """A dozen ads in one sitting before a purchase, often on a site made for that."""
    site = episode.claim(0.05, 0.5, app=False)
    shoppers = episode.audience(one_time=True, known=0.3, clicks_a_visit=episode.between(7, 14), gap_s=60)

    def clicks(span: Span) -> Records:
        records = shoppers.visits(span)
        publisher = np.where(unit("compares", records["visit"]) < 0.4, site, records["publisher"])
        return amend(records, publisher=publisher, quality=1.2)

    return clicks


@_honest((0.6, 1.4))
def id_reset(episode: MarketEpisode) -> Source:
    """Regulars whose browser forgets them after each visit. Some read the same site about privacy."""
    site = episode.claim(0.03, 0.2, app=False)
    people = episode.audience(size=episode.headcount(3, 8), platforms=(IOS, DESKTOP))

    def clicks(span: Span) -> Records:
        records = people.visits(span)
        device, time = records["device"].copy(), records["time"]
        reads = unit("reads", device) < 0.2
        return amend(
            records,
            episode.world.internet.wherever(device, time),
            device=with_new_id(device, records["visit"].view(np.int64)),
            publisher=np.where(reads, site, records["publisher"]),
        )

    return clicks


@_honest((0.2, 0.5))
def proxy_browser(episode: MarketEpisode) -> Source:
    """A browser for cheap phones fetches pages on its maker's servers, and names one old release."""
    people = episode.audience(countries=episode.rng.choice(LOW_WAGE_COUNTRIES, 2), platforms=(ANDROID,))

    def clicks(span: Span) -> Records:
        records = people.visits(span)
        browser = alike(key(episode.key), records["device"])
        agent = episode.world.agents.of(browser, BROWSER, records["time"], behind=12)
        agent = np.where(episode.world.inventory.is_app[records["publisher"]], OPEN, agent)
        return amend(records, episode.servers(records["visit"]), agent=agent, quality=0.4)

    return clicks


_honest((0.3, 0.8))(basic.very_active.stage)
kind(KINDS, Role.NEUTRAL, (0.8, 1.5), by_hand=True)(basic.double_click.stage)
kind(KINDS, Role.NEUTRAL, (0.1, 0.4))(basic.redelivery.stage)
