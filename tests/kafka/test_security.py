"""TLS, mutual TLS and SASL, against a broker that has a listener for each."""

import base64
import os
import subprocess
import sys
import time
from contextlib import closing
from types import SimpleNamespace

import msgspec
import pytest
from confluent_kafka.admin import (
    AdminClient,
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from detector.errors import DetectorError
from detector.kafka.reader import read_to_end
from detector.kafka.topics import Topics
from detector.kafka.writer import Writer
from detector.settings.service import KafkaSettings
from tests.broker import free_port, local_broker, require
from tests.kafka.token_endpoint import token, token_endpoint
from tests.pipeline import Pipeline, traffic, until

PASSWORD = "right pä$$,word=71"
WRONG = "wrong-password-52"
KEY_PASSWORD = "key-password-93"
LISTENERS = {
    "TLS": "SSL",
    "MUTUAL": "SSL",
    "SASL": "SASL_PLAINTEXT",
    "SASLTLS": "SASL_SSL",
    "BOTH": "SASL_SSL",
    "OAUTH": "SASL_SSL",
}
LOGIN_MODULES = "org.apache.kafka.common.security"


def make_certificates(folder):
    def certificate(name, *options):
        command = [require("openssl"), "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
        command += ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem", *options]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)

    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:FALSE"]
    certificate("ca", "-noenc")
    certificate("stranger", "-noenc")
    certificate("broker", "-noenc", *signed, "-addext", "subjectAltName=IP:127.0.0.1")
    certificate("client", "-passout", f"pass:{KEY_PASSWORD}", *signed)
    (folder / "keystore.pem").write_text(
        (folder / "broker.key").read_text() + (folder / "broker.pem").read_text()
    )


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    folder = tmp_path_factory.mktemp("secured")
    make_certificates(folder)
    (folder / "password").write_text(f"{PASSWORD}\n", encoding="utf-8")
    (folder / "key-password").write_text(f"{KEY_PASSWORD}\r\n")
    properties = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "keystore.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.both.ssl.client.auth": "required",
        "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512",
        "listener.name.both.sasl.enabled.mechanisms": "SCRAM-SHA-512",
        # Tokens are unsigned, but their scope and expiry are checked, and a session ends with its token.
        "listener.name.oauth.sasl.enabled.mechanisms": "OAUTHBEARER",
        "listener.name.oauth.oauthbearer.connections.max.reauth.ms": 3_600_000,
        "listener.name.oauth.oauthbearer.sasl.jaas.config": (
            f"{LOGIN_MODULES}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker" unsecuredValidatorRequiredScope="kafka";'
        ),
    }
    # A properties file is Latin-1.
    escaped = PASSWORD.replace("ä", r"\u00e4")
    for listener in ("sasl", "sasltls", "both"):
        plain = f'{LOGIN_MODULES}.plain.PlainLoginModule required user_ana="{escaped}";'
        scram = f"{LOGIN_MODULES}.scram.ScramLoginModule required;"
        for mechanism, module in {"plain": plain, "scram-sha-256": scram, "scram-sha-512": scram}.items():
            properties[f"listener.name.{listener}.{mechanism}.sasl.jaas.config"] = module
    ports = {name: free_port() for name in LISTENERS}
    listeners = [f"{name}:{protocol}:{ports[name]}" for name, protocol in LISTENERS.items()]
    with local_broker(folder / "kafka", properties, listeners) as broker:
        admin = AdminClient({"bootstrap.servers": broker.address})
        for mechanism in (ScramMechanism.SCRAM_SHA_256, ScramMechanism.SCRAM_SHA_512):
            user = UserScramCredentialUpsertion(
                "ana", ScramCredentialInfo(mechanism, 4096), PASSWORD.encode()
            )
            admin.alter_user_scram_credentials([user])["ana"].result(60)
        del admin
        yield SimpleNamespace(broker=broker, folder=folder, ports=ports)


@pytest.fixture
def reach(secured, monkeypatch):
    """Gives the `kafka` settings for a listener. Files are named from the certificates' folder."""
    monkeypatch.chdir(secured.folder)

    def settings(listener, host="127.0.0.1", **values):
        address = f"{host}:{secured.ports[listener]}"
        return {"bootstrap_servers": address, "security_protocol": LISTENERS[listener], **values}

    return settings


TRUST = {"ssl_cafile": "ca.pem"}
CLIENT = {**TRUST, "ssl_certfile": "client.pem", "ssl_keyfile": "client.key"}
UNLOCKED = {**CLIENT, "ssl_password": KEY_PASSWORD}


def login(mechanism, password=PASSWORD):
    return {"sasl_mechanism": mechanism, "sasl_username": "ana", "sasl_password": password}


ACCEPTED = {
    "tls": ("TLS", TRUST),
    "mutual tls": ("MUTUAL", UNLOCKED),
    "key password in a file": ("MUTUAL", {**CLIENT, "ssl_password_file": "key-password"}),
    "plain": ("SASL", login("PLAIN")),
    "password in a file": ("SASL", {"sasl_username": "ana", "sasl_password_file": "password"}),
    "scram-sha-256": ("SASL", login("SCRAM-SHA-256")),
    "plain over tls": ("SASLTLS", {**TRUST, **login("PLAIN")}),
    "scram-sha-512 over tls": ("SASLTLS", {**TRUST, **login("SCRAM-SHA-512")}),
    "an option passed through": (
        "TLS",
        {**TRUST, "host": "localhost", "options": {"ssl_check_hostname": "false"}},
    ),
}

REFUSED = {
    "untrusted broker": ("TLS", {"ssl_cafile": "stranger.pem"}, "certificate verify failed"),
    "no trust given": ("TLS", {}, "certificate verify failed"),
    "another host's certificate": ("TLS", {**TRUST, "host": "localhost"}, "(?i)hostname mismatch"),
    "no client certificate": ("MUTUAL", TRUST, "certificate"),
    "wrong key password": ("MUTUAL", {**CLIENT, "ssl_password": WRONG}, "ssl_password"),
    "plain text to tls": ("TLS", {"security_protocol": "PLAINTEXT"}, "speaks PLAINTEXT"),
    "wrong plain password": ("SASL", login("PLAIN", WRONG), "refused.*password"),
    "wrong scram password": ("SASLTLS", {**TRUST, **login("SCRAM-SHA-256", WRONG)}, "refused.*password"),
    "mechanism not offered": ("BOTH", {**UNLOCKED, **login("PLAIN")}, "refused.*sasl_mechanism"),
}


@pytest.mark.parametrize(("listener", "values"), ACCEPTED.values(), ids=ACCEPTED)
def test_records_pass_both_ways(secured, reach, listener, values):
    settings, topic = KafkaSettings(**reach(listener, **values)), secured.broker.name()
    # Far more than one TLS record or socket buffer holds.
    sent = [os.urandom(1000) for _ in range(3000)]
    with Writer(settings, topic, partitions=1) as writer:
        writer.write(sent)
    assert [value for records in read_to_end(settings, topic) for value in records.values()] == sent


@pytest.mark.parametrize(("listener", "values", "cause"), REFUSED.values(), ids=REFUSED)
def test_a_failure_names_its_cause_and_no_secret(reach, caplog, listener, values, cause):
    caplog.set_level("INFO", "kafka")
    # A refusal ends the attempt at once; any other failure is retried until the time is up.
    settings = KafkaSettings(**reach(listener, **values), connect_seconds=30 if "refused" in cause else 1)
    with pytest.raises(DetectorError, match=cause) as raised:
        list(read_to_end(settings, "clicks"))
    assert "\n" not in str(raised.value)
    assert_no_secret(f"{raised.value}{caplog.text}{settings!r}")


def assert_no_secret(text):
    for secret in (PASSWORD, WRONG, KEY_PASSWORD):
        spellings = secret, ascii(secret)[1:-1], ascii(secret.encode())[2:-1], secret.replace("ä", r"\u00e4")
        assert not any(spelling in text for spelling in spellings)
        assert base64.b64encode(f"\0ana\0{secret}".encode()).decode() not in text


def run_service(kafka):
    """`detector run`, set up through the environment alone, and logging all that it can."""
    environment = {f"DETECTOR_KAFKA__{key.upper()}": value for key, value in kafka.items()}
    command = [sys.executable, "-m", "detector", "run", "--exit-at-end", "--metrics-port", "0"]
    command += ["--set", "monitoring.log_level=debug", "--set", "state.memory_mb=8"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)


def test_the_service_commits_flags_over_mutual_tls_and_scram(secured, reach):
    topics = {"input_topic": secured.broker.name(), "output_topic": secured.broker.name()}
    kafka = reach("BOTH", **UNLOCKED, **login("SCRAM-SHA-512"), **topics)
    settings = KafkaSettings(**kafka)
    with Writer(settings, settings.input_topic, partitions=1) as writer:
        writer.write([b'{"timestamp": 1800000000, "ip": "203.0.113.7", "click_id": "twice"}'] * 2)

    done = run_service(kafka)

    assert done.returncode == 0, done.stderr
    published = [
        value for records in read_to_end(settings, settings.output_topic) for value in records.values()
    ]
    messages = map(msgspec.json.decode, published)
    assert [message["click_id"] for message in messages if message["type"] == "flag"] == ["twice"]
    assert " kafka." in done.stderr
    assert_no_secret(done.stdout + done.stderr + b"".join(published).decode())


def test_the_service_stops_on_a_wrong_password(reach):
    done = run_service(reach("SASLTLS", **TRUST, **login("PLAIN", WRONG)))
    assert done.returncode == 1
    assert "the broker refused" in done.stderr.splitlines()[-1]
    assert_no_secret(done.stdout + done.stderr)


@pytest.fixture
def oauth(reach):
    with token_endpoint("ana", PASSWORD) as endpoint:
        values = {**TRUST, **login("OAUTHBEARER"), "sasl_oauth_token_url": endpoint.url}
        endpoint.settings = reach("OAUTH", **values, sasl_oauth_scope="kafka")
        yield endpoint


def test_the_service_commits_flags_with_one_token_from_an_endpoint(secured, oauth):
    topics = {"input_topic": secured.broker.name(), "output_topic": secured.broker.name()}
    plain = KafkaSettings(bootstrap_servers=secured.broker.address)
    with Writer(plain, topics["input_topic"], partitions=1) as writer:
        writer.write([b'{"timestamp": 1800000000, "ip": "203.0.113.7", "click_id": "twice"}'] * 2)
    done = run_service(oauth.settings | topics)
    assert done.returncode == 0 and "1 flags" in done.stderr, done.stderr
    (given,) = oauth.tokens
    assert given not in done.stderr
    assert_no_secret(done.stderr)


@pytest.mark.cluster
def test_tokens_are_renewed_on_a_connection_that_outlives_them(secured, oauth):
    oauth.lifetime = 3
    with Topics(KafkaSettings(**oauth.settings)) as topics:
        for _ in range(16):
            assert topics.find("nothing") is None
            time.sleep(0.5)
    assert 3 <= len(oauth.tokens) <= 5


@pytest.mark.cluster
def test_a_worker_outlasts_an_outage_of_the_token_endpoint_and_names_it(secured, oauth, tmp_path):
    oauth.lifetime, run, clicks = 3, Pipeline(secured.broker, tmp_path), traffic(2000)
    with closing(run):
        worker = run.spawn(changes={f"kafka.{key}": value for key, value in oauth.settings.items()})
        run.send(clicks[:1000])
        run.settle()
        oauth.down = True
        until(lambda: "sasl_oauth_token_url: it failed with HTTP 503" in worker.log)
        run.send(clicks[1000:])
        until(lambda: worker.is_in("waiting"))
        oauth.down = False
        run.settle()
        worker.stop()
    assert "Traceback" not in worker.log
    run.output().audit(clicks)


def test_a_token_may_come_from_a_file(secured, reach, tmp_path):
    (file := tmp_path / "token").write_text(token("kafka", 600) + "\r\n", encoding="utf-8-sig")
    values = {"sasl_mechanism": "OAUTHBEARER", "sasl_oauth_extensions": {"logicalCluster": "a"}}
    with Topics(KafkaSettings(**reach("OAUTH", **TRUST, **values, sasl_oauth_token_file=file))) as topics:
        assert topics.find("nothing") is None


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        (lambda _: {"sasl_password": WRONG}, r"token_url: it gave no token \(HTTP 401\)"),
        (lambda _: {"sasl_oauth_scope": "other"}, "broker refused.*insufficient_scope.*token's scope"),
        (lambda url: {"sasl_oauth_token_url": f"{url}/page"}, "token_url: its answer holds no access_token"),
        (lambda _: {"sasl_oauth_token_url": f"http://127.0.0.1:{free_port()}"}, "token_url: cannot reach it"),
    ],
)
def test_a_failed_token_login_names_who_refused(oauth, changes, cause):
    with pytest.raises(DetectorError, match=cause) as raised:
        Topics(KafkaSettings(**oauth.settings | changes(oauth.url)))
    assert_no_secret(str(raised.value))
    assert not any(given in str(raised.value) for given in oauth.tokens)
