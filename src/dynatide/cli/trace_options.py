"""Flags that settle what a metrics export does not say about itself."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from zoneinfo import ZoneInfo

from dynatide.dynamodb.capacity import SIDES
from dynatide.sim.readers.series import PER_PERIOD, PER_SECOND, STATISTICS, Hints


def add_trace_options(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("reading exports", "An error says when one is needed.")
    group.add_argument(
        "--timezone",
        type=_zone,
        metavar="ZONE",
        help="zone of times that name none, such as Europe/Madrid (default: UTC)",
    )
    group.add_argument("--unit", choices=(PER_SECOND, PER_PERIOD), help="what the values are")
    group.add_argument(
        "--statistic",
        choices=STATISTICS,
        metavar="NAME",
        help="the CloudWatch statistic that was exported; only Sum gives throughput",
    )
    group.add_argument("--period", type=_period, metavar="SECONDS", help="length of one datapoint")
    for side in SIDES:
        group.add_argument(
            f"--{side}-column", metavar="NAME", help=f"heading, id or number of the {side}s"
        )
    group.add_argument("--date-order", choices=("dmy", "mdy"), help="for dates like 01/02/2027")
    group.add_argument(
        "--decimal", choices=(".", ","), metavar="MARK", help="the decimal mark: . or ,"
    )
    group.add_argument(
        "--idle-gaps", action="store_true", help="count minutes with no datapoint as zero"
    )


def hints(args: Namespace) -> Hints:
    return Hints(
        timezone=args.timezone,
        date_order=args.date_order,
        decimal=args.decimal,
        unit=args.unit,
        statistic=args.statistic,
        period=args.period,
        columns=(args.read_column, args.write_column),
        table=args.table,
        index=args.index,
        idle_gaps=args.idle_gaps,
    )


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except KeyError, ValueError, OSError:
        raise ArgumentTypeError(f"{name!r} is not a zone name such as Europe/Madrid") from None


def _period(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 86_400):
        raise ArgumentTypeError(f"{text!r} is not a number of seconds from 1 to 86400")
    return int(text)
