import pytest

from dynatide.config.settings import Bounds
from dynatide.dynamodb.capacity import Capacity
from dynatide.dynamodb.decrease_quota import DecreaseRule, budget
from dynatide.policy.decision import Action, Reason
from dynatide.policy.metrics import Sample

MIDNIGHT = 20_458 * 86_400
HOUR = 3600


@pytest.mark.parametrize(
    ("rule", "spent", "last", "left", "next_at"),
    [
        (DecreaseRule(), 3, 13 * HOUR, 1, 13.5 * HOUR),
        (DecreaseRule(), 8, 13 * HOUR + 19, 0, 14 * HOUR + 19),
        (DecreaseRule(), 8, 11 * HOUR, 0, 13.5 * HOUR),
        (DecreaseRule(), 27, -60, 4, 13.5 * HOUR),  # yesterday's count, still showing
        (DecreaseRule(then_every_minutes=None), 4, HOUR, 0, 24 * HOUR),
        (DecreaseRule(then_every_minutes=720), 4, 13 * HOUR, 0, 24 * HOUR),
        (DecreaseRule(per_day=9), 4, 13 * HOUR, 5, 13.5 * HOUR),
        (DecreaseRule(reserve=1), 3, HOUR, 0, 24 * HOUR),
    ],
)
def test_the_budget_follows_the_tables_own_counter(rule, spent, last, left, next_at):
    found = budget(rule, spent, MIDNIGHT + last, MIDNIGHT + 13.5 * HOUR)
    assert found == (left, MIDNIGHT + next_at)


def test_reads_and_writes_share_one_decrease(table):
    decision = table(1000, 1000).has_used(100, 200).decide()
    assert decision.action is Action.LOWER
    assert 97 <= decision.capacity.read <= 130
    assert 194 <= decision.capacity.write <= 260


def test_a_side_at_its_minimum_does_not_hold_up_the_other(table):
    decision = table(13, 5, write=Bounds(min=5)).has_used(2, 1).decide()
    assert decision.capacity == (3, 5)


def test_an_idle_table_goes_to_one_unit_and_no_lower(table):
    assert table(4000, 4000).has_used(0, 0).decide().capacity == (1, 1)


def test_an_idle_side_with_a_zero_every_five_minutes_is_decreased(table):
    t = table(4000, 110).has_used(0, 100)
    for minute in [minute for minute in t.samples[0] if minute % 5]:
        del t.samples[0][minute]
    assert t.decide().capacity.read == 1


def test_a_spent_budget_names_the_second_of_the_next_decrease(table):
    t = table(1000, 1000).has_used(100, 100)
    decision = t.decide(decreases_today=8, last_decrease=t.now - 581)
    assert decision.reason is Reason.BUDGET_SPENT
    assert "12:50:19 UTC" in decision.detail


def test_a_decrease_due_in_seconds_is_timed_rather_than_missed(table):
    t = table(1000, 1000).has_used(100, 100)
    decision = t.decide(decreases_today=8, last_decrease=t.now - 3597)
    assert (decision.action, decision.not_before) == (Action.LOWER, t.now + 3)


def test_the_maximum_never_forces_a_decrease_below_live_use(table):
    decision = table(10, 2500, write=Bounds(max=500)).has_used(5, 1500).decide()
    assert decision.reason is Reason.ABOVE_MAXIMUM
    assert 1.25 * 1500 <= decision.capacity.write < 2500  # it cannot be raised again


def test_reserved_capacity_is_not_given_up(table):
    assert (
        table(10, 1000, write=Bounds(reserved=400)).has_used(5, 100).decide().capacity.write == 400
    )


@pytest.mark.parametrize("gap", [8, 30, 600])
def test_stale_metrics_never_cause_a_decrease(table, gap):
    t = table(1000, 1000).has_used(100, 100).passes(gap, read=None, write=None)
    assert t.decide().reason is Reason.NO_DATA


def test_two_points_in_fifteen_minutes_are_too_few_for_a_decrease(table):
    t = table(10, 9000).has_used(0, 3000).passes(13, read=None, write=None).passes(2, write=3000)
    assert t.decide().capacity.write == 9000


def test_an_incomplete_newest_minute_does_not_deepen_a_decrease_and_is_read_again(table):
    t = table(10, 3000).has_used(0, 1000).passes(write=330)
    assert t.decide().capacity.write >= 970
    t.samples[1][t.minute - 1] = Sample(t.minute - 1, 1000)
    t.decide()
    assert t.state.used[1] == 1000


def test_no_decrease_while_throttles_are_recent(table):
    t = table(1000, 1000).has_used(100, 200).passes(2, read=100, write=200, throttles=30)
    decisions = [t.act()] + [t.passes(read=100, write=200).act() for _ in range(90)]
    first_decrease = [d.action for d in decisions].index(Action.LOWER)
    assert first_decrease >= 10


def test_a_backlog_blocks_decreases(table):
    decision = table(1000, 1000).has_used(100, 100).decide(backlog_units=50)
    assert (decision.action, decision.reason) == (Action.HOLD, Reason.BACKLOG)


def test_a_table_that_goes_quiet_keeps_its_capacity_for_some_hours(table):
    t = table(1, 52).has_used(0, 50)
    decisions = [t.passes().act() for _ in range(300)]
    assert min(d.capacity.write for d in decisions[:230]) >= 50
    assert decisions[100].reason is Reason.POSSIBLE_OUTAGE
    assert t.capacity.write < 25


def test_a_manual_raise_is_left_alone_for_the_set_time(table):
    t = table(1, 104, manual_hold_minutes=45).has_used(0, 100)
    t.decide(updating=True)
    t.capacity = Capacity(1, 900)
    decisions = [t.passes(write=100).act() for _ in range(50)]
    assert {d.reason for d in decisions[:45]} == {Reason.MANUAL_RAISE}
    assert t.capacity.write < 150


def test_a_manual_raise_of_one_side_does_not_end_the_hold_on_the_other(table):
    t = table(104, 104).has_used(100, 100)
    t.decide(updating=True)
    for capacity in (Capacity(104, 5000), Capacity(5000, 5000)):
        t.capacity = capacity
        t.passes(3, read=100, write=100).act()
    assert t.capacity == (5000, 5000)


def test_throttles_that_arrive_after_their_minute_was_settled_still_forbid_a_decrease(table):
    t = table(10, 4000).has_used(5, 1000)
    t.decide(updating=True)
    t.samples[1][t.minute - 5] = Sample(t.minute - 5, 1000, 400, 400)
    assert t.decide().reason is Reason.HOT_PARTITION


def test_a_rarely_used_table_with_sparse_zeros_is_decreased(table):
    t = table(1000, 1000).has_used(0, 0)
    for _ in range(6):
        t.passes(1, 0.1, 0.1).passes(4, None, None).passes(1, 0, 0).passes(4, None, None)
    assert t.decide().capacity == (1, 1)


def test_a_side_held_at_its_maximum_does_not_keep_the_other_up(table):
    t = table(3000, 50, write=Bounds(max=50)).has_used(100, 50)
    decision = t.passes(3, read=100, write=50, throttles=500).decide()
    assert (decision.action, decision.alert) == (Action.LOWER, Reason.AT_MAXIMUM)
    assert decision.capacity.write == 50
