"""What the policy keeps about a table between evaluations. It is stored by field name, so a new
field needs a default. The watchdog reads it too, and has no numpy."""

from statistics import median_high

from msgspec import Struct, field
from msgspec.structs import replace

from dynatide.dynamodb.capacity import DOCUMENTED_BURST_MINUTES, Capacity
from dynatide.dynamodb.tables import Key
from dynatide.policy import tuning
from dynatide.policy.decision import Action, Reason

NOTHING = Capacity(0, 0)


class Stored(Struct, frozen=True, omit_defaults=True):
    pass


class ThrottleProbe(Stored, frozen=True):
    """A throttled minute, kept to see whether a raise relieves it."""

    minute: int = 0
    capacity: int = 0
    served: float = 0.0
    events: float = 0.0

    @property
    def unexplained(self) -> bool:
        return self.served < tuning.SATURATED * self.capacity


class Throttling(Stored, frozen=True):
    last: int = 0  # the last minute with throttling of any cause
    short: int = 0  # the last with throttling that more capacity may cure
    hot: int = 0  # the last with throttling that it will not
    probe: ThrottleProbe = ThrottleProbe()
    headroom_minutes: int = tuning.HEADROOM_MINUTES  # after throttling under capacity


class Shortage(Stored, frozen=True):
    """An episode of throttling that capacity may cure, as of its newest minute."""

    first_capacity: int = 0
    most_served: float = 0.0
    lower: float = 0.0  # the least that is being offered, with any work that has come back
    attempts: float = 0.0  # at each refused request; 0 until this episode has shown it
    demand: float = 0.0  # the best estimate
    target: float = 0.0  # what to raise to, given how uncertain that is
    minutes: int = 0  # that were throttled
    mean_served: float = 0.0  # in those
    limit: float = 0.0  # a raise past this might be over three times the demand


class PacedJob(Stored, frozen=True):
    """Demand that seems to follow provisioned capacity."""

    capacity: int  # that it is given
    threshold: float  # demand above this means that it is using that capacity
    seen_at: int
    confirmed_at: int = 0  # when it first did so

    @property
    def confirmed(self) -> bool:
        return self.confirmed_at > 0


class DemandEstimate(Stored, frozen=True):
    """One side's demand, burst credit and throttling, up to `minute`."""

    minute: int = 0
    window: bytes = b""  # an hour of demand, as float32; a real gap repeats the last value
    known: int = 0  # a bit for each of those minutes, lowest for the newest
    served: float = 0.0  # in `minute`, as are the next two
    refused: float = 0.0  # units per second, counting every attempt
    capacity: int = 0
    credit: float = 0.0  # burst credit left, in unit-minutes
    burst: float = DOCUMENTED_BURST_MINUTES  # of capacity, that the bucket is trusted to hold
    attempts: float = tuning.USUAL_ATTEMPTS  # at each refused request, when last measured
    request_units: float = 1.0  # of a request, when it was last throttled
    shortage: Shortage = Shortage()  # the latest
    throttling: Throttling = Throttling()
    peaks: tuple[float, ...] = (0.0,)  # of demand, in this clock hour and those just before it

    def lately(self, minute: int, present: int) -> bool:
        """Whether too few calm minutes have been seen since then, or gone by unseen."""
        return (
            minute > self.minute - tuning.CALM_MINUTES
            and minute > present - tuning.UNSEEN_CALM_MINUTES
        )

    def throttled_lately(self, present: int) -> bool:
        return self.lately(self.throttling.last, present)

    def short_lately(self, present: int) -> bool:
        return self.lately(self.throttling.short, present)

    def hot_lately(self, present: int) -> bool:
        return self.lately(self.throttling.hot, present)


class OutsideChange(Stored, frozen=True):
    """The last change that somebody else made to one side."""

    minute: int = 0
    before: int = 0
    after: int = 0


class CapacityChange(Stored, frozen=True):
    minute: float  # when it was asked for or first seen, seconds included
    capacity: Capacity
    unwatched_from: int = 0  # it may have been in force from this minute, before it was seen


class CapacityHistory(Stored, frozen=True):
    latest: tuple[CapacityChange, ...] = ()
    highest: Capacity = NOTHING  # partitions never merge, so this sets their number
    request: CapacityChange | None = None  # our last, until it is seen in force
    durations: tuple[int, ...] = ()  # minutes that our latest updates took
    outside: tuple[OutsideChange, ...] = (OutsideChange(), OutsideChange())  # by side
    split_at: tuple[int, ...] = (0, 0)  # when a raise of each side last added partitions

    @property
    def update_minutes(self) -> int:
        return median_high(self.durations or (tuning.USUAL_UPDATE_MINUTES,))

    @property
    def slow_update_minutes(self) -> int:
        """To allow for when a peak is coming, since being early costs little."""
        return max(self.durations, default=tuning.SLOW_UPDATE_MINUTES)


class BacklogHistory(Stored, frozen=True):
    first_seen: float = 0.0
    last_seen: float = 0.0
    units: float = 0.0  # at the last evaluation


class PostponedDecrease(Stored, frozen=True):
    until: int = 0  # the minute at which to plan again


class ResourceState(Stored, frozen=True):
    """For a table itself, or for one of its GSIs."""

    # What has been measured
    demand: tuple[DemandEstimate, DemandEstimate] = (DemandEstimate(), DemandEstimate())  # settled
    capacities: CapacityHistory = CapacityHistory()
    lag_minutes: int = tuning.ASSUMED_LAG_MINUTES  # for which CloudWatch usually has nothing yet
    usual_lag: float | None = None  # the same, over the last hours
    throttled: bool = False  # lately, so the next evaluation reads the throttle metrics too
    backlog: BacklogHistory = BacklogHistory()
    quiet_since: tuple[int, int] = (0, 0)  # when each side fell far below normal, if it has
    used: tuple[float, float] = (0.0, 0.0)  # units per second in the newest minute
    busy_at: float = 0.0  # the newest minute seen with any use

    # What has been decided
    expected: Capacity = NOTHING  # anything else in force is somebody else's change
    safe: Capacity = NOTHING  # enough to leave it unattended
    coming_peaks: tuple[tuple[int, Capacity], ...] = ()  # recurring ones above that, by minute
    postponed: PostponedDecrease = PostponedDecrease()
    paced_jobs: tuple[PacedJob | None, PacedJob | None] = (None, None)
    logged: tuple[Action, Reason] | None = None  # the last decision that was
    resets: tuple[int, ...] = ()  # when somebody else lately undid a change of ours

    # What people have chosen, for reads and for writes
    held_until: tuple[float, float] = (0.0, 0.0)  # when somebody's capacity may be decreased
    maximum: Capacity = NOTHING  # the rule's, when it was last managed
    enforces_maximum: tuple[bool, bool] = (False, False)  # it was lowered under the capacity

    # What AWS has refused
    ceiling: Capacity = NOTHING  # the most to ask for; 0 on a side that has none
    ceiling_until: float = 0.0
    lacking: Capacity = NOTHING  # live demand that the account's quota leaves unmet
    decrease_refused_at: float = 0.0

    # When to come back
    evaluated_at: float = 0.0
    next_evaluation: float = 0.0
    next_reading: tuple[float, float] = (0.0, 0.0)  # of each side's consumption
    retry: bool = False  # the last evaluation was incomplete, or its change was not sent
    alarmed: bool = False  # an alarm is still unanswered
    settings: int = 0  # a checksum: a deploy or a pause calls for an evaluation at once
    training_requested_at: float = 0.0
    estimated_at: float = 0.0  # the training behind the last saving logged for an on-demand table

    def with_request(self, capacity: Capacity, now: float) -> ResourceState:
        request = CapacityChange(now // 60, capacity)
        return replace(
            self, expected=capacity, capacities=replace(self.capacities, request=request)
        )


_BLANK = ResourceState()


class BillingState(Stored, frozen=True):
    """Kept only under `billing = "auto"`."""

    on_demand: bool | None = None  # the mode in which it was last seen at rest
    waits: bool | None = None  # on-demand between loads, rather than being provisioned for good
    switches: tuple[
        float, ...
    ] = ()  # the latest to on-demand, or the most that there may have been
    asked_at: float = 0.0  # our last switch, until it is seen to have taken place or not
    failures: int = 0  # in a row
    retry_at: float = 0.0
    chosen_at: float = 0.0  # when somebody else was seen to have switched it
    maxima: dict[str, Capacity] = field(default_factory=dict)  # of on-demand throughput
    restores: bool = False  # our switch has dropped them


class TableState(Stored, frozen=True):
    table_id: str = ""
    ours: bool = False  # AWS auto scaling did not own it when last asked
    policies_seen_at: float = 0.0  # when each of its AWS scaling targets last had a policy
    alarmed_at: float = 0.0  # when a throttle alarm last named it
    write_units: float = 0.0  # for each write in its buffer; 0 until a drainer has said
    billing: BillingState = field(default_factory=BillingState)
    resources: dict[str, ResourceState] = field(default_factory=dict)  # the table's is under ""

    def of(self, key: Key) -> ResourceState:
        return self.resources.get(key.index or "", _BLANK)
