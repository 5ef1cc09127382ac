"""How much of a file is held at once, and how far a small file may expand."""

MOST_RECORDS = 2**16
"""In one batch. Each costs some hundreds of bytes, however short it is in the file."""
MOST_CELLS = 2**22
"""In one batch: a short row of a wide table is as costly as a full one."""
MOST_COLUMNS = 2**14
"""As many as a spreadsheet can have."""

_HARMLESS_BYTES = 2**28
# Logs compress 5 to 50 times, and one repeated byte 1,030 times with gzip.
_MOST_EXPANSION = 500
EXPANDS_TOO_FAR = f"expands to over {_HARMLESS_BYTES >> 20} MiB and {_MOST_EXPANSION} times its size"


def expands_too_far(stored_bytes: int, expanded_bytes: int) -> bool:
    return expanded_bytes > max(_HARMLESS_BYTES, _MOST_EXPANSION * stored_bytes)


def batch_rows(width: int) -> int:
    return max(1, min(MOST_RECORDS, MOST_CELLS // max(1, width)))
