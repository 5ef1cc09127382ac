"""Verdicts for a finite stream, where the clicks of the warm-up can wait for the first model."""

from collections.abc import Iterable, Iterator

from detector.engine.core import Engine
from detector.engine.verdicts import Verdicts
from detector.events.batch import IS_READABLE, ClickBatch

_MOST_HELD_ROWS = 2**18
_REHEARSAL_MB = 16


def judge_all(engine: Engine, batches: Iterable[ClickBatch]) -> Iterator[tuple[ClickBatch, Verdicts]]:
    for batch in with_first_model(engine, batches):
        yield batch, engine.process(batch.frame)


def with_first_model(engine: Engine, batches: Iterable[ClickBatch]) -> Iterator[ClickBatch]:
    """The same batches, once a rehearsal on the first of them has given `engine` a model for its warm-up.

    Verdicts after the warm-up are the same as without it. A stream shorter than that trains on what it has,
    as does one whose clicks are too rare among its records to wait for.
    """
    batches, held_rows = iter(batches), 0
    held: list[ClickBatch] = []
    if left := engine.status().warm_up_left:
        # The warm-up needs little state, and a second full set of tables would double the memory.
        small = engine.settings.state.model_copy(
            update={"memory_mb": min(_REHEARSAL_MB, engine.settings.state.memory_mb), "click_ids": None}
        )
        rehearsal = Engine(engine.settings.model_copy(update={"state": small}))
        for batch in batches:
            clicks = batch.frame.filter(IS_READABLE)
            if clicks.is_empty() and not held:
                yield batch
                continue
            held.append(batch)
            held_rows += batch.frame.height
            rehearsal.process(clicks.head(left))
            if not (left := rehearsal.status().warm_up_left) or held_rows >= _MOST_HELD_ROWS:
                break
        engine.learner.warm_up_model = rehearsal.train_now()
    while held:
        yield held.pop(0)
    yield from batches
