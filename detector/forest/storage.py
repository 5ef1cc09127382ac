"""A fitted forest as plain arrays, and those arrays as a file. Reading either runs no code.

Every release must read every earlier version: a change of layout raises VERSION and keeps the old reader.
"""

import json
import os
import uuid
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from detector.errors import UsageError
from detector.forest.trees import LEAF, Trees, height_limit, link

VERSION = 1
_TYPES = {"columns": np.int32, "cuts": np.float64, "sizes": np.int32, "node_counts": np.int64}

Arrays = Mapping[str, NDArray[Any]]


class Details(msgspec.Struct, frozen=True):
    """All that is stored beside the trees, as JSON."""

    options: dict[str, Any]
    width: int
    column_names: list[str] | None
    by_relative_mass: bool
    offset: float
    centres: tuple[float, float] | None


def pack(trees: Trees, details: Details) -> dict[str, NDArray[Any]]:
    text = json.dumps(msgspec.structs.asdict(details), default=_plain)
    return {
        "forest_version": np.array([VERSION], np.int64),
        "details": np.frombuffer(text.encode(), np.uint8).copy(),
        **{name: array.copy() for name, array in trees._asdict().items()},
    }


def _plain(option: object) -> object:
    """numpy's numbers and arrays become Python's. A random generator is not kept."""
    return (
        None
        if isinstance(option, np.random.Generator | np.random.RandomState)
        else np.asarray(option).tolist()
    )


def unpack(arrays: Arrays) -> tuple[Trees, Details]:
    """Kernels do not check their indexes, so nothing passes here that could lead one astray."""
    version = _take(arrays, "forest_version", np.int64).tolist()
    if version != [VERSION]:
        _require(len(version) == 1 and version[0] > VERSION, "its version is unknown")
        raise UsageError(
            f"the forest was saved in format version {version[0]}, and this release reads up to {VERSION}. "
            "Upgrade click-fraud-detector"
        )
    try:
        details = msgspec.json.decode(_take(arrays, "details", np.uint8).tobytes(), type=Details)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise _damaged(f"its details cannot be read ({error})") from None
    _require(0 < details.width < 2**31, "its number of columns is impossible")
    _require(details.column_names is None or len(details.column_names) == details.width, "a name is missing")
    trees = Trees(*(_take(arrays, name, _TYPES[name]) for name in Trees._fields))
    _check_trees(trees, details.width)
    return trees, details


def _take(arrays: Arrays, name: str, kind: type) -> NDArray[Any]:
    _require(name in arrays, f"it has no array named {name!r}")
    array = np.asarray(arrays[name])
    _require(
        array.ndim == 1 and np.can_cast(array.dtype, kind, "equiv"), f"{name!r} has the wrong type or shape"
    )
    return array.astype(kind)


def _check_trees(trees: Trees, width: int) -> None:
    columns, cuts, sizes, counts = trees
    _require(len(columns) == len(cuts) == len(sizes) == sum(counts.tolist()), "its arrays differ in length")
    _require(len(counts) > 0 and counts.min() > 0, "a tree is missing")
    _require(columns.min() >= LEAF and columns.max() < width, "a node cuts a column that does not exist")
    _require(np.isfinite(cuts).all(), "a cut is not a finite number")
    # A split promises two nodes, and each node keeps one promise: a tree ends just when none is left open.
    splits = columns != LEAF
    balance = np.cumsum(np.where(splits, 1, -1))
    trees_closed = -np.minimum.accumulate(np.minimum(balance, 0))
    ends = np.flatnonzero(np.diff(trees_closed, prepend=0)) + 1
    _require(np.array_equal(ends, counts.cumsum()), "its nodes do not form trees")
    links = link(trees)
    lefts = links.lefts[splits]
    _require(
        sizes.min() >= 0
        and (sizes[links.roots[:-1]] == max(sizes[0], 1)).all()
        and (sizes[splits] - sizes[lefts] == sizes[lefts + 1]).all(),
        "its row counts do not add up",
    )
    _require(links.depths.max() <= height_limit(int(sizes[0])), "a tree is too tall")


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise _damaged(otherwise)


def _damaged(cause: str) -> UsageError:
    return UsageError(
        f"not a saved forest, or a damaged one: {cause}. Restore it from a copy or fit it again"
    )


def write(path: Path, arrays: Arrays) -> None:
    """Write an .npz archive under exactly this name. A failure leaves an earlier file as it was."""
    draft = path.with_name(f".{uuid.uuid4().hex}.forest")
    try:
        with draft.open("xb") as file:
            np.savez(file, allow_pickle=False, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path) -> Arrays:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # With nothing compressed, a small file cannot unpack into a huge one.
                if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
                    raise ValueError("it holds compressed data")
                if member := archive.testzip():
                    raise ValueError(f"{member!r} fails its checksum")
            file.seek(0)
            return dict(np.load(file, allow_pickle=False))
        except Exception as error:  # zipfile and numpy raise a dozen kinds between them
            raise _damaged(str(error).partition(". ")[0]) from None
