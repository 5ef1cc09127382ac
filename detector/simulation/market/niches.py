"""Honest publishers that look like guilty ones."""

from functools import partial

import numpy as np

from detector.simulation import honest as basic
from detector.simulation.chance import below, key, unit
from detector.simulation.kinds import Role, Source
from detector.simulation.market.agents import SOCIAL
from detector.simulation.market.kinds import MarketEpisode, MarketKind, always, events, from_some_day, kind
from detector.simulation.market.world import SHARED_ID
from detector.simulation.people import ANDROID, DESKTOP, Span, alike
from detector.simulation.world import OPEN, Records, amend

KINDS: dict[str, MarketKind] = {}
_honest = partial(kind, KINDS, Role.HONEST)


@_honest((0.7, 1.6), always(2))
def push_send(episode: MarketEpisode) -> Source:
    """An app notifies all its users at once, at the same hours every day."""
    app = episode.claim(0.3, 4, app=True)
    sends = episode.daily(episode.home_of(app), *episode.rng.integers(8, 22, episode.count(1, 4)))
    users = episode.audience(app, size=episode.headcount(0.3, 1), known=0.4)
    return lambda span: amend(users.bursts(span, sends, 90), quality=0.8)


@_honest((0.3, 0.8), always(2))
def newsletter(episode: MarketEpisode) -> Source:
    """Subscribers who come in the hour after the morning's mail, and hardly at any other time."""
    site = episode.niche(app=False)
    sends = episode.daily(episode.home_of(site), episode.count(6, 10))
    episode.world.newsletters.append((site, sends))
    readers = episode.audience(site, size=episode.headcount(0.3, 1), known=0.3)
    return lambda span: readers.bursts(span, sends, 900, 1.2)


@_honest((0.7, 1.8), events(0.7, hours=(4, 30)))
def viral_article(episode: MarketEpisode) -> Source:
    """Strangers pour into a small site from a social app, buy little, and ebb away."""
    site = episode.claim(0.01, 0.2, app=False)
    readers = episode.audience(
        site, one_time=True, known=0.2, shape=lambda progress: progress * np.exp(-7 * progress)
    )
    quality = episode.between(0.25, 0.6)

    def clicks(span: Span) -> Records:
        records = readers.visits(span)
        in_app = episode.world.agents.of(records["device"], SOCIAL, records["time"])
        agent = np.where(unit("shared", records["device"]) < 0.65, in_app, OPEN)
        return amend(records, agent=agent, quality=quality)

    return clicks


@_honest((0.2, 0.5), events(0.4, hours=(2, 4)))
def live_stream(episode: MarketEpisode) -> Source:
    """The viewers of a match, who all click in its commercial breaks."""
    channel = episode.claim(0.02, 0.3, country=episode.country(at_hour=19))
    breaks = np.linspace(episode.start, episode.end, episode.count(5, 12), endpoint=False)
    viewers = episode.audience(channel, size=episode.headcount(1, 2), known=0.3)
    return lambda span: amend(viewers.bursts(span, breaks, 50, 0.6), quality=0.6)


@_honest((0.6, 1.6), from_some_day(3))
def new_publisher(episode: MarketEpisode) -> Source:
    """A publisher joins with an audience that the network has hardly seen, at once or by degrees."""
    ramp = episode.between(0.02, 1)
    return episode.audience(
        episode.claim(0.01, 0.1, new=True),
        known=episode.between(0.02, 0.4),
        shape=lambda progress: np.minimum(progress / ramp, 1),
    ).visits


@_honest((0.3, 0.9), from_some_day(2))
def new_placement(episode: MarketEpisode) -> Source:
    """A network signs an app or a site whose audience is unlike the rest of its own."""
    people = episode.audience(episode.claim(1.5, 8, network=True), countries=episode.country(), known=0.1)
    placement, quality = episode.new_placement(), episode.between(0.4, 1.5)
    return lambda span: amend(people.visits(span), placement=placement, quality=quality)


@_honest((0.4, 1), from_some_day(2))
def promotion(episode: MarketEpisode) -> Source:
    """A publisher starts to advertise itself. Real strangers come, and convert less than its regulars."""
    strangers = episode.audience(episode.claim(0.5, 3), one_time=True, known=0.25)
    quality = episode.between(0.4, 0.9)
    return lambda span: amend(strangers.visits(span), quality=quality)


@_honest((0.8, 1.8), always(2))
def rewarded_game(episode: MarketEpisode) -> Source:
    """Players who watch videos for coins, many times a day, and click as each one ends."""
    game = episode.niche(app=True)
    episode.world.inventory.video_s[game], episode.world.inventory.mistaps[game] = 30, 0.01
    players = episode.audience(
        game, size=episode.headcount(6, 16), known=0.2, clicks_a_visit=2.5, gap_s=140, gap_spread=0.6
    )
    return lambda span: amend(players.visits(span), quality=0.45)


@_honest((0.2, 0.5))
def toddler_game(episode: MarketEpisode) -> Source:
    """Most taps are accidents, several in a row, and next to nothing is bought."""
    game = episode.niche(app=True)
    episode.world.inventory.mistaps[game] = episode.between(0.45, 0.7)
    children = episode.audience(game, size=episode.headcount(2, 5), clicks_a_visit=2, gap_s=40)
    return lambda span: amend(children.visits(span), quality=0.5)


@_honest((0.3, 0.8), always(2))
def local_news(episode: MarketEpisode) -> Source:
    """A town's paper: loyal neighbours on one provider's lines, who click the same few campaigns."""
    site = episode.niche(app=False)
    readers = episode.audience(site, countries=episode.home_of(site), size=episode.headcount(0.6, 2))
    lines, shops = episode.count(150, 900), episode.rng.choice(episode.world.inventory.campaigns, 5)

    def clicks(span: Span) -> Records:
        records = readers.visits(span)
        local = span.rng.random(len(records)) < 0.6
        amend(records, campaign=np.where(local, span.rng.choice(shops, len(records)), OPEN))
        in_town = unit("in town", records["visit"]) < 0.85
        records[in_town] = amend(records[in_town], episode.gateways(lines, records["device"][in_town]))
        return records

    return clicks


@_honest((0.7, 1.6), always(2))
def sister_sites(episode: MarketEpisode) -> Source:
    """One owner's sites or games, which send the same people on to one another."""
    count, app, country = episode.count(3, 8), episode.chance(0.4), episode.country()
    sisters = [episode.claim(0.05 / count, 1 / count, app=app, country=country) for _ in range(count)]
    size = episode.headcount(2, 6)
    return episode.audience(np.concatenate(sisters), size=size, roams=True, known=0.15).visits


@_honest((0.2, 0.6))
def night_audience(episode: MarketEpisode) -> Source:
    """Shift workers and the sleepless."""
    return episode.audience(episode.niche(), clock=episode.world.clocks.night, known=0.15).visits


@_honest((0.2, 0.5))
def round_the_clock(episode: MarketEpisode) -> Source:
    """A tool for pilots, nurses or traders, as busy at any hour."""
    return episode.audience(episode.niche(), clock=episode.world.clocks.flat, known=0.15).visits


@_honest((0.2, 0.5))
def trade_journal(episode: MarketEpisode) -> Source:
    """Read at desks on weekdays, from a few dozen firms."""
    firms, clock = episode.count(20, 120), episode.world.clocks.working_hours
    readers = episode.audience(episode.niche(app=False), platforms=(DESKTOP,), clock=clock)

    def clicks(span: Span) -> Records:
        records = readers.visits(span)
        return amend(records, episode.households(firms, records["device"], records["time"]))

    return clicks


@_honest((0.7, 1.8), always(2))
def poor_converter(episode: MarketEpisode) -> Source:
    """Wallpapers, lyrics, torches: real passers-by, who convert a fifth to a twelfth as often as others."""
    publisher = episode.niche()
    episode.world.inventory.quality[publisher] = episode.between(0.1, 0.22)
    return episode.audience(publisher, known=episode.between(0.15, 0.7)).visits


@_honest((0.2, 0.6))
def coupon_site(episode: MarketEpisode) -> Source:
    """Shoppers who fetch a code from the checkout, and so convert often and within minutes."""
    site = episode.niche(app=False)
    episode.world.inventory.quality[site] = episode.between(6, 14)
    shoppers, lag_s = episode.audience(site, known=0.4), episode.between(80, 240)

    def clicks(span: Span) -> Records:
        records = shoppers.visits(span)
        return amend(records, lag=10 + span.rng.lognormal(np.log(lag_s), 1, len(records)))

    return clicks


@_honest((0.2, 0.6))
def preinstalled_app(episode: MarketEpisode) -> Source:
    """An app that comes with one maker's phones, and so sees only a few user agents."""
    app, models = episode.niche(app=True), episode.count(3, 8)
    owners = episode.audience(app, countries=episode.home_of(app), platforms=(ANDROID,), known=0.1)

    def clicks(span: Span) -> Records:
        records = owners.visits(span)
        model = key(episode.key, below(models, "model", records["device"]))
        return amend(records, software=alike(model, records["device"]), quality=0.7)

    return clicks


@_honest((0.2, 0.5))
def server_side_clicks(episode: MarketEpisode) -> Source:
    """A publisher forwards its readers' clicks from its own servers, so they bear its addresses."""
    readers, servers = episode.audience(episode.niche(), known=0.5), episode.count(2, 12)

    def clicks(span: Span) -> Records:
        records = readers.visits(span)
        return amend(records, episode.gateways(servers, span.fresh(len(records))))

    return clicks


@_honest((0.15, 0.4), from_some_day())
def faulty_release(episode: MarketEpisode) -> Source:
    """An app's new release sends the same id from every phone, and loads its ads long before they show."""
    users = episode.audience(
        episode.claim(0.3, 2, app=True), known=0.7, shape=lambda progress: 1 - np.exp(-6 * progress)
    )

    def clicks(span: Span) -> Records:
        records = users.visits(span)
        return amend(records, id_style=SHARED_ID, delay=span.rng.lognormal(np.log(400), 1, len(records)))

    return clicks


_honest((0.3, 0.8))(basic.loyal_audience.stage)
