"""Random numbers. Each tree has seeds of its own, so the forest is the same however the work is shared."""

import numpy as np
from numpy.typing import NDArray

from detector.compiled import inlined, kernel


def draw_samples(seeds: NDArray[np.uint64], population: int, size: int) -> NDArray[np.uint64]:
    """For each seed, `size` different numbers below `population`."""
    samples = np.empty((len(seeds), size), np.uint64)
    _draw_samples(seeds, population, np.zeros(population // 8 + 1, np.uint8), samples)
    return samples


@inlined
def uniform(seed: np.uint64, position: int) -> float:
    """The number in [0, 1) at this position of a random stream, by SplitMix64."""
    bits = seed + np.uint64(position) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((bits ^ (bits >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@kernel
def _draw_samples(
    seeds: NDArray[np.uint64], population: int, taken: NDArray[np.uint8], samples: NDArray[np.uint64]
) -> None:
    """Floyd's algorithm, with a bit in `taken` for each member of the population."""
    size = samples.shape[1]
    for tree in range(len(seeds)):
        seed, sample = seeds[tree], samples[tree]
        for i in range(size):
            sample[i] = int(uniform(seed, i) * (population - size + i + 1))
        for i in range(size):
            drawn = sample[i]
            if taken[drawn >> np.uint64(3)] >> (drawn & np.uint64(7)) & 1:
                drawn = sample[i] = np.uint64(population - size + i)
            taken[drawn >> np.uint64(3)] |= 1 << (drawn & np.uint64(7))
        for i in range(size):
            taken[sample[i] >> np.uint64(3)] = 0
