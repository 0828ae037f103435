"""The plugin protocol's frames: a length of four bytes, and a CBOR map."""

import asyncio
from typing import Any

import cbor2

Frame = dict[str, Any]

MAX_BYTES = 16 << 20


class FrameError(Exception):
    pass


def write(stream: asyncio.StreamWriter, frame: Frame) -> None:
    if not stream.is_closing():
        body = cbor2.dumps(frame)
        stream.write(len(body).to_bytes(4, "big") + body)


async def read(stream: asyncio.StreamReader) -> Frame | None:
    """`None` at the end of the stream."""
    try:
        length = int.from_bytes(await stream.readexactly(4), "big")
        if length > MAX_BYTES:
            raise FrameError(f"a frame of {length} bytes is over the limit of {MAX_BYTES}")
        frame = cbor2.loads(await stream.readexactly(length))
    except (asyncio.IncompleteReadError, OSError):
        return None
    except cbor2.CBORDecodeError:
        raise FrameError("a frame is not CBOR") from None
    if not isinstance(frame, dict) or not isinstance(frame.get("t"), str):
        raise FrameError("a frame has no type")
    return frame


def result(corr: int, outcome: str, **more: object) -> Frame:
    delivered = outcome in ("sent", "transport_acknowledged", "destination_acknowledged")
    return {"t": "delivery_result", "corr": corr, "delivered": delivered, "outcome": outcome, **more}


def down(detail: str) -> Frame:
    return {"t": "health", "state": "down", "detail": detail}
