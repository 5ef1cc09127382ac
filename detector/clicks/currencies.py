"""Amounts in one currency, so that they can be added up."""

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import product

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.clicks.text import NO_VALUE, Problems, quoted

NO_RATE = "is in a currency that input.exchange_rates has no rate for"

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
_FEW = 8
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
    """Converts by the user's rates. Without any, it keeps to the currency that it meets first."""

    def __init__(self, rates: Mapping[str, float]) -> None:
        self._rates = {_CODES.get(currency, currency): rate for currency, rate in rates.items()}
        self._adopted: str | None = None
        self._at_par = {""}

    def convert(
        self,
        amounts: pl.Series,
        name: str,
        marks: pl.Series | None,
        stated: pl.Series | None,
        counted: NDArray[np.bool_],
    ) -> tuple[pl.Series, Problems]:
        """The amounts, null where there is no rate. One that names no currency is taken as it is.

        `marks` are written on the amounts and `stated` beside them. Only `counted` rows are looked at.
        """
        if marks is None and stated is None:
            return amounts, {}
        spellings = [
            [None] if part is None else part.unique().head(_FEW).to_list() for part in (marks, stated)
        ]
        met = {_currency(mark or "", beside or "") for mark, beside in product(*spellings)}
        if met <= self._at_par and all(len(each) < _FEW for each in spellings):
            return amounts, {}
        mark, beside = (pl.lit("" if part is None else part).fill_null("") for part in (marks, stated))
        matters = (amounts.fill_null(0) != 0) & pl.Series(counted)
        labels = pl.select(pl.when(matters).then(mark + _PAIR + beside).alias("label")).to_series()
        # The commonest first, so that a stray record is not the one that the rest must match.
        distinct = labels.drop_nulls().to_frame().group_by("label", maintain_order=True).len()
        rates, causes = {}, {}
        for label in distinct.sort("len", descending=True, maintain_order=True)["label"]:
            currency = _currency(*label.split(_PAIR, 1))
            rates[label] = self._rate(currency) if currency else 1.0
            if rates[label] == 1:
                self._at_par.add(currency)
            elif rates[label] is None:
                others = f", beside {quoted(self._adopted)}" if self._adopted else ""
                causes[label] = f"{name} {NO_RATE}: {quoted(currency)}{others}"
        if all(rate == 1 for rate in rates.values()):
            return amounts, {}
        rows = labels.is_in(list(causes)).arg_true()
        problems = {row: causes[label] for row, label in zip(rows, labels.gather(rows), strict=True)}
        return amounts * labels.replace_strict(rates, default=1.0, return_dtype=pl.Float64), problems

    def _rate(self, currency: str) -> float | None:
        if self._rates:
            meant = [self._rates[code] for code in _SHARED_SIGNS.get(currency, ()) if code in self._rates]
            return self._rates.get(currency, meant[0] if len(meant) == 1 else None)
        if self._adopted is None or currency in _SHARED_SIGNS.get(self._adopted, ()):
            self._adopted = currency
        return 1.0 if self._adopted in (currency, *_SHARED_SIGNS.get(currency, ())) else None


def _currency(mark: str, stated: str) -> str:
    """A mark wins, unless it is a shared sign that the column makes exact.

    >>> _currency("$", "cad"), _currency("$", "EUR"), _currency("€", ""), _currency("", "n/a")
    ('CAD', '$', 'EUR', '')
    """
    stated = "" if re.match(NO_VALUE, stated) else stated.upper()
    mark, stated = _CODES.get(mark, mark), _CODES.get(stated, stated)
    return stated if not mark or stated in _SHARED_SIGNS.get(mark, ()) else mark
