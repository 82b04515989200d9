"""Find the command, run it, and turn its failure into a sentence and an exit code."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
lazy from importlib.metadata import version

from dynatide.cli.failures import explain
from dynatide.cli.output import notice

# Each is a module beside this one with `add_arguments(parser)` and `run(args) -> int`.
# Only the chosen one is imported, which keeps `--help` quick.
COMMANDS = {
    "advise": "rank the account's tables by what Dynatide would save",
    "simulate": "replay a workload offline, beside AWS's own options",
    "export": "save a table's last 14 days as a trace",
    "init": "write dynatide.toml from the account's tables",
    "plan": "show what the controller would do now, changing nothing",
    "adopt": "take a table over from AWS auto scaling or on-demand",
    "release": "give a table back, with its earlier setup restored",
    "boost": "put a floor under a table's capacity for a time",
    "pause": "stop changing capacity, without a deploy",
    "resume": "undo a pause",
    "status": "show capacity, consumption, decreases and recent decisions",
    "history": "show demand, capacity, throttling and decisions around a time",
    "savings": "show what was paid, against each table's earlier setup",
    "buffer": "inspect a write buffer and redrive its dead letters",
    "partitions": "estimate partitions and capacity units",
    "probe": "measure the real service on a scratch table, for a few cents",
    "score": "score the policy on a folder of traces",
    "demo": "run the real handlers on an emulated account",
}


def main(argv: Sequence[str] | None = None) -> int:
    # The matrices are tiny, so BLAS threads only cost start-up time and fight for cores.
    for variable in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(variable, "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        args = _parse(list(sys.argv[1:] if argv is None else argv))
        code = int(args.run(args))
        sys.stdout.flush()
    except KeyboardInterrupt:
        notice("Interrupted.")
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python flushes stdout once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as problem:
        if (known := explain(problem)) is None:
            raise
        sentence, code = known
        for line in sentence.split("\n"):
            notice(line)
    return code


def _parse(words: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="dynatide",
        description="Autoscaling for DynamoDB.",
        epilog="Exit codes: 0 fine, 1 failed, 2 bad input, 3 ran but something needs attention.",
    )
    parser.add_argument("--version", action="version", version=_version(words))
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:
            module = import_module(f"dynatide.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(words or ["--help"])


def _version(words: list[str]) -> str:
    if not words or not words[0].startswith("--v"):
        return ""  # reading package metadata would slow every other command
    return f"dynatide {version('dynatide')}"
