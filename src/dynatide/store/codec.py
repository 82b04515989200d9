"""The stored form of a value: its named fields and a version, as compressed MessagePack.

zlib's checksum exposes any damage. A field that is added with a default needs no new version.
"""

import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import MsgspecError, Raw, Struct, msgpack

from dynatide.errors import CorruptRecordError


class _Versioned(Struct):
    version: int
    value: Raw


def pack(version: int, value: object, other: Callable[[Any], Any] = float) -> bytes:
    """`other` converts what msgspec does not know, which by default is NumPy's floats."""
    encoded = Raw(msgpack.encode(value, enc_hook=other))
    return zlib.compress(msgpack.encode(_Versioned(version, encoded)))


def unpack[T](
    version: int, kind: type[T], stored: bytes, other: Callable[[type, Any], Any] | None = None
) -> T:
    found = msgpack.decode(zlib.decompress(stored), type=_Versioned)
    check_version(found.version, version)
    return msgpack.decode(found.value, type=kind, dec_hook=other)


def check_version(found: object, readable: int) -> None:
    if found != readable:
        raise ValueError(f"version {found}, where this release reads up to {readable}")


@contextmanager
def reading(what: str) -> Iterator[None]:
    """Damage shows in many ways, and callers need only one."""
    try:
        yield
    except (
        MsgspecError,
        zlib.error,
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
    ) as problem:
        raise CorruptRecordError(f"unreadable {what}: {problem}") from None
