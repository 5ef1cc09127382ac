"""Random records and times, mostly near what is valid. Every function takes a `random.Random`."""

import json
from datetime import UTC, datetime, timedelta, timezone

SETTINGS = [
    {},
    {"time_zone": "Europe/Berlin", "date_order": "day-first", "decimal_mark": "comma"},
    {"time_format": "%d/%m/%Y %H:%M:%S", "time_zone": "America/Lima", "decimal_mark": "point"},
    {"time_format": "spreadsheet", "filter": {"event": ["click", ""], "context.os": ["*"]}},
    {
        "time_format": "%Y-%m-%d %H:%M:%S%.f%z",
        "map": {"ip": "IP", "click_id": "ip", "conversion_time": "date"},
    },
    {"map": {"ip": "context.ip|ip", "device_id": "context.device.id|idfa|uid", "cost": "context.cost"}},
    {"map": {"device_id": "ip+device+os", "publisher_id": "site+uid", "timestamp": "date+time|ts"}},
    {"preset": "segment", "filter": {"event": ["*"]}, "time_format": "milliseconds"},
]
TIME_NAMES = ["timestamp", "ts", "time", "click_time", "imp_ts", "date"]
COST_NAMES = ["cost", "cpc", "context_cost", "cost_eur"]
ID_NAMES = [
    *("ip", "ip", "client_ip", "user_ip", "device_id", "idfa", "gaid", "aaid", "uid", "site", "pub", "ua"),
    *("click_id", "event", "os", "id", "device", "context_ip", "context.ip", "placement_id", "currency"),
]
NUMBERS = [
    *("0", "-0", "-0.0", "7", "7.0", "7e0", "1.5", "1e21", "1e-7", "1e-400", "1e999", "-1E+999", "1e308"),
    *("9" * 19, "9" * 38, "2" + "0" * 38, "9" * 39, "-" + "9" * 38, "9" * 400, "0." + "3" * 400, "0e999"),
    *("1e" + "0" * 30 + "2", "1e-" + "9" * 30, "0." + "0" * 330 + "1e331", "1" + "0" * 50 + ".0", "5e-324"),
    *("NaN", "Infinity", "-Infinity", "true", "false", "null"),
]
IDS = [
    *(
        "a",
        "b",
        "10.0.0.1",
        "",
        " ",
        " a",
        "a\t",
        "é",
        "\xa0a",
        "a\u200b",
        "😀",
        "7",
        "7.0",
        ".0",
        "true",
        "0",
    ),
    *(
        "1.23457E+18",
        "00000000-0000",
        "null",
        "EUR",
        "click",
        "Click",
        "x" * 1025,
        "é" * 4100,
        '"ip":',
        "a\\",
        "{[",
    ),
]
COSTS = [
    *(
        "0.25",
        "$0.25",
        "0,25 €",
        "1,250",
        "1.250",
        "1.234,5",
        "1 234",
        "n/a",
        "NaN",
        "NAN",
        "inf",
        "INF",
        "-",
    ),
    *(
        "+1",
        "1e3",
        "1E3",
        "1_000",
        "\uff11",
        "5¢",
        "USD 1",
        "1 EUR",
        "¥150",
        ".5",
        "5.",
        "1e10",
        "0x10",
        "-0",
    ),
    *("INFINITY", "1²", "", " 1 ", "1,25", "--1", "+1,5", "1e", "E5"),
]
SPELLINGS = [
    *("%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d/%b/%Y:%H:%M:%S %z", "[%d/%b/%Y:%H:%M:%S %z]"),
    *(
        "%a, %d %b %Y %H:%M:%S %z",
        "%B %d, %Y %I:%M:%S %p",
        "%Y%m%d%H%M%S",
        "%Y%m%d%H%M%S%f",
        "%Y%m%dT%H%M%S%z",
    ),
    *("%a %b %d %H:%M:%S %Y", "%Y-%m-%d %H:%M:%S.%f", "%Y-%m-%d %H:%M:%S %z", "%d %B %Y %H:%M:%S.%f"),
]
_SYNTAX = b'""\\\\{}[]::,,0.eE-+ \t\n\0\x01\x7f\x80\xc3\xed\xffuntd'


def damaged(random, data, alphabet=_SYNTAX):
    data = bytearray(data)
    for _ in range(random.choice([1, 1, 2, 4])):
        at = random.randint(0, len(data))
        match random.randrange(8):
            case 0:
                del data[at:]
            case 1:
                del data[:at]
            case 2:
                data[at:at] = data[random.randint(0, len(data)) :][: random.randrange(20)]
            case _:
                data[at : at + random.randrange(3)] = random.choices(alphabet, k=random.randrange(3))
    return bytes(data)


def moment(random, first_year=1, last_year=9999):
    year = random.choice([random.randint(first_year, last_year), 2000, 2024, 2027, min(2100, last_year)])
    # The ends of February and of the year, and the days on which Europe's clocks change.
    day = random.choice([random.randrange(365), 0, 58, 59, 86, 303, 364])
    return datetime(year, 1, 1) + timedelta(day, random.randrange(86_400), random.randrange(10**6))


def zone(random):
    return random.choice([UTC, timezone(timedelta(minutes=random.randint(-1439, 1439)))])


def time_text(random):
    match random.randrange(5):
        case 0:
            digits = "".join(
                random.choices("00123456789", k=random.choice([10, 13, 14, random.randint(1, 25)]))
            )
            point = random.randrange(len(digits))
            text = random.choice([digits, f"{digits[: point + 1]}.{digits[point + 1 :]}"])
            text += random.choice(
                ["", "", random.choice(["e", "E", "e+", "E+", "e-"]) + str(random.randrange(25))]
            )
        case 1 | 2:
            detail = random.choice(["minutes", "seconds", "milliseconds", "microseconds"])
            text = moment(random).isoformat(random.choice("TT t"), detail) + random.choice(["", "", "789"])
            text += random.choice(["", "Z", "z", " UTC", "+01", "-0530", "+23:59", " -23:59", "+24:00", " "])
        case 3:
            text = moment(random).replace(tzinfo=zone(random)).strftime(random.choice(SPELLINGS))
        case _:
            text = moment(random).strftime(
                random.choice(
                    ["%d/%m/%Y %H:%M:%S", "%m/%d/%y %I:%M:%S %p", "46%j.%f", "%Y%m%d", "%Y%m%d%H%M"]
                )
            )
    if random.random() < 0.3:
        return damaged(random, text.encode(), b"0123456789012369-+:., TZe/").decode()
    return text


def key(random, name):
    """A name in its quotes, spelt in any of the ways that mean the same, and a few that do not."""
    for _ in range(random.choice([0, 0, 0, 1, 1, 2])):
        at = random.randint(0, len(name))
        filler = random.choice([*'_ -."\\:é', "_" * 100, "_" * 520])
        name = random.choice([name.upper(), name.title(), name[:at] + filler + name[at:], name + " (UTC)"])
    if random.random() < 0.1:
        return '"' + "".join(f"\\u{ord(letter):04x}" for letter in name) + '"'
    return json.dumps(name, ensure_ascii=False)


def _value(random, name, depth):
    roll = random.random()
    if name in ("context", "device") and roll < 0.7 and depth < 3:
        return _object(random, ["ip", "device", "id", "cost", "os"], depth + 1)
    if roll > 0.97:
        levels = random.choice([0, 1, 61, 62, 63, 64])
        return random.choice(
            ['"\\ud800"', '"\\udc00x"', "{}", '{"ip":1}', "[" * levels + "[]" + "]" * levels]
        )
    if roll > 0.9:
        return random.choice(NUMBERS)
    if roll > 0.85:
        return (
            f"{random.getrandbits(random.randint(1, 90))}.{random.getrandbits(60)}e{random.randint(-30, 9)}"
        )
    if name in TIME_NAMES:
        return random.choice(["1798891200", "1798891200000.5", json.dumps(time_text(random))])
    text = random.choice(COSTS if name in COST_NAMES else random.choice([IDS, IDS[:3]]))
    return json.dumps(text, ensure_ascii=random.random() < 0.5)


def _object(random, names, depth=0, needed=()):
    names = [*needed, *random.choices(names, k=random.randrange(7))]
    names += [f"k{number}" for number in range(random.choice([0] * 9 + [40]))]
    random.shuffle(names)
    colon, comma = random.choice([(":", ","), (": ", ", "), ("\t : \r\n", "\n,\n")])
    return "{" + comma.join(key(random, name) + colon + _value(random, name, depth) for name in names) + "}"


def records(random, count):
    """Values that share a few names, so that their spellings and types meet."""
    names = [*random.sample(ID_NAMES, 4), *random.sample(TIME_NAMES + COST_NAMES, 2), "cost", "context"]
    damage = random.choice([0, 0.1, 0.5])
    values = []
    for _ in range(count):
        value = _object(random, names, needed=random.choice([["ts", "ip"], ["ip"], []])).encode()
        if random.random() < damage:
            odd = [b"\xef\xbb\xbf" + value, b"\0\0\0\0\1" + value, value + b"]" + value, value + b"," + value]
            value = random.choice([*odd, None, random.randbytes(5), *[damaged(random, value)] * 12])
        values.append(value)
    return values
