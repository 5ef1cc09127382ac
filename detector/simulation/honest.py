"""Honest traffic: the ordinary audience, the crowds that look like fraud, and harmless repeats."""

from functools import partial

import numpy as np

from detector.simulation.addresses import IPV6_SHARE, in_network
from detector.simulation.chance import Weights, below, era, key, unit
from detector.simulation.kinds import Echo, Episode, Kind, Role, Source, kind
from detector.simulation.people import (
    COUNTRY_MIX,
    DESKTOPS,
    PHONES,
    Span,
    activity,
    country_of,
    devices,
    habitual,
    local_hour,
    visitors,
)
from detector.simulation.world import OPEN, Records, draft, hidden_id, joined

KINDS: dict[str, Kind] = {}
_honest = partial(kind, KINDS, Role.HONEST)
_neutral = partial(kind, KINDS, Role.NEUTRAL, echoes=True)


@_honest((1, 1))
def honest(episode: Episode) -> Source:
    """The ordinary audience."""

    def clicks(span: Span) -> Records:
        time, device, visit = visitors(span, episode.key, episode.rate)
        return draft(time, device, visit=visit)

    return clicks


@_honest((0.015, 0.04), episodes=3)
def carrier_nat(episode: Episode) -> Source:
    """A mobile carrier puts all its phones behind a few neighbouring addresses."""
    country = int(COUNTRY_MIX.pick(episode.rng.random(1))[0])
    gateways = episode.actors(episode.between(1, 20))

    def clicks(span: Span) -> Records:
        time, device, visit = visitors(span, episode.key, episode.rate, country, PHONES)
        gateway = below(gateways, "gateway", device, era(time, 5400, device))
        return draft(time, device, in_network(episode.key, gateway, device), visit=visit)

    return clicks


@_honest((0.008, 0.02), least_rate=0.02)
def office(episode: Episode) -> Source:
    """Staff behind one address, in working hours, with one managed browser and a trade paper in common."""
    offices = episode.actors(50) + 1
    papers = episode.world.inventory.small_publishers(episode.rng, 30, new_chance=0)

    def clicks(span: Span) -> Records:
        time = span.arrivals(episode.rate * 2.2)
        firm = key(episode.key, (offices * span.rng.random(len(time)) ** 1.6).astype(np.int64))
        country = COUNTRY_MIX.pick(unit("country", firm))
        at_work = span.keep(np.where(abs(local_hour(time, country) - 13) < 5, 1.0, 0.06))
        time, firm, country = time[at_work], firm[at_work], country[at_work]
        desk = ((300 + 2000 * unit("staff", firm)) * span.rng.random(len(time)) ** 1.4).astype(np.int64)
        device = devices(key(firm, desk), country, DESKTOPS)
        reads_paper = span.rng.random(len(time)) < 0.3 * unit("readers", firm)
        return draft(
            time,
            device,
            in_network(firm, np.zeros_like(desk), device, unit("ipv6", firm) < IPV6_SHARE),
            publisher=np.where(reads_paper, episode.share_out(papers, firm), OPEN),
            software=np.where(unit("managed", device) < 0.8, firm, device),
        )

    return clicks


@_honest((0.015, 0.04))
def privacy_relay(episode: Episode) -> Source:
    """iPhones leave through a relay's shared exits, a new one every few minutes, and many hide their id."""
    exits = episode.actors(episode.between(20, 100)) + 3
    iphones = Weights([0, 1])

    def clicks(span: Span) -> Records:
        time, device, visit = visitors(span, episode.key, episode.rate, platforms=iphones)
        exit_ = below(exits, "exit", device, era(time, 240, device))
        relay = key(episode.key, country_of(device))
        address = in_network(relay, exit_, key(relay, exit_), ipv6=exit_ % 2 == 1)
        id_style = np.where(unit("private", device) < 0.25, hidden_id(device), OPEN)
        return draft(time, device, address, visit=visit, id_style=id_style)

    return clicks


@_honest((0.03, 0.08))
def no_device_id(episode: Episode) -> Source:
    """Devices that send no id or a placeholder. Two publishers never pass one on."""
    careless = episode.publishers(2, 2)

    def clicks(span: Span) -> Records:
        time, device, visit = visitors(span, episode.key, episode.rate)
        publisher = np.where(unit("careless", device) < 0.15, episode.share_out(careless, device), OPEN)
        id_style = hidden_id(np.where(publisher == OPEN, device, key(episode.key, publisher)))
        return draft(time, device, visit=visit, publisher=publisher, id_style=id_style)

    return clicks


@_honest((0.08, 0.3), minutes=(15, 60))
def flash_crowd(episode: Episode) -> Source:
    """A story goes viral: strangers pour into one publisher, then ebb away."""
    publisher = episode.publishers(1, 1)

    def clicks(span: Span) -> Records:
        time, device, _ = visitors(span, episode.key, episode.rate * 2.5, episode.home_of(publisher))
        age = episode.progress(time) / 0.15
        came = span.keep(age * np.exp(1 - age))
        return draft(time[came], device[came], publisher=publisher)

    return clicks


@_honest((0.04, 0.15), minutes=(60, 240))
def campaign_launch(episode: Episode) -> Source:
    """A new campaign starts at full budget in one country, with a takeover of a few publishers."""
    campaign = episode.world.inventory.new_campaign(episode.rng)
    takeover = episode.rng.choice(20, 3, replace=False)

    def clicks(span: Span) -> Records:
        time, device, visit = visitors(span, episode.key, episode.rate, episode.home_of(takeover))
        publisher = np.where(unit("takeover", visit) < 0.35, episode.share_out(takeover, visit), OPEN)
        return draft(time, device, visit=visit, publisher=publisher, campaign=campaign)

    return clicks


@_honest((0.01, 0.05), minutes=(180, 360))
def new_publisher(episode: Episode) -> Source:
    """A publisher joins with an audience that the network has never seen."""
    publisher = episode.world.inventory.small_publishers(episode.rng, 1, new_chance=1)

    def clicks(span: Span) -> Records:
        time, device, _ = visitors(span, episode.key, episode.rate, episode.home_of(publisher))
        return draft(time, device, publisher=publisher)

    return clicks


@_honest((0.002, 0.006), least_rate=0.015, episodes=2)
def niche_audience(episode: Episode) -> Source:
    """A town's paper or a hobby's forum: neighbours who click a handful of campaigns, and little else."""
    publisher = episode.publishers(1, 1)
    campaigns = episode.rng.choice(episode.world.inventory.campaigns, 4, replace=False)
    lines = episode.actors(episode.between(20_000, 80_000))

    def clicks(span: Span) -> Records:
        time, device, visit = visitors(span, episode.key, episode.rate, episode.home_of(publisher))
        line = below(lines, "line", device)
        local = unit("local", visit) < 0.85
        suited = local & (span.rng.random(len(time)) < 0.7)
        return draft(
            time,
            device,
            in_network(episode.key, line, device, unit(episode.key, line) < IPV6_SHARE),
            visit=visit,
            publisher=np.where(local, publisher, OPEN),
            campaign=np.where(suited, span.rng.choice(campaigns, len(time)), OPEN),
        )

    return clicks


@_honest((0.006, 0.015), least_rate=0.02)
def loyal_audience(episode: Episode) -> Source:
    """Players who come back to one game about every hour while awake, and now and then click elsewhere."""
    publisher = episode.publishers(1, 1)
    country, players = episode.home_of(publisher), episode.actors(3600)

    def clicks(span: Span) -> Records:
        time, player = span.ticks(episode.key, players, 3600, jitter=0.15)
        device = habitual(episode.devices(player, country, PHONES))
        came = span.keep(np.minimum(activity(time, country_of(device)), 0.92))
        other_time = span.arrivals(episode.rate * 0.3)
        other = habitual(episode.devices(span.rng.integers(players, size=len(other_time)), country, PHONES))
        awake = span.keep(activity(other_time, country_of(other)) / 2)
        return joined(
            [draft(time[came], device[came], publisher=publisher), draft(other_time[awake], other[awake])]
        )

    return clicks


@_honest((0.006, 0.015), least_rate=0.015)
def very_active(episode: Episode) -> Source:
    """Bargain hunters: bouts of about ten clicks in half an hour, many times a day, on their favourites."""
    users = episode.actors(500)

    def clicks(span: Span) -> Records:
        time = span.arrivals(episode.rate * 1.8)
        began = time - span.rng.uniform(0, 1800, len(time))
        bout = key(episode.key, (began * episode.rate * 1.8 / 10).astype(np.int64))
        identity = key(episode.key, below(users, "user", bout))
        country = COUNTRY_MIX.pick(unit("country", identity))
        awake = unit("awake", bout) < activity(began, country) / 1.8
        device = habitual(devices(identity, country))
        return draft(time, device, visit=key(bout, era(time, 300, bout)))[awake]

    return clicks


@_neutral((0.008, 0.015))
def double_click(episode: Episode) -> Echo:
    """A second tap on the same ad, which gets a click id of its own."""

    def clicks(span: Span, originals: Records) -> Records:
        copies = span.sample(originals, episode.rate)
        gap_s = 0.08 + 1.5 * span.rng.beta(1.3, 4, len(copies))
        copies["time"] += gap_s
        copies["delay"] += gap_s
        copies["click"] = span.fresh(len(copies))
        return copies

    return clicks


@_neutral((0.001, 0.004))
def redelivery(episode: Episode) -> Echo:
    """A click sent again under its id: by the pipeline, unchanged, or by the device, seconds later."""

    def clicks(span: Span, originals: Records) -> Records:
        copies = span.sample(originals, episode.rate)
        gap_s = span.rng.uniform(1, 30, len(copies)) * (span.rng.random(len(copies)) < 0.5)
        copies["time"] += gap_s
        copies["delay"] += gap_s
        return copies

    return clicks
