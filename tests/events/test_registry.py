import base64
import json
import random
import ssl
import subprocess
import uuid
from contextlib import suppress
from datetime import UTC, datetime

import pytest
from confluent_kafka.schema_registry.json_schema import JSONSerializer

from detector.errors import UsageError
from detector.events.messages import MessageDecoder
from detector.events.registry import RegistryUnavailable
from detector.kafka.decoding import SCHEMA_ID_HEADER, RecordDecoder
from detector.settings import load_settings
from detector.settings.input import InputSettings
from tests.broker import require
from tests.events.reading import CLICK, NOON, decode, events, fetched
from tests.registry import Refused, serializer, serving


def record(name, **types):
    return {"type": "record", "name": name, "fields": [{"name": key, "type": types[key]} for key in types]}


TIME = {"type": "long", "logicalType": "timestamp-millis"}
DEVICE = record("ads.Device", id="long")
FIRST = record("ads.Click", clickTime=TIME, ip=["null", "string"])
SECOND = record("ads.Click", clickTime=TIME, ip=["null", "string"], device=["null", "Device"])
VIEW = record("ads.View", ip="string", device="ads.Device")
RECORD = {"clickTime": datetime(2027, 1, 2, 12, tzinfo=UTC), "ip": "a"}
AVRO = bytes.fromhex("80f8aae4da68020261")  # RECORD, by the first schema
USES_DEVICE = [("ads.Device", "a/device")]


def framed(schema_id, payload):
    if isinstance(schema_id, str):
        return b"\1" + uuid.UUID(schema_id).bytes + payload
    return b"\0" + schema_id.to_bytes(4) + payload


def headed(schema_id, payload):
    return payload, [(SCHEMA_ID_HEADER, framed(schema_id, b""))]


def decoder_for(registry, path="", **settings):
    return RecordDecoder(InputSettings(registry_url=registry.url + path, **settings), "clicks")


def outcomes(decoder, messages):
    """Each record's address, or the cause of its rejection."""
    rows = decoder.decode(fetched(messages)).frame.select("ip", "rejection", "skipped").rows()
    return ["skipped" if skipped else cause.partition(":")[0] if cause else ip for ip, cause, skipped in rows]


def garbage(count, seed=0):
    """Values that start like Confluent's, and headers that look like theirs."""
    draw = random.Random(seed).randbytes
    kinds = [
        lambda: b"\0" + draw(30),
        lambda: b"\0\0\0\1" + draw(30),
        lambda: b"\1" + draw(30),
        lambda: (b"x", [(SCHEMA_ID_HEADER, b"\1" + draw(16))]),
    ]
    return [kinds[index % len(kinds)]() for index in range(count)]


@pytest.fixture
def registry():
    with serving() as registry:
        yield registry


@pytest.fixture
def union(registry):
    """A click and a view, as Confluent lays out a topic of several event types."""
    registry.register("a/device", DEVICE)
    registry.register("click", SECOND, USES_DEVICE)
    registry.register("view", VIEW, USES_DEVICE)
    registry.register(
        "clicks-value", ["ads.View", "ads.Click"], [("ads.View", "view"), ("ads.Click", "click")]
    )
    send = serializer(registry.url)
    return [
        send(("ads.Click", RECORD | {"device": None})),
        send(("ads.View", {"ip": "v", "device": {"id": 1}})),
    ]


@pytest.mark.parametrize("in_header", [False, True])
def test_avro_and_json_mix_and_each_schema_is_fetched_once(registry, in_header):
    first = serializer(registry.url, FIRST, in_header=in_header)(RECORD)
    as_json = serializer(registry.url, {"title": "C"}, in_header=in_header, kind=JSONSerializer)
    messages = [first, CLICK, as_json({"ts": 1, "ip": 7})]
    registry.register("a/device", DEVICE)
    registry.register("clicks-value", SECOND, USES_DEVICE)
    messages.append(serializer(registry.url, in_header=in_header)(RECORD | {"device": {"id": 2**62}}))
    assert first[0].endswith(AVRO) and bool(first[1]) == in_header

    decoder = decoder_for(registry, map={"device_id": "device.id"})
    for _ in range(2):
        registry.asked.clear()
        batch = decoder.decode(fetched(messages * 2))
        assert batch.frame.select("timestamp", "ip", "device_id").rows() == 2 * [
            (NOON, "a", None),
            (NOON, "10.0.0.1", None),
            (10**6, "7", None),
            (NOON, "a", str(2**62)),
        ]
    assert events(batch, [3]) == [{"clickTime": "2027-01-02T12:00:00Z", "ip": "a", "device": {"id": 2**62}}]
    assert not registry.asked


def test_either_kind_of_id_is_read_from_either_place(registry):
    added = registry.register("clicks-value", FIRST)
    messages = [frame(schema_id, AVRO) for frame in (framed, headed) for schema_id in (added.id, added.guid)]
    last_counts = (
        AVRO,
        [*headed(99, b"")[1], ("trace", b"x" * 200), *headed(added.guid, b"")[1], ("z", None)],
    )
    null_header = (framed(added.id, AVRO), [(SCHEMA_ID_HEADER, None)])
    assert outcomes(decoder_for(registry), [*messages, last_counts, null_header]) == ["a"] * 6


def test_a_header_that_outlived_its_value_loses_no_click(registry):
    click, view = registry.register("clicks-value", FIRST), registry.register("other", DEVICE)
    as_json = registry.register("json", {}, schema_type="JSON")
    values = [json.dumps(CLICK | {"ip": "a"}).encode(), framed(click.id, AVRO)]
    messages = [headed(stale, value) for stale in (view.guid, as_json.guid, 99) for value in values]
    assert outcomes(decoder_for(registry), messages) == ["a"] * 6


def test_without_a_registry_json_is_read_and_avro_names_the_setting():
    guid, value = str(uuid.uuid4()), json.dumps(CLICK).encode()
    messages = [headed(guid, value), framed(guid, value), headed(guid, AVRO), framed(7, AVRO)]
    frame = RecordDecoder(InputSettings(), "clicks").decode(fetched(messages)).frame
    assert ["input.registry_url" in cause if cause else None for cause in frame["rejection"]] == [
        *(None, None, True, True)
    ]


def test_a_union_of_references_is_read_and_filtered_by_record_type(registry, union):
    unfiltered = decoder_for(registry)
    assert outcomes(unfiltered, union) == ["a", "v"]
    assert unfiltered.notes(fetched(union))[-1].endswith("--set input.filter.avro_record=ads.Click")
    filtered = decoder_for(registry, filter={"avro_record": "ads.Click"})
    assert outcomes(filtered, union) == ["a", "skipped"]
    assert filtered.values.mixed_events_advice() is None
    beyond_the_union = [union[0][0][:5] + branch + union[0][0][6:] for branch in (b"\4", b"\1")]
    assert outcomes(filtered, beyond_the_union) == ["not valid Avro"] * 2


def test_record_types_with_subjects_of_their_own_are_filtered_alike(registry):
    click, device = registry.register("ads.Click", FIRST), registry.register("ads.Device", DEVICE)
    decoder = decoder_for(registry, filter={"avro_record": "*.Click"})
    assert outcomes(decoder, [framed(click.id, AVRO), framed(device.id, b"\2")]) == ["a", "skipped"]


def test_soft_deleted_schemas_and_references_are_read(registry, union):
    for subject in ("clicks-value", "click", "view", "a/device"):
        registry.delete(subject)
    assert outcomes(decoder_for(registry), union) == ["a", "v"]


@pytest.mark.parametrize("subject_is_left", [False, True])
def test_a_reference_that_is_gone_for_good_rejects_only_the_values_that_need_it(
    registry, union, subject_is_left
):
    if subject_is_left:
        registry.register("view", record("ads.View"))
    registry.versions = [each for each in registry.versions if (each.name, each.version) != ("view", 1)]
    assert decoder_for(registry).decode(fetched(union)).frame["rejection"].to_list() == [
        None,
        "incomplete schema: the registry no longer has version 1 of view",
    ]


@pytest.mark.parametrize(("release", "in_header"), [(7, False), (8, False), (8, True)])
@pytest.mark.parametrize("path", ["", "/contexts/.live"])
def test_a_schema_and_its_references_are_read_from_their_own_context(registry, release, in_header, path):
    registry.release = release
    for context in ("", ":.a:"):  # the same ids and the same subject, for other schemas
        registry.register(f"{context}a/device", record("ads.Device", id="string", model="string"))
        registry.register(f"{context}orders-value", record("Order", total="double"))
    registry.register(":.live:a/device", DEVICE)
    registry.register(":.live:clicks-value", SECOND, USES_DEVICE)
    message = serializer(f"{registry.url}/contexts/.live", in_header=in_header)(
        RECORD | {"device": {"id": 5}}
    )
    frame = decoder_for(registry, path, map={"device_id": "device.id"}).decode(fetched([message])).frame
    assert frame.select("device_id", "rejection").rows() == [("5", None)]


def test_a_schema_outside_the_topic_s_subject_is_found_by_the_address(registry):
    registry.register("orders-value", DEVICE)
    added = registry.register(":.live:ads.Click", FIRST)
    assert outcomes(decoder_for(registry, "/contexts/.live"), [framed(added.id, AVRO)]) == ["a"]


def test_credentials_need_no_right_to_the_topic_s_subject(registry):
    added = registry.register("ads.Click", FIRST)
    registry.interfere = lambda _: (403, {"error_code": 40301}) if "subject=" in registry.asked[-1] else None
    assert outcomes(decoder_for(registry), [framed(added.id, AVRO)]) == ["a"]


def test_bad_values_are_rejected_one_by_one(registry):
    registry.register("clicks-value", FIRST)
    registry.register("json", {}, schema_type="JSON")
    registry.register("protobuf", "message A {}", schema_type="PROTOBUF")
    registry.register("undefined", '"Undefined"')
    registry.register("chain", record("Link", next=["null", "Link"]))
    good = framed(1, AVRO)
    cases = [
        (good[:-1], "not valid Avro"),
        (good + b"x", "not valid Avro"),
        (framed(1, b"\xff" * 30), "not valid Avro"),
        (framed(1, b"\x02\x02\xfe\xff\xff\xff\xff\xff\x7f"), "not valid Avro"),
        (framed(1, b""), "not valid Avro"),
        (headed(1, AVRO[:-1]), "not valid Avro"),
        (framed(2, b"{"), "not valid JSON"),
        (framed(3, b"x"), "unsupported schema"),
        (framed(4, b"x"), "unusable schema"),
        (framed(99, b"x"), "unknown schema"),
        (headed(str(uuid.uuid4()), AVRO), "unknown schema"),
        ((AVRO, [(SCHEMA_ID_HEADER, b"\1short")]), "unknown schema"),
        ((AVRO, [(SCHEMA_ID_HEADER, b"")]), "unknown schema"),
        (headed(1, None), "no value"),
        (b"\0\0", "empty value"),
        (good, "a"),
    ]
    messages, causes = map(list, zip(*cases, strict=True))
    decoder = decoder_for(registry)
    assert outcomes(decoder, messages) == causes
    assert [outcomes(decoder, [message])[0] for message in messages] == causes


@pytest.mark.parametrize("items", ["null", "Empty", record("Nested", a="null", b="Empty")])
def test_an_array_of_items_that_take_no_bytes_cannot_fill_memory(registry, items):
    registry.register("empty", record("Empty"))
    registry.register("list", record("List", items={"type": "array", "items": items}), [("Empty", "empty")])
    added = registry.register("clicks-value", record("Click", ip="string", x=["List"]), [("List", "list")])
    counts = [b"\6", b"\x80\x80\x80\1", b"\6"]  # 3, a million, 3
    batch = decoder_for(registry).decode(
        fetched([framed(added.id, b"\2a\0" + each + b"\0") for each in counts])
    )
    refusal = "not valid Avro: over 10,000 items that hold nothing"
    assert batch.frame["rejection"].to_list() == [None, refusal, None]
    assert events(batch, [2])[0]["x"]["items"] in ([None] * 3, [{}] * 3, [{"a": None, "b": {}}] * 3)


@pytest.mark.parametrize("release", [7, 8])
def test_garbage_costs_a_few_requests_and_the_clicks_among_it_are_read(registry, release):
    registry.release, registry.page_size = release, 4
    for number in range(8):
        registry.register(f"filler{number}", record(f"Filler{number}"))
    registry.register(":.live:clicks-value", FIRST, schema_id=2_000_000_000)
    registry.delete(":.live:clicks-value")
    found = outcomes(decoder_for(registry), [*garbage(4000), framed(2_000_000_000, AVRO)])
    assert found == ["unknown schema"] * 4000 + ["a"]
    assert len(registry.asked) <= 15


@pytest.mark.parametrize("count", [0, 100])
def test_an_id_that_garbage_named_before_it_was_registered_is_read_at_once(registry, count):
    registry.register("other", DEVICE)
    decoder = decoder_for(registry)
    assert outcomes(decoder, [*garbage(count), framed(2, b"junk")])[-1] == "unknown schema"
    message = serializer(registry.url, FIRST)(RECORD)
    assert message[0] == framed(2, AVRO)
    assert outcomes(decoder, [*garbage(count, seed=1), message])[-1] == "a"


@pytest.mark.parametrize("listing", [(403, {}), (404, {"error_code": 404}), (500, {}), (200, []), "partial"])
def test_a_list_that_cannot_be_trusted_rules_out_nothing(registry, listing):
    old, new = registry.register("clicks-value", FIRST), registry.register("new", FIRST | {"doc": "new"})
    if listing == "partial":
        listing = (200, [{"subject": "other", "version": 1, "id": 9}])
    registry.interfere = lambda path: listing if path == "/schemas" else None
    decoder = decoder_for(registry)
    assert outcomes(decoder, [framed(old.id, AVRO)]) == ["a"]
    assert outcomes(decoder, [*garbage(20), framed(new.id, AVRO)])[-1] == "a"


def test_a_deletion_between_two_pages_hides_no_schema(registry):
    registry.page_size = 3
    for name in "abz":
        registry.register(name, record(name))
    registry.register("c", record("c"))
    added = registry.register("clicks-value", FIRST)

    def delete_after_the_first_page(_):
        if "offset=2" in registry.asked[-1]:
            registry.delete("a", permanent=True)
            registry.delete("b", permanent=True)

    registry.interfere = delete_after_the_first_page
    assert outcomes(decoder_for(registry), [*garbage(20), framed(added.id, AVRO)])[-1] == "a"
    assert len(registry.versions) == 3


def test_a_rate_limit_slows_a_batch_but_does_not_stop_it(registry):
    added = registry.register("clicks-value", FIRST)

    def limit(path):
        if path == "/schemas" or len(registry.asked) % 10 == 0:
            raise Refused(429)

    registry.interfere, decoder, found = limit, decoder_for(registry), None
    for _ in range(20):
        with suppress(RegistryUnavailable):
            found = found or outcomes(decoder, [*garbage(20), framed(added.guid, AVRO)])
    assert found == ["unknown schema"] * 20 + ["a"]


@pytest.mark.parametrize("in_header", [False, True])
@pytest.mark.parametrize(
    "failure", [(503, {}), (401, {}), (403, {}), (404, {"error_code": 404}), (200, "a page"), (0, "hangs up")]
)
def test_an_outage_raises_and_the_same_values_are_read_after_it(registry, failure, in_header):
    added = registry.register("clicks-value", FIRST)
    messages = [headed(added.guid, AVRO) if in_header else framed(added.id, AVRO)]
    decoder = RecordDecoder(InputSettings(registry_url=registry.url.replace("//", "//me:s3cret@")), "clicks")
    registry.interfere = lambda _: failure
    with pytest.raises(RegistryUnavailable, match=registry.url) as raised:
        outcomes(decoder, messages)
    assert "s3cret" not in str(raised.value)
    registry.interfere = lambda _: None
    assert outcomes(decoder, messages) == ["a"]
    assert registry.authorizations[-1] == "Basic " + base64.b64encode(b"me:s3cret").decode()


def test_an_outage_while_a_reference_is_fetched_is_not_taken_for_a_deletion(registry, union):
    decoder = decoder_for(registry)
    registry.interfere = lambda path: (404, "a proxy's page") if "device" in path else None
    with pytest.raises(RegistryUnavailable):
        outcomes(decoder, union)
    registry.interfere = lambda _: None
    assert outcomes(decoder, union) == ["a", "v"]


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        ({"registry_username": "a", "registry_password": "b"}, "Basic YTpi"),
        ({"registry_token": "t\n"}, "Bearer t"),
    ],
)
def test_credentials_are_sent(registry, settings, header):
    decode([framed(1, AVRO)], registry_url=registry.url, **settings)
    assert registry.authorizations == [header]


def test_a_password_that_breaks_the_address_is_not_shown():
    with pytest.raises(UsageError, match="URL-encoded") as raised:
        load_settings(None, {"input.registry_url": "http://me:12/s3cret@127.0.0.1"})
    assert "s3cret" not in str(raised.value)


def test_mutual_tls(tmp_path):
    require("openssl")
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    options = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*command.split(), *options], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    context.load_cert_chain(cert, key)
    context.verify_mode = ssl.CERT_REQUIRED
    with serving(context) as registry:
        registry.register("clicks-value", FIRST)
        settings = {"registry_url": registry.url}
        for more in ({"registry_ca_file": cert}, {"registry_cert_file": cert, "registry_key_file": key}):
            with pytest.raises(RegistryUnavailable):
                decode([framed(1, AVRO)], **settings)
            settings |= more
        assert decode([framed(1, AVRO)], **settings).frame["ip"].to_list() == ["a"]
    with pytest.raises(UsageError, match="registry_ca_file"):
        MessageDecoder(InputSettings(registry_url=registry.url, registry_ca_file=tmp_path / "missing"))
