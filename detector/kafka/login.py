"""What each SASL mechanism needs, found before connecting so that a lack is not blamed on the broker."""

import importlib
import sys
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from detector.errors import UsageError
from detector.kafka.failures import Refused, describe
from detector.kafka.tokens import TokenFile, token_endpoint
from detector.settings.service import KafkaSettings


def sasl_options(settings: KafkaSettings) -> dict[str, Any]:
    """For kafka-python's clients."""
    options: dict[str, Any] = {"sasl_mechanism": settings.sasl_mechanism}
    password = secret(settings.sasl_password, settings.sasl_password_file)
    match settings.sasl_mechanism:
        case "AWS_MSK_IAM":
            _check_aws()
        case "GSSAPI":
            _check_kerberos()
        case "OAUTHBEARER":
            options["sasl_oauth_token_provider"] = _tokens(settings, password)
        case _:
            options |= {"sasl_plain_username": settings.sasl_username, "sasl_plain_password": password}
    return options


def secret(value: SecretStr | None, file: Path | None) -> str | None:
    if file is None:
        return value.get_secret_value() if value else None
    try:
        return file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except OSError as error:
        raise UsageError(f"{file}: cannot read the password ({error.strerror})") from None
    except UnicodeError:
        raise UsageError(f"{file}: the password is not UTF-8 text") from None


def _tokens(settings: KafkaSettings, password: str | None) -> Any:
    extensions = tuple(settings.sasl_oauth_extensions.items())
    if settings.sasl_oauth_token_file:
        provider: Any = TokenFile(settings.sasl_oauth_token_file, extensions)
    else:
        client = (settings.sasl_username, password)
        provider = token_endpoint(
            settings.sasl_oauth_token_url, *client, settings.sasl_oauth_scope, extensions
        )
    provider.token()
    return provider


def _library(module: str, mechanism: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except (ImportError, OSError) as error:
        raise UsageError(
            f"kafka.sasl_mechanism: {mechanism} needs a library that cannot be loaded ({describe(error)}). "
            f"Install it with: pip install 'click-fraud-detector[{extra}]'"
        ) from None


def _check_aws() -> None:
    botocore = _library("botocore.session", "AWS_MSK_IAM", "aws")
    try:
        session = botocore.Session()
        if not session.get_config_variable("region"):
            raise LookupError("no region is set")
        if not (credentials := session.get_credentials()):
            raise LookupError("no credentials were found")
        credentials.get_frozen_credentials()
    except Exception as error:  # each source of credentials has errors of its own
        raise Refused(
            f"AWS_MSK_IAM: cannot sign in ({describe(error)}). "
            "Set AWS_DEFAULT_REGION, and give credentials as for the AWS command line"
        ) from None


def _check_kerberos() -> None:
    if sys.platform == "win32":
        _library("sspi", "GSSAPI", "kerberos")
        return
    gssapi = _library("gssapi", "GSSAPI", "kerberos")
    try:
        _ = gssapi.Credentials(usage="initiate").lifetime
    except gssapi.exceptions.GSSError as error:
        raise Refused(
            f"GSSAPI: there is no valid Kerberos ticket ({describe(error)}). "
            "Run kinit, or name a keytab in KRB5_CLIENT_KTNAME"
        ) from None
