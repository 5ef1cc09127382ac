"""How an overturned finding is known again in another period, where it has another id.

|----- reach -------|==== its clicks ====|------- reach -----|
its subject is paid    its subject is paid   its subject is paid
on the same grounds    on any grounds        on the same grounds
"""

from collections.abc import Collection

import msgspec

MOST = 0.5

# A block list made from the finding brings this about, so it is no news.
_CONSEQUENCES = {"list"}


class Scope(msgspec.Struct, frozen=True):
    """Times are event times, and both ends are taken in."""

    subject_key: str
    grounds: tuple[str, ...]
    clicks_us: tuple[int, int]
    reach_us: tuple[int, int]

    def has_grounds(self, grounds: Collection[str]) -> bool:
        """More data brings more evidence, and less brings less, so the shorter list decides.

        >>> scope = Scope("", ("conversions", "network"), (0, 0), (0, 0))
        >>> scope.has_grounds(["conversions", "network", "night"]), scope.has_grounds(["conversions", "ring"])
        (True, False)
        """
        old, new = set(self.grounds) - _CONSEQUENCES, set(grounds) - _CONSEQUENCES
        return not new or len(old & new) > MOST * min(len(old), len(new))
