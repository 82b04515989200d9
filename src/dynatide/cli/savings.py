"""`dynatide savings`: what was paid, against each table's earlier setup. It only reads."""

import re
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dynatide.advisor.savings import MEASURED, MODELLED, Figures, Savings
from dynatide.advisor.wording import date, dollars
from dynatide.aws.clients import Clients
from dynatide.cli import options
from dynatide.cli.output import notice, paragraph, print_json, print_table, progress, safe, say
from dynatide.cli.places import region_prices
from dynatide.cli.scenario import (
    add_prices_option,
    add_report_option,
    check_outputs,
    write_csv,
    write_lines,
)
from dynatide.cli.stack import NEEDS_ATTENTION, add_stack_options, open_store
from dynatide.dynamodb.prices import load_prices
from dynatide.dynamodb.usage import KEPT_MONTHS, month_of, month_start
from dynatide.errors import InputError
from dynatide.operations.savings.record import UsageRecord
from dynatide.sim.baselines.earlier_setup import replay_setup
from dynatide.sim.trace import stamp
lazy from dynatide.advisor.report import render  # the template engine is slow to load

_TAGS_SHOWN = 2
_COLUMNS = ("Earlier*", "Paid", "Own bill*", "Saving*", "On-demand", "Throttled", "Before*")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--month", type=_month, metavar="YYYY-MM", help="a UTC month (default: this one, so far)"
    )
    parser.add_argument(
        "--tag", action="append", metavar="KEY", help="total by this tag; repeat it for more"
    )
    parser.add_argument("--csv", type=Path, metavar="FILE", help="write the figures as CSV")
    add_prices_option(parser)
    add_report_option(parser)
    add_stack_options(parser)


def _month(text: str) -> str:
    if not (found := re.fullmatch(r"([2-9]\d{3})[-/](0?[1-9]|1[0-2])", text.strip(), re.ASCII)):
        raise ArgumentTypeError(f"{text!r} is not a year and a month, such as 2027-01")
    return f"{found[1]}-{int(found[2]):02}"


def run(args: Namespace) -> int:
    present = month_of(int(time.time() // 60))
    month, oldest = args.month or present, month_of(month_start(present, -KEPT_MONTHS))
    if not oldest <= month <= present:
        raise InputError(f"There is no record of {month}. Choose one from {oldest} to {present}.")
    check_outputs([args.report, args.csv], [args.prices])
    load_prices(args.prices)  # a mistake in the file should not wait for AWS
    clients = Clients(options.session(args))
    record = UsageRecord(clients, open_store(clients, args), replay_setup)
    if month < (first := month_of(record.first)):
        raise InputError(f"There is no record of {month}: the stack was deployed in {first}.")
    usage, end = record.read(month, partial(progress, "Tables' unrecorded days read"))
    prices = region_prices(clients, args.prices)
    savings = Savings(month, end, clients.session.region_name, usage, prices)

    known = savings.tag_keys()
    keys = [_tag_key(key, known) for key in dict.fromkeys(args.tag)] if args.tag else known
    if args.csv:
        write_csv(args.csv, _csv_rows(savings, keys))
    if args.report:
        page = render("savings.html", savings=savings, tags=keys, problems=record.problems)
        write_lines(args.report, [page])
    if args.json:
        print_json(_as_json(savings, keys) | {"problems": record.problems})
    else:
        _print(savings, keys, len(keys) if args.tag else _TAGS_SHOWN)
    for problem in record.problems:
        notice(problem)
    return NEEDS_ATTENTION if record.problems else 0


def _tag_key(typed: str, known: list[str]) -> str:
    alike = [key for key in known if key.casefold() == typed.casefold()]
    if typed in known or len(alike) == 1:
        return typed if typed in known else alike[0]
    listed = f"Its tables have: {', '.join(sorted(known))}." if known else "None has any tag."
    raise InputError(f'No table in this month has the tag "{typed}". {listed}')


def _as_json(savings: Savings, keys: list[str]) -> dict[str, object]:
    def by_tag(key: str) -> list[dict[str, object]]:
        rows = savings.by_tag(key)
        return [{"value": r.value, "tables": r.tables, **r.figures.as_json()} for r in rows]

    return {
        "month": savings.month,
        "until": stamp(savings.end_minute),
        "region": savings.region,
        "prices": savings.prices.as_json(),
        "measured": MEASURED,
        "modelled": MODELLED,
        "total": savings.total.as_json(),
        "stack_bill": savings.stack.own_bill,
        "tables": [row.as_json() | {"tags": row.tags} for row in savings.tables],
        "tags": {key: by_tag(key) for key in keys},
        "days": [{"date": date(day), **f.as_json()} for day, f in savings.by_day().items()],
    }


def _csv_rows(savings: Savings, keys: list[str]) -> list[dict[str, object]]:
    def row(kind: str, name: str | None, figures: Figures, **more: object) -> dict[str, object]:
        named = {"month": savings.month, "kind": kind, "name": name, "tag": more.get("tag")}
        amounts = {
            f"{column}_{'measured' if column in MEASURED else 'modelled'}": amount
            for column, amount in figures.as_json().items()
        }
        return named | amounts | {key: more.get(key) for key in ("days", "earlier_setup", "notes")}

    return [
        *(row("table", table.table, table.figures, **table.as_json()) for table in savings.tables),
        row("stack", None, savings.stack),
        row("total", None, savings.total),
        *(row("tag", r.value, r.figures, tag=key) for key in keys for r in savings.by_tag(key)),
    ]


def _cells(figures: Figures) -> Iterator[str]:
    money = figures.earlier, figures.paid, figures.own_bill, figures.saving, figures.on_demand
    yield from map(dollars, money)
    yield from (f"{n:,}" for n in (figures.throttled_minutes, figures.earlier_throttled_minutes))


def _print(savings: Savings, keys: list[str], most_tags: int) -> None:
    say(f"{savings.month} in {savings.region}, {savings.extent}")
    paragraph(savings.verdict())
    if not savings.tables:
        return
    say()
    rows = [[r.table, r.earlier_setup, f"{r.days:.1f}", *_cells(r.figures)] for r in savings.tables]
    rows += [["(stack)", "", "", *_cells(savings.stack)], ["Total", "", "", *_cells(savings.total)]]
    print_table(["Table", "Earlier setup", "Days", *_COLUMNS], rows)
    for key in keys[:most_tags]:
        say()
        groups = [
            ["(no such tag)" if row.value is None else row.value, row.tables, *_cells(row.figures)]
            for row in savings.by_tag(key)
        ]
        print_table([f"Tag {safe(key)}", "Tables", *_COLUMNS], groups)
    say()
    if others := keys[most_tags:]:
        paragraph(f"--tag totals by another tag: {', '.join(others[:20])}.")
    for row in savings.tables:
        for warning in row.warnings():
            paragraph(f"{row.table}: {warning}")
    say("* is modelled. Throttled and Before count minutes, now and under the earlier setup.")
    for remark in savings.remarks():
        paragraph(remark)
