"""Boosts, from the command and from Python, through the boost function and the controller."""

import json
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import numpy as np
import pytest

import dynatide
from dynatide.dynamodb.capacity import DAY
from dynatide.emulation.calls import Crash, Refusal
from dynatide.errors import DynatideError, InputError
from dynatide.sim.trace import Trace

BOUNDS = "read.max = 3000\nwrite.max = 3000\n"
RULES = {m: f'[[tables]]\nmatch = "orders*"\nmode = "{m}"\n{BOUNDS}' for m in ("manage", "assist")}


@pytest.fixture(params=list(RULES))
def mode(request):
    return request.param


@pytest.fixture
def shop(account, deploy):
    """A steady table with a GSI, under a rule of that mode."""

    def start(mode="manage", head="", tail="", names=("orders",)):
        for name in names:
            account.add_table(name, (150, 150), indexes={"by-day": (150, 150)})
            for resource in account.dynamodb.parts_of(name).values():
                resource.follow(Trace(account.minute - DAY, np.full((DAY, 2), 100.0)))
                resource.demand = (100, 100)
            if mode == "assist":
                account.track(name, 5, 2500)
        return deploy(head + RULES[mode] + tail, minutes=2)

    return start


@pytest.fixture
def running(account, monkeypatch):
    """Keeps the controller running while a caller sleeps."""
    return lambda stack: monkeypatch.setattr(
        "dynatide.operations.boost.client.time",
        type("Clock", (), {"time": lambda: account.now, "sleep": lambda _: stack.run(1)}),
    )


def writes(account):
    return [resource.capacity.write for resource in account.dynamodb.parts_of("orders").values()]


def invoke(account, **request):
    """As Step Functions or any SDK would."""
    payload = json.dumps(request)
    answer = account.clients.functions.invoke(FunctionName="dynatide-boost", Payload=payload)
    return json.load(answer["Payload"])


@pytest.mark.parametrize("dies", [False, True])
def test_a_job_that_starts_70_minutes_late_loses_nothing(cli, account, shop, running, mode, dies):
    running(stack := shop(mode))
    result = cli("boost orders --write 900 --for 2h --wait")
    assert result.code == 0 and "in force" in result.out and min(writes(account)) >= 900
    assert "until 2027-01-04 10:02 UTC" in cli("status").out
    stack.run(35)
    stack.controller_enabled = not dies
    stack.run(35)
    parts = account.dynamodb.parts_of("orders").values()
    for resource in parts:
        resource.demand = (100, 880)
    stack.run(30)
    for resource in parts:
        assert min(resource.served[1][-30:]) == 880
        resource.demand = (100, 100)
    assert "boost" in [decision.reason for decision in stack.store.decisions("orders", 100)]
    stack.controller_enabled = True
    stack.run(100)
    assert max(writes(account)) < 500 and cli("status --json").json["boosts"] == []


def test_the_watchdog_honours_a_boost_that_the_controller_never_saw(cli, account, shop, mode):
    stack = shop(mode)
    stack.controller_enabled = False
    stack.run(6)
    result = cli("boost orders --write 900 --for 1h --at 09:00")
    assert result.code == 3 and "watchdog" in result.err
    stack.run(15)
    assert max(writes(account)) < 900
    stack.run(37)
    assert writes(account) == [900, 900]


@pytest.mark.parametrize("fault", [Crash(), Refusal("InternalServerError", status=500)])
def test_interrupted_at_any_call_a_boost_is_met_once_it_is_asked_for_again(
    account, shop, interrupt, mode, fault
):
    """The request and the run that acts on it are cut short after each of their calls."""
    stack = shop(mode)
    for nth in count():
        units, session = 300 + 20 * nth, account.clients.session
        request = {"write": units, "duration": "10m", "id": f"job-{nth}", "session": session}
        interrupted = interrupt(nth, fault)
        with pytest.MonkeyPatch.context() as patch:
            for module in "dynatide.operations.boost.client", "dynatide_lambdas.boost":
                patch.setattr(f"{module}.Clients", lambda _: account.clients)
            try:
                dynatide.boost("orders", **request)
                stack.schedule()
            except Crash, DynatideError, account.clients.dynamodb.exceptions.ClientError:
                pass
            if not interrupted():
                break
            dynatide.boost("orders", **request)
        stack.run(5)
        assert min(writes(account)) >= units
        ids = [boost.id for boost in stack.store.fleet().boosts_of("orders", account.now)]
        assert ids.count(f"job-{nth}") == 1
    assert nth > 15


def test_overlapping_boosts_take_the_highest_and_are_cancelled_apart(cli, account, shop, mode):
    stack = shop(mode)
    high = dynatide.boost("orders", write=900, duration=timedelta(hours=5))
    dynatide.boost("orders", read=400, write=500, duration=5 * 3600)
    stack.run(6)
    assert account.resource("orders").capacity == (400, 900)
    assert [boost.id for boost in dynatide.cancel_boost("orders", high.id)] == [high.id]
    stack.run(20)
    assert writes(account) == [500, 500]
    assert "cancelled" in cli("boost orders --cancel").out
    stack.run(20)
    assert max(writes(account)) < 400
    assert "no boost" in cli("boost orders --cancel").out
    assert cli("boost ordres --cancel").code == cli("boost orders2 --cancel").code == 1


def test_a_boost_can_leave_gsis_out(cli, account, shop):
    stack = shop(tail='indexes = [{ match = "by-day", read.max = 200 }]')
    assert "orders/by-day cannot have 900" in cli("boost orders --read 900 --for 1h").err
    assert (
        cli("boost orders --read 900 --for 1h --no-indexes --state-table dynatide-state").code == 0
    )
    stack.run(5)
    assert [r.capacity.read >= 900 for r in account.dynamodb.parts_of("orders").values()] == [1, 0]


def test_step_functions_waits_by_retrying_one_request(account, shop):
    stack = shop()
    request = {"table": "orders", "write": 900, "for": "1h", "id": "run-7", "wait": True}
    assert invoke(account, **request)["errorType"] == "BoostPendingError"
    stack.run(6)
    reply = invoke(account, **request)
    assert reply["in_force"] and reply["boosts"][0]["end"] == "2027-01-04T09:02:00Z"
    assert (
        invoke(account, **request | {"for": "2h", "wait": False})["boosts"][0]["end"]
        > "2027-01-04T10"
    )
    invoke(account, table="orders", id="run-7", cancel=True)
    assert "cancelled" in invoke(account, **request | {"for": "2h"})["errorMessage"]


def test_waiting_gives_up_and_leaves_the_boost_standing(account, shop):
    stack = shop()
    with pytest.raises(dynatide.BoostPendingError, match="of 900 write units"):
        dynatide.boost("orders", write=900, duration="2h", wait=True)
    assert len(stack.store.fleet().boosts_of("orders", account.now)) == 1


def test_two_callers_at_once_keep_both_boosts(account, shop):
    stack, others = shop(), [{"table": "orders", "read": 300, "for": "1h"}]

    def meanwhile(call):
        if call.operation == "PutItem" and others:
            invoke(account, **others.pop())

    account.before.append(meanwhile)
    dynatide.boost("orders", write=900, duration="1h")
    assert len(stack.store.fleet().boosts_of("orders", account.now)) == 2


def test_what_cannot_be_met_is_refused_with_the_reason(cli, account, aws, shop):
    head = 'quotas.account.write = 4000\n[[tables]]\nmatch = "watched"\n'
    head += '[[tables]]\nmatch = "helped*"\nmode = "assist"\n'
    stack = shop(head=head, names=("orders", "orders-2", "orders-paused", "orders-theirs"))
    for name in "watched", "unmatched", "helped", "helped-bare":
        account.add_table(name)
    account.add_table("orders-on-demand", None)
    account.add_global_table("orders-global")
    account.track("orders-theirs")
    account.track("helped", 5, 2500)
    aws.schedule("helped", "write", "cap", "cron(30 8 * * ? *)", high=100)
    cli("pause orders-paused")
    assert cli("boost orders-2 --write 1000 --for 1h --at 12:00").code == 0
    stored = stack.store.fleet().boosts

    for line, words in {
        "orders --write 3001": "write.max is 3,000",
        "orders --write 1200 --at 11:30": "account's quota of 4,000",
        "orders --write 200 --index nope": "no GSI named nope",
        "orders-gone --write 200": "no such table",
        "orders-paused --write 200": "paused",
        "orders-theirs --write 200": "dynatide adopt",
        "orders-global --write 200": "global table",
        "orders-on-demand --write 3001": "write.max is 3,000",
        "watched --write 200": "only observes",
        "unmatched --write 200": "No deployed rule",
        "helped --read 2600": "maximum for that time is 2,500",
        "helped --write 200": "maximum for that time is 100",
        "helped-bare --write 200": "no target",
    }.items():
        result = cli(f"boost {line} --for 1h")
        assert result.code == 1 and words in result.err, line
    assert stack.store.fleet().boosts == stored
    assert cli("boost orders --write 1200 --for 1h --at 13:00").code == 0


def test_the_largest_boost_that_the_quota_accepts_is_met(account, shop, mode):
    account.dynamodb.account_quota = 4000
    account.add_table("unmatched", (5, 500))
    stack = shop(mode, names=("orders", "orders-2"))
    stack.run(25)
    for units in range(1800, 0, -25):
        with suppress(dynatide.BoostRefusedError):
            dynatide.boost("orders", write=units, duration="1h", session=account.clients.session)
            break
    stack.run(10)
    assert 1400 < units <= min(writes(account))


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"write": None}, "needs read units"),
        ({"write": -5}, "write"),
        ({"write": 1.5}, "write"),
        ({"duration": "soon"}, "duration"),
        ({"duration": 0}, "whole minutes"),
        ({"duration": "8d"}, "7 days"),
        ({"table": "arn:aws:dynamodb:us-east-1:123456789012:table/orders"}, "ARN"),
        ({"at": datetime.fromisoformat("2027-01-05")}, "timezone"),
        ({"at": datetime(2027, 1, 1, tzinfo=UTC)}, "would have ended"),
        ({"stack": "Other"}, "no Dynatide stack"),
    ],
)
def test_a_mistaken_request_says_what_is_wrong(deploy, given, words):
    deploy()
    with pytest.raises(InputError, match=words):
        dynatide.boost(**{"table": "orders", "write": 900, "duration": "1h"} | given)


def test_the_function_takes_nothing_but_boosts(account, shop):
    stack = shop()
    for request in {"pause": True}, {"table": "*", "cancel": True}, {"table": "orders", "max": 1}:
        assert invoke(account, **request)["errorType"] == "InputError"
    assert stack.store.fleet()[0] == frozenset() and not stack.store.fleet().boosts


def test_plan_rehearses_peaks_boosts_and_limits(cli, account, aws, shop, tmp_path, mode):
    peak = 'peaks = [{ cron = "0 20 * * *", duration = "1h", read = 3500 }]\n'
    shop(mode)
    demand = np.full((4 * DAY, 2), 100.0)
    for day in range(4):
        demand[day * DAY + 238 : day * DAY + 278, 1] = 700  # at 12:00
    account.resource("orders").follow(Trace(account.minute - 4 * DAY, demand))
    (tmp_path / "dynatide.toml").write_text(RULES[mode] + peak)
    cli("boost orders --write 1500 --for 1h --at 15:00")
    calls = len(account.calls)

    def table(at):
        result = cli("plan --json --at", at)
        return (
            result.code,
            result.json[0]["reason"],
            result.json[0]["read"],
            result.json[0]["write"],
        )

    assert table("15:30")[::3] == (0, 1500) and table("15:30")[1] == "boost"
    assert table("17:00")[3] < 200
    for at in "12:10", "2027-02-10 12:10":
        code, reason, _, write = table(at)
        assert (code, reason) == (0, "learned_peak") and 700 <= write < 900
    assert table("20:00")[:3] == (3, "at_maximum", 3000 if mode == "manage" else 2500)
    assert cli("plan --at yesterday").code == 2
    assert all(
        c.operation.startswith(("Desc", "Get", "BatchGet", "List", "Query"))
        for c in account.calls[calls:]
    )
