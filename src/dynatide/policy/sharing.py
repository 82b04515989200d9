"""Share the account's quota, with live demand first.

Raises take it in three turns: for live demand, for headroom over that, and last for expected
demand, which leaves some free. If live demand still goes short, idle capacity is decreased.
"""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from dynatide.dynamodb.capacity import READ, WRITE, Capacity, in_words
from dynatide.dynamodb.quotas import RESERVE, fair_shares, reserve
from dynatide.dynamodb.tables import Key
from dynatide.policy import quota, tuning
from dynatide.policy.assessment import Assessment
from dynatide.policy.decision import Action, Decision, Reason
from dynatide.policy.decreases import decrease_quota
from dynatide.policy.demand import window
from dynatide.policy.side import Side
from dynatide.policy.snapshot import Run

_EXPECTED = {Reason.LEARNED_PEAK, Reason.DECLARED_PEAK, Reason.BOOST, Reason.FORECAST}
_YIELDING = (None, Reason.SPLITTING, Reason.POSSIBLE_OUTAGE)  # blockers that only expect demand


class Shares(NamedTuple):
    limited: dict[Key, Assessment]  # those whose limit the quota has lowered
    lacking: dict[Key, Capacity]  # live demand that it leaves unmet
    given_up: tuple[float, float] = (0.0, 0.0)  # the share of each side's idle capacity to decrease


def share(assessments: Mapping[Key, Assessment], run: Run) -> Shares:
    asking = [found for found in assessments.values() if _asks(found)]
    if not (asking or any(run.account.lacking)):
        return Shares({}, {})
    read, write = (_share_side(asking, assessments, run, side) for side in (READ, WRITE))
    limited, lacking = {}, {}
    for n, found in enumerate(asking):
        key = found.at.resource.key
        if (read.limits[n], write.limits[n]) != (found.read.limit, found.write.limit):
            reads = replace(found.read, limit=read.limits[n])
            limited[key] = replace(
                found, read=reads, write=replace(found.write, limit=write.limits[n])
            )
        if read.lacking[n] or write.lacking[n]:
            lacking[key] = Capacity(read.lacking[n], write.lacking[n])
    return Shares(limited, lacking, (read.given_up, write.given_up))


class _SideShares(NamedTuple):
    limits: list[int]
    lacking: list[int]
    given_up: float


def _share_side(
    asking: Sequence[Assessment], everyone: Mapping[Key, Assessment], run: Run, side: int
) -> _SideShares:
    account, sides = run.account, [(found.read, found.write)[side] for found in asking]
    needs = [
        _live(each, found, run.table_quota[side]) for each, found in zip(sides, asking, strict=True)
    ]
    live = [min(need, each.raised) - each.have for need, each in zip(needs, sides, strict=True)]
    expected = [each.need.reason in _EXPECTED for each in sides]
    more = [each.raised - each.have - units for each, units in zip(sides, live, strict=True)]
    elsewhere = max(
        0, account.lacking[side] - sum(f.at.state.lacking[side] for f in everyone.values())
    )

    # What unmatched tables hold is known minutes late, so it alone never denies live demand a try.
    free = run.room[side] - ceil(tuning.QUOTA_UNMATCHED_MARGIN * account.unmatched[side])
    first = fair_shares(live, free if free > 0 else run.room[side])
    lacking = [need - each.have - got for need, each, got in zip(needs, sides, first, strict=True)]
    free -= sum(first) + elsewhere
    shortfall = sum(lacking) + min(elsewhere, max(0, -free))
    second = fair_shares([0 if later else n for later, n in zip(expected, more, strict=True)], free)

    peaking = sum(each.have for each, later in zip(sides, expected, strict=True) if later)
    others = max(0, account.held[side] + account.unmatched[side] - peaking)
    kept = reserve(account.quota[side], others)
    left = 0 if shortfall or account.lacked_lately[side] else free - sum(second) - kept
    third = fair_shares([n if later else 0 for later, n in zip(expected, more, strict=True)], left)

    limits = []
    for each, *grants, last in zip(sides, first, second, third, strict=True):
        units = each.have + sum(grants)
        if units + last == each.raised:
            limits.append(each.limit)
        else:
            limits.append(
                units + last if last >= tuning.QUOTA_SMALLEST_GRANT * each.have else units
            )
    freed = tuning.QUOTA_FREED * shortfall + RESERVE * account.quota[side] if shortfall else 0
    return _SideShares(limits, lacking, min(1.0, freed / max(1, account.idle[side])))


def _asks(found: Assessment) -> bool:
    """AWS auto scaling's raises need the quota as much as ours do."""
    at, read, write = found.at, found.read, found.write
    if at.resource.updating or not (read.have < read.need.least or write.have < write.need.least):
        return False
    return at.skip.reason is Reason.AWS_SCALING if at.skip else at.policy.mode != "observe"


def _live(side: Side, found: Assessment, table_quota: int) -> int:
    """The capacity that its traffic needs now, were the account's quota no object."""
    units = max(side.bounds.min, side.live)
    if side.need.reason in (Reason.THROTTLED, Reason.BACKLOG):
        units = max(units, side.need.least)
    return max(side.have, min(ceil(min(units, side.need.target)), side.bounds.max, table_quota))


def may_give_way(found: Assessment) -> bool:
    """Known before the quota is shared, so that all its metrics are read, as for any decrease."""
    at, lacking = found.at, found.at.run.account.lacking
    return any(lacking) and at.managed and quota.could_give_way(at.snapshot, lacking, at.run.now)


def give_way(
    assessments: Sequence[Assessment], decisions: list[Decision], given_up: tuple[float, float]
) -> list[Decision]:
    """One table's decisions, with a decrease in place of each hold on idle capacity."""
    if any(decision.action is Action.RAISE for decision in decisions):
        return decisions
    return [
        (decision.action is Action.HOLD and _decrease(found, given_up)) or decision
        for found, decision in zip(assessments, decisions, strict=True)
    ]


def _in_use(side: Side) -> float:
    """The newest minutes may be incomplete, and a gap before a zero passes for idleness."""
    if not side.demand.window:
        return side.live
    return float(window(side.demand)[-tuning.SPARSE_MINUTES - tuning.UNSETTLED_MINUTES :].max())


def _decrease(found: Assessment, given_up: tuple[float, float]) -> Decision | None:
    at, have = found.at, found.at.resource.capacity
    if not may_give_way(found) or at.resource.updating or found.trouble or found.decrease_blocker:
        return None
    lower = Capacity(
        *(
            side.have - ceil(part * quota.idle_units(side.have, _in_use(side), side.bounds.min))
            if side.blocker in _YIELDING
            else side.have
            for side, part in zip((found.read, found.write), given_up, strict=True)
        )
    )
    if lower == have or decrease_quota(at).next_at > at.run.now:
        return None
    detail = (
        f"Lowering it from {in_words(have)} to {in_words(lower)}, for a demand of"
        f" {found.read.live:.0f} and {found.write.live:.0f}: the account is at AWS's quota, and"
        " another table's live demand comes first."
    )
    return Decision(Action.LOWER, lower, Reason.QUOTA_NEEDED, detail, found.alert)
