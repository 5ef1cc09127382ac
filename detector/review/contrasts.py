"""How a cohort differs from the rest of its publisher's traffic, where each has a mix of its own."""

import numpy as np

from detector.review.conviction import Fact, strength_of
from detector.review.features import Features
from detector.review.peers import Peers
from detector.review.quality import converts
from detector.review.records import DAY
from detector.review.statistics import TINY, best_range, count_surprise, excess_share, share_surprise
from detector.review.tally import Tally
from detector.review.traits import CROWD, ENOUGH_DEVICES, HOUSEHOLD, Rarity

_MOSTLY = 0.5
WIDEST_SHARE = 0.7
"""What more of a publisher's other clicks have than this marks nothing."""
_QUANTILES = (0.025, 0.2, 0.5, 0.8, 0.975)
"""Of a cohort's times. The outer two bound it, and the next two its bulk."""
_LEAST_SLOTS, _DECAYING = 3, 1.7
"""The second half of a steady rise takes as long as the first, that of a viral one 3 times as long."""
_QUIET_SHARE = 0.15
_FROM_NOTHING = 0.1
_PAGES_DIFFER = 0.1
_CHOICES = 10
"""One person's taste in ads says no more than so many clicks by different people."""


def contrasts(cohort: Tally, rest: Tally, features: Features) -> list[Fact]:
    found = _rise(cohort, rest, features)
    if rest.devices >= ENOUGH_DEVICES:
        peers = features.peers
        found += [*_delays(cohort, rest, peers), _platform(cohort, rest, peers), _prices(cohort, rest)]
    return found


def _rise(cohort: Tally, rest: Tally, features: Features) -> list[Fact]:
    """The publisher's traffic while the cohort was there, against its own at other times."""
    so_far, slots = np.cumsum(cohort.slots), features.peers.slots
    # In slots, and in parts of one.
    times = np.interp(np.multiply(_QUANTILES, so_far[-1]), np.r_[0, so_far], np.arange(len(slots) + 1))
    first, early, _, late, last = np.minimum(times.astype(np.int64), len(slots) - 1)
    during = np.zeros(len(slots), np.bool_)
    during[first : last + 1] = True
    clicks, usual = cohort.slots + rest.slots, (cohort.strata + rest.strata) @ features.peers.rhythms
    if usual[~during].sum() < _QUIET_SHARE * usual.sum():
        return []
    observed = clicks[during].sum()
    expected = usual[during].sum() * clicks[~during].sum() / usual[~during].sum()
    # A link that goes viral peaks and is over in a day, and a new publisher has nothing to rise from.
    if (slots[late] - slots[early]) * features.slot_width < DAY:
        rising, falling = np.diff(times[::2])
        level = rising + falling >= _LEAST_SLOTS and falling <= _DECAYING * rising
        code, rarity = "steady_rise" if level else "surge", Rarity.UNUSUAL
    elif rest.clicks < _FROM_NOTHING * cohort.clicks:
        code, rarity = "new_traffic", Rarity.OCCASIONAL
    else:
        code, rarity = "lasting_rise", Rarity.SELDOM
    strength = strength_of(rarity, 1 - expected / observed, (0.1, 0.35), count_surprise(observed, expected))
    # Any busy device raises a small publisher's traffic.
    strength *= min(1, cohort.devices / ENOUGH_DEVICES)
    return [Fact(code, CROWD, strength, observed, expected, observed, (int(first), int(last) + 1))]


def _delays(cohort: Tally, rest: Tally, peers: Peers) -> list[Fact]:
    """How long people wait depends on the page and the ad, so one publisher's visitors wait alike."""
    timed = cohort.delays.sum()
    if min(timed / max(cohort.clicks, 1), rest.delays.sum() / rest.clicks) < _MOSTLY:
        return []
    usual = (rest.delays + 1 / len(rest.delays)) / (rest.delays.sum() + 1)
    trials = 1 / (1 / timed + 1 / rest.delays.sum())
    first, stop = best_range(cohort.delays, usual, trials, WIDEST_SHARE)
    count, expected = cohort.delays[first:stop].sum(), usual[first:stop].sum()
    surprise = share_surprise(count / timed, expected, trials) - np.log(len(usual))
    # Of two unlike parts, the odd one is that which is unlike other publishers' visitors too.
    standard = max(expected, peers.delays[first:stop].sum() - _PAGES_DIFFER)
    strength = strength_of(Rarity.RARE, excess_share(count / timed, standard), (0.2, 0.75), surprise)
    strength *= min(1, cohort.devices / HOUSEHOLD)
    return [Fact("unlike_delays", "delay", strength, count, expected * timed, timed, (first, stop))]


def _platform(cohort: Tally, rest: Tally, peers: Peers) -> Fact:
    shares, usual = (
        np.bincount(peers.platforms, each.strata) / max(each.clicks, TINY) for each in (cohort, rest)
    )
    top, clicks = int(np.argmax(shares)), cohort.clicks
    surprise = share_surprise(shares[top], usual[top], 1 / (1 / max(cohort.devices, TINY) + 1 / rest.devices))
    marked = excess_share(shares[top], usual[top]) * (usual[top] < WIDEST_SHARE)
    strength = strength_of(Rarity.COMMON, marked, (0.5, 0.9), surprise)
    return Fact("one_platform", "platform", strength, shares[top] * clicks, usual[top] * clicks, clicks)


def _prices(cohort: Tally, rest: Tally) -> Fact:
    shares, usual = (np.cumsum(each.prices[::-1]) / max(each.clicks, TINY) for each in (cohort, rest))
    trials = 1 / (1 / (min(cohort.clicks, _CHOICES * cohort.devices) + TINY) + 1 / rest.clicks)
    surprises = share_surprise(shares, usual, trials) * (usual <= WIDEST_SHARE)
    top, clicks = int(np.argmax(surprises)), cohort.clicks
    marked = excess_share(shares[top], usual[top])
    strength = strength_of(Rarity.OCCASIONAL, marked, (0.1, 0.35), surprises[top])
    strength *= min(1, cohort.devices / HOUSEHOLD)
    return Fact("dear_campaigns", "price", strength, shares[top] * clicks, usual[top] * clicks, clicks)


def one_period(cohort: Tally, rest: Tally) -> Fact:
    """For a cohort that is too small to raise its publisher's traffic."""
    usual = (rest.slots + TINY) / (rest.slots + TINY).sum()
    first, stop = best_range(cohort.slots, usual, cohort.devices, WIDEST_SHARE)
    share, expected = cohort.slots[first:stop].sum() / max(cohort.clicks, 1), usual[first:stop].sum()
    surprise = share_surprise(share, expected, min(cohort.devices, rest.devices)) - np.log(len(usual))
    strength = strength_of(Rarity.UNUSUAL, excess_share(share, expected), (0.6, 0.9), surprise)
    clicks = cohort.clicks
    return Fact("one_period", CROWD, strength, share * clicks, expected * clicks, clicks, (first, stop))


def one_placement(cohort: Tally, rest: Tally) -> Fact:
    """A placement is drawn by the publisher and not by us, so that it alone fails to convert is a fact."""
    strength = Rarity.UNUSUAL.value * bool(
        converts(rest.won, rest.due) and not converts(cohort.won, cohort.due)
    )
    return Fact("one_placement", "placement", strength, rest.won, rest.due, cohort.clicks)
