"""The engine: features, rules, forest and incidents, one batch at a time."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from detector.engine.decide import decide
from detector.engine.features import FeatureExtractor
from detector.engine.incidents import Incidents
from detector.engine.learner import Learner
from detector.engine.model import Model
from detector.engine.saved_state import STATE_VERSION, fingerprints, upgraded
from detector.engine.verdicts import Incident, Status, Verdict, Verdicts, gathered
from detector.settings import Settings
from detector.signals.catalogue import SIGNALS
from detector.signals.rules.lists import Lists
from detector.signals.rules.networks import NamedLists
from detector.state.arrays import Arrays, Floats, State
from detector.state.columns import open_columns
from detector.units import MICROS

_STEP_ROWS = 32768  # bounds the memory that one step needs


class Engine:
    """Use it from one thread at a time. `lists` may be replaced from any."""

    def __init__(self, settings: Settings, networks: NamedLists | None = None) -> None:
        self.settings = settings
        self.lists: Lists | None = None
        self._networks = networks
        self._state = State()
        self._extractor = FeatureExtractor(self._state, settings)
        self.learner = Learner(self._state, settings)
        self._incidents = Incidents()

    @property
    def fingerprint(self) -> str:
        """Equal for two engines if one can carry on from the other's state."""
        return fingerprints(self.settings)[0]

    def fits(self, fingerprint: str) -> bool:
        """Whether it can carry on from a state with this fingerprint, which may be an earlier release's."""
        return fingerprint in fingerprints(self.settings)

    @property
    def aliases(self) -> dict[str, str]:
        """The names under which open incidents are published. Whoever publishes them keeps it up."""
        return self._incidents.aliases

    def process(self, frame: pl.DataFrame) -> Verdicts:
        """Judge clicks in the order given. The frame has the columns of `clicks.batch.SCHEMA`."""
        return self._process(frame, None)

    def strangeness(self, frame: pl.DataFrame) -> tuple[Verdicts, Floats]:
        """Like `process`, but also gives each click's features in units, as the forest sees them."""
        units = np.zeros((frame.height, len(SIGNALS)), np.float32)
        return self._process(frame, units), units

    def _process(self, frame: pl.DataFrame, units: Floats | None) -> Verdicts:
        passed_over = np.zeros(frame.height, np.uint8)
        rejections, skipped = frame.get_column("rejection"), frame.get_column("skipped")
        if skipped.any():
            passed_over[skipped.fill_null(False).to_numpy()] = Verdict.SKIPPED
        if rejections.null_count() < frame.height:
            passed_over[rejections.is_not_null().to_numpy()] = Verdict.REJECTED
        rows = np.flatnonzero(passed_over == 0)
        if len(rows) < frame.height:
            frame = frame.filter(passed_over == 0)
        steps = []
        for start in range(0, len(rows), _STEP_ROWS):
            step_rows = rows[start : start + _STEP_ROWS]
            with open_columns(frame.slice(start, _STEP_ROWS)) as columns:
                features = self._extractor.extract(columns, self.lists, self._networks)
            scores, segments = self.learner.judge(features)
            steps.append((step_rows, decide(features, scores, segments, self._incidents)))
            if units is not None:
                for first, stop, model in segments:
                    units[step_rows[first:stop]] = model.scaling.units(features.matrix[:, first:stop].T)
        return gathered(passed_over, steps)

    def train_now(self) -> Model | None:
        """Cut the warm-up short, and return the model in force."""
        clock = self._extractor.clock
        if self.settings.forest.enabled and clock.clicks and not self.learner.model:
            self.learner.train(clock.clicks, clock.now)
        return self.learner.model

    def close_incidents(self) -> list[Incident]:
        """For the end of a file. A service that stops leaves them open."""
        self._incidents.close_all()
        return self._incidents.take_news()

    def status(self) -> Status:
        clock, model = self._extractor.clock, self.learner.model
        warming = self.settings.forest.enabled and not model
        entries, evictions = np.sum([table.usage for table in self._extractor.tables], axis=0).tolist()
        misdated, misdated_by = clock.misdated
        click_ids = self._extractor.click_ids
        forgotten, horizon = click_ids.shortfall if click_ids else (0, None)
        return Status(
            clock_us=round(clock.now * MICROS) if clock.clicks else None,
            clicks=clock.clicks,
            late_clicks=clock.late,
            misdated_clicks=misdated,
            misdated_by_seconds=misdated_by,
            forgotten_ids=forgotten,
            repeat_horizon_seconds=horizon,
            warm_up_left=max(1, self.settings.training.warm_up_clicks - clock.clicks) if warming else 0,
            model=model.name if model else None,
            model_trained_us=round(model.clock * MICROS) if model else None,
            retrains=self.learner.retrains,
            refused_models=self.learner.refused,
            window_fill=self.learner.window.fill,
            state_entries=entries,
            state_bytes=self._state.size_bytes,
            evictions=evictions,
            open_incidents=len(self._incidents),
        )

    def export_state(self, *, copy: bool = True) -> dict[str, NDArray[Any]]:
        """Everything that later verdicts depend on, except the lists.

        Without `copy` the arrays are the engine's own, and hold only until the next `process`.
        """
        version = {"version": np.array(STATE_VERSION)}
        return version | self._state.export(copy) | self.learner.export() | self._incidents.export()

    def restore_state(self, arrays: Arrays) -> None:
        """Take what `export_state` gave, in this release or an earlier one."""
        arrays = upgraded(arrays, self._state.export(copy=False))
        self._state.restore(arrays)
        self._extractor.restore(arrays)
        self.learner.restore(arrays, self._extractor.clock.clicks, self._extractor.clock.now)
        self._incidents.restore(arrays)
