"""One header of many records, found without building an object for each."""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.kafka.records import Records, varint


def last_header(records: Records, name: str) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The start and length of its value in the records' buffer. The length is -1 if it is absent or null."""
    starts, lengths = np.zeros(len(records), np.int64), np.full(len(records), -1, np.int64)
    firsts = records.starts + np.maximum(records.lengths, 0)
    _find_header(
        records.buffer, firsts, records.ends, np.frombuffer(name.encode(), np.uint8), starts, lengths
    )
    return starts, lengths


def has_header(records: Records, name: str, value: bytes) -> NDArray[np.bool_]:
    starts, lengths = last_header(records, name)
    matches: NDArray[np.bool_] = lengths == len(value)
    for position, byte in enumerate(value):
        matches[matches] = records.buffer[starts[matches] + position] == byte
    return matches


@kernel
def _find_header(
    buffer: NDArray[np.uint8],
    firsts: NDArray[np.int64],
    ends: NDArray[np.int64],
    name: NDArray[np.uint8],
    starts: NDArray[np.int64],
    lengths: NDArray[np.int64],
) -> None:
    """Headers are a count, then each one's name and value after their lengths. It stops at any damage."""
    for row in range(len(firsts)):
        end = ends[row]
        if end - firsts[row] <= len(name):
            continue
        count, position = varint(buffer, firsts[row], end)
        for _ in range(count):
            name_length, name_start = varint(buffer, position, end)
            if not 0 <= name_length <= end - name_start:
                break
            length, start = varint(buffer, name_start + name_length, end)
            if max(length, 0) > end - start:
                break
            position = start + max(length, 0)
            if name_length == len(name):
                differences = 0
                for index in range(len(name)):
                    differences |= buffer[name_start + index] ^ name[index]
                if not differences:
                    starts[row], lengths[row] = start, max(length, -1)
