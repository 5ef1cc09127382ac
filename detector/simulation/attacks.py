"""Fraud. An attack chooses only what its method forces; in all else it passes for honest traffic."""

from collections.abc import Callable
from functools import partial

import numpy as np

from detector.simulation.addresses import IPV6_SHARE, Addresses, in_network
from detector.simulation.chance import Floats, Indexes, Keys, Part, below, unit
from detector.simulation.kinds import Echo, Episode, Kind, Role, Source, kind
from detector.simulation.people import PHONES, Span, country_of, devices, with_new_id
from detector.simulation.software import CRAWLERS
from detector.simulation.world import Records, draft

KINDS: dict[str, Kind] = {}
_attack = partial(kind, KINDS, Role.ATTACK, minutes=(30, 120), episodes=2)
_close_call = partial(kind, KINDS, Role.CLOSE_CALL, minutes=(90, 240))
_SMALL = (0.002, 0.008)

Delays = Callable[[Span, int], Floats]


def _scripted_delays(episode: Episode) -> Delays:
    """A script's wait between impression and click: a set time, give or take a little."""
    wait_s, slack = episode.between(0.9, 8), episode.between(0.05, 0.4)
    return lambda span, count: wait_s * span.rng.uniform(1 - slack, 1 + slack, count)


def _hideout(episode: Episode) -> Callable[[Indexes, Keys, Floats], Addresses]:
    """Where bots run: on rented servers, side by side, or in hijacked homes."""
    rented, ipv6 = episode.rng.random(2) < (0.5, IPV6_SHARE)
    if rented:
        return lambda bot, device, _: in_network(episode.key, bot, device, ipv6)
    return lambda _, device, time: episode.world.internet.at_home(device, time)


def _bots(episode: Episode, gap_s: float, jitter: float, publishers: Indexes, *, scripted: bool) -> Source:
    """Lasting devices that each click about every `gap_s`, for the given publishers."""
    bots, hideout, delays = episode.actors(gap_s), _hideout(episode), _scripted_delays(episode)

    def clicks(span: Span) -> Records:
        time, bot = span.ticks(episode.key, bots, bots / episode.rate, jitter)
        device = episode.devices(bot, episode.home_of(publishers))
        return draft(
            time,
            device,
            hideout(bot, device, time),
            publisher=span.rng.choice(publishers, len(time)),
            delay=delays(span, len(time)) if scripted else np.nan,
        )

    return clicks


def _from_homes(
    episode: Episode, publishers: Indexes, who: Callable[[Span, int], Part], delays: Delays | None
) -> Source:
    """Clicks at random times for the given publishers, each from its device's home line."""

    def clicks(span: Span) -> Records:
        time = span.arrivals(episode.rate)
        device = episode.devices(who(span, len(time)), episode.home_of(publishers))
        return draft(
            time,
            device,
            episode.world.internet.at_home(device, time),
            publisher=span.rng.choice(publishers, len(time)),
            delay=delays(span, len(time)) if delays else np.nan,
        )

    return clicks


def _botnet(episode: Episode, *, scripted: bool) -> Source:
    """Hijacked home devices that each click a few times an hour, for a few publishers."""
    publishers, bots = episode.publishers(2, 4), episode.actors(episode.between(450, 1200))
    delays = _scripted_delays(episode) if scripted else None
    return _from_homes(episode, publishers, lambda span, count: span.rng.integers(bots, size=count), delays)


def _farm(episode: Episode, publishers: Indexes, country: int) -> Source:
    """Racks of phones, worked by hand, that take a new device id every few clicks."""
    gap_s, clicks_an_id = episode.between(20, 90), episode.between(1, 4)
    phones = episode.actors(gap_s)
    phones_a_line, period_s = round(episode.between(4, 30)), phones / episode.rate
    ipv6 = episode.rng.random() < IPV6_SHARE

    def clicks(span: Span) -> Records:
        time, phone = span.ticks(episode.key, phones, period_s, jitter=0.8)
        handset = episode.devices(phone, country, PHONES)
        resets = (time / (period_s * clicks_an_id) + unit(handset)).astype(np.int64)
        return draft(
            time,
            with_new_id(handset, resets),
            in_network(episode.key, phone // phones_a_line, handset, ipv6),
            publisher=span.rng.choice(publishers, len(time)),
            software=handset,
        )

    return clicks


@_attack(_SMALL, least_rate=0.08)
def steady_bot(episode: Episode) -> Source:
    jitter = episode.between(0.003, 0.08)
    return _bots(episode, episode.between(4, 45), jitter, episode.publishers(1, 2), scripted=True)


@_attack(_SMALL, least_rate=0.04)
def human_paced_bot(episode: Episode) -> Source:
    return _bots(episode, episode.between(20, 80), 1.5, episode.publishers(1, 3), scripted=False)


@_attack(_SMALL, least_rate=0.1)
def reset_farm(episode: Episode) -> Source:
    publishers = episode.publishers(1, 3)
    return _farm(episode, publishers, episode.home_of(publishers))


@_attack((0.004, 0.015), least_rate=0.12, minutes=(90, 240))
def slow_botnet(episode: Episode) -> Source:
    return _botnet(episode, scripted=True)


@_attack(_SMALL, least_rate=0.06)
def campaign_drain(episode: Episode) -> Source:
    """A rival's devices click one campaign wherever it shows, to use up its budget."""
    inventory = episode.world.inventory
    campaign, country = (
        episode.rng.integers(2, inventory.campaigns // 2),
        episode.home_of(episode.publishers(1, 1)),
    )
    rivals, hideout = episode.actors(episode.between(40, 200)), _hideout(episode)

    def clicks(span: Span) -> Records:
        time, rival = span.ticks(episode.key, rivals, rivals / episode.rate, jitter=1.2)
        device = episode.devices(rival, country)
        return draft(time, device, hideout(rival, device, time), campaign=campaign)

    return clicks


@_attack((0.004, 0.015), least_rate=0.15)
def click_spam(episode: Episode) -> Source:
    """An app fires bursts of clicks from its users' phones, on ads never seen, to claim later installs."""
    publisher, burst_clicks = episode.publishers(1, 1), episode.between(6, 25)
    burst_s, stale_s = burst_clicks * episode.between(0.5, 6), episode.between(20, 600)
    bursts_a_second, phones = episode.rate / burst_clicks, episode.actors(episode.between(100, 400))

    def clicks(span: Span) -> Records:
        bursts = np.arange(
            int((span.start - burst_s) * bursts_a_second) - 1, int(span.end * bursts_a_second) + 1
        )
        burst = np.repeat(bursts, span.rng.poisson(burst_clicks, len(bursts)))
        time = (burst + unit(episode.key, burst)) / bursts_a_second + span.rng.uniform(0, burst_s, len(burst))
        inside = (time >= span.start) & (time < span.end)
        time, phone = time[inside], below(phones, episode.key, "phone", burst[inside])
        device = episode.devices(phone, episode.home_of(publisher), PHONES)
        return draft(
            time,
            device,
            publisher=publisher,
            campaign=span.rng.integers(episode.world.inventory.campaigns, size=len(time)),
            delay=span.rng.uniform(0.5, stale_s, len(time)),
        )

    return clicks


@_attack(_SMALL, least_rate=0.06)
def proxy_rotation(episode: Episode) -> Source:
    """Bots that keep their device ids, and borrow another home's address for every click."""
    publishers = episode.publishers(1, 3)
    bots = _bots(episode, episode.between(25, 150), 1.0, publishers, scripted=episode.rng.random() < 0.5)

    def clicks(span: Span) -> Records:
        records = bots(span)
        proxy = devices(span.fresh(len(records)), country_of(records["device"]))
        records["high"], records["low"] = episode.world.internet.at_home(proxy, records["time"])
        return records

    return clicks


@_attack((0.5, 0.5), minutes=(60, 60), episodes=1)
def flood(episode: Episode) -> Source:
    """A third of all traffic, for an hour."""
    return _bots(episode, episode.between(3, 30), 1.0, episode.publishers(2, 6), scripted=True)


@_attack((0.02, 0.06), least_rate=0.1, minutes=(240, 300), episodes=1)
def slow_ramp(episode: Episode) -> Source:
    """Bots that start unseen and speed up by degrees, so that a detector learns them as normal."""
    publishers, hideout = episode.publishers(1, 3), _hideout(episode)
    bots = episode.actors(episode.between(40, 100))

    def clicks(span: Span) -> Records:
        time = span.arrivals(episode.rate * 3)
        time = time[span.keep(episode.progress(time) ** 2)]
        bot = span.rng.integers(bots, size=len(time))
        device = episode.devices(bot, episode.home_of(publishers))
        return draft(time, device, hideout(bot, device, time), publisher=episode.share_out(publishers, bot))

    return clicks


@_attack((0.001, 0.004), least_rate=0.02)
def crawler(episode: Episode) -> Source:
    """A crawler that says what it is, and follows every link."""
    name, machines = episode.rng.integers(len(CRAWLERS)), episode.actors(300)

    def clicks(span: Span) -> Records:
        time = span.arrivals(episode.rate)
        device = devices(span.fresh(len(time)), 0)
        machine = span.rng.integers(machines, size=len(time))
        return draft(time, device, in_network(episode.key, machine, device), agent=name)

    return clicks


@_attack((0.001, 0.004), least_rate=0.03)
def click_injection(episode: Episode) -> Source:
    """Malware on real phones clicks the instant that an ad loads, or dates the click before it."""
    candidates = episode.publishers(8, 8)
    publisher = candidates[[episode.world.inventory.times_impressions[candidates].argmax()]]

    def clicks(span: Span) -> Records:
        time = span.arrivals(episode.rate)
        device = episode.devices(span.fresh(len(time)), episode.home_of(publisher), PHONES)
        instant, backdated = span.rng.uniform((0.005, -20), (0.25, -1), (len(time), 2)).T
        delay = np.where(span.rng.random(len(time)) < 0.8, instant, backdated)
        return draft(time, device, publisher=publisher, delay=delay)

    return clicks


@_attack((0.001, 0.004), least_rate=0.03, echoes=True)
def replayed_id(episode: Episode) -> Echo:
    """Captured click links are called again, minutes later, from other homes."""

    def clicks(span: Span, originals: Records) -> Records:
        captured = span.sample(originals, episode.rate / 4)
        copies = np.repeat(captured, span.rng.integers(1, 8, len(captured)))
        gap_s = 3 + span.rng.exponential(min(90, (episode.end - episode.start) / 10), len(copies))
        copies["time"] += gap_s
        copies["delay"] += gap_s
        copies["device"] = copies["software"] = devices(span.fresh(len(copies)), country_of(copies["device"]))
        copies["high"], copies["low"] = episode.world.internet.at_home(copies["device"], copies["time"])
        return copies

    return clicks


@_close_call((0.004, 0.015), least_rate=0.12)
def human_botnet(episode: Episode) -> Source:
    return _botnet(episode, scripted=False)


@_close_call(_SMALL, least_rate=0.1)
def spread_farm(episode: Episode) -> Source:
    """A farm that favours no publisher: each gets clicks roughly in proportion to its size."""
    rank = np.geomspace(2, episode.world.inventory.publishers + 1, 2000).astype(np.int64) - 2
    return _farm(episode, rank, episode.home_of(episode.publishers(1, 1)))


@_close_call((0.004, 0.015), least_rate=0.12)
def fresh_identities(episode: Episode) -> Source:
    """A new device id and another home's address on every click, for a few publishers."""
    publishers, delays = episode.publishers(1, 3), _scripted_delays(episode)
    return _from_homes(episode, publishers, Span.fresh, delays if episode.rng.random() < 0.5 else None)


@_close_call((0.004, 0.012), least_rate=0.04, minutes=(240, 300))
def loyal_bot(episode: Episode) -> Source:
    """Like a loyal audience, but it never sleeps, never misses a turn and clicks nowhere else."""
    gap_s, jitter = episode.between(1800, 3600), episode.between(0.02, 0.15)
    return _bots(episode, gap_s, jitter, episode.publishers(1, 1), scripted=False)


@_close_call(_SMALL, least_rate=0.03)
def active_bot(episode: Episode) -> Source:
    """As fast as a very active user in a bout, but it takes no break."""
    return _bots(episode, episode.between(120, 240), 2.0, episode.publishers(3, 6), scripted=False)
