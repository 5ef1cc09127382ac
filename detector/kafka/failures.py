"""kafka-python's failures, put into one line."""

import contextlib
from collections.abc import Iterator

from kafka import errors

from detector.errors import DetectorError
from detector.settings.service import KafkaSettings

_REFUSALS = (
    errors.AuthorizationError,
    errors.SaslAuthenticationFailedError,
    errors.UnsupportedSaslMechanismError,
    errors.IncompatibleBrokerVersion,
    errors.InvalidSessionTimeoutError,
    errors.InvalidTransactionTimeoutError,
    errors.FencedInstanceIdError,
)
_PASSWORD_LOGIN = "kafka.sasl_username and the password"
_LOGINS = {
    "AWS_MSK_IAM": "the region and the IAM policy",
    "GSSAPI": "the principal and kafka.options.sasl_kerberos_service_name",
    "OAUTHBEARER": "the token's scope, audience and issuer",
}


class Unreachable(DetectorError):
    """No broker answered. A service that has started tries again."""


class Refused(DetectorError):
    """The login or the request was turned down, or there is nothing to log in with."""


def is_refusal(error: BaseException) -> bool:
    """Whether waiting is unlikely to cure an error."""
    return isinstance(error, _REFUSALS)


def is_login_failure(error: BaseException) -> bool:
    """Whether the error comes from a SASL mechanism's own library, and so is no fault of the broker."""
    return type(error).__module__.partition(".")[0] in ("botocore", "gssapi")


def login_mend(settings: KafkaSettings) -> str:
    return f"Check kafka.sasl_mechanism, {_LOGINS.get(settings.sasl_mechanism, _PASSWORD_LOGIN)}"


@contextlib.contextmanager
def explained(settings: KafkaSettings) -> Iterator[None]:
    """Turn the library's errors into one line, for commands that do not wait for a broker."""
    try:
        yield
    except errors.KafkaError as error:
        if is_refusal(error):
            raise refusal(settings, error) from None
        raise DetectorError(f"{settings.bootstrap_servers}: {describe(error)}") from None


def describe(error: BaseException) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def refusal(settings: KafkaSettings, error: BaseException) -> Refused:
    if isinstance(error, errors.AuthorizationError):
        mend = "Grant the permissions listed in docs/service.md"
    elif isinstance(error, errors.SaslAuthenticationFailedError | errors.UnsupportedSaslMechanismError):
        mend = login_mend(settings)
    elif isinstance(error, errors.InvalidSessionTimeoutError):
        mend = "Set service.session_seconds within the broker's limits"
    else:
        mend = "Check kafka.options and the broker's version"
    return Refused(f"{settings.bootstrap_servers}: the broker refused ({describe(error)}). {mend}")
