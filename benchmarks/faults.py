"""Drive the real handlers through seeded faults, and check everything that must always hold.

Each seed is a day of 40 matched tables, a fifth of them with a GSI. To repeat one that
failed, pass `--seed N --table-days 1`.
"""

import argparse
import os
import sys
import time
from collections import Counter
from math import isclose
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"
sys.path.insert(0, str(Path(__file__).parents[1]))  # the fault injectors are under tests/

from tests.chaos.operations import OPERATIONS
from tests.chaos.simulation import FAULTS, run_chaos_test
from tests.chaos.write_faults import WriteFaults

from dynatide.advisor.comparison import Scenario, compare
from dynatide.dynamodb.capacity import DAY
from dynatide.emulation.buffers import BufferAccount
from dynatide.sim.trace import Trace
from dynatide_lambdas import drainer

MANAGED_TABLES = 33
CALM_MINUTES = 90
ROUNDS_OF_WRITES = 20
HOURS_A_MONTH = 730


def buffered_writes(seed: int, counts: Counter[str]) -> list[str]:
    """No acknowledged write is lost, doubled or applied over a later one."""
    drainer.logger.setLevel("ERROR")
    with BufferAccount(fast=False) as account:
        account.keep_items_in_memory()
        faults = WriteFaults(account)
        rounds = range(seed * ROUNDS_OF_WRITES, (seed + 1) * ROUNDS_OF_WRITES)
        wrong = [f"seed {seed}: writes: {found}" for n in rounds for found in faults.round(n)]
    counts["acknowledged writes"] += faults.counts["acknowledged"]
    counts["buffered writes"] += faults.counts["buffered"]
    return wrong


def savings(seed: int, trace: Trace, counts: Counter[str]) -> list[str]:
    """Each saving is net of Dynatide's own bill, and on-demand is among the options."""
    comparison = compare(trace, Scenario())
    shown, prices = comparison.as_json(), comparison.scenario.prices.sections["standard"]
    read, write = comparison.replay.capacity[comparison.first_row :].mean(axis=0)
    capacity = HOURS_A_MONTH * (read * prices["read_unit_hour"] + write * prices["write_unit_hour"])
    own = sum(shown["own_bill"].values())
    wrong = [] if own > 0 and "on_demand" in shown["options"] else ["own bill or on-demand missing"]
    for name, option in shown["options"].items():
        counts["savings recomputed"] += 1
        if not isclose(option["dynatide_saves"], option["dollars"] - capacity - own, abs_tol=0.01):
            wrong.append(f"the one against {name} is not net of the bill")
    return [f"seed {seed}: savings: {found}" for found in wrong]


def main(seed: int, table_days: float) -> int:
    counts: Counter[str] = Counter()
    violations, first = [], seed
    while counts["table-minutes"] < table_days * DAY:
        found, counted, workloads = run_chaos_test(seed, MANAGED_TABLES, DAY, CALM_MINUTES)
        counts += counted
        found += buffered_writes(seed, counts)
        found += savings(seed, workloads[-1 - seed % len(workloads)], counts)
        for violation in found:
            print(violation, flush=True)
        violations += found
        seed += 1
        print(f"{counts['table-minutes'] // DAY:,} table-days", file=sys.stderr)

    days = counts.pop("table-minutes") / DAY
    for title, faulty in (("Faults injected", True), ("Checked", False)):
        print(title)
        for name in sorted(name for name in counts if (name in FAULTS + OPERATIONS) == faulty):
            print(f"  {name:<34}{counts[name]:>10,}")
    print(
        f"{days:,.0f} table-days, seeds {first} to {seed - 1}, {time.process_time():.0f} s of CPU"
    )
    print(f"violations: {len(violations)}   goal: 0 in 1,000 table-days")
    return bool(violations)


if __name__ == "__main__":
    if "PYTHONHASHSEED" not in os.environ:  # the order of a set decides which call a fault strikes
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table-days", type=float, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="the first")
    args = parser.parse_args()
    raise SystemExit(main(args.seed, args.table_days))
