"""Notice a job that takes its pace from provisioned capacity, as EMR's and Glue's connectors do.

Each decrease slows such a job, which invites the next. So a steady demand that steps down just
after our decrease gets its capacity back, and one that takes exactly all there is gets a little
more. If demand follows, the capacity stays until the job ends, and somebody is told.
"""

from math import ceil, inf
from statistics import fmean

from msgspec.structs import replace

from dynatide.policy import tuning
from dynatide.policy.demand import Window
from dynatide.policy.situation import Situation
from dynatide.policy.state import DemandEstimate, PacedJob


def paced_job(
    at: Situation, side: int, demand: DemandEstimate, recent: Window, busiest: float
) -> PacedJob | None:
    """`recent` is the last hour's demand, and `busiest` the most that its model has seen."""
    job = at.state.paced_jobs[side]
    if job is None:
        if not at.managed or demand.throttled_lately(at.minute):
            return None
        levels = [change.capacity[side] for change in at.capacities.latest]
        if levels[-2:] != sorted(levels[-2:]):
            return _slowed(at, side, demand, recent)
        if _takes_all(levels[-1], recent) or (
            demand.served > busiest > 0 and _creeps(levels, recent)
        ):
            trial = ceil(tuning.PROBE_RAISE * levels[-1])
            return PacedJob(trial, threshold=(1 - tuning.PACED_FULL) * trial, seen_at=at.minute)
        return None
    lately = recent[-tuning.PACED_PINNED_MINUTES :]
    if not job.confirmed and lately[-1] > tuning.PROBE_RAISE * job.capacity:
        return None  # a surge: such a job takes no more than there is
    if not job.confirmed and lately[-1] >= job.threshold and _lacked(at, side, demand, job):
        return None  # it came back by itself
    if job.confirmed and at.minute >= job.confirmed_at + tuning.PACED_LONGEST_MINUTES:
        return None  # a real one shows itself again at the next decrease
    if lately.min() >= job.threshold or (job.confirmed and lately[-1] >= job.threshold):
        return replace(job, seen_at=at.minute, confirmed_at=job.confirmed_at or at.minute)
    return job if at.minute < job.seen_at + at.update + tuning.PACED_WAIT_MINUTES else None


def _lacked(at: Situation, side: int, demand: DemandEstimate, job: PacedJob) -> bool:
    """Whether the newest minute of demand surely came before the job had its capacity."""
    landed = (c.minute for c in at.capacities.latest[-1:] if c.capacity[side] >= job.capacity)
    return demand.capacity < job.capacity and demand.minute + 1 < next(landed, inf)


def _takes_all(have: int, recent: Window) -> bool:
    """If demand has not moved for an hour, then it is our capacity that has followed it."""
    if abs(recent.item(-1) - have) > tuning.PINNED * have:
        return False
    pinned = abs(recent - have) <= tuning.PINNED * have
    return bool(pinned[-tuning.PACED_PINNED_MINUTES :].all() and not pinned.all())


def _creeps(levels: list[int], recent: Window) -> bool:
    """Among other traffic, a job that takes all there is shows as use that keeps up with raises."""
    have, span = levels[-1], tuning.PACED_PINNED_MINUTES
    if levels != sorted(levels) or len(set(levels)) <= tuning.PACED_RAISES:
        return False
    first, last = float(recent[:span].mean()), float(recent[-span:].mean())
    full = abs(last - have) <= tuning.PACED_FULL * have
    return full and first < last < (1 + tuning.PACED_CREEP) * first


def _slowed(at: Situation, side: int, demand: DemandEstimate, recent: Window) -> PacedJob | None:
    """Compare demand before and after our latest decrease."""
    earlier, change = at.capacities.latest[-2:]
    had, since = earlier.capacity[side], demand.minute + 1 - int(change.minute)
    taken, ours = (
        had - change.capacity[side],
        at.capacities.outside[side].minute != int(change.minute),
    )
    if not ours or not 0 < since <= tuning.PACED_WAIT_MINUTES:
        return None
    before = recent[: -since - 1][-tuning.PACED_BEFORE_MINUTES :].tolist()
    noise, fell = max(before) - min(before), fmean(before) - recent.item(-1)
    # Ordinary dips often follow an ordinary decrease, and seldom a large one.
    large = taken >= tuning.PACED_LARGE_DECREASE * had
    clarity = 1 + tuning.PACED_DRIFT * since if large else tuning.PACED_CLARITY
    share = taken / had  # by which it would slow, were all its demand such a job
    most = min(taken, fmean(before) * share + min(noise, fmean(before) * (1 - share) / 2))
    if fell > clarity * noise and tuning.PACED_SHARE * taken <= fell <= most:
        return PacedJob(had, threshold=(min(before) + recent.item(-1)) / 2, seen_at=at.minute)
    return None
