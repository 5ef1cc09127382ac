"""What a finding shows. Messages carry these as they are, so importing them loads no more."""

import msgspec


class Evidence(msgspec.Struct, frozen=True):
    code: str
    observed: float
    expected: float
    text: str
    """It holds no id, and can be sent to a publisher."""


class Shared(msgspec.Struct, frozen=True):
    """A value that a good part of a finding's clicks have."""

    field: str
    value: str
    clicks: int
