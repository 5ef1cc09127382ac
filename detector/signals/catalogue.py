"""Every signal and rule that a file of this package declares."""

from importlib import import_module
from operator import attrgetter
from pkgutil import iter_modules

from detector import signals
from detector.signals import rules
from detector.signals.declaration import Declaration, Rule, Signal


def _declared() -> list[Declaration]:
    found = (
        value
        for package in (rules, signals)
        for module in iter_modules(package.__path__, f"{package.__name__}.")
        for value in vars(import_module(module.name)).values()
        if isinstance(value, Declaration)
    )
    return sorted(dict.fromkeys(found), key=attrgetter("basis"))


REASONS = tuple(_declared())
RULES = tuple(each for each in REASONS if isinstance(each, Rule))
SIGNALS = tuple(each for each in REASONS if isinstance(each, Signal))
