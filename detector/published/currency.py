"""Published costs in one currency, so that a report can add them up."""

from collections.abc import Mapping
from typing import TypeVar

from detector.errors import UsageError
from detector.events.currencies import RATES_ADVICE, Exchange, OneCurrency, no_rate
from detector.messages.flags import Flag
from detector.messages.incidents import IncidentMessage
from detector.messages.totals import Totals

Priced = TypeVar("Priced", Flag, IncidentMessage, Totals)


class ReportCurrency:
    def __init__(self, rates: Mapping[str, float], topic: str) -> None:
        self._exchange = Exchange(rates) if rates else None
        self._only, self._topic = OneCurrency(), topic

    def converted(self, message: Priced) -> Priced:
        """The same message, changed in place. Raises UsageError for a cost that no rate lets it add."""
        if not message.currency:
            return message
        if not isinstance(message, Totals):
            if message.cost:
                message.cost *= self.rate(message.currency)
        elif any(message.cost_micros.values()):
            rate = self.rate(message.currency)
            if rate != 1:
                message.cost = {kind: cost * rate for kind, cost in message.cost.items()}
                message.cost_micros = {kind: round(cost * rate) for kind, cost in message.cost_micros.items()}
        return message

    def rate(self, currency: str) -> float:
        if rate := self._exchange.rate(currency) if self._exchange else self._only.admits(currency):
            return float(rate)
        raise UsageError(f"{self._topic}: a {no_rate('cost', currency, self._only.currency)}. {RATES_ADVICE}")
