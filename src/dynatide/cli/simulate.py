"""Replay a workload offline, beside the other options."""

from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path

from dynatide.advisor.comparison import Comparison, Scenario, compare
from dynatide.advisor.conclusion import conclude
from dynatide.advisor.wording import LIMITS, dollars, duration, over_maximum, percent, remarks
from dynatide.cli.options import (
    add_config_option,
    add_json_option,
    amount,
    check_schedule,
    load_config,
)
from dynatide.cli.output import notice, paragraph, print_json, print_table, progress, say
from dynatide.cli.scenario import add_scenario_options, check_outputs, write_lines
from dynatide.cli.trace_options import add_trace_options, hints
from dynatide.config.settings import Rule
from dynatide.dynamodb.capacity import SIDES
from dynatide.dynamodb.prices import TABLE_CLASSES, load_prices
from dynatide.errors import InputError
from dynatide.sim.conditions_file import find_conditions
from dynatide.sim.readers import read_trace
from dynatide.sim.table import HotKey
from dynatide.sim.trace import Trace, csv_lines, stamp
lazy from dynatide.advisor.report.pages import simulation_page
lazy from dynatide.sim.workloads import generate


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "traces",
        nargs="*",
        type=Path,
        metavar="TRACE",
        help="one table's history: traces, or CloudWatch or Grafana exports (default: generated)",
    )
    add_config_option(parser, default="none, with bounds of 1 and 40,000")
    parser.add_argument(
        "--table", metavar="NAME", help="picks the rule, and the table in a file that has several"
    )
    parser.add_argument("--index", metavar="NAME", help="replay this GSI of the table")
    add_scenario_options(parser)
    parser.add_argument("--timeline", type=Path, metavar="FILE", help="write CSV, a row a minute")
    add_json_option(parser)
    parser.add_argument(
        "--tuned", action="store_true", help="add AWS auto scaling tuned in hindsight (slower)"
    )
    parser.add_argument(
        "--table-class", choices=TABLE_CLASSES, default="standard", help="picks the prices"
    )
    parser.add_argument(
        "--hot-key", type=amount, metavar="SHARE", help="share of demand on one key, such as 0.5"
    )
    parser.add_argument("--buffer", action="store_true", help="queue throttled writes in SQS")
    for side in SIDES:
        parser.add_argument(
            f"--units-per-{side}",
            type=amount,
            default=1,
            metavar="N",
            help=f"mean units of a {side} request (default: 1)",
        )
    parser.add_argument(
        "--seed", type=int, default=0, help="which workload to generate, when there is no trace"
    )
    add_trace_options(parser)


def run(args: Namespace) -> int:
    inputs = [*args.traces, args.config, args.prices, Path(args.conditions)]
    check_outputs([args.timeline, args.report], inputs)
    scenario = _scenario(args)
    name, trace, notes = _workload(args)
    for note in notes:
        notice(note)
    with progress("Minutes replayed", len(trace.demand)) as update:
        result = compare(trace, scenario, update)
    for warning in over_maximum(result):
        notice(warning)
    if args.timeline:
        _write_timeline(args.timeline, result)
    if args.report:
        write_lines(args.report, [simulation_page(name, result, notes)])
    if args.json:
        conclusion = conclude(result)._asdict()
        print_json({"trace": name, "conclusion": conclusion, **result.as_json(), "notes": notes})
    else:
        _print(name, result)
    return 0


def _scenario(args: Namespace) -> Scenario:
    if args.hot_key is not None and not 0 < args.hot_key <= 1:
        raise InputError("--hot-key is a share above 0 and at most 1. For half, write 0.5.")
    if args.units_per_write < 1:
        raise InputError("--units-per-write must be at least 1, which is a write of up to 1 KB.")
    if args.units_per_read < 0.5:
        raise InputError("--units-per-read must be at least 0.5, which is the smallest read.")
    sizes = (args.units_per_read, args.units_per_write)
    rule = _rule(args) if args.config else Rule("*")
    return Scenario(
        policy=rule.policy_for(args.index),
        conditions=replace(find_conditions(args.conditions), units_per_request=sizes),
        prices=load_prices(args.prices),
        table_class=args.table_class,
        hot_key=args.hot_key and HotKey(args.hot_key),
        buffered=args.buffer or (rule.buffer and args.index is None),
        tuned=args.tuned,
    )


def _rule(args: Namespace) -> Rule:
    config = load_config(args)
    if not config.rules:
        raise InputError(f"{args.config} has no [[tables]] rule. Add one, or leave out --config.")
    # There are no tags offline, so such a rule is chosen by its label: --table env=prod.
    by_tag = {rule.label: rule for rule in config.rules if rule.tags}
    rule = (
        (by_tag.get(args.table) or config.rule_for(args.table)) if args.table else config.rules[0]
    )
    if rule is None:
        matches = ", ".join(rule.label for rule in config.rules[:10])
        raise InputError(f'No rule in {args.config} matches "{args.table}". It has: {matches}.')
    check_schedule(args, replace(config, rules=(rule,)))
    return rule


def _workload(args: Namespace) -> tuple[str, Trace, list[str]]:
    if not args.traces:
        return "A generated workload", generate(abs(args.seed), peak=3000), []
    trace, notes = read_trace(args.traces, hints(args))
    more = f" and {len(args.traces) - 1} more" if len(args.traces) > 1 else ""
    name = "/".join(filter(None, (args.table, args.index))) or args.traces[0].name + more
    return name, trace, notes


def _write_timeline(path: Path, result: Comparison) -> None:
    """Capacity is 0 while a rule with billing = "auto" has the table on-demand."""
    switched = result.switched if result.scenario.policy.billing == "auto" else None
    ours = switched or result.replay
    kinds = {"demand": result.trace.demand, "capacity": ours.capacity, "served": ours.served}
    columns = {
        f"{name}_{kind}": values[:, side]
        for kind, values in kinds.items()
        for side, name in enumerate(SIDES)
    }
    write_lines(path, csv_lines(result.trace.first_minute, columns))


def _print(name: str, result: Comparison) -> None:
    trace, scenario = result.trace, result.scenario
    paragraph(
        f"{name}: {duration(len(trace.demand))} from {stamp(trace.first_minute)}, simulated in "
        f"{scenario.conditions} conditions."
    )
    say()
    conclusion = conclude(result)
    paragraph(f"{conclusion.headline}. {conclusion.why}")
    for warning in conclusion.warnings:
        if warning not in over_maximum(result):  # those were notices
            paragraph(warning)
    say()
    print_table(
        ("Option", "Cost a month", "Dynatide saves", "Throttled", "Decreases a day", ""),
        (
            (
                option.name,
                dollars(option.dollars),
                "" if key == "dynatide" else dollars(result.saving(key)),
                percent(option.throttled),
                "-" if option.decreases_per_day is None else f"{option.decreases_per_day:.1f}",
                option.note,
            )
            for key, option in sorted(result.options.items(), key=lambda item: item[1].dollars)
        ),
    )
    say()
    for remark in (*remarks(result), f"Prices are {scenario.prices}.", LIMITS):
        paragraph(remark)
