"""Options that several commands share."""

import math
import os
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

lazy import boto3  # slow to load, and offline commands never need it

from dynatide.cli.output import notice
from dynatide.config.settings import Config
from dynatide.errors import InputError
lazy from dynatide.config.parser import parse_config
lazy from dynatide.config.warnings import rule_problems

DEFAULT_CONFIG = Path("dynatide.toml")


def add_aws_options(parser: ArgumentParser) -> None:
    parser.add_argument("--profile", help="AWS profile (default: as the AWS CLI finds it)")
    parser.add_argument("--region", help="AWS Region (default: as the AWS CLI finds it)")


def add_config_option(parser: ArgumentParser, default: str = f"./{DEFAULT_CONFIG}") -> None:
    """`default` is for the help text. `args.config` is None when the option is left out."""
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help=f"configuration file (default: {default})"
    )


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON instead of text")


def amount(text: str) -> float:
    """An argparse type for rates, sizes and prices."""
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= 1e12:
        raise ArgumentTypeError(f"{text!r} is not a plain number from 0 to 1e12, such as 1500")
    return value


def load_config(args: Namespace) -> Config:
    """Read `--config`, or else ./dynatide.toml."""
    path = args.config or DEFAULT_CONFIG
    try:
        return parse_config(path.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        raise InputError(
            f"{path} does not exist. Write it with `dynatide init`, or name a file with --config."
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except InputError as problem:
        raise InputError(f"{path}: {problem}") from None


def check_schedule(args: Namespace, config: Config) -> None:
    """Warn of declared peaks that can do nothing, or that their own rule cannot honour."""
    for problem in rule_problems(config, time.time()):
        notice(f"{args.config or DEFAULT_CONFIG}: {problem}")


def session(args: Namespace) -> boto3.Session:
    # The AWS CLI honours AWS_REGION, and boto3 only AWS_DEFAULT_REGION.
    region = args.region or os.environ.get("AWS_REGION")
    return boto3.Session(profile_name=args.profile, region_name=region)
