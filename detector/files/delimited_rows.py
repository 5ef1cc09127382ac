"""Where the rows of a CSV file start and end, and which of them Polars would misread.

Polars pads a short row silently, fails the file on a long one, and loses its place after a stray quote.
"""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel

# An IRREGULAR row has quotes or delimiters where the standard has none, but may still be readable.
REGULAR, BLANK, IRREGULAR, OPEN_QUOTE, TOO_LARGE = range(5)


@kernel
def mark(text: NDArray[np.uint8], delimiter: int, marked: NDArray[np.bool_]) -> int:
    """Mark delimiters, quotes and line feeds, and return the number of lines."""
    lines = np.int32(0)
    for at in range(len(text)):
        marked[at] = (text[at] == np.uint8(delimiter)) | (text[at] == 34) | (text[at] == 10)
        lines = np.int32(lines + (text[at] == 10))
    return int(lines)


@kernel
def split_rows(
    text: NDArray[np.uint8],
    marks: NDArray[np.int64],
    delimiter: int,
    width: int,
    limit: int,
    final: bool,
    rows: NDArray[np.int64],
) -> int:
    """Fill `rows` with each one's end, number of lines and state, and return how many there are.

    `marks` are the places of all delimiters, quotes and line feeds, the last of which ends `text`. A row runs
    over several lines only if that makes it whole and they are not each a row already, so a stray quote
    costs one line. Unless `final`, a row that is still open at the end is left for the next call.
    """
    count, start, index = 0, 0, 0
    while index < len(marks):
        fields, lines, state = 1, 0, REGULAR
        field_start, quoted, first_feed = start, False, -1
        on_line, rowlike_lines = 1, 0
        while index < len(marks):
            at = marks[index]
            byte = text[at]
            index += 1
            if byte == 10:
                lines, rowlike_lines, on_line = lines + 1, rowlike_lines + (on_line == width), 1
                first_feed = index if first_feed < 0 else first_feed
                if not quoted or at - start > limit or fields > width:
                    break
            elif byte != 34:
                on_line += 1
                if not quoted:
                    fields, field_start = fields + 1, at + 1
            elif not quoted:
                while field_start < at and text[field_start] == 32:
                    field_start, state = field_start + 1, IRREGULAR
                quoted = at == field_start
                state = state if quoted else IRREGULAR
            elif text[at + 1] == 34:
                index += 1
            else:
                quoted, after = False, text[at + 1]
                if after != delimiter and after != 10 and not (after == 13 and text[at + 2] == 10):
                    state = OPEN_QUOTE if lines else IRREGULAR
                    if lines:
                        break
        end = marks[index - 1] + 1
        if quoted and not final and index == len(marks) and end - start <= limit and fields <= width:
            break
        if quoted or state == OPEN_QUOTE or (lines > 1 and (fields != width or rowlike_lines == lines)):
            index, lines, state = first_feed, 1, OPEN_QUOTE
            end = marks[index - 1] + 1
        at = start
        while at < end and (text[at] <= 32 or text[at] == delimiter or text[at] == 34):
            at += 1
        if at == end:
            state = BLANK
        elif end - start - 1 > limit:
            state = TOO_LARGE
        elif state == REGULAR and fields != width:
            state = IRREGULAR
        rows[count, 0], rows[count, 1], rows[count, 2] = end, lines, state
        count, start = count + 1, end
    return count
