"""Streaming click-fraud detection. Public names load on first use, so that `--help` needs no numba."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detector.api import Detector
    from detector.forest import IsolationForest
    from detector.settings import Settings

__all__ = ["Detector", "IsolationForest", "Settings"]

_HOMES = {"Detector": "api", "IsolationForest": "forest", "Settings": "settings"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
