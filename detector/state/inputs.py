"""Inputs: the values that signals and rules are computed from, each an array with an item per click.

An input names the inputs that it needs, so together they form a graph. A `Plan` finds from that graph the
order to compute them in and the size of each table, and computes each input once per batch.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from detector.settings import Settings
from detector.state.arrays import State
from detector.state.table import Table

Step = Callable[..., Any]
"""Takes the values of an input's own inputs for one batch, and gives its value."""

MEBIBYTE = 2**20


class Resources(NamedTuple):
    settings: Settings
    state: State
    tables: Mapping["Key", Table]


class Input:
    """On its own, a value that the engine supplies with each batch."""

    def __init__(self, *inputs: "Input") -> None:
        self.inputs = inputs

    def start(self, resources: Resources) -> Step | None:
        """Called once for each engine."""
        return None


class Derived(Input):
    """A function of other inputs, which remembers nothing and changes none of them."""

    def __init__(self, function: Step, *inputs: Input) -> None:
        super().__init__(*inputs)
        self._function = function

    def start(self, resources: Resources) -> Step:
        return self._function


def derived(*inputs: Input) -> Callable[[Step], Derived]:
    return lambda function: Derived(function, *inputs)


class Key(Input):
    """What clicks are counted under: one id or a pair of them. Its value is each click's slot in a table."""

    def __init__(self, name: str, *ids: Input, rows: float) -> None:
        """The table holds `rows` keys for each that the table of devices holds."""
        super().__init__(*ids)
        self.name, self.rows = name, rows

    def start(self, resources: Resources) -> Step:
        return resources.tables[self].locate


class Aggregator(Input):
    """A summary of each key's clicks so far, this click included. For a click without the key it is 0.

    It is saved under a name made of its key's, its own, its class's and its span. So a snapshot restores it
    while all four stay the same, and it starts empty when any changes.
    """

    ROW: ClassVar[np.dtype[Any]]

    def __init__(self, name: str, key: Key, span: float, *inputs: Input) -> None:
        super().__init__(key, *inputs)
        self.name, self.key, self.span = f"{name}.{type(self).__name__}({span:g})", key, float(span)

    def start(self, resources: Resources) -> Step:
        rows = resources.tables[self.key].rows(self.name, self.ROW)
        return partial(self.update, rows)

    update: Step
    """Takes the rows, the slots and the values of the other inputs."""


class Plan:
    def __init__(self, outputs: Iterable[Input], settings: Settings, state: State) -> None:
        """The tables fill `state.memory_mb` between them."""
        order = list(_needed(outputs, set()))
        row_bytes = Counter({key: Table.INDEX_BYTES for key in order if isinstance(key, Key)})
        for each in order:
            if isinstance(each, Aggregator):
                row_bytes[each.key] += each.ROW.itemsize
        devices = (
            settings.state.memory_mb * MEBIBYTE / sum(key.rows * size for key, size in row_bytes.items())
        )
        self.tables = {key: Table(state, key.name, int(devices * key.rows)) for key in row_bytes}
        resources = Resources(settings, state, self.tables)
        self._steps = [(each, step) for each in order if (step := each.start(resources))]

    def run(self, supplied: Mapping[Input, Any]) -> dict[Input, Any]:
        values = dict(supplied)
        value_of = values.__getitem__
        for each, step in self._steps:
            values[each] = step(*map(value_of, each.inputs))
        return values


def _needed(outputs: Iterable[Input], seen: set[Input]) -> Iterator[Input]:
    """Each input after those that it needs."""
    for each in outputs:
        if each not in seen:
            seen.add(each)
            yield from _needed(each.inputs, seen)
            yield each
