"""How a signal and a rule are declared. The function's name is the reason code."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, NamedTuple, TypedDict, Unpack

from numpy.typing import NDArray

from detector.state.inputs import Derived, Input


class Basis(IntEnum):
    """What a reason rests on. A flag lists its reasons in this order, where they are equally decisive."""

    LIST = auto()
    CRAWLER = auto()
    TIMING = auto()
    DEVICE = auto()
    """What one device did."""
    ORIGIN = auto()
    """What came from one address or subnet."""
    CROWD = auto()
    """What many of a publisher's devices did."""
    COPY = auto()
    DOUBLE_CLICK = auto()
    ACCIDENT = auto()

    @property
    def unbillable(self) -> bool:
        """It voids a click, and accuses nobody."""
        return self >= Basis.COPY


class Evidence(NamedTuple):
    """What a signal or a rule finds in a batch. Each member has an item per click, or one value for all."""

    strength: NDArray[Any]
    """For a signal 0 or more, and more is worse. For a rule, whether it is broken."""
    observed: NDArray[Any] | float = 1
    typical: NDArray[Any] | float | None = 0
    """A signal may give None, for its median strength in the training window."""
    detail: NDArray[Any] | float = 0
    """One more value for the sentence."""


class Description(TypedDict):
    basis: Basis
    entity: str
    needs: tuple[str, ...]
    summary: str
    text: str


@dataclass(frozen=True, slots=True)
class Declaration:
    code: str
    evidence: Input
    """Its value is `Evidence`, or None for a rule that is off."""
    basis: Basis
    entity: str
    """Whom the reason is about: device, address, subnet, campaign, publisher or click."""
    needs: tuple[str, ...]
    """The optional fields without which it is off."""
    summary: str
    text: str
    """A sentence for the publisher, with places for {observed}, {typical} and {detail}."""


@dataclass(frozen=True, slots=True)
class Rule(Declaration):
    """A check that needs no model. A click that breaks it is `invalid`."""


@dataclass(frozen=True, slots=True)
class Signal(Declaration):
    """A feature for the forest."""

    limit: float
    """The strength that alone makes a click `suspicious`. Training may raise it, but never lowers it."""
    aimed_at_campaign: bool = False
    """It shows an attack on the click's campaign, which may then name the incident."""


def rule(
    *inputs: Input, **description: Unpack[Description]
) -> Callable[[Callable[..., Evidence | None]], Rule]:
    return lambda check: Rule(check.__name__, Derived(check, *inputs), **description)


def signal(
    *inputs: Input, limit: float, aimed_at_campaign: bool = False, **description: Unpack[Description]
) -> Callable[[Callable[..., Evidence]], Signal]:
    return lambda measure: Signal(
        measure.__name__,
        Derived(measure, *inputs),
        limit=limit,
        aimed_at_campaign=aimed_at_campaign,
        **description,
    )
