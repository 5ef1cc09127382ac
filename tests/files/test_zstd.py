import io
import random

import pytest
import zstandard

from detector.files.zstd import open_zstd

NOISE = random.Random(1).randbytes(40)
SKIPPABLE = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
# Between them they hold raw, repeated-byte and compressed blocks.
CONTENTS = [NOISE, bytes(400_000), b"", b"click," * 50 + NOISE]
FRAMES = [
    SKIPPABLE,
    *(zstandard.ZstdCompressor(write_checksum=on).compress(each) for on in (0, 1) for each in CONTENTS),
    SKIPPABLE,
]


def test_a_file_may_end_between_frames_and_nowhere_else():
    whole = b"".join(FRAMES)
    assert open_zstd(io.BytesIO(whole)).read() == b"".join(CONTENTS) * 2
    ends = {sum(map(len, FRAMES[:count])) for count in range(len(FRAMES))}
    for size in range(len(whole)):
        stream = open_zstd(io.BytesIO(whole[:size]))
        if size in ends:
            stream.read()
        else:
            with pytest.raises(EOFError):
                stream.read()
