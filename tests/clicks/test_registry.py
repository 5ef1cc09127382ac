import base64
import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO

import fastavro
import pytest

from detector.clicks.messages import MessageDecoder
from detector.clicks.registry import RegistryUnavailable
from detector.errors import UsageError
from detector.settings import load_settings
from detector.settings.input import InputSettings
from tests.broker import require
from tests.clicks.reading import CLICK, NOON, decode, events

DEVICE = {"type": "record", "name": "Device", "fields": [{"name": "id", "type": "long"}]}
FIELDS = [
    {"name": "clickTime", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    {"name": "ip", "type": ["null", "string"]},
]
FIRST = {"type": "record", "name": "Click", "fields": FIELDS}
SECOND = FIRST | {"fields": [*FIELDS, {"name": "device", "type": ["null", "Device"]}]}
SCHEMAS = {
    "/schemas/ids/1": {"schema": json.dumps(FIRST)},
    "/schemas/ids/2": {"schema": json.dumps(SECOND), "references": [{"subject": "a/device", "version": 3}]},
    "/subjects/a%2Fdevice/versions/3": {"schema": json.dumps(DEVICE)},
    "/schemas/ids/3": {"schema": "{}", "schemaType": "JSON"},
    "/schemas/ids/4": {"schema": "message A {}", "schemaType": "PROTOBUF"},
    "/schemas/ids/5": {"schema": '"Undefined"'},
}
RECORD = {"clickTime": datetime(2027, 1, 2, 12, tzinfo=UTC), "ip": "a"}


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def avro(schema_id, record):
    named, payload = {}, BytesIO()
    fastavro.parse_schema(DEVICE, named)
    fastavro.schemaless_writer(payload, fastavro.parse_schema([FIRST, SECOND][schema_id - 1], named), record)
    return framed(schema_id, payload.getvalue())


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        status, body = (200, SCHEMAS[self.path]) if self.path in SCHEMAS else (404, {"error_code": 40403})
        status, body = self.server.failure or (status, body)
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.failure = [], None
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def registry():
    with serving() as server:
        yield server


def test_avro_and_json_mix_and_each_schema_is_fetched_once(registry):
    decoder = MessageDecoder(InputSettings(registry_url=registry.url, map={"device_id": "device.id"}))
    values = [
        avro(1, RECORD),
        CLICK,
        avro(2, RECORD | {"device": {"id": 2**62}}),
        framed(3, b'{"ts":1,"ip":7}'),
    ]
    for _ in range(2):
        batch = decode(values * 2, decoder)
        assert batch.frame.select("timestamp", "ip", "device_id").rows() == 2 * [
            (NOON, "a", None),
            (NOON, "10.0.0.1", None),
            (NOON, "a", str(2**62)),
            (10**6, "7", None),
        ]
    assert events(batch, [2]) == [{"clickTime": "2027-01-02T12:00:00Z", "ip": "a", "device": {"id": 2**62}}]
    assert len(registry.asked) == 4


def test_bad_values_are_rejected_one_by_one(registry):
    good = avro(1, RECORD)
    causes = {
        good[:-1]: "not valid Avro",
        good + b"x": "not valid Avro",
        framed(1, b"\xff" * 30): "not valid Avro",
        framed(1, b"\x02\x02\xfe\xff\xff\xff\xff\xff\x7f"): "not valid Avro",
        framed(1, b""): "not valid Avro",
        framed(3, b"{"): "not valid JSON",
        framed(4, b"x"): "unsupported schema",
        framed(5, b"x"): "unusable schema",
        framed(99, b"x"): "unknown schema",
        b"\0\0": "empty value",
        good: "",
    }
    decoder = MessageDecoder(InputSettings(registry_url=registry.url))
    for _ in range(2):
        rejections = decode(list(causes), decoder).frame["rejection"].fill_null("")
        assert [rejection.partition(":")[0] for rejection in rejections] == list(causes.values())
    assert len(registry.asked) == 5


@pytest.mark.parametrize(
    "failure", [(503, {}), (401, {}), (404, {"error_code": 404}), (200, "a proxy's page"), (0, "hangs up")]
)
def test_an_outage_raises_and_the_same_values_are_read_after_it(registry, failure):
    decoder = MessageDecoder(InputSettings(registry_url=registry.url.replace("//", "//me:s3cret@")))
    registry.failure = failure
    with pytest.raises(RegistryUnavailable, match=registry.url) as raised:
        decode([avro(1, RECORD)], decoder)
    assert "s3cret" not in str(raised.value)
    registry.failure = None
    assert decode([avro(1, RECORD)], decoder).frame["ip"].to_list() == ["a"]
    assert registry.asked[-1][1] == "Basic " + base64.b64encode(b"me:s3cret").decode()


@pytest.mark.parametrize(
    ("settings", "header"),
    [
        ({"registry_username": "a", "registry_password": "b"}, "Basic YTpi"),
        ({"registry_token": "t\n"}, "Bearer t"),
    ],
)
def test_credentials_are_sent(registry, settings, header):
    decode([avro(1, RECORD)], registry_url=registry.url, **settings)
    assert registry.asked == [("/schemas/ids/1", header)]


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
        settings = {"registry_url": registry.url}
        for more in ({"registry_ca_file": cert}, {"registry_cert_file": cert, "registry_key_file": key}):
            with pytest.raises(RegistryUnavailable):
                decode([avro(1, RECORD)], **settings)
            settings |= more
        assert decode([avro(1, RECORD)], **settings).frame["ip"].to_list() == ["a"]
    with pytest.raises(UsageError, match="registry_ca_file"):
        MessageDecoder(InputSettings(registry_url=registry.url, registry_ca_file=tmp_path / "missing"))
