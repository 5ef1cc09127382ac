"""Settings for what is published."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Self

from pydantic import Field, SecretStr, model_validator

from detector.settings.section import Names, Section

MIN_KEY_LENGTH = 16
OPTIONAL = "?"
"""Ends a name to hide that the clicks at hand need not have."""

Hasher = Callable[[str], str]


class OutputSettings(Section):
    """What flags and reports show."""

    drop_fields: Names = ()
    """Fields left out of messages and reports: a click's (ip) or the event's own (user.email).
    A name that no click has is refused, unless it ends in a question mark."""
    hash_fields: Names = ()
    """Fields replaced there by a keyed hash, so that equal values can still be matched."""
    hash_key: SecretStr | None = None
    """The secret for `hash_fields`, 16 characters or more. Best set as DETECTOR_OUTPUT__HASH_KEY."""
    hold_share: float = Field(default=0.1, gt=0, le=1)
    """Payment is held when a publisher is blamed for this share of its billable clicks or cost."""
    hold_clicks: int = Field(default=10, ge=1)
    """The fewest blamed clicks on which they advise it."""
    currency: str = ""
    """Shown beside costs in summaries and reports, as in "USD"."""

    def hasher(self, digest_bytes: int = 10) -> Hasher:
        """Digests keyed by `hash_key`; by default those that stand for the values of `hash_fields`."""
        secret = self.hash_key.get_secret_value() if self.hash_key else ""
        key = blake2b(secret.encode()).digest()
        return lambda text: blake2b(text.encode(), key=key, digest_size=digest_bytes).hexdigest()

    @model_validator(mode="after")
    def _hashing_has_a_key(self) -> Self:
        if (
            self.hash_fields
            and len(self.hash_key.get_secret_value() if self.hash_key else "") < MIN_KEY_LENGTH
        ):
            raise ValueError(
                f"hash_fields needs a secret of {MIN_KEY_LENGTH} characters or more, since a plain hash of "
                "an address is easily reversed. Set DETECTOR_OUTPUT__HASH_KEY"
            )
        return self
