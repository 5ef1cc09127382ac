import json

import pytest

from detector.errors import UsageError
from detector.events.costs import NO_COST
from detector.events.messages import MessageDecoder
from detector.files import lines
from detector.settings import load_settings
from detector.settings.input import InputSettings
from tests.events.reading import CLICK, decode
from tests.files.reading import frame_of, read, source_of
from tests.files.test_conversions import conversions

BLANKS = ["", " ", "n/a", "#N/A", "NaN", "NULL", "-", "\\N", None]


def table(names, *rows):
    return f"ts,ip,{names}\n" + "".join(f"1798891200,a,{row}\n" for row in rows)


@pytest.mark.parametrize("blank", BLANKS)
def test_a_missing_cost_is_reported_where_others_have_one(blank):
    decoder = MessageDecoder(InputSettings())
    assert decode([CLICK], decoder).frame["unread"].to_list() == [None]
    frame = decode([CLICK | {"cost": 0}, CLICK | {"cost": blank}, {"cost": blank}], decoder).frame
    assert frame.select("cost", "unread").rows() == [(0, None), (None, NO_COST), (None, None)]
    assert decode([CLICK | {"cost": blank}], decoder).frame["unread"].to_list() == [NO_COST]


def test_a_file_s_missing_costs_are_all_counted_even_before_its_first_cost(tmp_path, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 100)
    content = "".join(json.dumps(CLICK | {"cost": cost}) + "\n" for cost in [None] * 5 + [1, "n/a", "free"])
    frame_of(source := source_of(tmp_path, content))
    [note] = [note for note in source.notes if "no cost" in note]
    assert note.startswith("7 of 8 clicks had no cost")
    assert note.endswith("part0, line 1.")
    frame_of(source := source_of(tmp_path, table("country", "DE")))
    assert source.notes == []


@pytest.mark.parametrize(
    ("content", "line", "found"),
    [
        (table("cost", "$1", "¥150", "€1"), 3, r"'¥', beside '\$'"),
        (table("cost", "$1", "1 USD", "$1 CAD"), 4, "'CAD', beside 'USD'"),
        (table("cost", "$1", "R$1"), 3, r"'BRL', beside '\$'"),
        (table("cost,Currency", "1,usd", "1,USD", "150,JPY"), 4, "'JPY', beside 'USD'.* --map currency="),
        (table("cost,currency", "1,EUR", "$1,EUR"), 3, r"'\$', beside 'EUR'"),
        (table("cost_usd,Cost (EUR)", "1,", ",1"), 3, "'EUR', beside 'USD'"),
    ],
    ids=range(6),
)
@pytest.mark.parametrize("block_bytes", [lines.BLOCK_BYTES, 16])
def test_a_file_in_several_currencies_is_refused(tmp_path, monkeypatch, content, line, found, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    with pytest.raises(UsageError, match=f"line {line}: cost .*input.exchange_rates.*: {found}"):
        read(tmp_path, content)


def test_files_must_agree_on_their_currency(tmp_path):
    with pytest.raises(UsageError, match=r"part1, line 2: cost"):
        read(tmp_path, table("cost", "$1"), table("cost_eur", "1"))


@pytest.mark.parametrize(
    ("content", "settings", "total"),
    [
        (table("cost", "$1", "US$1", "1 USD", "1", "€0"), {}, 4),
        (table("cost,currency", "€1,", "1,eur", "1,n/a"), {}, 3),
        (table("cost_usd,currency", "1,EUR", "1,JPY"), {}, 2),
        (table("cost,currency", "1,EUR", "1,JPY"), {"map": {"currency": ""}}, 2),
        (table("cost,kind", "€1,sale", "€1,sale", "$1,click"), {"filter": {"kind": ["click"]}}, 1),
    ],
    ids=range(5),
)
def test_one_currency_in_any_spelling_adds_up(tmp_path, content, settings, total):
    assert read(tmp_path, content, **settings).filter(skipped=False)["cost"].sum() == total


def test_rates_convert_costs_and_must_cover_them(tmp_path):
    given = {"usd": "1", "JPY": "0.01", "€": "1.25"}
    rates = load_settings(None, {f"input.exchange_rates.{code}": rate for code, rate in given.items()})
    rates = rates.input.exchange_rates
    content = table("cost,currency", "$1,", "¥150,", "2,EUR", "3,", ",EUR")
    assert read(tmp_path, content, exchange_rates=rates)["cost"].to_list() == [1, 1.5, 2.5, 3, None]
    with pytest.raises(UsageError, match="'GBP'"):
        read(tmp_path, table("cost", "£1"), exchange_rates=rates)
    with pytest.raises(UsageError, match=r"'\$'"):
        read(tmp_path, table("cost", "$1"), exchange_rates=rates | {"CAD": 0.7})


@pytest.mark.parametrize(
    ("rates", "expected"),
    [
        ({}, [(150, "¥"), (1, "$"), (1, "CAD"), (2, "EUR"), (3, None), (0, "GBP")]),
        ({"USD": 1, "EUR": 2}, [(None, None), (1, None), (None, None), (4, None), (3, None), (0, None)]),
    ],
)
def test_a_cost_on_a_stream_depends_on_its_record_and_the_settings_alone(rates, expected):
    sent = [("¥150", None), ("$1", None), ("$1", "cad"), (2, "EUR"), (3, None), ("£0", None)]
    clicks = [CLICK | {"cost": cost, "currency": currency} for cost, currency in sent]
    decoder = MessageDecoder(InputSettings(exchange_rates=rates))
    together = decode(clicks, decoder).frame
    assert together.select("cost", "currency").rows() == expected
    assert [cause and "input.exchange_rates" in cause for cause in together["unread"]] == [
        cost is None or None for cost, _ in expected
    ]
    assert [decode([click], decoder).frame.row(0) for click in clicks] == together.rows()


def test_a_conversion_in_another_currency_loses_only_its_value(tmp_path):
    frame = conversions(tmp_path, table("click_id,revenue", "a,$5", "b,¥900"))
    assert frame.select("value", "rejection").rows() == [(5, None), (None, None)]
