"""Every setting, typed. Flags win over the environment, and the environment over the file."""

import difflib
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from detector.errors import UsageError
from detector.settings.acting import BlocklistSettings, NotifySettings
from detector.settings.archive import ArchiveSettings
from detector.settings.detection import ForestSettings, RuleSettings, StateSettings, TrainingSettings
from detector.settings.input import InputSettings
from detector.settings.monitoring import MonitoringSettings
from detector.settings.networks import NetworkSettings
from detector.settings.output import OutputSettings
from detector.settings.review import ReviewSettings
from detector.settings.service import KafkaSettings, ServiceSettings


class Settings(BaseSettings):
    """All sections of the configuration, as `config/detector.toml` shows them."""

    model_config = SettingsConfigDict(
        env_prefix="DETECTOR_", env_nested_delimiter="__", frozen=True, hide_input_in_errors=True
    )

    input: InputSettings = InputSettings()
    forest: ForestSettings = ForestSettings()
    training: TrainingSettings = TrainingSettings()
    state: StateSettings = StateSettings()
    rules: RuleSettings = RuleSettings()
    review: ReviewSettings = ReviewSettings()
    networks: NetworkSettings = NetworkSettings()
    output: OutputSettings = OutputSettings()
    archive: ArchiveSettings = ArchiveSettings()
    blocklist: BlocklistSettings = BlocklistSettings()
    notify: NotifySettings = NotifySettings()
    kafka: KafkaSettings = KafkaSettings()
    service: ServiceSettings = ServiceSettings()
    monitoring: MonitoringSettings = MonitoringSettings()

    @property
    def reviews(self) -> bool:
        """With the forest off only the rules flag clicks, so there is no review either."""
        return self.review.enabled and self.forest.enabled

    def files(self, config: Path | None) -> list[Path]:
        """Those that the settings come from or name, and that no output may replace."""
        named = (config, *self.rules.lists, self.training.known_good, *self.networks.files)
        return [path for path in named if path]


def load_settings(file: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """Read the file, the environment and `overrides`, whose keys are dotted (`forest.trees`)."""
    for name in os.environ:
        section, nested, _ = name.upper().removeprefix("DETECTOR_").partition("__")
        if name.upper().startswith("DETECTOR_") and nested and section.lower() not in Settings.model_fields:
            raise UsageError(f"{name}: {_unknown((section.lower(),))}")
    try:
        values = _merged(_read_toml(file) if file else {}, EnvSettingsSource(Settings)())
        for key, value in (overrides or {}).items():
            for part in reversed(key.split(".")):
                value = {part: value}
            values = _merged(values, value)
        if unknown := [key for key in values if key not in Settings.model_fields]:
            raise UsageError(f"{unknown[0]}: {_unknown((unknown[0],))}")
        return Settings(**values)
    except SettingsError as error:
        raise UsageError(f"DETECTOR_ variables: {error}") from None
    except ValidationError as error:
        raise UsageError("; ".join(map(_explained, error.errors()))) from None


def _explained(problem: ErrorDetails) -> str:
    """The setting's name and what is wrong with it. Never its value, which may be a secret."""
    place = tuple(str(part) for part in problem["loc"] if str(part).isidentifier())
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "it should", 1)
    return f"{'.'.join(place)}: {_unknown(place) if problem['type'] == 'extra_forbidden' else cause}"


def _unknown(place: tuple[str, ...]) -> str:
    names = [
        f"{section}.{key}"
        for section, field in Settings.model_fields.items()
        for key in type(field.default).model_fields
    ]
    close = [name for name in names if name.endswith(f".{place[-1]}")] or difflib.get_close_matches(
        ".".join(place), names if len(place) > 1 else list(Settings.model_fields), n=1
    )
    return "no such setting" + (f". Did you mean {close[0]}?" if close else "")


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"{file}: cannot read the settings ({error.strerror})") from None
    except ValueError as error:
        raise UsageError(f"{file}: {error}") from None


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_tables else value
    return merged
