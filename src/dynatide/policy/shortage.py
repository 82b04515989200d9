"""How large a shortage is, whatever the client.

A throttle event is one refused request. The client may have sent that request up to eleven times,
or may be holding back far more work than it sends. So events give only bounds on demand, until two
minutes with different amounts served show how many attempts each request makes.
"""

from dynatide.policy import tuning
from dynatide.policy.metrics import Sample
from dynatide.policy.state import DemandEstimate, Shortage, ThrottleProbe


def size(
    before: DemandEstimate, sample: Sample, capacity: int, refused: float, probe: ThrottleProbe
) -> Shortage:
    """`refused` is the units of every refused attempt, per second. `probe` includes `sample`."""
    served, earlier = sample.served, before.shortage
    if sample.minute - before.throttling.short > tuning.EPISODE_GAP_MINUTES:
        earlier = Shortage(capacity, before.served if sample.minute == before.minute + 1 else 0.0)
    measured = attempts(before, sample, refused)
    tries = earlier.attempts if measured is None else measured

    most_served = max(earlier.most_served, served, 1.0)
    upper = served + refused
    lower = max(
        served + refused / tuning.MOST_ATTEMPTS, min(max(most_served, earlier.lower), upper)
    )
    # Refused work that comes back swells the events, and then what is served once a raise lands.
    offered = served + refused / (tries or tuning.MOST_ATTEMPTS)
    limit = tuning.MOST_OVERSHOOT * max(most_served, offered / tuning.COMEBACK)
    may_retry = round(tries) != 1
    if may_retry and earlier.minutes and capacity > earlier.first_capacity:
        limit = min(limit, max(earlier.limit, tuning.FIRST_OVERSHOOT * most_served))
    most = limit = min(tuning.MOST_OVERSHOOT * lower, max(tuning.CHEAP_UNITS, limit))
    if sample.request_units > 1:  # it may be a batch, in which each item is an event of its own
        most = min(limit, max(tuning.MOST_GROWTH * most_served, limit / sample.request_units))
    demand = min(most, max(lower, served + refused / (tries or tuning.USUAL_ATTEMPTS)))
    ample = tuning.MEASURED_OVERSHOOT * demand if tries else tuning.FIRST_OVERSHOOT * lower
    target = max(demand, min(upper, ample))
    if served > tuning.FIRST_OVERSHOOT * capacity:  # it took all the credit, and wanted more
        target = max(target, tuning.CATCH_UP_OVERSHOOT * served)
    if served >= tuning.SATURATED * capacity:
        least = tuning.SHORTAGE_RAISE * capacity
    else:  # either bursts inside the minute, or the shortage ended partway through it
        least = tuning.PROBE_RAISE * capacity if probe.unexplained else 0.0
    return Shortage(
        first_capacity=earlier.first_capacity or capacity,
        most_served=most_served,
        lower=lower,
        attempts=tries,
        demand=max(least, demand),
        target=max(least, min(most, tuning.ROUGH_MARGIN * target)),
        limit=limit,
        minutes=earlier.minutes + 1,
        mean_served=(earlier.minutes * earlier.mean_served + served) / (earlier.minutes + 1),
    )


def attempts(before: DemandEstimate, sample: Sample, refused: float) -> float | None:
    """Refused units for each unit of unmet demand, from what serving more or less did to them.

    None if these two minutes cannot tell, and 0 if no retrying client would behave so.
    """
    gained = sample.served - before.served
    if sample.minute != before.minute + 1 or not before.refused:
        return None
    if abs(gained) < tuning.MEASURABLE_CHANGE * before.shortage.demand:
        return None
    if gained < 0 and sample.served < tuning.SATURATED * before.capacity:
        return None  # its datapoints are still incomplete
    ratio = (before.refused - refused) / gained
    if not tuning.FEWEST_ATTEMPTS <= ratio <= tuning.COMEBACK * tuning.MOST_ATTEMPTS:
        return 0.0
    return min(max(1.0, ratio), tuning.MOST_ATTEMPTS)


def next_level(demand: DemandEstimate, have: int) -> float:
    """Where to raise to. While events cannot say how much is missing, raises grow geometrically.

    Workers take all there is until they have caught up. So the newest minute may have served more
    than their demand, but the shortage as a whole has not.
    """
    shortage = demand.shortage
    if shortage.attempts:
        return shortage.target
    so_far = have / (shortage.first_capacity or have) - 1
    within_bound = max(tuning.CHEAP_UNITS, tuning.MOST_OVERSHOOT * shortage.mean_served)
    most = max(tuning.SLOWEST_GROWTH * have, min(tuning.MOST_OVERSHOOT * have, within_bound))
    level = min(most, have * (1 + tuning.RAISE_GROWTH * so_far))
    if demand.capacity != have:  # the last raise has not yet been seen to fail
        level = min(level, tuning.MOST_OVERSHOOT * shortage.most_served)
    return max(shortage.target, level)
