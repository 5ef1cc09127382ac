"""Settings for what the user knows about addresses."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator
from pydantic_settings import NoDecode

from detector.settings.section import Section, _split


class NetworkSettings(Section):
    """Your own lists of address ranges, and MaxMind databases. None is shipped."""

    givt: dict[str, Path] = Field(default_factory=dict)
    """Named files of ranges whose clicks are invalid, as in { hosting = "hosting.txt" }."""
    evidence: dict[str, Path] = Field(default_factory=dict)
    """Named files of ranges that people use too, such as VPNs. They only count as evidence in the review."""
    databases: Annotated[tuple[Path, ...], NoDecode, BeforeValidator(_split)] = ()
    """MaxMind databases (.mmdb) for the review: ASN, ISP, Enterprise or Anonymous IP."""

    @property
    def files(self) -> list[Path]:
        return [*self.givt.values(), *self.evidence.values(), *self.databases]

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if both := sorted(self.givt.keys() & self.evidence.keys()):
            raise ValueError(f"`{both[0]}` is under both givt and evidence. Keep one of them")
        return self
