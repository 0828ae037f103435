"""What signal-cli 0.14 tells its clients, as a strict JSON Schema. It keeps the stand-in from inventing a field."""

from typing import Any

from jsonschema import Draft202012Validator

_TEXT, _NUMBER, _FLAG = {"type": ["string", "null"]}, {"type": ["integer", "null"]}, {"type": "boolean"}


def _record(always: dict[str, Any], **sometimes: Any) -> dict[str, Any]:
    return {"type": "object", "properties": always | sometimes, "required": [*always], "additionalProperties": False}


def _texts(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), _TEXT)


def _numbers(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), _NUMBER)


def _list(item: dict[str, Any], least: int = 1) -> dict[str, Any]:
    return {"type": "array", "items": item, "minItems": least}


_MENTIONS = _list(_record(_texts("name number uuid") | _numbers("start length")))
_FILE = _record(_texts("contentType filename id caption") | _numbers("size width height uploadTimestamp"))
_QUOTED_FILES = _list(_record(_texts("contentType filename")), least=0)
_ALWAYS = _numbers("timestamp expiresInSeconds") | {"message": _TEXT, "isExpirationUpdate": _FLAG, "viewOnce": _FLAG}
_SOMETIMES = {
    "groupInfo": _record(_texts("groupId groupName") | {"revision": _NUMBER, "type": {"enum": ["DELIVER", "UPDATE"]}}),
    "quote": _record(
        _texts("author authorNumber authorUuid text") | {"id": _NUMBER, "attachments": _QUOTED_FILES},
        mentions=_MENTIONS,
    ),
    "reaction": _record(
        _texts("emoji targetAuthor targetAuthorNumber targetAuthorUuid")
        | {"targetSentTimestamp": _NUMBER, "isRemove": _FLAG}
    ),
    "mentions": _MENTIONS,
    "attachments": _list(_FILE),
    "previews": _list(_record(_texts("url") | {"image": _FILE})),
    "remoteDelete": _record({"timestamp": _NUMBER}),
}
_DATA = _record(_ALWAYS, **_SOMETIMES)
_EDIT = _record({"targetSentTimestamp": _NUMBER, "dataMessage": _DATA})
_RECEIPT = {"when": _NUMBER, "timestamps": _list(_NUMBER)} | dict.fromkeys(["isDelivery", "isRead", "isViewed"], _FLAG)
_SENT = _record(_ALWAYS | _texts("destination destinationNumber destinationUuid"), **_SOMETIMES, editMessage=_EDIT)
_ENVELOPE = _record(
    _texts("source sourceNumber sourceUuid sourceName")
    | _numbers("sourceDevice timestamp serverReceivedTimestamp serverDeliveredTimestamp"),
    dataMessage=_DATA,
    editMessage=_EDIT,
    syncMessage=_record({}, sentMessage=_SENT),
    receiptMessage=_record(_RECEIPT),
    typingMessage=_record({"action": _TEXT, "timestamp": _NUMBER}, groupId=_TEXT),
)
_RESULT = _record(
    {"recipientAddress": _record(_texts("uuid number username")), "type": {"pattern": "^(SUCCESS|[A-Z_]+_FAILURE)$"}},
    token=_TEXT,
    retryAfterSeconds=_NUMBER,
)

RECEIVED = Draft202012Validator(_record({}, envelope=_ENVELOPE, exception=_record(_texts("message type"))))
RESPONSE = Draft202012Validator(_record({"timestamp": _NUMBER, "results": _list(_RESULT, least=0)}))
