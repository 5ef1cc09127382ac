"""Every label that simulated clicks bear, and what it means."""

from collections.abc import Iterable

from detector.errors import UsageError
from detector.simulation import attacks, honest
from detector.simulation.kinds import Role
from detector.simulation.market import passing
from detector.simulation.market import stream as market

KINDS = honest.KINDS | attacks.KINDS
"""Those of the basic scenario."""
ROLES = {name: kind.role for name, kind in KINDS.items()}
ROLES |= {name: kind.role for name, kind in market.KINDS.items()}


def _named(among: Iterable[str], *roles: Role) -> tuple[str, ...]:
    return tuple(name for role in roles for name in among if ROLES[name] is role)


# Of either scenario.
HONEST = _named(ROLES, Role.HONEST)
NEUTRAL = _named(ROLES, Role.NEUTRAL)
FRAUD = _named(ROLES, Role.ATTACK, Role.CLOSE_CALL)

ORDINARY = HONEST[0]
LOOKALIKES = _named(KINDS, Role.HONEST, Role.NEUTRAL)[1:]
ATTACKS = _named(KINDS, Role.ATTACK)
CLOSE_CALLS = _named(KINDS, Role.CLOSE_CALL)
MARKET_LOOKALIKES = _named(market.KINDS, Role.HONEST, Role.NEUTRAL)[1:]
MARKET_ATTACKS = _named(market.KINDS, Role.ATTACK)

ATTACK_GROUPS = {
    "standard": ATTACKS,
    "close_calls": CLOSE_CALLS,
    # Those that show within a minute, for short runs.
    "blatant": ("steady_bot", "flood", "crawler", "click_injection", "replayed_id"),
    "all": ATTACKS + CLOSE_CALLS,
    "none": (),
}
LOOKALIKE_GROUPS = {
    "standard": tuple(name for name in LOOKALIKES if name not in ("loyal_audience", "very_active")),
    "all": LOOKALIKES,
    "none": (),
}
MARKET_ATTACK_GROUPS = {
    "standard": MARKET_ATTACKS,
    "passing": tuple(passing.KINDS),
    "all": MARKET_ATTACKS,
    "none": (),
}
MARKET_LOOKALIKE_GROUPS = {"standard": MARKET_LOOKALIKES, "all": MARKET_LOOKALIKES, "none": ()}


def chosen(names: str | Iterable[str], groups: dict[str, tuple[str, ...]], what: str) -> tuple[str, ...]:
    """The kinds that names and group names stand for; each text may hold several, between commas."""
    wanted: set[str] = set()
    for written in ",".join([names] if isinstance(names, str) else names).split(","):
        name = written.strip().lower().replace("-", "_")
        if name and name not in groups and name not in groups["all"]:
            raise UsageError(
                f"no {what} is called `{written}`. Choose from: {', '.join([*groups, *groups['all']])}"
            )
        wanted.update(groups.get(name, [name]))
    return tuple(name for name in groups["all"] if name in wanted)
