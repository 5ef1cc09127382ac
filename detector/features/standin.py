"""What can be held against a device that has no id.

Its address and user agent stand in for one, and behind a gateway hundreds of people share both. So its
counts are held against it only as far as the rest of its address's traffic does not explain them.
"""

import math

from detector.compiled import kernel
from detector.features.columns import AGENT, Columns
from detector.features.counters import fade
from detector.features.device import CADENCE, DELAY
from detector.features.evidence import STRENGTH, Notes
from detector.features.state import Rows, State, record
from detector.features.table import Slots, Table, row_of

_TALLY = record(minute="i8", clicks="f8")
_MEMORY_MINUTES = 60.0
_TOLERANCE = 3.0  # a gateway's mix of browsers is not the whole network's
_HOUSEHOLD = 2.0  # even a home can hold two phones of a kind


class StandIns:
    def __init__(self, state: State) -> None:
        self._table = Table(state, "agents", 0.005, _TALLY.itemsize)
        self._agents = self._table.rows("tally", _TALLY)
        self._everyone = state.zeros("agents.everyone", 1, _TALLY)

    def discount(self, columns: Columns, device_notes: Notes) -> None:
        slots = self._table.locate(columns.keys[AGENT])
        _discount(self._agents, self._everyone, slots, columns.clicks, device_notes)


@kernel
def _discount(agents: Rows, totals: Rows, slots: Slots, clicks: Rows, notes: Notes) -> None:
    everyone = totals[0]
    for i in range(len(clicks)):
        click = clicks[i]
        # Without a user agent the stand-in is the whole address, and only its own past can explain it.
        explained = click.address_usual
        if slots[i] >= 0:
            agent = row_of(agents, slots, i)
            weight = 1 / max(1.0, click.hour_clicks)
            agent.clicks = agent.clicks * fade(click.minute - agent.minute, _MEMORY_MINUTES) + weight
            everyone.clicks = everyone.clicks * fade(click.minute - everyone.minute, _MEMORY_MINUTES) + weight
            agent.minute = everyone.minute = click.minute
            share = min(0.9, max(0.02, agent.clicks / everyone.clicks))
            explained = max(0.0, click.address_clicks - click.hour_clicks) * share / (1 - share)
        if click.anonymous and click.hour_clicks > 0:
            unexplained = max(0.0, click.hour_clicks - _TOLERANCE * explained)
            click.own *= unexplained / click.hour_clicks / (_HOUSEHOLD + math.sqrt(explained))
            click.crowded = click.address_clicks > click.hour_clicks + 5 or (slots[i] < 0 and explained > 5)
        if click.own < 1:
            for feature in range(notes.shape[1]):
                if feature != CADENCE and feature != DELAY:  # a crowd only makes these look more human
                    notes[STRENGTH, feature, i] *= click.own
