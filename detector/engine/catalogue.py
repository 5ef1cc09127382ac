"""Every reason that a flag can give."""

from detector.signals.evidence import Signal
from detector.signals.rules.rulebook import RULES
from detector.signals.views import VIEWS

FEATURES = tuple(feature for view in VIEWS for feature in view)
REASONS: tuple[Signal, ...] = (*RULES, *FEATURES)
