"""Where a run's clicks came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Origin:
    """Where the clicks came from and how they were read. A publisher's page shows none of it."""

    name: str
    mapping: Mapping[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """What bears on the answer itself, and is shown beside it."""
    statement: str | None = None
    """Its id in the archive, which alone is also on a publisher's page."""
