"""The time from a click's impression to the click."""

import math

import numpy as np
from numpy.typing import NDArray

from detector.compiled import kernel
from detector.state.arrays import Rows
from detector.state.columns import Columns
from detector.state.hashing import chance


def measure_delays(columns: Columns) -> None:
    _measure(columns.impressions_us, columns.clicks)


@kernel
def _measure(impressions_us: NDArray[np.float64], clicks: Rows) -> None:
    for i in range(len(clicks)):
        click = clicks[i]
        if math.isnan(impressions_us[i]):
            continue
        delay = (click.timestamp_us - impressions_us[i]) / 1e6
        # A whole second may have been cut short. An impression with a fraction speaks against that, unless
        # the stream's click times are known to be coarse, or nothing else explains the order of the two.
        step = 0.0
        if click.timestamp_us % 1_000_000 == 0 and (
            click.coarse_stream or delay < 0 or impressions_us[i] % 1_000_000 == 0
        ):
            step = max(1.0, click.resolution)
        click.delay_resolution = step
        click.timed = step <= 1
        # Whole seconds would look like a timer's, so they are spread over what they could have been.
        if step > 0 and delay >= 0:
            delay = abs(delay + step * (chance(2 * click.number) - chance(2 * click.number + 1)))
        click.delay_octaves = math.log2(max(delay, 0.01))
        click.delay_blur = 0.3 * step / max(delay, 0.01)
