"""The currency of an amount, which only its own record decides, and what may be added to what."""

import re
from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.events.text import NO_VALUE, Problems, nulls, quoted

NO_RATE = "is in a currency that input.exchange_rates has no rate for"
RATES_ADVICE = "Give each a rate, as in --set input.exchange_rates.USD=1 --set input.exchange_rates.EUR=1.08"

MARK = r"(?:[A-Z]{0,2}[\p{Sc}--¢]|[A-Z]{3})"
"""A sign or a code, before or after an amount."""

_CODES = {
    "€": "EUR",
    "₹": "INR",
    "₽": "RUB",
    "₩": "KRW",
    "₺": "TRY",
    "₴": "UAH",
    "₪": "ILS",
    "₫": "VND",
    "£": "GBP",
    "฿": "THB",
    "₱": "PHP",
    "₦": "NGN",
    "JP¥": "JPY",
    "CN¥": "CNY",
    "RMB": "CNY",
    "US$": "USD",
    "C$": "CAD",
    "CA$": "CAD",
    "A$": "AUD",
    "AU$": "AUD",
    "NZ$": "NZD",
    "HK$": "HKD",
    "S$": "SGD",
    "NT$": "TWD",
    "MX$": "MXN",
    "R$": "BRL",
}
_SHARED_SIGNS = {
    "$": ("USD", "CAD", "AUD", "NZD", "HKD", "SGD", "TWD", "MXN", "ARS", "CLP", "COP"),
    "¥": ("JPY", "CNY"),
}
_IN_A_NAME = re.compile(f"(?i)(?:{'|'.join({*_CODES.values(), 'CHF'})})$")
_LONGEST_NAME = 32
_NONE = pl.Series([None], dtype=pl.String)
_NO_ROWS = pl.Series(dtype=pl.UInt32)
_PAIR = "\x1f"


@lru_cache(maxsize=64)
def currency_in_name(name: str) -> str | None:
    """
    >>> [currency_in_name(name) for name in ("cost_usd", "Cost (EUR)", "costUsd", "cost", "cost_per_entry")]
    ['USD', 'EUR', 'USD', None, None]
    """
    last_word = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)[-1:]
    return last_word[0].upper() if last_word and _IN_A_NAME.match(last_word[0]) else None


def marks_of(amounts: pl.Series) -> pl.Series:
    """The sign or code on each amount. Of both, as in `$1 CAD`, the one after it."""
    text = amounts.str.normalize("NFKC")
    return text.str.extract(f"({MARK})$").fill_null(text.str.extract(f"^-?({MARK})"))


class Exchange:
    """Converts by the user's rates. Without any, each amount stays in its own currency."""

    def __init__(self, rates: Mapping[str, float]) -> None:
        self._rates = {_CODES.get(currency, currency): rate for currency, rate in rates.items()}

    def convert(
        self, amounts: pl.Series, name: str, marks: pl.Series | None, stated: pl.Series | None
    ) -> tuple[pl.Series, pl.Series | None, Problems]:
        """The amounts; their currencies, unless they were converted; and why any was left out.

        `marks` are written on the amounts and `stated` beside them. One that has neither is taken as it is.
        """
        if marks is None and stated is None:
            return amounts, None, {}
        currencies = _currencies(marks, stated, len(amounts))
        if not self._rates:
            return amounts, currencies, {}
        rates = {currency: self.rate(currency) for currency in currencies.drop_nulls().unique()}
        if all(rate == 1 for rate in rates.values()):
            return amounts, None, {}
        factors = currencies.replace_strict(rates, default=1.0, return_dtype=pl.Float64)
        rows = (factors.is_null() & (amounts != 0)).arg_true()
        problems = {
            row: no_rate(name, currency) for row, currency in zip(rows, currencies.gather(rows), strict=True)
        }
        return (amounts * factors.fill_null(1)).scatter(rows, None), None, problems

    def rate(self, currency: str) -> float | None:
        meant = [self._rates[code] for code in _SHARED_SIGNS.get(currency, ()) if code in self._rates]
        return self._rates.get(currency, meant[0] if len(meant) == 1 else None)


class OneCurrency:
    """Guards a sum, which is in the first currency that it meets."""

    def __init__(self) -> None:
        self.currency: str | None = None

    def admits(self, currency: str) -> bool:
        shared = shared_currency(self.currency, currency)
        self.currency = shared or self.currency
        return shared is not None

    def foreign_rows(self, amounts: pl.Series, currencies: pl.Series) -> pl.Series:
        """The rows whose amounts cannot be added."""
        if currencies.null_count() == len(currencies) or (
            self.currency and (currencies == self.currency).all()
        ):
            return _NO_ROWS
        named = currencies.set(amounts.fill_null(0) == 0, None).alias("currency")
        # The commonest first, so that a stray record is not the one that the rest must match.
        counts = named.drop_nulls().to_frame().group_by("currency", maintain_order=True).len()
        ranked = counts.sort("len", descending=True, maintain_order=True)["currency"]
        return named.is_in([currency for currency in ranked if not self.admits(currency)]).arg_true()

    def costs(self, clicks: pl.DataFrame) -> NDArray[np.float64]:
        """NaN for a click that has none, or one in another currency."""
        costs = clicks.get_column("cost")
        foreign = self.foreign_rows(costs, currencies_of(clicks))
        return (costs.clone().scatter(foreign, None) if len(foreign) else costs).to_numpy()


def currencies_of(events: pl.DataFrame) -> pl.Series:
    """Null where an amount names none, or was converted."""
    return events.get_column("currency") if "currency" in events else nulls(events.height).alias("currency")


def shared_currency(of_sum: str | None, added: str) -> str | None:
    """The currency of a sum once an amount is added to it; None if it cannot be.

    >>> [shared_currency(*pair) for pair in [(None, "$"), ("$", "CAD"), ("CAD", "$"), ("CAD", "USD")]]
    ['$', 'CAD', 'CAD', None]
    """
    if of_sum in (None, added) or added in _SHARED_SIGNS.get(of_sum or "", ()):
        return added
    return of_sum if of_sum in _SHARED_SIGNS.get(added, ()) else None


def no_rate(name: str, currency: str, beside: str | None = None) -> str:
    return f"{name} {NO_RATE}: {quoted(currency)}" + (f", beside {quoted(beside)}" if beside else "")


def _currencies(marks: pl.Series | None, stated: pl.Series | None, count: int) -> pl.Series:
    parts = [_NONE if part is None else part for part in (marks, stated)]
    if all(part.eq_missing(part[:1]).all() for part in parts) and count:
        only = _currency(*(part[0] or "" for part in parts))
        return pl.Series([only or None], dtype=pl.String).new_from_index(0, count)
    labels = parts[0].fill_null("") + _PAIR + parts[1].fill_null("")
    named = {label: _currency(*label.split(_PAIR, 1)) or None for label in labels.unique()}
    return labels.replace_strict(named, return_dtype=pl.String) if count else nulls(0)


def _currency(mark: str, stated: str) -> str:
    """A mark wins, unless it is a shared sign that the column makes exact.

    >>> _currency("$", "cad"), _currency("$", "EUR"), _currency("€", ""), _currency("", "n/a")
    ('CAD', '$', 'EUR', '')
    """
    stated = "" if re.match(NO_VALUE, stated) else stated.upper()[:_LONGEST_NAME]
    mark, stated = _CODES.get(mark, mark), _CODES.get(stated, stated)
    return stated if not mark or stated in _SHARED_SIGNS.get(mark, ()) else mark
