"""The latest review as gauges. A review is a short job, so the service shows its figures for it."""

from detector.archive.statements import Summary
from detector.monitoring import catalogue
from detector.monitoring.catalogue import Metric
from detector.units import MICROS


def review_gauges(review: Summary | None) -> dict[Metric, dict[str | None, float]]:
    if not review:
        return {catalogue.REVIEW_TIME: {None: 0}}
    return {
        catalogue.REVIEW_TIME: {None: review.made_us / MICROS},
        catalogue.REVIEW_PERIOD: {None: (review.end_us - review.start_us) / MICROS},
        catalogue.REVIEW_FINDINGS: {kind: float(count) for kind, count in review.findings.items()},
        catalogue.REVIEW_CLICKS: {kind: float(count) for kind, count in review.clicks.items()},
        catalogue.REVIEW_COST: {kind: micros / MICROS for kind, micros in review.cost_micros.items()},
        catalogue.REVIEW_HOLDS: {None: review.holds},
        catalogue.REVIEW_HELD_COST: {None: review.held_micros / MICROS},
        catalogue.REVIEW_GAPS: {None: review.gaps},
    }
