"""Which of a table's 14 days its advice is taken from."""

import numpy as np
import pytest

from dynatide.advisor.assessment import Subject, assess, assess_table
from dynatide.advisor.comparison import Scenario, compare
from dynatide.config.settings import Bounds, Policy
from dynatide.dynamodb.capacity import DAY, Capacity
from dynatide.dynamodb.history import History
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
