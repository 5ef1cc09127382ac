"""Settings for the review."""

from pydantic import Field

from detector.settings.section import Names, Section

MOST_HISTORY_DAYS = 36_600


class ReviewSettings(Section):
    """The second pass over a whole period, which decides the money."""

    enabled: bool = True
    """With false, `detector scan` gives the live verdicts, as `detector run` would."""
    dimensions: Names = ()
    """Further fields of the event to cut cohorts by, such as `sub_id` or `context.app.version`."""
    history_days: int = Field(default=14, ge=0, le=MOST_HISTORY_DAYS)
    """How far before and after its period `detector review` reads clicks, to judge the period by."""
    memory_mb: int = Field(default=2048, ge=128)
    """Memory for the review's large tables. What does not fit goes to disk, under TMPDIR."""
