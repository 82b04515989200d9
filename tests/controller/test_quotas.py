"""The account's quota: where its size comes from, and who gets it first."""

from dataclasses import replace

import pytest
from tests.tuned import fails_with

from dynatide.controller import reconciler

RULE = '[[tables]]\nmatch = "{}"\nmode = "manage"\nread.max = 60000\nwrite.max = 60000\n'
PEAK = 'peaks = [{ start = 2027-01-04T08:05:00, duration = "1d", write = 900 }]\n'


def refusals(stack):
    return sum("limit would be exceeded" in line.get("message", "") for line in stack.log)


def test_raised_quotas_are_read_from_aws_and_not_too_often(deploy):
    stack = deploy(RULE.format("t-*"))
    limit = stack.account.limit_rate("DescribeLimits")
    stack.account.dynamodb.account_quota, stack.account.dynamodb.table_quota = 300_000, 60_000
    tables = [stack.table(f"t-{n}", (10, 10_000), (5, 50_000)) for n in range(3)]
    for _ in range(12):
        stack.cold_start()
        stack.run(1)

    assert all(table.capacity.write >= 50_000 for table in tables)
    assert limit.refused == 0 and len(stack.calls("DescribeLimits")) <= 3


def test_a_quota_that_is_raised_later_is_used_within_minutes(stack):
    stack.account.dynamodb.account_quota = 500
    table = stack.table("t-a", (10, 10), (5, 900))
    stack.run(8)
    assert table.capacity.write == 500 and refusals(stack) == 0
    stack.account.dynamodb.account_quota = 5000
    stack.run(4)

    assert table.capacity.write >= 900


def test_the_file_overrides_aws(deploy):
    stack = deploy("quotas.account = { write = 500 }\n" + RULE.format("t-*"))
    table = stack.table("t-a", (10, 10), (900, 900))
    stack.run(8)

    assert table.capacity.write == 500 and table.capacity.read >= 900


def test_without_an_answer_aws_is_left_to_judge(stack):
    stack.account.fail("DescribeLimits", "AccessDeniedException")
    table = stack.table("t-a", (10, 10), (50, 50))
    stack.run(2)

    assert min(table.capacity) >= 50 and "dynamodb:DescribeLimits" in stack.messages()[0]


def test_a_table_that_went_on_demand_holds_none_of_it(stack):
    stack.account.dynamodb.account_quota = 1000
    stack.table("t-a", (10, 900), (5, 700))
    table = stack.table("t-b", (10, 20), (5, 15))
    stack.run(2)
    stack.account.clients.dynamodb.update_table(TableName="t-a", BillingMode="PAY_PER_REQUEST")
    stack.run(5)
    table.demand = (5, 700)
    stack.run(6)

    assert table.capacity.write >= 700


def test_what_unmatched_tables_hold_is_counted(stack):
    stack.account.dynamodb.account_quota = 1000
    stack.account.add_table("unmatched", (10, 700))
    table = stack.table("t-a", (13, 13), (10, 10))
    stack.run(50)
    table.demand = (10, 900)
    stack.run(4)

    assert 280 <= table.capacity.write <= 300


@pytest.mark.parametrize("shard_tables", [250, 1])
def test_idle_capacity_for_a_peak_gives_way_to_live_demand(deploy, monkeypatch, shard_tables):
    monkeypatch.setattr(reconciler, "SHARD_TABLES", shard_tables)
    stack = deploy(RULE.format("shop") + PEAK + RULE.format("payments"))
    stack.account.dynamodb.account_quota = 2000
    shop = stack.table("shop", (13, 13), (10, 10), by_day=((13, 13), (10, 10)))
    payments = stack.table("payments", (13, 130), (10, 100))
    stack.run(15)
    assert shop.capacity.write > 850
    payments.demand = (10, 1000)
    stack.run(10)

    assert payments.capacity.write >= 1000 and "quota_needed" in stack.reasons("shop")
    stack.run(30)
    assert shop.capacity.write > 100, "it takes back what is left"
    assert "ALARM: [warning] shop: a peak is not provided for" in stack.subjects()


def test_a_peak_s_live_traffic_keeps_its_capacity(deploy):
    stack = deploy(RULE.format("shop") + PEAK + RULE.format("payments"))
    stack.account.dynamodb.account_quota = 1200
    shop = stack.table("shop", (13, 900), (10, 800))
    stack.table("payments", (13, 130), (10, 1000))
    stack.run(15)

    assert min(units.write for _, units in shop.changes) >= 800


def competing(deploy, quota, shop_writes):
    """`shop` holds 900 units for a peak, and `payments` is about to need more than is left."""
    stack = deploy(RULE.format("shop") + PEAK + RULE.format("payments"))
    stack.account.dynamodb.account_quota = quota
    shop = stack.table("shop", (13, 900), (10, shop_writes))
    payments = stack.table("payments", (13, 130), (10, 100))
    stack.run(15)
    return stack, shop, payments


@fails_with(QUOTA_KEPT=1)
def test_a_table_that_gives_way_keeps_headroom(deploy):
    stack, shop, payments = competing(deploy, 1200, shop_writes=300)
    payments.demand = (10, 1000)
    stack.run(10)

    assert 1.4 * 300 <= shop.capacity.write < 600


@fails_with(QUOTA_SMALLEST_IDLE=0)
def test_no_decrease_is_spent_to_free_a_few_units(deploy):
    stack, _, payments = competing(deploy, 1200, shop_writes=560)
    payments.demand = (10, 1000)
    stack.run(10)

    assert "quota_needed" not in stack.reasons("shop")


@fails_with(QUOTA_FREED=1)
def test_one_decrease_frees_enough_for_demand_that_is_still_hidden(deploy):
    stack, _, payments = competing(deploy, 1100, shop_writes=10)
    payments.conditions = replace(payments.conditions, burst_seconds=0)
    payments.demand = (10, 1000)
    stack.run(15)

    assert payments.capacity.write >= 1000 and stack.reasons("shop").count("quota_needed") == 1


@fails_with(QUOTA_UNMATCHED_MARGIN=1)
def test_a_small_unseen_raise_of_an_unmatched_table_gets_no_raise_refused(stack):
    stack.account.dynamodb.account_quota = 1000
    unmatched = stack.account.add_table("unmatched", (10, 700))
    table = stack.table("t-a", (13, 13), (10, 10))
    stack.run(50)
    unmatched.set_capacity(unmatched.capacity._replace(write=710))
    table.demand = (10, 900)
    stack.run(3)

    assert table.capacity.write > 250 and not refusals(stack)


@fails_with(QUOTA_SMALLEST_GRANT=0)
def test_an_unmet_peak_does_not_chase_each_unit_that_comes_free(deploy):
    stack = deploy(RULE.format("shop") + PEAK + RULE.format("payments"))
    stack.account.dynamodb.account_quota = 900
    stack.table("payments", (13, 112), (10, 100))
    shop = stack.table("shop", (13, 13), (10, 10))
    stack.run(15)
    granted = shop.capacity.write
    stack.account.dynamodb.account_quota += 5
    stack.run(15)

    assert 600 < shop.capacity.write == granted


def test_a_table_does_not_give_way_on_a_gap_and_an_incomplete_datapoint(deploy):
    stack, shop, payments = competing(deploy, 1200, shop_writes=300)

    def distort(key, name, result):
        if key and key.table == "shop" and name == "ConsumedWriteCapacityUnits":
            for points in (result["Timestamps"], result["Values"]):
                del points[-3:-1]
            result["Values"][-1] = 0.0

    stack.account.cloudwatch.distortions.append(distort)
    payments.demand = (10, 1000)
    stack.run(4)

    assert 300 <= min(capacity.write for _, capacity in shop.changes) < 900
