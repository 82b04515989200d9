"""Dynatide's packages and one function's libraries, bundled for Lambda without Docker."""

import platform
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from uv import find_uv_bin

from dynatide.errors import DynatideError

PINS = Path(__file__).with_name("lambda-requirements.txt")
PACKAGES = ("dynatide", "dynatide_lambdas")

_BASICS = ("aws-lambda-powertools", "boto3", "msgspec")
_SCHEDULES = ("cronsim", "tzdata")  # Lambda does not promise the system's zone files
LIBRARIES = {
    "controller": (*_BASICS, *_SCHEDULES, "numpy"),
    "watchdog": (*_BASICS, *_SCHEDULES),
    "handback": (*_BASICS, *_SCHEDULES),
    "relay": (*_BASICS, *_SCHEDULES),
    "boost": (*_BASICS, *_SCHEDULES),
    "recorder": (*_BASICS, *_SCHEDULES, "numpy"),
    "drainer": _BASICS,
}


@dataclass(frozen=True)
class Target:
    python: str
    arm: bool
    platform: str | None  # as uv names it; None for this machine's


LAMBDA = Target("3.15", True, "aarch64-manylinux_2_34")
THIS_MACHINE = Target(
    ".".join(platform.python_version_tuple()[:2]), platform.machine() in ("arm64", "aarch64"), None
)


@dataclass(frozen=True)
class Bundle:
    handler: str  # a module of dynatide_lambdas
    target: Target = LAMBDA
    files: tuple[tuple[str, str], ...] = ()  # more to ship: names and their text

    def fingerprint(self) -> str:
        """Everything that decides the output, so that an unchanged bundle is not built again."""
        recipe = Path(__file__).read_bytes(), PINS.read_bytes()
        compiled = bool(interpreter(self.target.python))
        return sha256(repr((self, _sources(), recipe, compiled)).encode()).hexdigest()

    def build(self, out: Path) -> None:
        self._install(out)
        sources = _sources() | {name: text.encode() for name, text in self.files}
        _prune(out, b"".join(text for path, text in sources.items() if path.endswith(".py")))
        for path, source in sources.items():
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            (out / path).write_bytes(source)
        if python := interpreter(self.target.python):
            # Lambda's disk is read-only, so without this every cold start compiles everything.
            # A zip file loses timestamps, hence bytecode that does not check them.
            options = ["-q", "-j0", "--invalidation-mode", "unchecked-hash", "-d", "/var/task"]
            _run([python, "-m", "compileall", *options, str(out)], "compile the Lambda bundle")
        # Lambda runs as another user, and the CDK CLI zips files with the modes that they have.
        for written in out.rglob("*"):
            written.chmod(0o755 if written.is_dir() else 0o644)

    def _install(self, out: Path) -> None:
        command = [find_uv_bin(), "pip", "install", "--quiet", "--only-binary", ":all:"]
        command += ["--target", str(out), "--python", sys.executable]
        command += ["--python-version", self.target.python]
        if self.target.platform:
            command += ["--python-platform", self.target.platform]
        # As a URL, because uv splits a list of constraint files at spaces.
        command += ["--constraints", PINS.as_uri()]
        command += ["--link-mode", "copy"]  # or setting a file's mode would alter uv's cache
        command += LIBRARIES[self.handler]
        _run(command, "fetch the Lambda bundle's libraries (for a mirror, set UV_DEFAULT_INDEX)")


def _sources() -> dict[str, bytes]:
    """Every file of our packages, by its path in the bundle."""
    roots = [Path(str(files(package))) for package in PACKAGES]
    return {
        path.relative_to(root.parent).as_posix(): path.read_bytes()
        for root in roots
        for path in sorted(root.rglob("*"))
        if path.is_file() and path.suffix != ".pyc"
    }


def _prune(out: Path, source: bytes) -> None:
    """Most of boto3 describes services that our source never names."""
    services = [path for path in out.glob("boto*/data/*") if path.is_dir()]
    unused = [path for path in services if f'"{path.name}"'.encode() not in source]
    for path in [*unused, *out.glob("bin"), *out.glob("numpy/**/tests")]:
        shutil.rmtree(path)


@cache
def interpreter(version: str) -> str | None:
    """An installed Python of this version, of any processor: only it can write its bytecode."""
    if version == THIS_MACHINE.python:
        return sys.executable
    command = [find_uv_bin(), "python", "find", "--no-project", "--no-python-downloads"]
    found = subprocess.run([*command, f"cpython{version}"], capture_output=True, text=True)
    return found.stdout.strip() or None


def _run(command: list[str], purpose: str) -> None:
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        raise DynatideError(f"could not {purpose}:\n{done.stdout.strip()}")
