"""Check `dynatide savings` against the emulated account's own record, time it, and price it.

Accuracy: the real handlers run a table from each earlier setup for a whole month. Beside each is a
twin with the same traffic that keeps that setup, and both are priced from the emulator's record.

Speed: every table was under AWS auto scaling, which is the slowest to model, and the command runs
just before the recorder, when a whole day is still to be read. Calls go through botocore.
"""

import argparse
import io
import json
import time
from collections import Counter, deque
from contextlib import chdir, redirect_stdout
from tempfile import TemporaryDirectory

import numpy as np
from bill import Metered

from dynatide.advisor import overhead
from dynatide.aws.dynamodb import describe
from dynatide.cli.main import main as dynatide
from dynatide.dynamodb.capacity import DAY, Capacity
from dynatide.dynamodb.prices import MONTH_MINUTES, load_prices
from dynatide.dynamodb.tables import Key
from dynatide.emulation.account import Account
from dynatide.emulation.deployment import Deployment
from dynatide.emulation.traffic import add_busy_table, sizes, traffic
from dynatide.operations import setups
from dynatide.policy.decision import Action, Reason
from dynatide.sim.conditions import CONDITIONS
from dynatide.sim.metrics import capacity_at
from dynatide.store.records import DecisionRecord

GOAL_ERROR, GOAL_SECONDS, GOAL_DOLLARS = 0.02, 10, 1
FEBRUARY = 1_801_440_000.0  # 2027-02-01 00:00 UTC
CONFIG = """
quotas.account = { read = 1000000, write = 1000000 }
tables = [{ match = "table-*", mode = "manage", read.max = 40000, write.max = 40000 }]
"""
UNIT_HOUR, MILLION = np.array([0.00013, 0.00065]), np.array([0.125, 0.625])
DECISIONS_A_DAY = 100


def command(line: str) -> str:
    with redirect_stdout(io.StringIO()) as output:
        assert dynatide(line.split()) == 0, output.getvalue()
    return output.getvalue()


def cost(account: Account, name: str, first: int, end: int) -> float:
    dollars = 0.0
    for part in account.dynamodb.parts_of(name).values():
        held = capacity_at(part, np.arange(first, end))
        served = np.column_stack(part.served)[first - part.first_minute : end - part.first_minute]
        dollars += held.sum(axis=0) / 60 @ UNIT_HOUR
        dollars += 60 * served[held[:, 0] == 0].sum(axis=0) / 1e6 @ MILLION
    return dollars


def accuracy(days: int, conditions: str) -> bool:
    with Account(FEBRUARY - 3600, CONDITIONS[conditions]) as account:
        account.calls, account.dynamodb.account_quota = deque(maxlen=1), 10**6
        for seed, kind in enumerate(("fixed", "scaled", "on-demand"), 1):
            load = traffic(account, seed, 300, 14 * DAY, (days + 1) * DAY)
            peak = np.ceil(1.2 * load.demand.max(axis=0)).astype(int).tolist()
            for name in f"table-{kind}", f"twin-{kind}":
                if kind == "scaled":
                    add_busy_table(account, name, load, ["gsi"])
                    account.track(name, 100, 20_000, 50)
                else:
                    account.add_table(name, tuple(peak) if kind == "fixed" else None, workload=load)
        with Deployment(account, CONFIG) as stack:
            stack.log = deque(maxlen=1)
            stack.run(1)
            command("adopt table-scaled table-on-demand --yes")
            stack.run(days * DAY + 90)
            found = json.loads(command("savings --month 2027-02 --json"))
        first = int(FEBRUARY // 60)
        end = min(first + 28 * DAY, account.minute - 3)
        print(f"{days} days, in dollars before Dynatide's own bill")
        print(
            f"{'':<16}{'earlier':>10}{'twin':>10}{'paid':>10}{'emulator':>10}{'saving':>10} error"
        )
        errors = []
        for row in found["tables"]:
            names = row["table"].replace("table", "twin"), row["table"]
            twin, paid = (cost(account, name, first, end) for name in names)
            saving = row["earlier"] - row["paid"]
            errors.append(saving / (twin - paid) - 1)
            figures = "".join(
                f"{n:>10.2f}" for n in (row["earlier"], twin, row["paid"], paid, saving)
            )
            print(f"{row['table']:<16}{figures}{errors[-1]:>7.2%}")
    return len(errors) == 3 and max(map(abs, errors)) <= GOAL_ERROR


def adopt_in_the_past(stack: Deployment, name: str) -> None:
    account = stack.account
    account.track(name)
    setup = setups.read_setup(account.clients, describe(account.clients, name))
    setups.keep(stack.store, setup._replace(saved_at=FEBRUARY), setups.Stage.ADOPTED)
    for records in account.scaling.targets, account.scaling.policies:
        records.clear()


def log_a_day(stack: Deployment, name: str) -> None:
    held = stack.account.resource(name).capacity
    for at in stack.account.now - np.linspace(0, 86_400, DECISIONS_A_DAY):
        hold = Action.HOLD, Reason.STEADY, held, Capacity(*held), False, 1, "A sentence. " * 12
        stack.store.log(DecisionRecord(float(at), Key(name), *hold))


def speed_and_cost(tables: int, days: int) -> bool:
    names = [f"table-{seed}" for seed in range(tables)]
    with Account(FEBRUARY + (days - 2) * 86_400 + 1500) as account:
        account.calls, account.dynamodb.account_quota = deque(maxlen=1), 10**6
        for seed, units in enumerate(sizes(tables, 1, 2000)):
            add_busy_table(account, names[seed], traffic(account, seed, units, days * DAY, 3 * DAY))
        with Metered(account, CONFIG) as stack:
            stack.start_counting()
            stack.schedule()
            for name in names:
                adopt_in_the_past(stack, name)
            started = time.process_time()
            stack.record()
            print(f"Catching up on {days - 2} days took {time.process_time() - started:.0f} s")
            account.before.append(stack.count)
            month: Counter[str] = Counter()
            for hours, runs_a_day in (1, 23), (23, 1):
                account.advance(3600 * hours)
                for name in names * (hours > 1):
                    log_a_day(stack, name)
                stack.start_counting()
                stack.record()
                month.update(
                    {k: n * runs_a_day * MONTH_MINUTES / DAY for k, n in stack.counts.items()}
                )
            meter = overhead.Meter(*(month[name] for name in overhead.Meter._fields))
            dollars = sum(overhead.bill(meter, load_prices()).values())
            charged = sum(overhead.bill(overhead.RECORDING, load_prices()).values()) * tables
            print(f"The record costs ${dollars:.2f} a month, and `advise` charges ${charged:.2f}")

            account.advance(23.5 * 3600)
            for name in names:
                log_a_day(stack, name)
            account.before.clear()
            account.latency = 0.020
            seconds = {}
            for line in (
                "savings",
                "history table-1 --at 03:12",
                "history table-1 --since 2027-02-01",
            ):
                started = time.process_time()
                command(line)
                seconds[line] = time.process_time() - started
                print(
                    f"`dynatide {line}` on {tables} tables: {seconds[line]:.1f} s of processor time"
                )
    return seconds["savings"] < GOAL_SECONDS and dollars < GOAL_DOLLARS


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", type=int, default=200)
    parser.add_argument("--days", type=int, default=28)
    parser.add_argument("--conditions", choices=CONDITIONS, default="typical")
    parser.add_argument("--only", choices=("accuracy", "speed"))
    args = parser.parse_args()
    with TemporaryDirectory() as folder, chdir(folder):  # `adopt` saves files
        accurate = args.only == "speed" or accuracy(args.days, args.conditions)
    quick = args.only == "accuracy" or speed_and_cost(args.tables, args.days)
    raise SystemExit(not (accurate and quick))
