"""The controller when AWS, its own state or another run lets it down."""

import json
import threading

import pytest
from botocore.exceptions import ConnectionClosedError, ReadTimeoutError
from tests.tuned import NO_LIMIT, fails_with

from dynatide.aws import clients
from dynatide.dynamodb.capacity import Capacity
from dynatide.emulation.account import STATE_TABLE
from dynatide.emulation.calls import Crash, Refusal
from dynatide.emulation.logs import Logs
from dynatide.policy import pipeline
from dynatide.policy.decision import Action
from dynatide.store import models
from dynatide_lambdas import controller

SHORT = (10, 10), (50, 50)
OVERSIZED = (900, 900), (10, 10)
TIMEOUT = ReadTimeoutError(endpoint_url="emulated")


def once(hooks, operation, then, after=0):
    """Do something in the middle of a run, at one of its calls."""
    count = [0]

    def hook(call):
        if call.caller and call.operation == operation:
            count[0] += 1
            if count[0] == after + 1:
                then()

    hooks.append(hook)


def throw(error):
    raise error


def about(table):
    return lambda call: call.params.get("TableName") == table


@pytest.mark.parametrize("during", ["GetMetricData", "PutItem", "UpdateTable"])
def test_an_alarm_during_a_scheduled_run_leads_to_one_update(stack, during):
    table = stack.table("t-a", *SHORT)

    def elsewhere():
        stack.cold_start()
        stack.alarm("t-a")

    once(stack.account.before, during, elsewhere)
    stack.run(1)

    assert len(stack.updates()) == 1 and table.capacity.write >= 50
    assert stack.errors() == []


def test_an_alarm_that_meets_a_lease_is_answered_when_it_ends(stack):
    stack.table("t-a", *SHORT)
    once(stack.account.before, "UpdateTable", lambda: throw(Crash()))
    stack.schedule()
    stack.alarm("t-a")
    assert len(stack.updates()) == 1 and len(stack.account.work_queue) == 1
    crashed_at = stack.account.now
    stack.deliver()

    assert (
        crashed_at
        < stack.store.records(["t-a"])["t-a"].state.resources[""].evaluated_at
        < crashed_at + 60
    )


@pytest.mark.parametrize("calls_made", range(1, 16))
def test_capacity_recovers_after_a_crash_between_any_two_calls(stack, calls_made):
    table = stack.table("t-a", *SHORT)
    stack.account.calls.clear()
    stack.account.after.append(lambda _: len(stack.account.calls) == calls_made and throw(Crash()))
    stack.run(3)

    assert min(table.capacity) >= 50


@pytest.mark.parametrize("hooks", ["before", "after"], ids=["never arrived", "reply lost"])
def test_an_update_that_times_out_is_not_resent_by_the_sdk(deploy, hooks):
    stack = deploy(fast=False)
    table = stack.table("t-a", *SHORT)
    once(getattr(stack.account, hooks), "UpdateTable", lambda: throw(TIMEOUT))
    stack.schedule()
    assert len(stack.updates()) == 1
    stack.deliver()
    stack.run(1)

    assert min(table.capacity) >= 50
    assert "manual_raise" not in stack.reasons("t-a")


def test_a_change_made_during_the_run_is_not_overwritten(stack):
    table = stack.table("t-a", (100, 10), (10, 50))
    once(stack.account.before, "GetMetricData", lambda: table.set_capacity(Capacity(700, 10)))
    stack.run(1)

    assert table.capacity.read == 700 and table.capacity.write >= 50
    assert table.decreases_today == 0


def test_will_not_change_is_success(stack, force):
    table = stack.table("t-a", (300, 300), (10, 10))
    force((300, 300), action=Action.RAISE, capacity=Capacity(400, 400))
    once(stack.account.before, "UpdateTable", lambda: table.set_capacity(Capacity(400, 400)))
    stack.schedule()

    assert stack.errors() == [] and stack.store.decisions("t-a")[0].applied


@pytest.mark.parametrize("during", ["GetMetricData", "UpdateTable"])
def test_a_table_deleted_during_the_run_does_not_stop_the_others(stack, during):
    stack.table("t-a", *SHORT)
    other = stack.table("t-b", *SHORT)
    delete = stack.account.clients.dynamodb.delete_table
    once(stack.account.before, during, lambda: delete(TableName="t-a"))
    stack.run(1)

    assert other.capacity.write >= 50
    assert stack.errors() == [] and stack.heartbeats() == 1


def test_a_recreated_table_starts_afresh(stack):
    stack.table("t-a", (1500, 1500), (1200, 1200))
    stack.run(3)
    stack.account.clients.dynamodb.delete_table(TableName="t-a")
    table = stack.table("t-a", (13, 13), (10, 10))
    stack.run(3)

    assert max(table.capacity) < 50
    assert stack.store.records(["t-a"])["t-a"].state.resources[""].capacities.latest[
        0
    ].capacity == (13, 13)


@pytest.mark.parametrize("operation", ["UpdateTable", "DescribeTable"])
def test_a_denial_names_the_table_and_the_action_once_and_the_rest_go_on(stack, operation):
    stack.table("t-a", *SHORT)
    other = stack.table("t-b", *SHORT)
    stack.account.fail(operation, "AccessDeniedException", when=about("t-a"))
    stack.run(5)

    (message,) = stack.messages()
    assert "t-a" in message and f"dynamodb:{operation}" in message
    assert other.capacity.write >= 50 and stack.heartbeats() == 5


def test_a_fault_in_deciding_for_one_table_spares_the_rest(stack, monkeypatch):
    stack.table("t-a", (11, 11), (50, 50))
    other = stack.table("t-b", *SHORT)
    real = pipeline.assess
    monkeypatch.setattr(
        pipeline,
        "assess",
        lambda s, *rest: real(s, *rest) if s.table.name != "t-a" else 1 / 0,
    )
    stack.run(1)

    assert other.capacity.write >= 50
    assert "ZeroDivisionError" in stack.messages()[0]


def test_when_listing_is_denied_the_heartbeat_stops_but_known_tables_are_still_scaled(stack):
    table = stack.table("t-a", (13, 13), (10, 10))
    stack.run(1)
    stack.account.fail("ListTables", "AccessDeniedException")
    table.demand = (200, 200)
    stack.run(4)

    assert stack.heartbeats() == 1
    assert "dynamodb:ListTables" in stack.messages()[0]
    assert table.capacity.write >= 200


def test_a_notification_that_fails_is_sent_later(stack):
    stack.table("t-a", *SHORT)
    stack.account.fail("UpdateTable", "AccessDeniedException")
    refusal = stack.account.fail("Publish", "AuthorizationError")
    stack.run(2)
    assert stack.heartbeats() == 0 and "sns:Publish" in stack.errors()[-1]
    stack.account.before.remove(refusal)
    stack.run(2)

    assert len(stack.messages()) == 1


def test_one_failed_read_of_metrics_wakes_nobody(stack):
    stack.table("t-a", (13, 13), (10, 10))
    stack.account.fail("GetMetricData", TIMEOUT, times=1)
    stack.run(5)

    assert len(stack.errors()) == 1 and stack.messages() == []


def test_without_cloudwatch_declared_peaks_are_met_and_nothing_is_decreased(deploy):
    peak = (
        '[[tables.peaks]]\ncron = "40 8 * * *"\ntimezone = "UTC"\nduration = "5m"\nwrite = 1500\n'
    )
    stack = deploy(extra=peak)
    table = stack.table("t-a", *OVERSIZED)
    stack.run(1)
    stack.account.fail("GetMetricData", "InternalServiceError")
    stack.run(39)
    assert table.capacity.write >= 1500
    stack.run(60)

    assert table.decreases_today == 0
    (message,) = stack.messages()
    assert "CloudWatch" in message


@pytest.mark.parametrize("metric", ["ConsumedWriteCapacityUnits", "WriteThrottleEvents"])
@pytest.mark.parametrize("status", ["PartialData", "InternalError", "Forbidden"])
def test_a_metric_that_comes_back_incomplete_rules_out_a_decrease(stack, metric, status):
    stack.table("t-a", *OVERSIZED)
    stack.run(1)
    stack.account.cloudwatch.distortions.append(
        lambda _, name, result: name == metric and result.update(StatusCode=status)
    )
    stack.alarm("t-a")

    assert stack.updates() == [] and stack.reasons("t-a")[0] == "no_data"


@pytest.mark.parametrize("silence", ["zeros", "no datapoints"])
def test_when_the_whole_fleet_goes_quiet_it_holds_and_alerts(stack, silence):
    tables = [stack.table(f"t-{n}", (600, 600), (500, 500)) for n in range(3)]
    stack.run(3)
    if silence == "zeros":
        for table in tables:
            table.demand = (0, 0)
    else:
        lose = stack.account.cloudwatch.distortions.append
        lose(lambda key, _, result: key and result.update(Timestamps=[], Values=[]))
    stack.run(70)

    assert min(min(units) for table in tables for _, units in table.changes) >= 450
    (message,) = stack.messages()
    assert "No table has shown any use" in message


@fails_with(SILENT_TABLES=1)
def test_two_tables_are_too_few_to_be_a_silent_fleet(stack):
    tables = [stack.table(f"t-{n}", (600, 600), (500, 500)) for n in range(2)]
    stack.run(3)
    for table in tables:
        table.demand = (0, 0)
    stack.run(20)

    assert stack.messages() == []


@fails_with(SILENT_HOLD_SECONDS=NO_LIMIT)
def test_a_fleet_that_stays_quiet_is_decreased_in_the_end(stack):
    tables = [stack.table(f"t-{n}", (600, 600), (500, 500)) for n in range(3)]
    stack.run(3)
    for table in tables:
        table.demand = (0, 0)
    stack.run(20)
    stack.account.advance(4 * 3600)
    stack.run_until(lambda: tables[0].capacity.write < 400, 20)


def test_one_table_going_quiet_is_just_idle(stack):
    quiet, *_ = (stack.table(f"t-{n}", (600, 600), (500, 500)) for n in range(3))
    stack.run(3)
    quiet.demand = (0, 0)
    stack.run_until(lambda: quiet.capacity.write < 500, 300)

    assert stack.messages() == []


def test_when_ownership_is_unknown_only_tables_known_to_be_ours_are_raised(stack):
    known = stack.table("t-a", (13, 13), (10, 10))
    stack.run(1)
    stack.account.fail("DescribeScalableTargets", "AccessDeniedException")
    new = stack.table("t-b", *SHORT)
    known.demand = (200, 200)
    stack.run(5)

    assert known.capacity.write >= 200 and new.capacity == (10, 10)
    assert "application-autoscaling:DescribeScalableTargets" in stack.messages()[0]


@pytest.mark.parametrize("message", ["Provisioned throughput decreases are limited", "Reworded"])
def test_a_refused_decrease_is_not_tried_every_minute(stack, message):
    stack.table("t-a", *OVERSIZED)
    stack.account.fail("UpdateTable", Refusal("LimitExceededException", message))
    stack.run_until(stack.updates)
    stack.run(30)

    assert len(stack.updates()) == 1 and stack.messages() == []


def test_one_refused_index_does_not_sink_its_table_s_raise(stack):
    table = stack.table("t-a", *SHORT, mirror=SHORT)
    stack.account.fail(
        "UpdateTable",
        "ValidationException",
        when=lambda c: "GlobalSecondaryIndexUpdates" in c.params,
    )
    stack.run(1)

    assert table.capacity.write >= 50


@pytest.mark.parametrize("damage", ["lost", "garbled", "wrong types"])
def test_lost_or_damaged_state_is_rebuilt_from_cloudwatch(stack, damage):
    table = stack.table("t-a", (600, 600), (500, 500))
    stack.run(2)
    items = stack.account.state_table.items["table#t-a"]
    for name, item in list(items.items()):
        if damage == "lost":
            del items[name]
        elif damage == "garbled":
            item["data"] = {"B": item["data"]["B"][:-9] + b"damaged"}
        else:
            item |= {"data": {"S": "?"}, "revision": {"N": "1"}, "at": {"S": "?"}}
    stack.cold_start()
    table.demand = (350, 350)
    stack.run_until(lambda: table.capacity.write < 450)

    assert stack.errors() == []


@pytest.mark.parametrize("fault", ["missing", "unwritable"])
def test_without_its_state_table_it_raises_but_never_decreases(stack, force, fault):
    short, oversized = stack.table("t-a", *SHORT), stack.table("t-b", *OVERSIZED)
    force((900, 900), action=Action.LOWER, capacity=Capacity(20, 20))
    if fault == "missing":
        stack.lose_state_table()
    else:
        stack.account.fail("PutItem", "InternalServerError", when=about(STATE_TABLE))
    stack.run(4)

    assert short.capacity.write >= 50 and oversized.capacity == (900, 900)
    assert stack.heartbeats() == 0
    assert sum("The state table" in message for message in stack.messages()) == 1


def test_a_pause_outlasts_a_state_table_that_cannot_be_read(stack):
    stack.table("t-a", *SHORT)
    stack.store.pause("t-a")
    stack.run(1)
    stack.account.fail("Query", "InternalServerError")
    stack.run(15)

    assert stack.updates() == []


@pytest.mark.parametrize("pause", ["in force", "resumed", "no metric", "no log", "part of the log"])
def test_a_cold_start_that_cannot_read_pauses_raises_only_if_there_were_none(stack, pause):
    table = stack.table("t-a", (13, 13), (10, 10))
    for name in "t-a", *(f"t-{n}" for n in range(500 * (pause == "part of the log"))):
        stack.store.pause(name)
    stack.run(1)
    if pause == "resumed":
        stack.store.resume("t-a")
        stack.run(1)
    elif pause == "no log":
        stack.account.fail("FilterLogEvents", TIMEOUT)
    elif pause == "part of the log":
        stack.account.logs = Logs()
        stack.account.logs.write(json.dumps(next(x for x in stack.log if "Paused" in x)))
    elif pause == "no metric":
        stack.account.fail("GetMetricData", TIMEOUT, when=lambda call: "Paused" in str(call.params))
    stack.account.fail("Query", "InternalServerError")
    stack.cold_start()
    table.demand = (200, 200)
    stack.run(15)  # long enough for the watchdog too

    assert bool(stack.updates()) == (pause == "resumed")
    assert ("may be paused" in "".join(stack.messages())) == (pause not in ("in force", "resumed"))


@pytest.mark.parametrize("operation", ["DescribeTable", "PutItem", "UpdateTable"])
def test_a_call_that_hangs_for_one_table_does_not_hold_up_another_s_raise(
    deploy, monkeypatch, operation
):
    monkeypatch.setattr(clients, "STRAGGLER_SECONDS", 0.05)
    stack = deploy(latency=0.001)
    stack.table("t-a", *SHORT)
    other = stack.table("t-b", *SHORT)
    raised, waits, send = threading.Event(), [], stack.account._attempt

    def attempt(service, name, params, answer):
        if name == operation and "t-a" in str(params.get("Item") or params["TableName"]):
            waits.append(raised.wait(3))
        reply = send(service, name, params, answer)
        if other.pending:
            raised.set()
        return reply

    monkeypatch.setattr(stack.account, "_attempt", attempt)
    stack.run(1)

    assert waits and all(waits)
    assert stack.account.resource("t-a").capacity.write >= 50, "and it gets its own that minute"


def test_an_index_that_had_to_wait_for_its_table_is_raised_within_seconds(stack):
    table = stack.table("t-a", (13, 13), (10, 10), mirror=SHORT)
    stack.account.dynamodb.one_update_per_table = True
    table.start_update(Capacity(20, 20), stack.account.now)
    stack.schedule()
    index = stack.account.resource("t-a", "mirror")
    assert not index.pending
    table.set_capacity(table.pending)
    stack.deliver()

    assert index.pending.write >= 50 and stack.errors() == []


def test_a_small_table_s_alarm_is_not_forgotten_when_its_metrics_cannot_be_read(stack):
    table = stack.table("t-a", (3, 3), (2, 2))
    stack.run(3)
    table.demand = (2, 200)
    stack.account.advance(120)
    stack.account.fail("GetMetricData", TIMEOUT, times=2)
    stack.run(2)

    assert table.capacity.write >= 50


def test_a_model_that_cannot_be_opened_stops_no_raise(stack, monkeypatch):
    table = stack.table("t-a", (600, 600), (500, 500))
    stack.run(1)
    monkeypatch.setattr(models, "load", lambda _: throw(NotImplementedError()))
    table.set_capacity(Capacity(5, 5))
    stack.run(1)

    assert table.capacity.write >= 500


@pytest.mark.parametrize(
    "body",
    ["", "[]", '{"version":2,"wake":"t-a"}', '{"version":1,"wake":"t-a","write_units":NaN}'],
)
def test_an_unreadable_message_is_logged_and_dropped(stack, body):
    reply = stack.invoke("controller", controller.handler, {"Records": [{"body": body}]})

    assert reply == {"batchItemFailures": []}
    assert "unreadable message" in stack.errors()[0]


@pytest.mark.parametrize("hooks", ["before", "after"], ids=["never arrived", "reply lost"])
def test_a_raise_survives_a_connection_that_lambda_has_purged(deploy, hooks):
    stack = deploy(fast=False)
    table = stack.table("t-a", *SHORT)
    purged = ConnectionClosedError(endpoint_url="emulated")
    once(getattr(stack.account, hooks), "UpdateTable", lambda: throw(purged))
    stack.schedule()
    assert table.pending and len(stack.updates()) == 1 + (hooks == "before")
    stack.run(3)

    assert stack.errors() == [] and "manual_raise" not in stack.reasons("t-a")


def test_a_small_short_table_is_raised_as_soon_as_its_owner_is_known(stack):
    stack.account.fail(
        "DescribeScalableTargets", "AccessDeniedException", when=lambda _: stack.account.now < back
    )
    back = stack.account.now + 150
    table = stack.table("t-a", (2, 2), (5, 5))
    stack.run(5)

    assert table.capacity.write >= 5
