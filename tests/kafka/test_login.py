"""What a SASL mechanism lacks is named before any broker is asked, and Kerberos against a real one."""

import importlib.util
import os
import subprocess
import sys

import pytest
from pydantic import ValidationError

from detector.errors import UsageError
from detector.kafka.failures import Refused, Unreachable
from detector.kafka.reader import read_to_end
from detector.kafka.tokens import TokenEndpoint
from detector.kafka.topics import Topics
from detector.kafka.writer import Writer
from detector.settings.service import KafkaSettings
from tests.broker import free_port, local_broker, missing, require
from tests.kafka.token_endpoint import token_endpoint

REALM = "DETECTOR.TEST"


@pytest.fixture(autouse=True)
def no_real_credentials(monkeypatch, tmp_path):
    """The AWS library must find nothing of this machine's, and ask no metadata service."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "KRB5"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")


def settings(mechanism, **values):
    nowhere = {"bootstrap_servers": f"127.0.0.1:{free_port()}", "connect_seconds": 0.1}
    return KafkaSettings(**nowhere | {"security_protocol": "SASL_SSL", "sasl_mechanism": mechanism} | values)


@pytest.mark.parametrize(
    ("mechanism", "module", "extra"),
    [("AWS_MSK_IAM", "botocore.session", "aws"), ("GSSAPI", "gssapi", "kerberos")],
)
def test_a_missing_library_names_its_extra(monkeypatch, mechanism, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UsageError, match=rf"{mechanism} needs a library.*click-fraud-detector\[{extra}\]"):
        Topics(settings(mechanism))


def test_aws_needs_a_region_and_whole_credentials_before_the_broker_is_to_blame(monkeypatch):
    with pytest.raises(Refused, match=r"AWS_MSK_IAM.*no region"):
        Topics(settings("AWS_MSK_IAM"))
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    with pytest.raises(Unreachable):
        Topics(settings("AWS_MSK_IAM"))
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    with pytest.raises(Refused, match=r"AWS_MSK_IAM.*missing: AWS_SECRET_ACCESS_KEY"):
        Topics(settings("AWS_MSK_IAM"))


@pytest.mark.parametrize(
    ("mechanism", "values", "said"),
    [
        ("AWS_MSK_IAM", {"security_protocol": "SASL_PLAINTEXT"}, "needs security_protocol SASL_SSL"),
        ("GSSAPI", {"security_protocol": "SSL"}, "needs security_protocol SASL"),
        ("OAUTHBEARER", {}, "goes with one of"),
        ("GSSAPI", {"sasl_oauth_token_file": "token"}, "goes with one of"),
        ("OAUTHBEARER", {"sasl_oauth_token_url": "https://login.test/token"}, "needs sasl_username"),
        ("OAUTHBEARER", {"sasl_oauth_token_url": "http://login.test/token"}, "must be an https"),
    ],
)
def test_settings_that_cannot_log_in_are_refused(mechanism, values, said):
    with pytest.raises(ValidationError, match=said):
        settings(mechanism, **values)


def test_a_token_is_renewed_early_and_used_through_an_outage_until_it_expires(monkeypatch):
    def token_after(seconds):
        with monkeypatch.context() as patch:
            patch.setattr("time.monotonic", lambda: seconds)
            return tokens.token()

    with token_endpoint("a b", "c:d") as endpoint:
        tokens = TokenEndpoint(endpoint.url, "a b", "c:d", None, ())
        assert token_after(0) == token_after(470) != token_after(490)
        endpoint.down = True
        assert token_after(1080) == endpoint.tokens[1]
        with pytest.raises(Unreachable, match="HTTP 503"):
            token_after(1091)


@pytest.fixture
def realm(tmp_path, monkeypatch):
    """A Kerberos realm on loopback, with a keytab each for the broker and a client."""
    port = free_port()
    (tmp_path / "krb5.conf").write_text(
        f"[libdefaults]\ndefault_realm = {REALM}\nrdns = false\ndns_canonicalize_hostname = false\n"
        'qualify_shortname = ""\ndns_lookup_kdc = false\ndns_lookup_realm = false\n'
        f"[realms]\n{REALM} = {{\nkdc = 127.0.0.1:{port}\n}}\n"
    )
    (tmp_path / "kdc.conf").write_text(
        f"[kdcdefaults]\nkdc_listen = 127.0.0.1:{port}\nkdc_tcp_listen = 127.0.0.1:{port}\n"
        f"[realms]\n{REALM} = {{\ndatabase_name = {tmp_path}/principals\n"
        f"key_stash_file = {tmp_path}/stash\n}}\n"
        f"[logging]\nkdc = FILE:{tmp_path}/kdc.log\n"
    )
    files = {"KRB5_CONFIG": "krb5.conf", "KRB5_KDC_PROFILE": "kdc.conf", "KRB5CCNAME": "tickets"}
    for name, file in (files | {"KRB5_CLIENT_KTNAME": "absent"}).items():
        monkeypatch.setenv(name, str(tmp_path / file))
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:/usr/sbin")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", f"-Djava.security.krb5.conf={tmp_path}/krb5.conf")
    commands = [[require("kdb5_util"), "create", "-s", "-P", "master"]]
    for principal, keytab in (("kafka/127.0.0.1", "broker"), ("ana", "client")):
        for query in (f"addprinc -randkey {principal}", f"ktadd -k {tmp_path}/{keytab}.keytab {principal}"):
            commands.append([require("kadmin.local"), "-q", query])
    for command in commands:
        subprocess.run(command, check=True, capture_output=True)
    with subprocess.Popen([require("krb5kdc"), "-n"]) as server:
        yield tmp_path
        server.terminate()


@pytest.mark.cluster
@pytest.mark.broker
def test_kerberos_logs_in_and_names_its_own_failures(realm, monkeypatch):
    if not importlib.util.find_spec("gssapi"):
        missing("the kerberos extra is not installed")
    properties = {
        "sasl.kerberos.service.name": "kafka",
        "listener.name.kerberos.gssapi.sasl.jaas.config": (
            "com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true "
            f'isInitiator=false keyTab="{realm}/broker.keytab" principal="kafka/127.0.0.1@{REALM}";'
        ),
    }
    listener = {
        "bootstrap_servers": f"127.0.0.1:{(port := free_port())}",
        "security_protocol": "SASL_PLAINTEXT",
    }
    kerberos = settings("GSSAPI", **listener, connect_seconds=30)
    with local_broker(realm / "kafka", properties, [f"KERBEROS:SASL_PLAINTEXT:{port}"]):
        with pytest.raises(Refused, match="GSSAPI: there is no valid Kerberos ticket"):
            Topics(kerberos)
        monkeypatch.setenv("KRB5_CLIENT_KTNAME", str(realm / "client.keytab"))
        with Writer(kerberos, "clicks", partitions=1) as writer:
            writer.write([b"click"])
        assert [records.values() for records in read_to_end(kerberos, "clicks")] == [[b"click"]]
        with pytest.raises(Refused, match=r"GSSAPI: cannot log in.*not found in Kerberos database"):
            Topics(
                settings(
                    "GSSAPI", **listener, connect_seconds=2, options={"sasl_kerberos_service_name": "other"}
                )
            )
