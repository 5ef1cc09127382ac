"""Settings that decide verdicts."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from detector.settings.section import Names, Paths, Section

MOST_CLICK_IDS = 250_000_000
REACTION_SECONDS = 0.3
_CLICK_IDS_PER_MB = 40_000


class ForestSettings(Section):
    """The isolation forest, and where it draws the line."""

    enabled: bool = True
    """With false, only the rules flag clicks, and `detector scan` does not review."""
    trees: int = Field(default=100, ge=1, le=1000)
    """Trees in the forest."""
    subsample_size: int = Field(default=256, ge=8, le=2048)
    """Rows that each tree is grown on."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Mixed with the position in the stream to seed each retrain."""
    sensitivity: float = Field(default=1.0, ge=0.35, le=4.0)
    """Above 1 flags more and below 1 less: at 2, half the evidence is enough."""
    threshold: Literal["margin", "two-means", "fixed"] = "margin"
    """`margin` needs no tuning. `two-means` splits the training scores; `fixed` cuts at `fixed_score`."""
    fixed_score: float = Field(default=0.5, gt=0, lt=1)
    """The forest's raw score above which a click is suspicious, with threshold = "fixed"."""


class TrainingSettings(Section):
    """The sliding window, and when the forest is retrained from it."""

    warm_up_clicks: int = Field(default=2000, ge=100)
    """Clicks read before the first model is trained. Rules work from the first click."""
    window_seconds: int = Field(default=6 * 3600, ge=60)
    """Event time that the window of feature vectors covers."""
    window_rows: int = Field(default=16384, ge=256, le=2**20)
    """Feature vectors kept in the window; a busier stream is sampled."""
    retrain_seconds: int = Field(default=900, ge=1)
    """Event time between retrains. A quiet stream also waits for `warm_up_clicks` new clicks."""
    frozen: bool = False
    """Keep the model in force, or the first one trained, and learn nothing more."""
    known_good: Path | None = None
    """A file of clicks known to be honest, to train the first model on in place of a warm-up."""


class StateSettings(Section):
    """The counts kept per device, address, publisher and campaign."""

    memory_mb: float = Field(default=128, ge=0.01, le=65536)
    """Size of the state tables. When they are full, the quietest entries are evicted."""
    click_ids: int | None = Field(default=None, ge=1, le=MOST_CLICK_IDS)
    """Click ids remembered, at 18 bytes each on top of `memory_mb`. Unset, 40,000 for each MB of that."""
    placeholder_ids: Names = Field(default=(), max_length=1000)
    """Device ids, addresses or click ids that mean "unknown", beyond the well-known ones."""

    @property
    def id_capacity(self) -> int:
        return self.click_ids or min(MOST_CLICK_IDS, round(self.memory_mb * _CLICK_IDS_PER_MB))


class RuleSettings(Section):
    """Checks that need no model. A click that fails one is `invalid`."""

    enabled: bool = True
    """With false, only the forest flags clicks. Allow lists still hold."""
    repeat_seconds: int = Field(default=86400, ge=0, le=7 * 86400)
    """Clicks with one id are copies if their times are this close; 0 switches the check off."""
    double_click_seconds: float = Field(default=2.0, ge=0, le=3600)
    """A device's second click on a campaign within this time is a double click; 0 switches the check off."""
    min_delay_seconds: float = Field(default=REACTION_SECONDS, ge=0, le=3600)
    """The soonest after its impression that a person can mean to click."""
    crawlers: bool = True
    """Flag user agents that declare themselves crawlers."""
    lists: Paths = ()
    """One TOML file of allow and deny lists, or several. `detector run` reloads them when one changes."""
