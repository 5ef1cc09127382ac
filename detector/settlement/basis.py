"""What a statement is made from: written down when it is made, and set up again to reproduce it."""

import hashlib
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from detector.archive.decisions import read_log
from detector.archive.reading import Archive
from detector.archive.statements import Basis
from detector.archive.view import View
from detector.billing.period import Period
from detector.errors import UsageError
from detector.settings import Settings
from detector.settings.networks import NetworkSettings
from detector.settings.review import MOST_HISTORY_DAYS, ReviewSettings
from detector.signals.rules.lists import FIELDS, PLURALS, Entry, read_entries

_DECIDING = {
    "input": {"exchange_rates"},
    "networks": set(NetworkSettings.model_fields),
    "output": {"hold_share", "hold_clicks", "currency"},
    "review": set(ReviewSettings.model_fields) - {"enabled", "memory_mb"},
    "rules": {"enabled", "repeat_seconds"},
    "state": {"placeholder_ids"},
}


def basis_now(archive: Archive, view: View, period: Period, *, all_history: bool = False) -> Basis:
    settings = view.settings
    if all_history:
        review = settings.review.model_copy(update={"history_days": MOST_HISTORY_DAYS})
        settings = settings.model_copy(update={"review": review})
    allow = (_as_stored(entry, view) for entry in read_entries(settings).allow)
    return Basis(
        period.start_us,
        period.end_us,
        archive.cut,
        len(read_log(archive.store)),
        msgspec.to_builtins([entry for entry in allow if entry]),
        {
            section: getattr(settings, section).model_dump(mode="json", include=keys)
            for section, keys in _DECIDING.items()
        },
        _network_files(settings),
        release(),
    )


def settings_then(basis: Basis, settings: Settings) -> Settings:
    """Today's settings, but for those that decided the statement."""
    sections: dict[str, Any] = {}
    for name, recorded in basis.settings.items():
        section = getattr(settings, name)
        restored = type(section)(**{key: recorded[key] for key in recorded.keys() & _DECIDING[name]})
        sections[name] = section.model_copy(update={key: getattr(restored, key) for key in _DECIDING[name]})
    then = settings.model_copy(update=sections)
    for path, digest in _network_files(then).items():
        if digest != basis.network_files.get(path):
            raise UsageError(
                f"{path}: it has changed since the statement was made. Put the old one in its place"
            )
    return then


def release() -> str:
    with suppress(PackageNotFoundError):
        return version("click-fraud-detector")
    return "unknown"


def _network_files(settings: Settings) -> dict[str, str]:
    return {str(path): _digest(path) for path in settings.networks.files}


def _digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None


def _as_stored(entry: Entry, view: View) -> Entry | None:
    """The entry in the archive's terms. A range says nothing of hidden addresses, and is left out."""

    def stored(field: str, names: list[str | int]) -> list[str | int]:
        texts = [str(name).strip() for name in names]
        if field == "ip" and field in view.fields:
            texts = [text for text in texts if {"/", "-"}.isdisjoint(text)]
        if field in entry.hashed:
            return [*texts]
        return [value for text in texts if (value := view.stored(field, text))]

    owners = stored("publisher_id", [] if entry.of_publisher is None else [entry.of_publisher])
    lists = {name: stored(FIELDS[kind], getattr(entry, name)) for kind, name in PLURALS.items()}
    if entry.of_publisher is not None and not owners:
        lists["placements"] = []
    if not any(lists.values()):
        return None
    return replace(
        entry,
        **lists,
        of_publisher=owners[0] if owners and lists["placements"] else None,
        hashed=[field for field in entry.hashed if field not in view.fields],
        note="",
    )
