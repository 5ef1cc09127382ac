"""The second pass: with hindsight, cohorts and conversions, it decides the money."""

from detector.review.findings import Finding
from detector.review.outcome import Outcome
from detector.review.run import Review
from detector.review.wording import MEANINGS

__all__ = ["MEANINGS", "Finding", "Outcome", "Review"]
