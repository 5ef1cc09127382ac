"""What can be held against a device that has no id.

Its address and user agent stand in for one, and behind a gateway hundreds of people share both. So its
counts are held against it only as far as the rest of its address's traffic does not explain them.
"""

import math

from detector.compiled import kernel
from detector.signals.device import COUNTS, VOLLEY
from detector.signals.evidence import STRENGTH, Notes
from detector.state.arrays import Rows, State, record
from detector.state.columns import AGENT, Columns
from detector.state.counters import fade
from detector.state.table import Slots, Table, row_of

_TALLY = record(minute="i8", clicks="f8")
_MEMORY_MINUTES = 60.0
_TOLERANCE = 3.0  # a gateway's mix of browsers is not the whole network's
_HOUSEHOLD = 1.6  # even a home can hold two phones of a kind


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
        # An address that goes everywhere and has always been busy is a gateway, whatever its user agents.
        explained = click.address_usual * click.roaming
        if slots[i] >= 0:
            agent = row_of(agents, slots, i)
            weight = 1 / max(1.0, click.hour_clicks)
            agent.clicks = agent.clicks * fade(click.minute - agent.minute, _MEMORY_MINUTES) + weight
            everyone.clicks = everyone.clicks * fade(click.minute - everyone.minute, _MEMORY_MINUTES) + weight
            agent.minute = everyone.minute = click.minute
            share = min(0.9, max(0.02, agent.clicks / everyone.clicks))
            others = max(0.0, click.address_clicks - click.hour_clicks)
            explained = max(
                others * share / (1 - share), explained if share > 0.6 or click.roaming == 1 else 0.0
            )
        if click.anonymous and click.hour_clicks > 0:
            unexplained = max(0.0, click.hour_clicks - _TOLERANCE * explained) / click.hour_clicks
            people = _HOUSEHOLD + 14 * click.roaming**3 + math.sqrt(explained)
            click.own = min(click.own, unexplained / people)
            click.crowded = (
                click.address_clicks > click.hour_clicks + 5 or explained > 5 or click.roaming == 1
            )
            notes[STRENGTH, VOLLEY, i] *= not click.crowded
        if click.own < 1:
            for feature in range(COUNTS):
                notes[STRENGTH, feature, i] *= click.own
