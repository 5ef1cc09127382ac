"""Every setting, typed. Flags win over the environment, and the environment over the file."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from detector.errors import UsageError
from detector.settings.detection import ForestSettings, RuleSettings, StateSettings, TrainingSettings
from detector.settings.input import InputSettings
from detector.settings.monitoring import MonitoringSettings
from detector.settings.output import OutputSettings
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
    output: OutputSettings = OutputSettings()
    kafka: KafkaSettings = KafkaSettings()
    service: ServiceSettings = ServiceSettings()
    monitoring: MonitoringSettings = MonitoringSettings()


def load_settings(file: Path | None = None, overrides: Mapping[str, Any] | None = None) -> Settings:
    """Read the file, the environment and `overrides`, whose keys are dotted (`forest.trees`)."""
    try:
        values = _merged(_read_toml(file) if file else {}, EnvSettingsSource(Settings)())
        for key, value in (overrides or {}).items():
            for part in reversed(key.split(".")):
                value = {part: value}
            values = _merged(values, value)
        return Settings(**values)
    except (ValidationError, SettingsError) as error:
        raise UsageError(str(error)) from None


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UsageError(f"{file}: {error}") from None


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in over.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = _merged(merged[key], value) if both_tables else value
    return merged
