"""Notes on a pass over files."""

from detector.engine.core import Engine
from detector.events.batch import FIELDS
from detector.files import ClickSource
from detector.messages.privacy import Privacy
from detector.report.wording import counted
from detector.state.click_ids import short_horizon_notice


def notes_on(source: ClickSource, engine: Engine) -> list[str]:
    """What a reader should know about how the input was read and judged."""
    settings, status = engine.settings, engine.status()
    notes = list(map(Privacy(settings).sentence, source.notes))
    missing = [field for field in FIELDS if field not in source.mapping]
    if missing and status.clicks:
        notes.append(f"Not found, so checks that need them are off: {', '.join(missing)}.")
    warm_up = counted(settings.training.warm_up_clicks, "click")
    if not settings.forest.enabled:
        notes.append("The forest is switched off: only rules were applied.")
    elif status.warm_up_left and status.clicks:
        notes.append(
            f"The input is shorter than the warm-up of {warm_up}, so the model was trained on its "
            f"{counted(status.clicks, 'click')}. With so few, it finds only blatant fraud."
        )
    elif status.clicks and not settings.training.known_good:
        notes.append(f"The warm-up's {warm_up} were scored by the first model.")
    if status.forgotten_ids:
        notes.append(short_horizon_notice(status.repeat_horizon_seconds or 0))
    if not settings.rules.enabled:
        notes.append("The rules are switched off.")
    return notes
