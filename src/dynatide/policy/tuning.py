"""The policy's tuning numbers, each with its reason.

DynamoDB's own limits are in `dynatide.dynamodb`, and users' settings in `dynatide.config`. Burst
credit is in unit-minutes, and the bucket is the most credit that a table keeps.
"""

# Metrics

WINDOW_MINUTES = 60  # of demand kept in the state: the forecast's longest summary
PEAK_HOURS = 5  # clock hours whose peak is kept, since a burst makes another more likely
UNSETTLED_MINUTES = 2  # CloudWatch may still revise this many of the newest datapoints
SPARSE_MINUTES = 5  # DynamoDB may publish an idle table's zeros only this often
USABLE_AGE_MINUTES = 15  # older metrics say nothing about now
ASSUMED_LAG_MINUTES = 2  # until it has been measured
LONGEST_LAG_MINUTES = 8  # a longer one is an outage, and must not come to seem normal
OVERDUE_FOR_DECREASE = 1  # minutes past the usual lag after which nothing is decreased
OVERDUE_FOR_FORECAST = 3  # and after which the daily profile stands in for the metrics
COVERAGE_MINUTES, COVERAGE_NEEDED = 15, 13  # a decrease needs this many of the last minutes known
BLIND_HEADROOM = 1.2  # over the daily profile, since nothing live can correct it

# When the throttle metrics are worth their price

PINNED = 0.002  # use this close to capacity for two minutes is being limited
PINNED_EXACTLY = 0.0002  # or this close for one

# Throttling

CALM_MINUTES = 10  # this many calm minutes end an episode of throttling
UNSEEN_CALM_MINUTES = 30  # or this many without metrics
SATURATED = 0.9  # under this utilisation, a shortage does not explain throttling
STRAY_EVENTS, STRAY_SHARE = 1.0, 0.001  # fewer a second, or of those served, are chance collisions
STRAY_SHARE_WITH_CREDIT = 0.01  # the same for a saturated table that should still have credit
PROBE_RAISE = 1.2  # throttling under capacity may be bursts inside the minute: try a small raise
PROBE_MINUTES = 360  # how long its result is remembered
RELIEVED_EVENTS = 0.7  # a raise that leaves this share of the events has helped
PROBE_HEADROOM = 1.2  # decreases stay this far above the capacity at which it throttled
HEADROOM_MINUTES = 60  # and for this long, since the cause may have been a passing one
RELAPSE_MINUTES, RELAPSE_GROWTH = 120, 4  # if it comes back this soon after, for this much longer
LONGEST_HEADROOM_MINUTES = 2880  # a client may be fixed, so it is tried again now and then

# Shortages

EPISODE_GAP_MINUTES = 3  # after a longer calm, what was measured may be of another client
MOST_ATTEMPTS = 11  # at one request, by an AWS SDK at its defaults
USUAL_ATTEMPTS = 3.0  # until measured: wrong by about the same factor at either extreme
FEWEST_ATTEMPTS = 0.7  # a lower measurement is not noise around 1: the client is holding back
MEASURABLE_CHANGE = 0.1  # of demand: a smaller change in what is served is lost in the noise
FIRST_OVERSHOOT, MOST_OVERSHOOT = 2, 3  # times the least that demand can be
CATCH_UP_OVERSHOOT = 2.5  # times what credit let it serve, since refused work may be waiting too
MEASURED_OVERSHOOT = 1.2  # times demand, since noise in it makes attempts measure too high
COMEBACK = 2  # refused work that is sent again later can multiply the events by about this
MOST_GROWTH = 8  # times what was served, where events may overstate demand by a whole batch
SHORTAGE_RAISE = 1.05  # it was refused something, however little the events say
SLOWEST_GROWTH = 1.43  # a bound on overshoot never holds a raise under AWS auto scaling's own
CHEAP_UNITS = 1000  # up to here an overshoot costs little and splits nothing, so raises may triple
RAISE_GROWTH = 2  # times the raises so far, for the next one in a shortage that goes on

# Surges

LEVEL_MINUTES = 20  # demand over these must bear out the forecast, or noise ratchets capacity up
LAG_MEMORY_MINUTES = 360  # a slow spell passes sooner than a raise for it could be undone
SURGE_UPDATE_MINUTES = 2.9  # allowed for a raise to land, which is several times the usual
SURGE_MARGIN = 1.01  # over what absorbs a surge, so that a slow climb needs fewer updates
SURGE_TOLERANCE = 1.04  # and under it, for the same reason as LEVEL_MINUTES
RESERVE_SLACK = 0.1  # of the bucket: less than this missing is noise
REFILL_MINUTES, SLOWEST_REFILL_MINUTES = 40, 200  # to replace spent credit: the aim, and the limit
JUMP_REFILL_MINUTES = 25  # in which the larger bucket after a jump is filled, ready for another
JUMP_CAUTION_MINUTES = 1  # the newest datapoint may be partial, and hide a minute of a jump

# Ramps

RAMP_SPANS = (
    4,
    10,
)  # minutes: a steep one has to be seen soon, and a gentle one takes longer to show
RAMP_RATIO = 1.15  # times the peak before it: a level that demand has lately had is no news
RAMP_JITTERS = 8  # times the usual change in a minute: a smaller rise is noise
RAMP_MINUTES = 4  # that it goes on for, unseen, by the time a raise lands

# Jobs that pace themselves by capacity

PACED_BEFORE_MINUTES = 30  # of steady demand, to call it a step
PACED_PINNED_MINUTES = 5  # at exactly full use: fewer may be a wave passing through
PACED_WAIT_MINUTES = 20  # such a job reads the capacity again within this
PACED_LONGEST_MINUTES = 720  # few run longer, and ordinary traffic can pass for one by chance
PACED_CLARITY = 2.5  # times the range of demand around it: a smaller step is noise
PACED_LARGE_DECREASE = 0.2  # after this share or more, a step need only pass that range
PACED_DRIFT = 0.04  # and by this much more each minute, since a mere decline keeps falling
PACED_RAISES, PACED_CREEP = 3, 0.15  # in a row, at full use, with less growth than this an hour
PACED_FULL = 0.04  # use this close to capacity is full, give or take other traffic
PACED_SHARE = 0.15  # of the decrease: a job that takes less is hardly slowed by one

# Burst credit

CONVINCING_SHARE = 0.02  # of demand: this much refused shows in full that credit was not there
BURST_REGAINED_A_DAY = 2.0  # minutes of it, since AWS may only have withheld it for a while
PEAK_CREDIT_SHARE = 0.7  # of the credit, that a recurring peak may be left to spend

# Margins

RAISE_PATIENCE = 0.3  # of the forecast's spread: without burst, a raise is slow to undo
DECREASE_MARGIN = 0.3  # of the forecast's spread: a decrease shrinks the bucket too
SMALLEST_RAISE = 1.01  # each update holds up the next, so a raise passes the level that caused it
ROUGH_MARGIN = 1.04  # the same for levels that are rough estimates
SAFE_HEADROOM = 1.25  # over the recent peak, for a table that is left unattended

# Updates

USUAL_UPDATE_MINUTES, SLOW_UPDATE_MINUTES = 2, 10  # assumed until one has been timed
LONGEST_UPDATE_MINUTES = 30  # a longer one was stuck, and says nothing of the next
UPDATES_KEPT = 5  # enough for a median
CAPACITIES_KEPT = 6  # enough to cover the minutes that are not yet settled
ON_THE_MINUTE = 0.05  # of a minute: an evaluation this early in it sees the minute's capacity
SPLIT_MINUTES = 30  # allowed for a raise that splits partitions; AWS gives no figure
MISSED_RUN_MINUTES = 3  # a declared peak is raised for this much earlier, in case a run is lost

# Decreases

SMALLEST_DECREASE = 0.035  # of the bill: less is not worth one
WORTH_MENTIONING = 0.15  # of the bill: a smaller surplus is reported as steady
DROP_SHARE = 0.7  # of the usual level: demand under this has dropped, and is not just noisy
REPLAN_MINUTES, SCARCE_REPLAN_MINUTES = 3, 10  # a plan to wait stands this long, to save time
PLANNED_DECREASES = 6  # more than this in hand plan no differently
SCENARIO_FADE_MINUTES = 180  # how long today stays as far from a past day as it is now
REFUSED_DECREASE_SECONDS = 3600  # after a refusal the quota counts as spent, whatever it shows
OUTAGE_SHARE = 0.55  # of the hour's lowest normal demand: under it, traffic may come back at once
OUTAGE_MINUTES = 240  # for this long

# A silent fleet

SILENT_TABLES = 3  # one or two may simply be idle
SILENT_SECONDS = 300  # longer than CloudWatch's usual lag
SILENT_HOLD_SECONDS = 7200  # after this, published zeros are believed

# How often to evaluate

EVERY_MINUTE_DOLLARS = 40  # a month of reading one side at that pace costs about 1% of such a bill
LONGEST_INTERVAL_MINUTES = 6  # bounds the damage when an alarm is lost

# The forecast

MEAN_MINUTES = 40  # over which mean demand is forecast: about the time between updates
HALF_LIFE_DAYS = 7  # of a day's weight in the fit, so that last week's same day still counts
SAME_KIND_OF_DAY = 3  # a weekday says this much more about a weekday, and a weekend of a weekend
MOST_ROWS = 6000  # neighbouring minutes add time to the fit, and little information
RIDGE = 0.3  # pulls a fit on thin history towards "as lately, plus the jitter"
SOFTNESS = 0.7  # of mean demand, added before logarithms, so that quiet minutes do not look wild
YOUNG_MARGIN, YOUNG_DAYS = 0.15, 2  # a wider forecast, until the daily shape has been seen twice
FORECAST_CEILING = 1.15  # of the highest demand seen: a regression extrapolates badly
FIT_OUTAGE_SHARE = 0.35  # of the lowest normal demand: such minutes are left out of the fit
FREAK_RATIO = 1.5  # a peak this far above every other is left out too
SCARCE_DECREASE_COST = 4  # a needless raise lasts this much longer with four decreases a day
BURST_LEVERAGE = 2  # with a full bucket, one more unit also banks credit, and prevents this more
WIDEST_TAIL = 0.4  # however cheap throttling is said to be, the forecast stays above the median

# When to train again

SOONEST_TRAINING_MINUTES, LATEST_TRAINING_MINUTES = 30, 720  # history is slow and paid for
TRAINING_GROWTH = 4  # a young model is replaced once its history has grown by one part in this
AFTER_A_SURPRISE_MINUTES = 120  # a throttled peak may be a recurring one that is due again soon
OUTGROWN_RATIO, OUTGROWN_UNITS = 3, 5  # demand this far past the model's is a different workload

# Recurring peaks

ABRUPT = 1.35  # a step is this many times the highest of the minutes before it
STEP_BASELINE_MINUTES, STEP_GAP_MINUTES = 18, 4  # those minutes; the gap admits a short ramp
SMALLEST_STEP = 0.25  # of mean demand: a smaller one is covered by the ordinary forecast
LARGE_STEP = 2  # times the demand before it: this would distort the ordinary forecast
OPENING_MINUTES = 20  # an occurrence's size is its peak in these, or later if it is still climbing
CLIMB_MINUTES, CLIMB_GROWTH = 10, 1.1  # it is climbing while it grows this much in this long
LONGEST_CLIMB_MINUTES = 120  # a slower climb can be followed without being expected
CLIMBED = 0.85  # of its size: from here the forecast can take over
RUNNING_SHARE = 0.25  # of the step: above this, an occurrence is still running
LONGEST_OCCURRENCE_MINUTES = 720  # anything longer is a new level, with no end to wait for
OVERRUN_MINUTES = 20  # past its usual end, an occurrence is still recognised
PHASE_TOLERANCE_MINUTES = 25  # schedulers start late by about this much
LIKE_SIZE = 0.9  # steps whose logarithms are this close may be the same peak
FLUKE_CHANCE = 0.05  # a pattern must be less likely than this to arise by chance
ATTENDANCE = 0.7  # the share of its turns at which a peak must have come, to be expected
STEADY_ATTENDANCE = 0.9  # a peak that came this reliably and then stopped has ended
MISSES = 3  # this many in a row, and it is no longer expected
SIZE_SPREAD = 0.08  # assumed for occurrences, until several have been seen
CALENDAR_ATTENDANCE = 0.6  # lower for a weekly or monthly peak, so that two of three will do
RARE_OCCURRENCES = 3  # a step with more at its time of day within a week is a daily peak's
REMEMBERED_DAYS, STEPS_REMEMBERED = 455, 150  # as long as CloudWatch keeps anything; small to store
EXPECTED_DAYS = 3  # how far ahead occurrences are listed, in case training is held up

# Billing modes

LOAD_SHARE = 0.3  # of the busy level: a lower load is not worth one of the day's switches
LOAD_MINUTES = (2, 5, 15, 45)  # history chooses how long to wait, as bursts are cheaper on-demand
LOAD_AGE_MINUTES = 6  # older metrics do not show that a load is still there
QUIET_MINUTES = 2  # under that level end a load; the newest datapoint alone may be partial
SWITCH_DELAY_MINUTES = 5  # from a minute of demand until a switch made for it is in force
SWITCH_MINUTES = 3  # that a switch takes, as observed
LAST_MINUTE_TO_PROVISION = 40  # of the hour: it is billed whole, so after this on-demand costs less
LEAVING_MINUTES = 4  # in which to ask for on-demand, so that it is in force before the next hour
SWITCH_HEADROOM = 1.25  # over demand: a table comes out of on-demand with no burst credit
FOR_GOOD_HEADROOM = 2  # over the last hour's peak: it absorbs a doubling while the bucket fills
READY_SHARE = 0.5  # of its usual load, kept until on-demand: burst credit carries a doubling
SWITCH_AWAITED_MINUTES = 180  # a load is provisioned for if a switch back is allowed this soon
BLIND_MINUTES = 4  # for which an estimate takes capacity to lag behind demand
FOLLOWED_MINUTES = (30, 240)  # the recent peaks that it tries following
SMALLEST_SWITCH_SAVING = 0.005  # dollars an hour: less is not worth a switch and the evaluations
STEADY_AFTER_MINUTES = 1440  # of history, before a table can be said to suit provisioned for good
WAITING_MINUTES = 15  # between evaluations of a table for which no switch is expected to pay
SWITCH_RETRY_SECONDS = 110  # a switch that does not show by then did not take place
FAILED_SWITCHES = 2  # in a row are worth a notice; one may only have met another update
LONGEST_RETRY_SECONDS = 3600  # between tries of one that AWS keeps refusing
SWITCH_SEEN_SECONDS = 600  # a switch that is dated this long after our request is not ours
PEAK_NEAR_MINUTES = 60  # a declared peak this near is provisioned for, and not switched away from

# Tables that stay on-demand

SAVING_AGE_SECONDS = 6 * 3600, 7 * 86_400  # a young table's estimate lasts its age, within these
WARN_MINUTES = 1440  # before a peak above warm throughput: time for a person to act
PREWARM_MINUTES = 120  # before it: ample for minutes of warming, and a plan may change until then
WARMING_MINUTES = 5  # between evaluations while such a peak is near
CHECK_MINUTES = 360  # and while none is, which leaves most of a day's warning
EVALUATION_DOLLARS = 0.000022  # two metrics and a write of the state, to net off a saving

# Assisting AWS auto scaling

# After a peak has climbed, target tracking holds capacity by itself.
ASSIST_SEEN_BY_AWS_MINUTES = 10
ASSIST_OVERDUE_SECONDS = 600  # AWS accepts a minimum even if DynamoDB then refuses the capacity
LIFT_GRACE_MINUTES = 20  # AWS ends a lift this long after its need, so Dynatide usually does first
LIFT_RENEW_MINUTES = 10  # before that; the watchdog gets two chances
LIFT_CLEAR_SECONDS = 180  # a lift is under a scheduled maximum this long before it takes effect

# Sharing the account's quota

QUOTA_KEPT = 1.5  # times its live demand: what a table keeps when another needs its quota
QUOTA_SMALLEST_IDLE = 0.25  # of its capacity: less is not worth a decrease
QUOTA_UNMATCHED_MARGIN = 1.02  # their share is an estimate, and a raise that is refused loses time
QUOTA_SMALLEST_GRANT = 0.02  # of its capacity: a peak does not chase every unit that comes free
# Times what is lacking: decreases are scarce, and throttled demand is a low estimate.
QUOTA_FREED = 4

# Another tool that keeps resetting capacity

RESETS_KEPT = 3  # enough to tell a habit from a correction
