"""The demand estimator for one side.

DynamoDB reports what it served and how many requests it refused. This turns those into demand, and
tracks what AWS does not report: how much burst credit is left, and how far it can be trusted.
"""

from array import array
from collections.abc import Sequence
from functools import reduce
from math import ceil
from statistics import median

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from dynatide.dynamodb.capacity import DAY, DOCUMENTED_BURST_MINUTES
from dynatide.policy import shortage, tuning
from dynatide.policy.capacities import in_force
from dynatide.policy.metrics import Sample
from dynatide.policy.state import CapacityHistory, DemandEstimate
from dynatide.policy.throttling import classify, reported_late

type Window = NDArray[np.float32]

_ALL_KNOWN = (1 << tuning.WINDOW_MINUTES) - 1
_FLOAT_BYTES = 4


class Estimates(Struct, frozen=True):
    settled: DemandEstimate  # from the minutes that are final, to keep
    current: DemandEstimate  # from all of them, to decide on
    looks_limited: bool  # their consumption alone suggests throttling


def estimate(
    kept: DemandEstimate, samples: Sequence[Sample], history: CapacityHistory, side: int
) -> Estimates:
    if late := [s for s in samples if s.throttles and s.minute <= kept.minute]:
        kept = replace(kept, throttling=reduce(reported_late, late, kept.throttling))
    new = [sample for sample in samples if sample.minute > kept.minute]
    # A minute on-demand has no capacity, and neither earns credit nor spends it.
    capacities = [in_force(history, s, side) or max(1, ceil(s.served)) for s in new]
    settled = current = kept
    for n, sample in enumerate(new):
        current = _add(current, sample, capacities[n])
        if n < len(new) - tuning.UNSETTLED_MINUTES:
            settled = current
    return Estimates(settled, current, _looks_limited(kept, new, capacities))


def window(demand: DemandEstimate) -> Window:
    """The newest minute may be incomplete, so a rise in it is believed and a fall is not."""
    values = array("f", demand.window)
    values[-1] = max(values[-2:])
    return np.frombuffer(values, np.float32)


def usual_level(recent: Window) -> float:
    """The median of the last minutes."""
    return float(median(recent[-tuning.LEVEL_MINUTES :].tolist()))


def _add(before: DemandEstimate, sample: Sample, capacity: int) -> DemandEstimate:
    """One more minute, with the capacity that was then in force."""
    served, burst, attempts = sample.served, before.burst, before.attempts
    credit = min(before.credit, burst * capacity) if before.minute else burst * capacity
    credit += capacity - served
    throttling, refused, found, demand = before.throttling, 0.0, before.shortage, served
    if sample.throttles:
        throttling, refused = classify(throttling, sample, capacity, credit > capacity / 2)
    if before.refused:
        attempts = shortage.attempts(before, sample, refused) or attempts
    if refused:
        found = shortage.size(before, sample, capacity, refused, throttling.probe)
        demand = found.demand
    if refused and credit > 0 and (sample.over_capacity or served >= tuning.SATURATED * capacity):
        # Credit that we thought was left did not exist, as far as this much throttling shows.
        evidence = min(1.0, refused / (tuning.CONVINCING_SHARE * (served + refused)))
        burst, credit = max(0.0, burst - evidence * credit / capacity), (1 - evidence) * credit
    elif credit < 0:  # it served more than we trusted it to
        burst -= credit / capacity
    burst = min(DOCUMENTED_BURST_MINUTES, burst + tuning.BURST_REGAINED_A_DAY / DAY)
    if before.refused and not refused and served >= tuning.SATURATED * found.most_served:
        before = _corrected(before, max(served, found.most_served))
    values, known = _extended(before, sample, demand)
    return DemandEstimate(
        minute=sample.minute,
        window=values,
        known=known,
        served=served,
        refused=refused,
        capacity=capacity,
        credit=min(max(0.0, credit), burst * capacity),
        burst=burst,
        attempts=attempts,
        request_units=sample.request_units if refused else before.request_units,
        shortage=found,
        throttling=throttling,
        peaks=_peaks(before, sample.minute, demand),
    )


def _corrected(before: DemandEstimate, demand: float) -> DemandEstimate:
    """Now that it is served in full, and has not just gone away, drop any higher estimates."""
    values, peaks = np.frombuffer(before.window, np.float32).copy(), before.peaks
    values[-tuning.CALM_MINUTES :] = values[-tuning.CALM_MINUTES :].clip(max=demand)
    peak = min(peaks[-1], round(float(values.max()), 1))
    return replace(before, window=values.tobytes(), peaks=(*peaks[:-1], peak))


def _extended(before: DemandEstimate, sample: Sample, demand: float) -> tuple[bytes, int]:
    """The window with this minute in it, and which of its minutes are known."""
    step = min(sample.minute - before.minute, tuning.WINDOW_MINUTES)
    newest, known = array("f", (demand,)).tobytes(), before.known << step | 1
    if step == tuning.WINDOW_MINUTES:
        return newest * step, 1
    filler = before.window[-_FLOAT_BYTES:]
    if step <= tuning.SPARSE_MINUTES and not (sample.served and before.served):
        filler, known = bytes(_FLOAT_BYTES), known | (1 << step) - 1
    return before.window[_FLOAT_BYTES * step :] + filler * (step - 1) + newest, known & _ALL_KNOWN


def _peaks(before: DemandEstimate, minute: int, demand: float) -> tuple[float, ...]:
    peaks = before.peaks
    if hours := minute // 60 - before.minute // 60:
        peaks = (*peaks, *[0.0] * min(hours, tuning.PEAK_HOURS))[-tuning.PEAK_HOURS :]
    return (*peaks[:-1], round(demand, 1)) if demand > peaks[-1] else peaks


def _looks_limited(
    before: DemandEstimate, samples: Sequence[Sample], capacities: Sequence[int]
) -> bool:
    """Whether in these minutes use was pinned at capacity.

    Capacity follows use so closely that a single minute near capacity is usually chance.
    """
    pinned = abs(before.capacity - before.served) <= tuning.PINNED * before.capacity
    for sample, capacity in zip(samples, capacities, strict=True):
        spare = capacity - sample.served
        was_pinned, pinned = pinned, abs(spare) <= tuning.PINNED * capacity
        if pinned and (was_pinned or abs(spare) <= tuning.PINNED_EXACTLY * capacity):
            return True
    return False
