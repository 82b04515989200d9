"""Surprises, shortages and people, through `Scaler` on the table model."""

from dataclasses import asdict, replace

import numpy as np
import pytest
from tests.policy.modelled import RULE, TYPICAL, Table
from tests.tuned import fails_with

from dynatide.dynamodb.capacity import DAY
from dynatide.dynamodb.metrics import THROTTLES
from dynatide.policy.decision import Reason
from dynatide.sim.conditions import REALISTIC
from dynatide.sim.table import HotKey


@pytest.mark.parametrize("units", [3, 40, 4000])
@pytest.mark.parametrize("wait", [0, 2, 5])
def test_a_doubling_throttles_nothing(units, wait):
    t = Table(units, lag_minutes=2, update_minutes=2)
    assert t.run(wait, units) + t.run(40, 2 * units) == 0
    assert t.highest <= 3.3 * units + 2


@pytest.mark.parametrize("minutes", [30, 70, 110])
def test_a_slow_climb_does_not_spend_the_credit_that_a_doubling_needs(minutes):
    t = Table(1000)
    for minute in range(minutes):
        t.run(1, 1000 + 2 * minute)
    assert t.run(15, 2 * (1000 + 2 * minutes)) == 0


@pytest.mark.parametrize("surge", [3, 5])
def test_surge_sets_the_jump_that_is_absorbed(surge):
    assert Table(500).run(20, 1.7 * surge * 500) > 0
    assert Table(500, rule=RULE + f"surge = {surge}").run(20, surge * 500) == 0


def test_a_second_doubling_half_an_hour_after_the_first_is_absorbed_too():
    t = Table(500)
    assert t.run(30, 1000) + t.run(20, 2000) == 0


def test_refused_work_that_comes_back_does_not_stack_raises():
    t = Table(300, attempts=10, comeback_share=0.5, steps=6, lag_minutes=2, update_minutes=0.75)
    t.run(25, 2000)
    assert 2000 <= t.highest <= 3.2 * 2000


@pytest.mark.parametrize("size", [1, 2, 3])
@pytest.mark.parametrize("first_minute", [170, 260, 350])
def test_a_tiny_table_meets_a_large_demand_in_three_rounds_of_raises(size, first_minute):
    t = Table(2, jitter=0.06, burst_seconds=0, units_per_request=(1, size))
    t.run(1, first_minute)
    t.run(8, 500)
    assert 0.95 * 500 <= t.writes <= t.highest <= 3 * 500


def test_a_new_level_is_met_in_one_step():
    t = Table(1000)
    before = len(t.table.changes)
    t.run(5, 2000)
    assert t.table.changes[before][1].write >= 2000
    t.run(5, 2000)
    assert t.writes >= 2100, "it stays above the new level while the bucket refills"


@pytest.mark.parametrize("attempts", [1, 3, 10])
@pytest.mark.parametrize("size", [1, 20, 400])
@pytest.mark.parametrize("step", [(1000, 7000), (20, 4000)])
def test_a_step_is_met_soon_and_within_three_times_whatever_the_client(attempts, size, step):
    t = Table(step[0], attempts=attempts, units_per_request=(1, size))
    assert t.run(25, step[1]) <= (6 if step[0] > 100 else 9)
    assert step[1] <= t.writes <= t.highest <= 3.2 * step[1]


@fails_with(CHEAP_UNITS=0, SLOWEST_GROWTH=1)
def test_workers_that_back_off_get_geometric_raises():
    """Each minute has a handful of events, whatever is missing, and requests are small."""
    t = Table(10)
    throttled = 0
    for _ in range(40):
        throttled += t.run(1, 5000)
        if t.table.minute - 1 in (events := t.table.events[THROTTLES[1]]):
            events[t.table.minute - 1] = 240
    assert throttled <= 24 and t.highest <= 2.5 * 5000


def workers(**conditions):
    """Refused work waits its turn, and few requests are refused meanwhile."""
    return Table(500, comeback_share=1, events_per_throttled_unit=0.05, steps=6, **conditions)


@pytest.mark.parametrize("lag", [1, 2, 3])
@pytest.mark.parametrize("update", [0.75, 1, 3])
def test_workers_that_catch_up_get_at_most_three_times_their_demand_and_not_for_long(lag, update):
    t = workers(lag_minutes=lag, update_minutes=update)
    t.run(55, 5000)
    assert 5000 <= t.writes <= 1.4 * 5000 and t.highest <= 3 * 5000


@fails_with(CATCH_UP_OVERSHOOT=2)
def test_the_first_raise_leaves_workers_room_to_catch_up():
    assert workers(lag_minutes=3, update_minutes=3).run(30, 5000) <= 14


def test_work_that_comes_back_does_not_hide_a_retry_storm():
    t = Table(500, attempts=10, comeback_share=0.5, steps=6)
    t.run(20, 5000)
    assert t.scaler.evaluation.resources[0].state.demand[1].attempts >= 10


@fails_with(DROP_SHARE=0)
def test_the_last_free_decrease_waits_for_the_forecast_to_follow_a_drop():
    t = Table(500)
    t.run(120, 5000)
    t.table.decreases_today, t.table.last_decrease = 3, None
    t.run(30, 500)
    assert t.writes <= 1500


def test_a_batch_whose_items_are_each_an_event_does_not_overshoot():
    t = Table(1000, units_per_request=(1, 25), attempts=25, burst_seconds=0)
    t.run(20, 3000)
    assert 3000 <= t.highest <= 3.2 * 3000


def test_one_client_s_retries_do_not_size_the_next_one_s_raise():
    t = Table(200, attempts=10)
    t.run(20, 2000)
    t.run(240, 200)
    t.table.conditions = TYPICAL
    assert t.run(20, 3000) <= 6


def test_trust_in_burst_falls_with_the_evidence_and_comes_back():
    def trusted():
        return t.scaler.evaluation.resources[0].state.demand[1].burst

    t = Table(1000)
    t.table.events[THROTTLES[1]][t.table.minute] = 100
    t.run(10, 1000)
    assert trusted() > 4.5

    t.table.conditions = replace(TYPICAL, burst_seconds=0)
    t.run(10, 1300)
    assert trusted() < 1
    t.table.conditions = TYPICAL
    t.run(DAY, 1000)
    assert trusted() > 2 and t.writes < 1150
    assert t.run(20, 2000) == 0


def test_a_table_and_its_indexes_are_raised_together_in_proportion():
    t = Table(100, shares=(1, 0.5, 2), back_pressure=True)
    start = t.table.minute
    assert t.run(20, 2000) <= 5
    assert not [
        minute for part in t.parts for minute in part.decreases if start <= minute < start + 12
    ]
    for part, share in zip(t.parts, t.shares, strict=True):
        assert 2000 * share <= part.capacity.write <= 3000 * share


def test_no_writes_are_decreased_while_an_index_is_held_at_its_maximum():
    rule = RULE + '[[tables.indexes]]\nmatch = "gsi0"\nwrite.max = 1100\n'
    t = Table(1000, shares=(1,), rule=rule, back_pressure=True)
    t.set(5000)
    t.run(90, 4000)
    assert t.writes == 5000


def test_a_hot_read_key_does_not_hold_idle_writes():
    t = Table(100, reads=10_000)
    t.table.hot_key = HotKey(0.31)
    t.set(900)
    t.run(130, 100)
    assert t.writes < 200 and Reason.HOT_PARTITION in t.alerts


def test_a_trimmed_raise_is_held_and_one_taken_back_is_not_repeated():
    t = Table(100)
    t.set(9000)
    t.run(5, 100)
    t.set(8000)
    t.run(55, 100)
    assert t.writes == 8000
    t.run(3, 3000)
    t.run(5, 100)
    t.set(150)
    t.run(30, 100)
    assert t.writes == 150


def test_a_raise_taken_back_as_its_job_ends_is_not_redone_from_stale_metrics():
    t = Table(100)
    t.set(3000)
    t.run(15, 2400)
    t.set(150)
    t.run(30, 100)
    assert t.writes == 150


def test_an_outside_decrease_is_repaired_to_what_is_needed():
    t = Table(400)
    t.set(9000)
    t.run(58, 400)
    t.set(50)
    t.run(8, 400)
    assert 400 <= t.writes < 1300


def test_a_raise_above_the_maximum_lasts_as_long_as_demand_needs_it():
    t = Table(200, rule=RULE.replace("40000", "1000"))
    t.run(10, 3000)
    t.set(4000)
    assert t.run(150, 3000) == 0
    t.run(200, 200)
    assert t.writes <= 1000


def test_a_job_that_takes_a_share_of_capacity_keeps_its_pace_until_it_ends():
    t = Table(100)
    t.set(2000)
    t.run(180, lambda capacity: 100 + capacity / 2)
    assert t.writes == 2000 and Reason.PACED_JOB in t.alerts
    t.run(150, 100)
    assert t.writes < 300


def test_demand_that_falls_by_more_than_a_decrease_could_explain_is_not_a_paced_job():
    t = Table(500)
    t.set(10_000)
    t.run(60, 5000)
    while t.writes == 10_000:
        t.run(1, 5000)
    t.run(10, 5000)
    decreased = t.writes
    t.run(10, 500)
    assert t.writes <= decreased < 7000


def test_a_perfectly_flat_table_is_not_taken_for_a_paced_job():
    t = Table(500, jitter=0)
    t.run(90, 500)
    assert len(t.table.changes) <= 4 and t.writes < 520


@pytest.mark.parametrize("jitter", [0, 0.02])
def test_a_job_that_takes_all_capacity_is_reported_or_gets_more(jitter):
    t = Table(100, jitter=jitter)
    t.set(400)
    t.run(200, lambda capacity: capacity)
    assert Reason.PACED_JOB in t.alerts or t.writes > 1000


@pytest.mark.parametrize("attempts", [3, 10])
@pytest.mark.parametrize("step", [(800, 2600), (1000, 5000), (400, 4000), (60, 3000)])
@pytest.mark.parametrize("seed", range(3))
def test_retries_of_work_that_comes_back_get_about_three_times_at_most(attempts, step, seed):
    t = Table(step[0], **asdict(REALISTIC) | {"attempts": attempts, "seed": seed})
    t.run(25, step[1])
    assert step[1] <= t.highest <= 3.2 * step[1]


def test_a_raise_above_the_maximum_outlasts_a_dip_and_spends_no_decreases():
    t = Table(600, rule=RULE.replace("40000", "1000"))
    t.run(10, 2500)
    t.set(3500)
    decreases = len(t.table.decreases)
    assert t.run(90, 2500) + t.run(80, 1500) + t.run(20, 2500) == 0
    assert len(t.table.decreases) == decreases


@fails_with(RAMP_JITTERS=1000, RAMP_MINUTES=0.01)
def test_a_ramp_to_three_times_throttles_for_a_minute_at_most():
    for minutes in (10, 20):
        t = Table(600, update_minutes=2)
        throttled = sum(t.run(1, 600 + 1200 * n / minutes) for n in range(1, minutes + 1))
        assert throttled + t.run(15, 1800) <= 1 and t.highest <= 1.5 * 1800


@fails_with(RAMP_RATIO=100)
def test_nothing_is_decreased_as_traffic_returns_from_an_outage():
    t = Table(2000)
    t.run(30, 5)
    decreases = len(t.table.decreases)
    for writes in (20, 60, 150, 400, 1150, 1600, 1800, 2000, 2000):
        t.run(1, writes)
    assert len(t.table.decreases) == decreases


@pytest.mark.parametrize("jitter", [0.1, 0.15])
def test_a_silent_minute_after_a_large_decrease_is_not_a_paced_job(jitter):
    t = Table(1000, jitter=jitter)
    t.set(4000)
    while t.writes == 4000:
        t.run(1, 1000)
    t.run(2, 0)
    t.run(90, 1000)
    assert Reason.PACED_JOB not in t.alerts and t.highest == 4000 > 2 * t.writes


def dipped_after_a_decrease(minutes, **conditions):
    t = Table(1000, **conditions)
    t.set(2500)
    while t.writes == 2500:
        t.run(1, 1000)
    t.run(minutes, 700)
    return t


def test_a_dip_that_ends_before_its_capacity_is_back_is_not_a_paced_job():
    t = dipped_after_a_decrease(3, update_minutes=5)
    t.run(90, 1000)
    assert Reason.PACED_JOB not in t.alerts and t.writes < 1500


@fails_with(PACED_LONGEST_MINUTES=10_000)
def test_a_dip_that_passes_for_a_paced_job_does_not_hold_capacity_for_days():
    t = dipped_after_a_decrease(5)
    t.run(60, 1000)
    assert t.writes == 2500
    t.run(760, 1000)
    assert t.writes < 1500


def test_a_paced_job_that_runs_for_a_day_keeps_its_pace():
    t = Table(100)
    t.set(2000)
    t.run(1440, lambda capacity: 100 + capacity / 2)
    assert np.mean(t.table.served[1][-1440:]) > 0.97 * 1100


def test_a_client_that_does_not_retry_is_met_in_two_rounds_from_almost_nothing():
    t = Table(2, burst_seconds=0)
    t.run(6, 3000)
    assert t.writes >= 0.95 * 3000
