"""CBOR, read as strictly as a typed decoder reads it."""

from collections.abc import Mapping
from typing import Any

import cbor2

Map = dict[str, Any]
#: For each key, its type or the types that it may have. A key that may be null may be absent.
Shape = Mapping[str, type | tuple[type, ...]]

NULL = type(None)


class Refused(Exception):
    """Why something from a peer was not accepted. The peer is never told."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Refused(reason)


def decode(data: bytes) -> Any:
    try:
        return cbor2.loads(data)
    except (cbor2.CBORDecodeError, RecursionError) as error:
        raise Refused(f"it is not CBOR: {error}") from error


def shaped(value: object, shape: Shape, what: str) -> Map:
    """`value`, if it is a map with these keys. Other keys are ignored."""
    if not isinstance(value, dict):
        raise Refused(f"{what} is not a map")
    for key, kinds in shape.items():
        # Not `isinstance`, to which a boolean is an integer.
        found = type(value.get(key))
        require(found in (kinds if isinstance(kinds, tuple) else (kinds,)), f"{key} of {what} is {found.__name__}")
    return value
