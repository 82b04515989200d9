"""Days of metrics for one table or GSI, as the forecast learns from them."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from dynatide.dynamodb.capacity import HISTORY_MINUTES
from dynatide.dynamodb.metrics import CONSUMED, KEY_RANGE, THROTTLES

type Floats = NDArray[np.float64]


class History(NamedTuple):
    """Arrays have a row a minute and two columns: reads, then writes."""

    first_minute: int
    served: Floats  # units per second; NaN where CloudWatch has no datapoint
    throttles: Floats  # events per second, less those reported as key-range; 0 where none


class Series(NamedTuple):
    minutes: NDArray[np.int64]
    rates: Floats  # per second


ReadSeries = Callable[[tuple[str, ...], int, int], Mapping[str, Series]]  # names, first, end


def read_history(read: ReadSeries, end_minute: int, minutes: int = HISTORY_MINUTES) -> History:
    """The `minutes` before `end_minute`. Causes are read only for a side that was throttled."""
    first = end_minute - minutes
    found = dict(read(CONSUMED + THROTTLES, first, end_minute))
    if causes := [KEY_RANGE[side] for side, n in enumerate(THROTTLES) if len(found[n].minutes)]:
        found |= read(tuple(causes), first, end_minute)

    def columns(names: tuple[str, str], absent: float) -> Floats:
        values = np.full((minutes, 2), absent)
        for side, name in enumerate(names):
            if name in found:
                values[found[name].minutes - first, side] = found[name].rates
        return values

    throttles = np.maximum(columns(THROTTLES, 0.0) - columns(KEY_RANGE, 0.0), 0.0)
    return History(first, columns(CONSUMED, np.nan), throttles)
