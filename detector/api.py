"""The engine for Python programs, and the one way that commands set it up."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from detector.engine.core import Engine
from detector.engine.model import Model
from detector.engine.scores import scores_frame
from detector.engine.verdicts import Incident, Reason, Status
from detector.errors import UsageError
from detector.events.batch import ClickBatch
from detector.events.objects import ObjectReader
from detector.settings import Settings, load_settings
from detector.signals.rules.lists import load_lists
from detector.signals.rules.networks import NamedLists


class Detector:
    """Judges a stream of clicks, and remembers them from one call to the next.

    >>> click = {"timestamp": "2027-01-02T10:00:00Z", "ip": "203.0.113.7", "click_id": "k1"}
    >>> Detector().process([click, click]).select("verdict", "reasons").rows()
    [('valid', None), ('invalid', 'repeated_click_id')]
    """

    def __init__(
        self, settings: Settings | dict[str, Any] | None = None, *, config: str | Path | None = None
    ) -> None:
        """`settings` may be a dict like `{"forest.sensitivity": 1.5}`, to go on top of the `config` file."""
        if not isinstance(settings, Settings):
            settings = load_settings(Path(config) if config else None, settings)
        elif config:
            raise UsageError("give either a Settings object or a config file, not both")
        self._reader = ObjectReader(settings.input)
        self._engine = new_engine(settings)
        self.reasons: dict[int, list[Reason]] = {}
        """The last call's reasons in full, by row."""
        self.incidents: list[Incident] = []
        """Those that the last call opened, updated or closed."""
        self._rows = 0

    def process(self, clicks: Any) -> pl.DataFrame:
        """Judge a list of dicts, or a Polars or pandas frame, in the order given.

        Returns `row`, `click_id`, `score`, `verdict`, `reasons` and `category` for each.
        Rows count on from call to call.
        """
        frame = self._reader.read(clicks).frame
        verdicts = self._engine.process(frame)
        first, self._rows = self._rows, self._rows + frame.height
        self.reasons = dict(zip((first + verdicts.flags.rows).tolist(), verdicts.flags.reasons, strict=True))
        self.incidents = verdicts.incidents
        return scores_frame(frame, verdicts, np.arange(first, self._rows))

    def status(self) -> Status:
        """Among other things, how much of the warm-up is left."""
        return self._engine.status()


def new_engine(settings: Settings) -> Engine:
    """An engine with its lists loaded and, where the settings name known-good clicks, its first model."""
    lists = load_lists(settings)
    known_good = settings.training.known_good
    model = _learn(known_good, settings) if known_good and settings.forest.enabled else None
    engine = Engine(settings, NamedLists(settings.networks.givt) if settings.networks.givt else None)
    engine.lists = lists
    if model:
        engine.learner.adopt(model)
    return engine


def _learn(path: Path, settings: Settings) -> Model:
    from detector.files import open_clicks

    learning = settings.training.model_copy(update={"frozen": False})

    def train(batches: Iterable[ClickBatch]) -> Model | None:
        engine = Engine(settings.model_copy(update={"training": learning}))
        for batch in batches:
            engine.process(batch.frame)
        return engine.train_now()

    if not (model := open_clicks([path], settings.input).consume(train)):
        raise UsageError(f"{path}: no readable click to train on (training.known_good)")
    return model
