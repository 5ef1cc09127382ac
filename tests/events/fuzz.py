"""Random input through the JSON, framing, header and time scanners, against slow and obvious readers.

    NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(mktemp -d) python -m tests.events.fuzz --rounds 5000 --seed 1

numba checks neither word-at-a-time reads nor a span's own ends, and lets a negative index wrap round. So the
kernels also get their input between unreadable pages, and with other bytes around it.
"""

import argparse
import ctypes
import faulthandler
import io
import json
import math
import mmap
import re
import struct
import sys
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from functools import cache, partial
from pathlib import Path
from random import Random
from types import SimpleNamespace
from unittest.mock import patch
from zoneinfo import ZoneInfo

import fastavro
import msgspec
import numpy as np
import polars as pl

from detector.errors import UsageError
from detector.events import json_bytes, json_records, time_digits
from detector.events.avro import AvroReader, Definitions
from detector.events.framing import Unframer
from detector.events.json_records import JsonRecords
from detector.events.mapping import FieldMapping
from detector.events.messages import MessageDecoder
from detector.events.names import normalised
from detector.events.schemas import JSON
from detector.events.text import _find_flaws
from detector.events.times import TimeReader
from detector.files.json_files import read_json_array
from detector.kafka.headers import last_header
from detector.settings.input import InputSettings
from tests.events import fuzz_inputs as inputs
from tests.events.reading import decode, fetched, spans

_FENCED_BYTES = 1 << 22
_EPOCH = datetime.fromtimestamp(0, UTC)


@cache
def _fenced_pages():
    pages = np.frombuffer(mmap.mmap(-1, _FENCED_BYTES + 2 * mmap.PAGESIZE), np.uint8)
    for fence in (pages, pages[-mmap.PAGESIZE :]):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), mmap.PAGESIZE, 0) == 0
    return pages[mmap.PAGESIZE : -mmap.PAGESIZE]


def fenced(data, at_end, writeable=False):
    """The bytes, where a read beyond their end, or else before their start, kills the process."""
    array = _fenced_pages()[_FENCED_BYTES - len(data) :] if at_end else _fenced_pages()[: len(data)]
    array[:] = np.frombuffer(data, np.uint8)
    array.flags.writeable = writeable
    return array


def _first_wins(pairs):
    return dict(pairs) | dict(reversed(pairs))


def _depth(text):
    brackets = re.findall(rb"[\[\]{}]", re.sub(rb'"(?:[^"\\]|\\.)*"', b"", text))
    return np.cumsum([1 if bracket in b"[{" else -1 for bracket in brackets]).max()


def plain_event(value):
    """What a value holds, or None. msgspec judges it, once the documented leniencies are undone."""
    text = (value or b"").removeprefix(b"\xef\xbb\xbf").lstrip(bytes(range(1, 33))).rstrip(bytes(range(33)))
    text = text.replace(b"\n", b" ").replace(b"\r", b" ")
    tokens = rb'("(?:[^"\\]|\\.)*")|(?<![\w.+-])(?:NaN|-?Infinity)(?![\w.+-])'
    try:
        msgspec.json.decode(
            re.sub(tokens, lambda found: found[1] or b"null", text).decode(), type=msgspec.Raw
        )
    except ValueError:
        return None
    if not text.startswith(b"{") or _depth(text) > json_bytes.MAX_DEPTH:
        return None
    return json.loads(text, object_pairs_hook=_first_wins, parse_constant=lambda _: None)


def _is_cell_of(cell, value):
    if isinstance(value, dict | list):
        return cell in (None, "{...}", "[...]")
    if isinstance(value, float):
        return float(cell) == value
    return cell == (value if isinstance(value, str | None) else json.dumps(value))


@cache
def _json_records():
    mapping = FieldMapping(InputSettings())
    return JsonRecords(mapping, 2**20), {path[0] for path in mapping.wanted_paths()}


def json_agrees_with_msgspec(random):
    reader, wanted = _json_records()
    values = inputs.records(random, random.choice([1, 3, 30]))
    buffer, starts, lengths = spans(values)
    read = reader.read(fenced(buffer, random.random() < 0.5), starts, lengths)
    cells = [row for table in read.tables for row in table.rows(named=True) or [{}] * table.height]
    for row, value in enumerate(values):
        event = plain_event(value)
        assert (event is None) == (row in read.faults), (value, read.faults.get(row))
        if event is None:
            continue
        [kept] = read.events(np.array([row]))
        msgspec.json.decode(kept, type=msgspec.Raw)
        for name in cells[row].keys() | {name for name in event if _is_read(name, wanted)}:
            assert _is_cell_of(cells[row].get(name), event.get(name)), (value, name, cells[row].get(name))


def _is_read(name, wanted):
    return normalised(name) in wanted and '"' not in name and len(name) <= 512


def keys_are_found_inside_the_text(random):
    values = inputs.records(random, random.choice([1, 1, 5]))
    read = _json_records()[0].read(*spans(values))
    text, finds = bytes(read.text[: read.offsets[-1]]), []
    for at_end in (False, True):
        found = np.empty((len(text) // 2, 3), np.int64)
        count = json_bytes.find_keys(fenced(text, at_end, writeable=True), 1, np.zeros(4, np.int64), found)
        finds.append({text[start:end] for start, end, _ in found[:count].tolist()})
    assert finds[0] == finds[1] >= set(re.findall(rb'(?=("[^"]{0,6000}")[ \t]*:)', text[2:])), values


def json_arrays_are_split_into_their_items(random):
    reader, events = _json_records()[0], [value for value in inputs.records(random, 6) if _is_object(value)]
    whole = b"[" + random.choice([b",", b" ,\n"]).join(events) + b"]"
    junk = bytes(random.choices(random.sample(b'{}[],"\\\n x', 2), k=50))
    for data in (whole, inputs.damaged(random, whole), whole + junk, junk):
        cut = random.randrange(len(data) + 1)
        file = SimpleNamespace(blocks=partial(filter, None, [data[:cut], data[cut:]]), file=Path("a.json"))
        try:
            parts = list(read_json_array(file, reader, 2**20))
        except UsageError:
            assert data != whole
        if data == whole:
            items = [event for part in parts for event in part.events(np.arange(len(part.lines)))]
            assert items == reader.read_list(events).events(np.arange(len(events))), whole


def _is_object(value):
    with suppress(ValueError):
        return isinstance(json.loads((value or b"").decode()), dict)


@cache
def _decoder(index):
    return MessageDecoder(
        InputSettings(**inputs.SETTINGS[index], exchange_rates={"USD": 1, "EUR": 2} if index % 2 else {})
    )


def records_are_read_as_they_are_alone(random):
    index = random.randrange(len(inputs.SETTINGS))
    values = inputs.records(random, random.choice([2, 5, 12]))
    with patch.object(json_records, "_CHUNK_BYTES", random.choice([300, 2**19])):
        together = decode(values, _decoder(index), record_time_ms=5)
    for row, value in enumerate(values):
        alone = decode([value], _decoder(index), record_time_ms=5)
        one, other = alone.frame.row(0, named=True), together.frame.row(row, named=True)
        for read in (one, other):  # a remark on the stream, made once any click has had a cost
            read["unread"] = None if (read["unread"] or "").startswith("cost is missing") else read["unread"]
        differences = {name: (one[name], other[name]) for name in one if one[name] != other[name]}
        assert not differences, (differences, inputs.SETTINGS[index], value)
        if not one["rejection"]:
            assert alone.events(np.array([0])) == together.events(np.array([row])), value


_ISO = re.compile(
    r"(\d{4}-\d\d-\d\d)[Tt ](\d\d:\d\d)(?::([0-5]\d|60)(?:[.,](\d+|(?=.)))?)?"
    r"( ?(?:[Zz]|UTC|[+-]\d\d(?::?[0-5]\d)?)| )?"
)
_COMPACT_DATE = re.compile(r"[1-9]\d{13}(\d{3}){0,2}|20\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])(\d{4})?")


def _micros(time):
    return (time - _EPOCH) // timedelta(microseconds=1)


def plain_time(text, unit_digits):
    unread = (0, time_digits.UNREAD)
    if found := _ISO.fullmatch(text):
        day, clock, seconds, fraction, zone = found.groups("")
        offset = zone.strip().upper().replace("UTC", "Z") or "Z"
        try:
            time = datetime.fromisoformat(f"{day}T{clock}:00.{fraction or 0}{offset}")
        except ValueError:
            return unread
        outcome = time_digits.ABSOLUTE if zone else time_digits.LOCAL
        return _micros(time) + int(seconds or 0) * 10**6, outcome
    if not (found := re.fullmatch(r"(\d+)\.?(\d*)(?:[eE]\+?(\d\d?))?", text)):
        return unread if text else (0, time_digits.ABSENT)
    digits = found[1] + found[2]
    number = int(digits) * Fraction(10) ** (int(found[3] or 0) - len(found[2]))
    if "E+" in text and len(digits.lstrip("0")) <= 6:
        return unread
    if unit_digits == time_digits.BY_SIZE:
        if _COMPACT_DATE.fullmatch(text):
            return unread
        unit_digits = next((unit for unit in (0, 3, 6) if number < 10 ** (11 + unit)), 9)
    seconds = number / 10**unit_digits
    return (math.floor(seconds * 10**6), time_digits.ABSOLUTE) if seconds < 10**11 else unread


def _scanned_time(text, start, length, unit_digits):
    micros, outcomes = np.empty(1, np.int64), np.empty(1, np.uint8)
    time_digits.read_times(text, np.array([start]), np.array([length]), unit_digits, micros, outcomes)
    return int(micros[0]), int(outcomes[0])


def times_agree_with_datetime(random):
    for _ in range(50):
        text, unit_digits = inputs.time_text(random), random.choice([time_digits.BY_SIZE] * 4 + [0, 3, 6, 9])
        data, expected = text.encode(), plain_time(text, unit_digits)
        around = bytes(random.choices(b"0123456789:+-.eZ", k=8))
        assert _scanned_time(fenced(data, True), 0, len(data), unit_digits) == expected, (text, unit_digits)
        assert _scanned_time(fenced(around + data + around, False), 8, len(data), unit_digits) == expected, (
            text
        )


def spelt_times_agree_with_datetime(random):
    zone = random.choice(["UTC", "Europe/Berlin", "America/Lima"])
    texts, expected = [], []
    for spelling in random.choices(inputs.SPELLINGS, k=20):
        time = inputs.moment(random, 1971, 2099)
        texts.append(time.replace(tzinfo=inputs.zone(random)).strftime(spelling))
        time = datetime.strptime(texts[-1], spelling)
        expected.append(_micros(time if time.tzinfo else time.replace(tzinfo=ZoneInfo(zone))))
    micros, known, _ = TimeReader(InputSettings(time_zone=zone)).read(pl.Series(texts), "timestamp")
    for text, read, is_known, right in zip(texts, micros.tolist(), known, expected, strict=True):
        assert is_known and read == right, (text, zone, read, right)


def times_are_read_as_they_are_alone(random):
    settings = random.choice(inputs.SETTINGS)
    reader, texts = TimeReader(InputSettings(**settings)), [inputs.time_text(random) for _ in range(8)]
    micros, known, problems = reader.read(pl.Series(texts), "timestamp")
    for row, text in enumerate(texts):
        [time], [is_known], problem = reader.read(pl.Series([text]), "timestamp")
        together = (known[row] and micros[row], problems.get(row))
        assert (is_known and time, problem.get(0)) == together, (text, settings)
        if is_known:
            (_EPOCH + timedelta(microseconds=int(time))).astimezone(inputs.zone(random))


def cells_are_scanned_inside_their_spans(random):
    """`text_spans` lends a kernel all memory between Polars' buffers, where any index is in bounds."""
    for value in random.choices([*inputs.IDS, *inputs.NUMBERS], k=20):
        data, flaws = inputs.damaged(random, value.encode(), b"0.E+1e "), np.empty(2, np.uint8)
        _find_flaws(fenced(data, True), np.array([0]), np.array([len(data)]), 1, flaws[:1])
        around = bytes(random.choices(b"0.E+1e ", k=4))
        _find_flaws(fenced(around + data + around, False), np.array([4]), np.array([len(data)]), 1, flaws[1:])
        assert flaws[0] == flaws[1], data


def headers_agree_with_what_was_sent(random):
    names = ["id", "i", "idx", "ID", "", "x" * 70]
    values = [None, b"", b"\4id\2", random.randbytes(200)]
    sent = [[(random.choice(names), random.choice(values)) for _ in range(count)] for count in (0, 1, 5, 3)]
    records = fetched([(random.choice(values), headers) for headers in sent])
    buffer = fenced(records.buffer, True, writeable=True)
    records = type(records)(buffer, records.table)
    places = zip(*last_header(records, "id"), strict=True)
    found = [buffer[start : start + length].tobytes() if length >= 0 else None for start, length in places]
    assert found == [dict(headers).get("id") for headers in sent]
    firsts = records.starts + records.lengths.clip(0)
    for _ in range(20):
        at = random.randrange(firsts[random.randrange(4)], len(buffer))
        junk = random.choice([random.randbytes(1), b"\xfe" + b"\xff" * 8 + b"\1", b"\xff" * 11])[
            : len(buffer) - at
        ]
        buffer[at : at + len(junk)] = list(junk)
        starts, lengths = last_header(records, "id")
        assert (
            (lengths == -1) | ((firsts < starts) & (lengths >= 0) & (lengths <= records.ends - starts))
        ).all()


_AVRO = {
    "type": "record",
    "name": "Click",
    "fields": [
        {"name": "ts", "type": "long"},
        {"name": "ip", "type": ["null", "string"]},
        {"name": "tags", "type": {"type": "array", "items": "string"}},
    ],
}
_AVRO_IDS, _JSON_IDS = (1, uuid.UUID(int=5 << 64)), (256, uuid.UUID(int=0))


class _FixedSchemas:
    known = dict.fromkeys(_AVRO_IDS, AvroReader(_AVRO, Definitions(), False)) | dict.fromkeys(_JSON_IDS, JSON)

    def readings(self, ids):
        return [self.known.get(each, "unknown schema") for each in ids]

    def end_batch(self):
        pass


def _plain_id(data):
    if data and data[0] == 0 and len(data) >= 5:
        return struct.unpack(">i", data[1:5])[0], data[5:]
    if data and data[0] == 1 and len(data) >= 17:
        return uuid.UUID(bytes=data[1:17]), data[17:]
    return None, data


def _plain_avro(payload):
    with suppress(Exception):
        event = fastavro.schemaless_reader(stream := io.BytesIO(payload), _AVRO)
        return None if stream.read() else msgspec.json.encode(event)


def plain_unframed(value, header):
    """The JSON that is passed on, or None for a rejection."""
    named = _plain_id(header)[0]
    if value and named in _AVRO_IDS and (event := _plain_avro(value)):
        return event
    schema_id, payload = _plain_id(value)
    if schema_id is None:
        fits = not value or header is None or named in _JSON_IDS or value.startswith(b"{")
        return value if fits else None
    return _plain_avro(payload) if schema_id in _AVRO_IDS else payload if schema_id in _JSON_IDS else None


def framing_agrees_with_fastavro(random):
    values, headers = [], []
    for _ in range(random.choice([1, 20])):
        schema_id, payload = random.choice([*_AVRO_IDS, *_JSON_IDS, 9]), io.BytesIO()
        event = {
            "ts": random.choice([0, -1, -62, 2**40]),
            "ip": random.choice([None, "é"]),
            "tags": ["a"] * 2,
        }
        fastavro.schemaless_writer(payload, _AVRO, event)
        value = random.choice([payload.getvalue(), json.dumps(event).encode()])
        prefix = b"\0" + schema_id.to_bytes(4) if isinstance(schema_id, int) else b"\1" + schema_id.bytes
        value, header = random.choice(
            [(prefix + value, None), (value, prefix), (prefix + value, b"\0\0\0\0\1")]
        )
        values.append(random.choice([value, value, inputs.damaged(random, value, range(256)), b""]))
        headers.append(random.choice([header, header, header and inputs.damaged(random, header, range(3))]))
    buffer, starts, lengths = spans([*headers, *values])
    count = len(values)
    (text, starts, lengths), faults = Unframer(_FixedSchemas(), 2**20).to_json(
        (buffer, starts[count:], lengths[count:]), (starts[:count], lengths[:count])
    )
    assert ((starts >= 0) & (starts + lengths <= len(text))).all()
    for row, (value, header) in enumerate(zip(values, headers, strict=True)):
        unframed = None if row in faults else text[starts[row] : starts[row] + lengths[row]].tobytes()
        assert unframed == plain_unframed(value, header), (value, header, unframed)


CHECKS = [
    json_agrees_with_msgspec,
    keys_are_found_inside_the_text,
    json_arrays_are_split_into_their_items,
    records_are_read_as_they_are_alone,
    times_agree_with_datetime,
    spelt_times_agree_with_datetime,
    times_are_read_as_they_are_alone,
    cells_are_scanned_inside_their_spans,
    headers_agree_with_what_was_sent,
    framing_agrees_with_fastavro,
]


def require_bounds_checks():
    """Ask a scanner for one byte more than its text has."""
    try:
        _scanned_time(np.frombuffer(b"123", np.uint8), 0, 4, 0)
    except IndexError:
        return
    sys.exit("Bounds are not checked: set NUMBA_BOUNDSCHECK=1")


def read_past_the_fence():
    """Ask the key scanner to load 64 bytes where only 63 are, which numba does not see."""
    text = np.lib.stride_tricks.as_strided(fenced(b"x" * 63, True, writeable=True), (64,))
    json_bytes.find_keys(text, 1, np.zeros(4, np.int64), np.empty((0, 3), np.int64))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="part of the names of the checks to run")
    options = parser.parse_args()
    faulthandler.enable()
    require_bounds_checks()
    failed = False
    for check in (check for check in CHECKS if options.only in check.__name__):
        failures = 0
        for number in range(options.rounds):
            try:
                check(Random(f"{options.seed} {number}"))
            except (Exception, pl.exceptions.PanicException) as error:
                failures += 1
                if failures <= 5:
                    print(f"{check.__name__}, round {number}: {error!r:.900}")
        print(f"{check.__name__}: {failures} of {options.rounds} rounds failed", flush=True)
        failed |= failures > 0
    sys.exit(failed)


if __name__ == "__main__":
    main()
