"""Output files that appear whole or not at all, and never in the place of an input."""

import gzip
import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, cast

import zstandard

from detector.errors import DetectorError, UsageError

STANDARD_STREAM = Path("-")
_STANDARD_OUTPUT = (STANDARD_STREAM, Path("/dev/stdout"))


@contextmanager
def open_outputs(
    targets: Mapping[str, Path | None], inputs: Iterable[Path | None] = (), *, hold_streams: bool = False
) -> Iterator[dict[str, BinaryIO]]:
    """Open each target, named by its option, and put all in place only if the block succeeds.

    `-` is standard output, and a name that ends in `.gz` or `.zst` is compressed. What is written to a
    stream cannot be taken back, so `hold_streams` keeps it in a temporary file until the end.
    """
    wanted = {option: path for option, path in targets.items() if path is not None}
    _refuse_overlap(wanted, [path for path in inputs if path is not None])
    drafts: dict[Path, Path] = {}
    try:
        with ExitStack() as stack:
            files = {option: _open(option, path, drafts, stack) for option, path in wanted.items()}
            streams = [option for option, path in wanted.items() if hold_streams and is_stream(path)]
            held = {option: cast(BinaryIO, stack.enter_context(TemporaryFile())) for option in streams}
            yield files | held
            for option, file in held.items():
                file.seek(0)
                shutil.copyfileobj(file, files[option])
        for draft, final in drafts.items():
            draft.replace(final)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DetectorError(f"{error}; no output file was written") from None
    finally:
        for draft in drafts:
            draft.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Standard output, a pipe or a device: something to write to, not to replace."""
    return is_standard_output(path) or (path.exists() and not path.is_file())


def is_standard_output(path: Path | None) -> bool:
    return path in _STANDARD_OUTPUT


def _open(option: str, path: Path, drafts: dict[Path, Path], stack: ExitStack) -> BinaryIO:
    if is_standard_output(path):
        stack.callback(sys.stdout.flush)
        return sys.stdout.buffer
    try:
        if is_stream(path):
            return stack.enter_context(path.open("wb"))
        final = path.resolve()
        draft = final.with_name(f".{final.name[:100]}.{secrets.token_hex(4)}.part")
        file: BinaryIO = stack.enter_context(draft.open("xb"))
    except OSError as error:
        raise UsageError(f"{option} {path}: {error.strerror}") from None
    drafts[draft] = final
    with suppress(FileNotFoundError):
        shutil.copymode(final, draft)
    if path.suffix.lower() == ".zst":
        return cast(BinaryIO, stack.enter_context(zstandard.ZstdCompressor().stream_writer(file)))
    if path.suffix.lower() == ".gz":
        return cast(BinaryIO, stack.enter_context(gzip.GzipFile(path.name, "wb", 3, file)))
    return file


def _refuse_overlap(targets: Mapping[str, Path], inputs: list[Path]) -> None:
    taken = {_identity(path, 0): "an input" for path in inputs}
    for option, path in targets.items():
        identity = _identity(path, 1)
        if identity in taken and not path.is_char_device():
            raise UsageError(f"{option} {path}: that is also {taken[identity]}. Choose another name")
        taken[identity] = f"the target of {option}"


def _identity(path: Path, descriptor: int) -> object:
    """The same for every name of a file: links, relative paths and redirected standard streams."""
    try:
        status = os.fstat(descriptor) if path == STANDARD_STREAM else path.stat()
    except OSError:
        return path.resolve()
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else (path, descriptor)
