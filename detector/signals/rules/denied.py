"""The user's own deny list."""

from detector.signals.declaration import Basis, Evidence, Rule
from detector.signals.rules.lists import FIELDS
from detector.state.batch import COLUMNS, LISTS
from detector.state.inputs import Derived

_held = Derived(lambda columns, lists: lists and lists.deny.holds(columns), COLUMNS, LISTS)


def _denied(kind: str) -> Rule:
    at = list(FIELDS).index(kind)
    return Rule(
        f"denied_{kind}",
        Derived(lambda held: held and Evidence(held[at]), _held),
        basis=Basis.LIST,
        entity="publisher" if kind == "placement" else kind,
        needs=(FIELDS[kind],),
        summary=f"The {kind} is on the deny list",
        text=f"This {kind} is on the deny list",
    )


denied_address, denied_device, denied_publisher, denied_placement = map(_denied, FIELDS)
