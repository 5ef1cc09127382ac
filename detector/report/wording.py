"""Numbers, times and users' text, as people read them."""

from decimal import Decimal

from detector.billing.period import Period
from detector.messages.findings import FindingMessage
from detector.messages.incidents import IncidentMessage
from detector.messages.wire import iso_time, times_us
from detector.signals.catalogue import REASONS
from detector.units import MICROS

NO_PUBLISHER = "(no publisher)"
LABELS = {"gross": "Gross", "invalid": "GIVT", "suspicious": "SIVT", "unbillable": "Unbillable", "net": "Net"}
UNREVIEWED = (
    "Unreviewed: these are live verdicts, made without hindsight or conversions. They miss slow fraud and "
    "can wrong a crowd. Before paying, run `detector review`, or `scan` with the review on."
)
_MEANINGS = {reason.code: reason.summary for reason in REASONS}


def escaped(text: str) -> str:
    r"""Spell out the characters that would steer a terminal or reorder a line.

    >>> print(escaped("a\x1b[2Jé\u202e"))
    a\x1b[2Jé\u202e
    """
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def short(text: str, length: int = 64) -> str:
    """Users' text, escaped and cut in the middle, since ids often differ only at one end."""
    text = escaped(text if len(text) <= 2 * length else text[:length] + text[-length:])
    return text if len(text) <= length else f"{text[: length - length // 4 - 1]}…{text[-(length // 4) :]}"


def meaning(code: str) -> str:
    """A topic may hold codes from another version."""
    if code in _MEANINGS:
        return _MEANINGS[code].removesuffix(".")
    # The review takes a second to import, which a report without it can save.
    from detector.review.wording import MEANINGS

    return MEANINGS.get(code, short(code))


def publisher_name(publisher: str | None, length: int = 64) -> str:
    return short(publisher, length) if publisher else NO_PUBLISHER


def counted(count: int, noun: str) -> str:
    """
    >>> counted(1, "click"), counted(1200, "click")
    ('1 click', '1,200 clicks')
    """
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def money(micros: int, currency: str = "") -> str:
    """
    >>> money(1_234_567_000, "USD"), money(1200), money(0)
    ('1,234.57 USD', '0.0012', '0.00')
    """
    amount = Decimal(f"{micros}e-6")
    digits = f"{amount.normalize():f}" if 0 < abs(micros) < MICROS // 100 else f"{amount:,.2f}"
    return f"{digits} {escaped(currency)}".rstrip()


def percent(part: float, whole: float = 1) -> str:
    """Never rounds some to none, or most to all.

    >>> percent(1, 8), percent(1, 10**6), percent(99_999, 10**5), percent(0, 0)
    ('12.5%', '<0.01%', '>99.9%', '0%')
    """
    share = 100 * part / whole if whole else 0
    if share in (0, 100):
        return f"{share:.0f}%"
    if 0 < share < 1:
        return "<0.01%" if share < 0.01 else f"{share:.2f}%"
    return ">99.9%" if 99.9 < share < 100 else f"{share:.1f}%"


def moment(time_us: int) -> str:
    """To the second, in UTC."""
    return iso_time(time_us).rpartition(".")[0].replace("T", " ")


def period(first_us: int, last_us: int) -> str:
    """
    >>> period(0, 90 * MICROS)
    '1970-01-01 00:00:00 to 00:01:30 UTC'
    """
    first, last = moment(first_us), moment(last_us)
    return f"{first} to {last.removeprefix(first.split()[0] + ' ')} UTC"


def bounds(billed: Period) -> str:
    """
    >>> bounds(Period(end_us=90 * MICROS))
    'from the start to 1970-01-01 00:01:30 UTC'
    """
    start = "the start" if billed.start_us is None else f"{moment(billed.start_us)} UTC"
    end = "the end" if billed.end_us is None else f"{moment(billed.end_us)} UTC"
    return f"from {start} to {end}"


def lasted(case: IncidentMessage | FindingMessage) -> int:
    start, end = times_us([case.start, case.end]).tolist()
    return int(end - start)


def duration(micros: int) -> str:
    """
    >>> [duration(seconds * MICROS) for seconds in (5, 300, 5400, 7 * 86400)]
    ['5 s', '5 min', '1.5 h', '7 d']
    """
    for unit, seconds in (("d", 86_400), ("h", 3600), ("min", 60)):
        if (amount := micros / MICROS / seconds) >= 1:
            return f"{round(amount, 1 if amount < 10 else None):g} {unit}"
    return f"{micros / MICROS:.0f} s"
