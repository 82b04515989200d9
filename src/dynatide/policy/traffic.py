"""All that one side's live traffic asks for: its forecast, a surge, and any shortage."""

from msgspec.structs import replace

from dynatide.policy import needs, ramps, surge, tuning
from dynatide.policy.demand import Window, usual_level
from dynatide.policy.forecast.predictor import Forecast
from dynatide.policy.indexes import BackPressure
from dynatide.policy.needs import Need
from dynatide.policy.people import was_decreased
from dynatide.policy.situation import Situation
from dynatide.policy.state import DemandEstimate


def for_traffic(
    at: Situation,
    side: int,
    demand: DemandEstimate,
    forecast: Forecast,
    recent: Window,
    pressure: BackPressure,
) -> list[Need]:
    live, lately = recent.item(-1), usual_level(recent)
    outlook = forecast.outlook(recent, max(demand.peaks), demand.minute)
    expected, level = needs.for_forecast(forecast, outlook, demand), outlook.mean
    if was_decreased(at, side):  # by somebody who knows that the last peak is over
        expected, level, lately = replace(expected, least=0.0), min(level, live), min(lately, live)
    wanted = [
        expected,
        surge.for_surge(at, side, demand, level, lately, live),
        surge.for_jump(at, side, demand, live),
        *ramps.for_ramp(demand, recent),
    ]
    throttling = needs.for_throttling(at, side, demand, live, pressure)
    if not demand.short_lately(at.minute):
        return wanted + throttling

    # Recent demand is only an estimate, and margins on top of it could overshoot by far.
    most = max(demand.shortage.limit, demand.shortage.target)
    if demand.throttling.short != demand.minute:
        most = max(most, tuning.MOST_OVERSHOOT * demand.served)
    return _at_most(most, wanted) + throttling


def _at_most(units: float, wanted: list[Need]) -> list[Need]:
    return [replace(n, least=min(units, n.least), target=min(units, n.target)) for n in wanted]
