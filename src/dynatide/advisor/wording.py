"""Figures and sentences that the terminal and the report share."""

from dynatide.advisor.comparison import BufferCost, Comparison
from dynatide.dynamodb.capacity import DAY, SIDES
from dynatide.sim.trace import stamp

LIMITS = (
    "These figures are simulated, not measured on AWS. `dynatide probe` checks their "
    "assumptions in your own account."
)


def dollars(amount: float) -> str:
    return f"{'-' if amount <= -0.005 else ''}${abs(amount):,.2f}"


def percent(share: float) -> str:
    return "0%" if not share else "<0.001%" if share < 1e-5 else f"{share:.3%}"


def duration(minutes: int) -> str:
    size, unit = (
        (DAY, "day") if minutes >= DAY else (60, "hour") if minutes >= 60 else (1, "minute")
    )
    count = round(minutes / size, 1)
    return f"{count:g} {unit}{'' if count == 1 else 's'}"


def date(minute: int) -> str:
    return stamp(minute)[:10]


def over_maximum(result: Comparison) -> list[str]:
    """A sentence for each side on which the rule, and not the policy, decides what is served."""
    policy, peaks = result.scenario.policy, result.trace.whole.max(axis=0)
    return [
        f"Its {name}s reached {peak:,.0f} units, above the maximum of {bounds.max:,}. "
        f"Raise {name}.max in its rule: part of the saving may come from throttling them."
        for name, peak, bounds in zip(SIDES, peaks, (policy.read, policy.write), strict=True)
        if peak > bounds.max
    ]


def remarks(result: Comparison) -> list[str]:
    """What a reader needs in order to weigh the figures."""
    scenario = result.scenario
    parts = ", ".join(f"{kind} {dollars(cost)}" for kind, cost in result.own_bill.items() if cost)
    found = [f"Dynatide's own bill is {dollars(sum(result.own_bill.values()))} a month: {parts}."]
    if scenario.whole_stack:
        found[0] += " That includes the stack's fixed cost, which more tables would share."
    if buffer := result.buffer:
        found.append(_about_buffer(buffer))
    if scenario.hot_key:
        found.append(f"One key takes {scenario.hot_key.share:.0%} of demand, on one partition.")
    if scenario.policy.read.reserved or scenario.policy.write.reserved:
        found.append("Reserved units are already paid for, so they are left out of every cost.")
    if result.switched:
        found.append("An hour that is only partly provisioned is taken to be billed whole.")
    else:
        found.append('By a quick estimate billing = "auto" would save no more, so it is left out.')
    if result.first_row:
        warm_up = duration(result.first_row)
        found.append(f"The first {warm_up} are a warm-up, and count for no option.")
    return found


def _about_buffer(buffer: BufferCost) -> str:
    cost = f"{dollars(buffer.dollars)} a month in SQS, Lambda, markers and alarms"
    if not buffer.delayed_writes:
        return f"The buffer delayed no writes. Standing by, it costs {cost}."
    text = (
        f"The buffer delayed {buffer.delayed_writes:,.0f} writes, and the longest wait was "
        f"{duration(buffer.longest_wait_minutes)}. It costs {cost}."
    )
    if buffer.writes_left:
        text += f" {buffer.writes_left:,.0f} writes were still queued at the end."
    if (instead := buffer.capacity_instead_dollars) is None:
        return f"{text} More capacity would not avoid the delays, because a key is hot."
    cheaper = "capacity is cheaper" if instead < buffer.dollars else "the buffer is cheaper"
    return f"{text} Holding write capacity at its peak would add {dollars(instead)}, so {cheaper}."
