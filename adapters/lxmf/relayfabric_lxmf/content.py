"""Between a message's LXMF fields and the node's attachments, replies and positions. Any field may be malformed."""

import mimetypes
import re
from dataclasses import dataclass, field
from typing import Any

import LXMF
from RNS.vendor import umsgpack

from relayfabric_lxmf.frames import Frame

_MAX_ATTACHMENTS = 64
_MAX_NAME_BYTES = 255
_MAX_TEXT_BYTES = 1_000_000
_ID_BYTES = 32
_LOCATION_SENSOR = 2
_IMAGE_FORMATS = {"image/jpeg": "jpg", "image/png": "png", "image/webp": "webp", "image/gif": "gif"}
_ANY_FILE = "application/octet-stream"


@dataclass
class Content:
    kind: str = "text"
    body: str = ""
    attachments: list[Frame] = field(default_factory=list)
    #: The id of the message that it answers.
    subject: bytes | None = None
    location: dict[str, float] | None = None


def _text(value: object, max_bytes: int = _MAX_TEXT_BYTES) -> str:
    raw = value.encode("utf-8", "replace") if isinstance(value, str) else value if isinstance(value, bytes) else b""
    return raw.decode("utf-8", "replace").encode()[:max_bytes].decode("utf-8", "ignore")


def _id(value: object) -> bytes | None:
    return value if isinstance(value, bytes) and len(value) == _ID_BYTES else None


def _file(name: str, data: bytes, mime: str | None = None) -> Frame:
    return {"filename": name, "mime": mime or mimetypes.guess_type(name)[0] or _ANY_FILE, "data": data}


def _files(fields: dict[Any, Any]) -> list[Frame]:
    files = []
    match fields.get(LXMF.FIELD_IMAGE):
        case [kind, bytes(data), *_]:
            ending = re.sub("[^a-z0-9]", "", _text(kind, 8).lower()) or "bin"
            files.append(_file(f"image.{ending}", data, "image/jpeg" if ending == "jpg" else f"image/{ending}"))
    match fields.get(LXMF.FIELD_AUDIO):
        case [LXMF.AM_OPUS_OGG, bytes(data), *_]:
            files.append(_file("voice.ogg", data, "audio/ogg"))
        case [int(mode), bytes(data), *_]:
            files.append(_file(f"voice-mode-{mode}.bin", data))
    listed = fields.get(LXMF.FIELD_FILE_ATTACHMENTS)
    for entry in listed if isinstance(listed, list) else ():
        match entry:
            case [name, bytes(data), *_]:
                files.append(_file(_text(name, _MAX_NAME_BYTES) or "file", data))
    return files


def _location(telemetry: object) -> dict[str, float] | None:
    try:
        place = umsgpack.unpackb(telemetry)[_LOCATION_SENSOR]
        latitude, longitude, altitude = (int.from_bytes(part, "big", signed=True) for part in place[:3])
    except Exception:  # The sender chose these bytes.
        return None
    if abs(latitude) > 90e6 or abs(longitude) > 180e6 or abs(altitude) >> 31:
        return None
    return {"latitude": latitude / 1e6, "longitude": longitude / 1e6, "altitude": altitude / 100}


def _within(files: list[Frame], limit: int, image_limit: int) -> tuple[list[Frame], list[str]]:
    """Those that fit, and a note for the others. A note names no file, since the node would not vet that name."""
    kept, notes = [], []
    for file in files[:_MAX_ATTACHMENTS]:
        most = min(limit, image_limit) if image_limit and file["mime"].startswith("image/") else limit
        if len(file["data"]) <= most:
            kept.append(file)
        else:
            notes.append(f"(dropped an attachment: {len(file['data'])} B over {most} B limit)")
    if len(files) > _MAX_ATTACHMENTS:
        notes.append(f"(dropped {len(files) - _MAX_ATTACHMENTS} more attachments)")
    return kept, notes


def _lines(*parts: str) -> str:
    return "\n".join(part for part in parts if part)


def read(title: object, text: object, fields: object, *, max_attachment_bytes: int, positions: bool) -> Content | None:
    """`None` for a message of housekeeping alone."""
    fields = fields if isinstance(fields, dict) else {}
    match fields.get(LXMF.FIELD_REACTION):
        case {LXMF.REACTION_TO: subject, LXMF.REACTION_CONTENT: emoji} if _id(subject) and _text(emoji):
            return Content("reaction", _text(emoji, 64), subject=_id(subject))
    files, notes = _within(_files(fields), max_attachment_bytes, 0)
    body = _lines(_text(title, 1024), _text(text), *notes)
    location = _location(fields.get(LXMF.FIELD_TELEMETRY)) if positions else None
    if body or files:
        return Content("text", body, files, _id(fields.get(LXMF.FIELD_REPLY_TO)), location)
    return Content("location", location=location) if location else None


def write(send: Frame, *, max_attachment_bytes: int, image_max_bytes: int) -> tuple[str, dict[int, object]]:
    """The text and the fields. Clients show one image in the message, and the rest as files."""
    files, notes = _within(send.get("attachments") or [], max_attachment_bytes, image_max_bytes)
    fields: dict[int, object] = {}
    if image := next((file for file in files if file["mime"] in _IMAGE_FORMATS), None):
        fields[LXMF.FIELD_IMAGE] = [_IMAGE_FORMATS[image["mime"]], image["data"]]
    if others := [[file["filename"], file["data"]] for file in files if file is not image]:
        fields[LXMF.FIELD_FILE_ATTACHMENTS] = others
    return _lines(send["body"], *notes), fields
