"""How a reader's settings and raw values relate to what an archive holds of hidden fields."""

import re

from detector.archive.reading import Archive
from detector.errors import UsageError
from detector.events.names import normalised
from detector.settings import Settings

KEY_CHECK = "archive"
"""Its keyed hash tells whether a hash key is the archive's."""

_HASH = re.compile("[0-9a-f]{20}")


class View:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        hidden, output = archive.hidden, settings.output
        self._root, self.fields = archive.store.root, hidden.fields
        self._hash = output.hasher() if output.hash_key else None
        if self._hash and hidden.key_check not in (None, self._hash(KEY_CHECK)):
            raise UsageError(f"{self._root}: the archive was made with another output.hash_key. Use the same")

        def without(names: tuple[str, ...], *done: str) -> tuple[str, ...]:
            return tuple(name for name in names if normalised(name) not in map(normalised, done))

        left = {
            "drop_fields": without(output.drop_fields, *hidden.drop_fields),
            "hash_fields": without(
                output.hash_fields, *hidden.drop_fields, *hidden.hash_fields, *self.fields
            ),
        }
        self.settings = settings.model_copy(update={"output": output.model_copy(update=left)})
        """They hide only what the archive does not, so that nothing is hashed twice."""

    def candidates(self, field: str, given: str) -> list[str]:
        """What the archive may hold for a value that a user gives: raw, or as messages show it."""
        if self.fields.get(field) == "dropped":
            raise UsageError(f"{self._root}: `{field}` was dropped when its clicks were archived")
        if self.fields.get(field) == "hashed" and _HASH.fullmatch(given):
            return [given, *([self._hash(given)] if self._hash else [])]
        return [str(self.stored(field, given))]

    def stored(self, field: str, raw: str) -> str | None:
        """What the archive would hold for a value. None if the field is dropped."""
        if self.fields.get(field) != "hashed":
            return None if field in self.fields else raw
        if not self._hash:
            raise UsageError(
                f"{self._root}: it holds `{field}` as a keyed hash, so a value cannot be looked for without "
                "the key. Set DETECTOR_OUTPUT__HASH_KEY"
            )
        return self._hash(raw)
