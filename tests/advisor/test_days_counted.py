"""Which of a table's 14 days its advice is taken from."""

import json

import numpy as np
import pytest

from dynatide.advisor.assessment import Subject, assess, assess_table
from dynatide.advisor.comparison import Scenario, compare
from dynatide.cli.main import main
from dynatide.config.settings import Bounds, Peak, Policy
from dynatide.dynamodb.capacity import DAY, Capacity
from dynatide.dynamodb.history import History
from dynatide.emulation.account import Account
from dynatide.sim.trace import Trace

MONDAY = 20_458 * DAY
SCENARIO = Scenario(whole_stack=False)


def fortnight():
    """Small, so that it is seldom evaluated and quickly replayed."""
    wave = 10 + 5 * np.sin(2 * np.pi * np.arange(14 * DAY) / DAY)
    return wave * np.random.default_rng(1).normal(1, 0.02, len(wave))


def subject(writes, index=None, scenario=SCENARIO):
    served = np.column_stack([0 * writes, writes])
    return Subject("orders", index, History(MONDAY, served, 0 * served), scenario, Capacity(1, 90))


def days_counted(result):
    return (len(result.trace.demand) - result.first_row) / DAY


def test_a_typical_week_gives_the_figures_of_all_the_days():
    table = subject(fortnight())
    found, result = assess(table)
    whole = compare(Trace(MONDAY, table.history.served), SCENARIO)
    assert (days_counted(result), found.minutes) == (7, 14 * DAY)
    for key, option in whole.options.items():
        assert found.options[key].dollars == pytest.approx(option.dollars, rel=0.03), key


def test_a_daily_job_is_known_from_the_first_day_that_counts():
    writes = fortnight()
    writes.reshape(14, DAY)[:, 20 * 60 : 21 * 60] += 100
    found, result = assess(subject(writes))
    assert days_counted(result) == 7
    assert found.options["dynatide"].throttled < 0.001 < found.options["target_tracking"].throttled


@pytest.mark.parametrize(
    ("rows", "times"),
    [
        pytest.param(slice(5 * DAY + 360, 5 * DAY + 420), 1.5, id="a higher peak"),
        pytest.param(slice(5 * DAY + 1060, 5 * DAY + 1100), 3.4, id="a jump at a quiet hour"),
        pytest.param(slice(7 * DAY, None), 1.3, id="growth"),
    ],
)
def test_all_days_count_when_the_weeks_differ(rows, times):
    writes = fortnight()
    writes[rows] *= times
    assert days_counted(assess(subject(writes))[1]) == 11


def test_a_spike_in_one_gsis_first_week_is_not_lost_for_its_table():
    spiky = fortnight()
    spiky[5 * DAY : 5 * DAY + 30] *= 20
    (table, of_table), (_, of_index) = assess_table([subject(fortnight()), subject(spiky, "gsi")])
    assert days_counted(of_table) == days_counted(of_index) == 11
    assert table.options["dynatide"].throttled > 0


def test_a_peak_above_the_maximum_is_named_though_it_was_not_replayed():
    writes = fortnight()
    writes[2 * DAY + 360] = 19
    found, result = assess(subject(writes, scenario=Scenario(Policy(write=Bounds(max=18)))))
    assert days_counted(result) == 7
    assert any("reached 19 units, above the maximum of 18" in text for text in found.warnings)


def test_a_spike_in_the_last_week_alone_is_not_typical():
    writes = fortnight()
    writes[10 * DAY : 10 * DAY + 8] *= 20
    assert days_counted(assess(subject(writes))[1]) == 11


@pytest.mark.parametrize(
    ("cron", "days", "warning"),
    [
        ("0 6 * * TUE", 7, None),
        ("0 6 10 * *", 11, "have too much of it"),
        ("0 6 15 * *", 11, "have too much of it"),
        ("0 6 * * 5#3", 11, "have too much of it"),
        ("0 6 28 * *", 7, "no figure includes it"),
    ],
)
def test_a_declared_peak_that_is_not_weekly_is_named(cron, days, warning):
    policy = Policy(peaks=(Peak(60, Capacity(0, 50), cron),))
    found, result = assess(subject(fortnight(), scenario=Scenario(policy)))
    assert days_counted(result) == days
    assert [warning in text for text in found.warnings] == ([True] if warning else [])


def test_throttling_in_the_first_week_is_still_reported():
    table = subject(fortnight())
    table.history.throttles[3 * DAY : 3 * DAY + 400, 1] = 1
    found, result = assess(table)
    assert days_counted(result) == 7
    assert any("It is throttled today: about 0.198%" in text for text in found.warnings)


def test_an_on_demand_table_with_a_large_weekly_job_is_priced_on_its_past(capsys):
    writes = np.tile(fortnight(), 3)
    writes.reshape(6, 7 * DAY)[:, DAY + 480 : DAY + 540] = 20_000
    with Account() as account:
        demand = np.column_stack([0 * writes, writes])
        account.add_table("orders", None, workload=Trace(account.minute - len(demand), demand))
        assert main(["advise", "--json", "--jobs", "1"]) == 0
    (row,) = json.loads(capsys.readouterr().out)["tables"]
    consumed = demand.mean(axis=0) @ SCENARIO.prices.on_demand("standard")
    assert row["today"] == pytest.approx(consumed, rel=0.01)
    assert row["dynatide_throttled"] < 0.001 and row["recommendation"] == "dynatide"
