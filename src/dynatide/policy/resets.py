"""Tell when somebody else has undone a change of ours, as a tool with its own figure does."""

from dynatide.dynamodb.decrease_quota import DAY_SECONDS
from dynatide.policy import tuning
from dynatide.policy.situation import Situation


def resets(at: Situation) -> tuple[int, ...]:
    """The times of the last few in the past day, with any that this evaluation shows."""
    times = [when for when in at.state.resets if when > at.run.now - DAY_SECONDS]
    if at.managed and (_seen(at) or _unseen(at)):
        times.append(int(at.run.now))
    return tuple(times[-tuning.RESETS_KEPT :])


def _seen(at: Situation) -> bool:
    """We moved a side from where they last put it, and they have moved it back that way."""
    before, now = at.state.capacities.outside, at.capacities.outside
    return before != now and any(
        new != old and old.minute and (new.before - old.after) * (new.after - new.before) < 0
        for old, new in zip(before, now, strict=True)
    )


def _unseen(at: Situation) -> bool:
    """Our change came and went between two evaluations, and left only the time of a decrease."""
    before, resource = at.state.capacities, at.resource
    if not (before.request and before.latest) or resource.updating:
        return False
    awaited = at.state.expected == before.request.capacity != resource.capacity
    decreased = (resource.last_decrease or 0) >= at.state.evaluated_at
    return awaited and decreased and resource.capacity == before.latest[-1].capacity
