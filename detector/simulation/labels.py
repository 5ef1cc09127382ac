"""Every label that simulated clicks bear, and what it means."""

from collections.abc import Iterable

from detector.errors import UsageError
from detector.simulation import attacks, honest
from detector.simulation.kinds import Role

KINDS = honest.KINDS | attacks.KINDS
ROLES = {name: kind.role for name, kind in KINDS.items()}


def _named(role: Role) -> tuple[str, ...]:
    return tuple(name for name in KINDS if ROLES[name] is role)


HONEST = _named(Role.HONEST)
NEUTRAL = _named(Role.NEUTRAL)
ATTACKS = _named(Role.ATTACK)
CLOSE_CALLS = _named(Role.CLOSE_CALL)
FRAUD = ATTACKS + CLOSE_CALLS
ORDINARY, LOOKALIKES = HONEST[0], HONEST[1:] + NEUTRAL

ATTACK_GROUPS = {
    "standard": ATTACKS,
    "close_calls": CLOSE_CALLS,
    # Those that show within a minute, for short runs.
    "blatant": ("steady_bot", "flood", "crawler", "click_injection", "replayed_id"),
    "all": FRAUD,
    "none": (),
}
LOOKALIKE_GROUPS = {
    "standard": tuple(name for name in LOOKALIKES if name not in ("loyal_audience", "very_active")),
    "all": LOOKALIKES,
    "none": (),
}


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
