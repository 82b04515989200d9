"""`dynatide demo`: the real handlers on an emulated account. It needs no AWS access."""

import sys
from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from io import TextIOWrapper
from itertools import chain
from pathlib import Path

from dynatide.cli import output
from dynatide.cli.trace_options import add_trace_options, hints
from dynatide.errors import DynatideError
lazy from dynatide.emulation import scenes
lazy from dynatide.sim.readers import read_trace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--trace", type=Path, metavar="FILE", help="run this workload's last day")
    parser.add_argument("--table", metavar="NAME", help="the table to take from an export")
    parser.add_argument("--index", metavar="NAME", help="the GSI to take from an export")
    parser.add_argument("--all", action="store_true", help="list every update, with its sentence")
    add_trace_options(parser)


def run(args: Namespace) -> int:
    if not all(map(find_spec, ("moto", "aws_lambda_powertools"))):
        raise DynatideError("The demo needs its extra: pip install 'dynatide[demo]'")
    if args.trace:
        trace, notes = read_trace([args.trace], hints(args))
        for note in notes:
            output.notice(note)
        playing = [scenes.recorded(trace, args.all)]
    else:
        playing = [scenes.morning(args.all), scenes.buffered_spike(args.all)]
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every encoding has the charts' bars
    for scene in playing:
        title = next(scene)
        for line in chain((title, "=" * len(title)), scene):
            output.say(line)
        output.say()
    output.paragraph(
        "The Lambda handlers were real; the account and its clock were emulated. Next, `dynatide"
        " simulate` compares costs, and `dynatide advise` does so on your own tables' history."
    )
    return 0
