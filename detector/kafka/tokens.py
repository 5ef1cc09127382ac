"""Bearer tokens for OAUTHBEARER: from a file, or by OAuth's client credentials grant (RFC 6749, 4.4)."""

import base64
import contextlib
import http.client
import re
import threading
import time
import urllib.error
import urllib.request
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote_plus, urlencode

import msgspec
from kafka.net.sasl.oauth import AbstractTokenProvider

from detector.kafka.failures import Refused, Unreachable, describe

Extensions = tuple[tuple[str, str], ...]

_BEARER_TOKEN = re.compile(r"[A-Za-z0-9._~+/-]+=*")  # RFC 6750, 2.1
_TIMEOUT_SECONDS = 5
_LONGEST_ANSWER_BYTES = 1 << 20
_RENEW_AT_SHARE = 0.8  # of a token's life; connections log in again from 0.85 of theirs
_RETRY_SECONDS = 2
_PLACE = "kafka.sasl_oauth_token_url"


class _Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


class _Tokens(AbstractTokenProvider):  # type: ignore[misc]
    def __init__(self, extensions: Extensions) -> None:
        self._extensions = dict(extensions)

    def extensions(self) -> dict[str, str]:
        return self._extensions


class TokenFile(_Tokens):
    """Read at each login, since whatever writes the file also renews it."""

    def __init__(self, path: Path, extensions: Extensions) -> None:
        super().__init__(extensions)
        self._path = path

    def token(self) -> str:
        try:
            token = self._path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            raise Refused(
                f"{self._path}: cannot read the token ({error.strerror}). Check kafka.sasl_oauth_token_file"
            ) from None
        if not _BEARER_TOKEN.fullmatch(token):
            raise Refused(f"{self._path}: this is no bearer token. The file must hold the token alone")
        return token


class TokenEndpoint(_Tokens):
    """Any thread may ask. A token is renewed early, and still used while the endpoint is down."""

    def __init__(self, url: str, client: str, secret: str, scope: str | None, extensions: Extensions) -> None:
        super().__init__(extensions)
        form = {"grant_type": "client_credentials"} | ({"scope": scope} if scope else {})
        self._request = urllib.request.Request(url, urlencode(form).encode(), {"Accept": "application/json"})
        login = base64.b64encode(f"{quote_plus(client)}:{quote_plus(secret)}".encode()).decode()
        self._request.add_unredirected_header("Authorization", f"Basic {login}")
        self._lock = threading.Lock()
        self._token, self._ask_at, self._expires_at = "", 0.0, 0.0
        self._failure: Exception | None = None

    def token(self) -> str:
        with self._lock:
            if (now := time.monotonic()) >= self._ask_at:
                try:
                    grant = self._ask()
                except (Refused, Unreachable) as error:
                    self._failure, self._ask_at = error, time.monotonic() + _RETRY_SECONDS
                else:
                    self._token, self._expires_at = grant.access_token, now + grant.expires_in
                    self._failure, self._ask_at = None, now + _RENEW_AT_SHARE * grant.expires_in
            if self._failure and time.monotonic() >= self._expires_at:
                raise self._failure.with_traceback(None)
            return self._token

    def _ask(self) -> _Grant:
        """No message quotes the answer, which may hold a token."""
        try:
            with urllib.request.urlopen(self._request, timeout=_TIMEOUT_SECONDS) as answer:
                body = answer.read(_LONGEST_ANSWER_BYTES)
        except urllib.error.HTTPError as error:
            error.close()
            if error.code >= http.HTTPStatus.INTERNAL_SERVER_ERROR:
                raise Unreachable(f"{_PLACE}: it failed with HTTP {error.code}. Check that server") from None
            raise Refused(
                f"{_PLACE}: it gave no token (HTTP {error.code}). "
                "Check the address, kafka.sasl_username, the password and kafka.sasl_oauth_scope"
            ) from None
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"{_PLACE}: cannot reach it ({describe(error)}). Check the address") from None
        with contextlib.suppress(msgspec.DecodeError, UnicodeError):
            grant = msgspec.json.decode(body, type=_Grant, strict=False)
            if _BEARER_TOKEN.fullmatch(grant.access_token):
                return grant
        raise Refused(f"{_PLACE}: its answer holds no access_token. Check that it is the token endpoint")


token_endpoint = lru_cache(maxsize=4)(TokenEndpoint)
"""So that all of a process's clients share one token."""
