"""Every reason that a flag can give."""

from detector.features.evidence import Signal
from detector.features.views import VIEWS
from detector.rules.rulebook import RULES

FEATURES = tuple(feature for view in VIEWS for feature in view)
REASONS: tuple[Signal, ...] = (*RULES, *FEATURES)
