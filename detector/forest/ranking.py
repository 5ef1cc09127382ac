"""Deciding every cut of a forest for a block of 512 rows, without comparing each row with each cut.

A value's rank among its column's sorted cuts settles all of those cuts at once: it lies below the cuts from
that rank on. So each row sets one bit at its rank, and a running OR down the column's cuts leaves, in each
cut's *slot*, the lane of rows that go left there. Row r is bit r // 64 of a lane's byte r % 64.

Ranks come from a 16-way search tree. Its bottom level is the sorted cuts; each level above holds the last key
of every full group of 16 below it, and NaN fills each level's last group.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel
from detector.forest import lanes
from detector.forest.lanes import FAN_OUT, LANE_BYTES, TILE, aligned_empty, load, repeat, store
from detector.forest.rows import Floats
from detector.machine import prefetch_shared

BLOCK = LANE_BYTES * 8
STAGE_STEP = BLOCK + FAN_OUT
"""How far apart staged columns lie. A power of two would crowd them into a few cache sets."""

_MOST_LEVELS = 8
_FAN_OUT_BITS = FAN_OUT.bit_length() - 1


class SearchTrees(NamedTuple):
    """One for each column, with two levels or more."""

    first_slots: NDArray[np.int64]
    """Where each column's slots begin, and then the total. A column with cuts has one slot more than cuts."""
    level_counts: NDArray[np.int64]
    level_starts: NDArray[np.int64]
    """Where each of a column's levels begins in the keys, from the bottom up."""


def sort_cuts(
    columns: NDArray[np.int32], cuts: NDArray[np.float64], width: int
) -> tuple[SearchTrees, NDArray[np.float64], NDArray[np.uint32]]:
    """The search trees, their keys, and the byte offset of each cut's slot."""
    counts = np.bincount(columns, minlength=width)
    search = SearchTrees(
        np.zeros(width + 1, np.int64), np.zeros(width, np.int64), np.zeros((width, _MOST_LEVELS), np.int64)
    )
    keys = aligned_empty(len(cuts) * 9 // 8 + 3 * FAN_OUT * min(width, len(cuts)), np.float64)
    keys.fill(np.nan)
    slots = np.empty(len(cuts), np.uint32)
    used = _sort_cuts(columns, cuts, cuts.argsort(), counts, np.zeros_like(counts), *search, keys, slots)
    return search, keys[:used], slots


def float32_keys(keys: NDArray[np.float64]) -> tuple[NDArray[np.float32], bool]:
    """Keys that rank any float32 as these do, and whether they also do so for any float64, once rounded."""
    narrow = aligned_empty(len(keys), np.float32)
    return narrow, _narrow(keys, narrow)


@kernel
def _narrow(keys: NDArray[np.float64], narrow: NDArray[np.float32]) -> bool:
    """Round each key up, and find whether each lies just where rounding to the nearest float32 steps up."""
    at_steps = True
    for i in range(len(keys)):
        key = keys[i]
        rounded = np.float32(key)
        just_below = np.int64(np.float64(key).view(np.int64) - (1 if key > 0 else -1)).view(np.float64)
        at_steps &= (np.float32(just_below) < rounded) | (key != key)
        next_up = np.int32(np.float32(rounded).view(np.int32) + (1 if key > 0 else -1)).view(np.float32)
        narrow[i] = next_up if rounded < key else rounded
    return at_steps


@kernel
def _sort_cuts(
    columns: NDArray[np.int32],
    cuts: NDArray[np.float64],
    order: NDArray[np.intp],
    counts: NDArray[np.intp],
    placed: NDArray[np.intp],
    first_slots: NDArray[np.int64],
    level_counts: NDArray[np.int64],
    level_starts: NDArray[np.int64],
    keys: NDArray[np.float64],
    slots: NDArray[np.uint32],
) -> int:
    """Lay out the levels and fill them in, given the cuts' ascending `order`. Returns the number of keys."""
    used = 0
    for column in range(len(counts)):
        count = counts[column]
        first_slots[column + 1] = first_slots[column] + count + (count > 0)
        while count or level_counts[column] == 1:
            level_starts[column, level_counts[column]] = used
            level_counts[column] += 1
            count //= FAN_OUT
            used += (count + 1) * FAN_OUT
    for cut in order:
        column = columns[cut]
        rank = placed[column]
        placed[column] += 1
        slots[cut] = (first_slots[column] + rank) * LANE_BYTES
        keys[level_starts[column, 0] + rank] = cuts[cut]
        level = 0
        while rank % FAN_OUT == FAN_OUT - 1:
            rank //= FAN_OUT
            level += 1
            keys[level_starts[column, level] + rank] = cuts[cut]
    return used


@inlined
def _stage(table: Floats, width: int, start: int, count: int, column: int, staged: Floats) -> None:
    """Copy eight columns of a block, from `column` on, so that each one's values lie side by side."""
    for row in range(0, count, TILE):
        corner = (start + row) * width + column
        if corner + (TILE - 1) * width + TILE <= len(table):
            # In a narrow table a tile's lines run on into the next row, and those values go unused.
            lanes.transpose_tile(table, corner, width, staged, row, STAGE_STEP)
        else:
            for i in range(TILE * TILE):
                index = corner + i // TILE * width + i % TILE
                staged[i % TILE * STAGE_STEP + row + i // TILE] = table[index] if index < len(table) else 0


@kernel
def decide_cuts(
    table: Floats,
    start: int,
    count: int,
    first_slots: NDArray[np.int64],
    level_counts: NDArray[np.int64],
    level_starts: NDArray[np.int64],
    keys: Floats,
    staged: Floats,
    ranks: NDArray[np.uint32],
    going_left: NDArray[np.uint8],
) -> bool:
    """Fill `going_left` for `count` rows of a flat table. False if a staged value is not finite.

    Each level of the search is a loop of its own over the rows, so that no comparison waits for another.
    `ranks` holds each row's rank on the level last searched.
    Rows past `count` get bits from stale values, which rank like any other and are never read.
    """
    width, finite = len(level_counts), True
    runs = (count + LANE_BYTES - 1) // LANE_BYTES
    for column in range(width):
        if column % TILE == 0:
            _stage(table, width, start, count, column, staged)
        values = staged[column % TILE * STAGE_STEP :]
        for row in range(count):
            finite &= values[row] - values[row] == 0
        first, last = first_slots[column], first_slots[column + 1]
        if first == last:
            continue
        for slot in range(first, last):
            store(going_left, slot * LANE_BYTES, repeat(0))

        top = level_counts[column] - 1
        level_start = level_starts[column, top]
        level_end = level_start + ((last - first - 1) >> (_FAN_OUT_BITS * top))
        for run in range(runs):
            lanes.count_each_at_most(keys, level_start, level_end, values, run * LANE_BYTES, ranks)
        next_block = (start + BLOCK) * width + column * BLOCK
        for level in range(top - 1, -1, -1):
            level_start = level_starts[column, level]
            for first_row in range(0, runs * LANE_BYTES, 8):
                prefetch_shared(table, next_block + first_row)
                for i in range(8):
                    at = np.uint64(first_row + i)
                    passed = ranks[at] * FAN_OUT
                    ranks[at] = passed + lanes.count_at_most(keys, level_start + passed, values[at])
        for run in range(runs):
            bit = np.uint8(1 << run)
            for i in range(LANE_BYTES):
                rank = ranks[np.uint64(run * LANE_BYTES + i)]
                going_left[np.uint64((first + rank) * LANE_BYTES + i)] |= bit

        below = repeat(0)
        for slot in range(first, last):
            below = below | load(going_left, slot * LANE_BYTES)
            store(going_left, slot * LANE_BYTES, below)
    return finite
