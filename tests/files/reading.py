"""Short ways to read files in tests."""

import polars as pl

from detector.files import open_clicks
from detector.settings.input import InputSettings


def source_of(folder, *contents, keep=(), **settings):
    """The files have no telling names: their content must show what they are."""
    paths = [folder / f"part{number}" for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return open_clicks(paths, InputSettings(**settings), keep)


def frame_of(source):
    return source.consume(lambda batches: pl.concat(batch.frame for batch in batches))


def read(folder, *contents, **options):
    """In input order."""
    return frame_of(source_of(folder, *contents, **options)).sort("row")
