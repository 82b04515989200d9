"""A write needs room in its table and in every GSI, so their write capacity moves together.

Only the tightest of them counts throttle events. The others see just what was admitted, and look
quiet when they are about to need as much more as it does.
"""

from collections.abc import Sequence

from msgspec import Struct

from dynatide.dynamodb.capacity import WRITE
from dynatide.policy import tuning
from dynatide.policy.decision import Reason
from dynatide.policy.shortage import next_level
from dynatide.policy.situation import Situation
from dynatide.policy.state import DemandEstimate


class BackPressure(Struct, frozen=True, gc=False):
    blocker: Reason | None = None  # why none of their writes may be decreased
    minute: int = 0  # the newest, if a shortage held writes back in it
    least: float = 0.0  # the writes that were wanted then, as a multiple of those served
    target: float = 0.0  # and what the raise for them will admit


def back_pressure(parts: Sequence[tuple[Situation, DemandEstimate]]) -> BackPressure:
    """From the writes of each part of one table that is being evaluated."""
    resources = parts[0][0].snapshot.table.resources
    if len(resources) == 1:
        return BackPressure()
    blocker = Reason.INDEX_BUILDING if any(r.status == "CREATING" for r in resources) else None
    shortages = []
    for at, writes in parts:
        if writes.throttled_lately(at.minute):
            blocker = blocker or Reason.RECENT_THROTTLES
        if writes.throttling.short == writes.minute and writes.served and at.managed:
            have = at.resource.capacity.write
            most = max(have, at.bounds(WRITE).max)
            least, target = min(most, writes.shortage.demand), min(most, next_level(writes, have))
            if writes.capacity < have:  # it has been raised since, and the others must match that
                target = max(target, min(have, tuning.MOST_OVERSHOOT * writes.shortage.demand))
            shortages.append((writes.minute, least / writes.served, target / writes.served))
    return BackPressure(blocker, *max(shortages)) if shortages else BackPressure(blocker)
