"""The adapter's `config`. An error names the key, and never quotes a value."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

DIRECT_PREFIX = "dm/"
UNVERIFIED = "unverified"
MAX_MEMBERS = 1024
RADIO_TYPES = ("RNodeInterface", "KISSInterface", "AX25KISSInterface")
# Whoever may apply an Adapter must not get to run programs, which some of Reticulum's other types and options do.
_INTERFACE_TYPES = (
    *RADIO_TYPES,
    *("TCPClientInterface", "TCPServerInterface", "BackboneInterface", "UDPInterface", "AutoInterface"),
    "SerialInterface",
)
_INTERFACE_OPTIONS = (
    *("type", "enabled", "mode", "bitrate", "announce_cap", "ingress_control", "network_name", "passphrase"),
    *("target_host", "target_port", "listen_ip", "listen_port", "forward_ip", "forward_port", "device", "devices"),
    *("group_id", "port", "speed", "databits", "parity", "stopbits", "flow_control", "callsign", "ssid"),
    *("frequency", "bandwidth", "txpower", "spreadingfactor", "codingrate"),
    *("airtime_limit_short", "airtime_limit_long", "id_callsign", "id_interval"),
)
_ADDRESS = re.compile(r"<?([0-9a-fA-F]{32})>?")


class SetupError(Exception):
    pass


@dataclass(frozen=True)
class Channel:
    name: str
    members: tuple[bytes, ...]
    is_open: bool
    positions: bool


@dataclass(frozen=True)
class Settings:
    storage: Path
    display_name: str
    rns_configdir: Path | None
    interfaces: dict[str, dict[str, str]]
    channels: dict[str, Channel]
    announce_interval: int
    stamp_cost: int
    max_stamp_cost: int
    propagation_node: bytes | Literal["auto"] | None
    sync_interval: int
    attempt_timeout: int
    verify_timeout: int
    max_text_bytes: int
    max_attachment_bytes: int
    #: Whether that was set, and not left at its default.
    wants_attachments: bool
    image_max_bytes: int
    delivery_limit_kb: int
    bit_rate: int

    @property
    def window(self) -> int:
        """What is open is in a radio's queue, ahead of any emergency."""
        has_radio = any(options["type"] in RADIO_TYPES for options in self.interfaces.values())
        return 3 if self.bit_rate or has_radio else 32

    def channel_of(self, sender: bytes) -> Channel | None:
        listed = (channel for channel in self.channels.values() if sender in channel.members)
        return next(listed, None) or next((channel for channel in self.channels.values() if channel.is_open), None)


def parse_address(text: object) -> bytes | None:
    """Clients show an address with or without angle brackets."""
    found = _ADDRESS.fullmatch(text.strip()) if isinstance(text, str) else None
    return bytes.fromhex(found[1]) if found else None


class _Table:
    def __init__(self, value: object, path: str) -> None:
        if not isinstance(value, dict):
            raise SetupError(f"`{path.rstrip('.') or 'config'}` must be a map")
        self._left = {key: entry for key, entry in value.items() if entry is not None}
        self._known: list[str] = []
        self._path = path

    def error(self, key: str, problem: str) -> SetupError:
        return SetupError(f"`{self._path}{key}` {problem}")

    def take(self, key: str, kind: type, description: str, default: Any = None) -> Any:
        self._known.append(key)
        value = self._left.pop(key, default)
        if value is not None and type(value) is not kind:
            raise self.error(key, f"must be {description}")
        return value

    def number(self, key: str, default: int, least: int, most: int) -> int:
        value: int = self.take(key, int, f"a whole number from {least} to {most}", default)
        if value != default and not least <= value <= most:
            raise self.error(key, f"must be {least} to {most}")
        return value

    def folder(self, key: str) -> Path | None:
        text = self.take(key, str, "a folder's path")
        if text is not None and (not text.strip() or "\0" in text):
            raise self.error(key, "must be a folder's path")
        return None if text is None else Path(os.path.expanduser(text))

    def finish(self) -> None:
        for key in self._left:
            raise SetupError(f"unknown field `{self._path}{key}`, expected one of {', '.join(self._known)}")


def _channel(value: object, path: str) -> Channel:
    table = _Table(value, path)
    name, listed = table.take("name", str, "text", ""), table.take("members", list, "a list of addresses", [])
    is_open, positions = (table.take(key, bool, "true or false", False) for key in ("open", "positions"))
    table.finish()
    if not name.strip() or name.startswith(DIRECT_PREFIX) or name == UNVERIFIED or not name.isprintable():
        raise table.error("name", f"must be set, and can neither be `{UNVERIFIED}` nor start with `{DIRECT_PREFIX}`")
    if len(listed) > MAX_MEMBERS:
        raise table.error("members", f"has more than {MAX_MEMBERS} entries")
    members: dict[bytes, None] = {}
    for index, member in enumerate(listed):
        if (address := parse_address(member)) is None:
            raise table.error(f"members[{index}]", "must be an LXMF address: 32 hex digits, in quotes")
        members[address] = None
    return Channel(name, tuple(members), is_open, positions)


def _channels(listed: list[object]) -> dict[str, Channel]:
    channels: dict[str, Channel] = {}
    for index, value in enumerate(listed):
        channel = _channel(value, f"channels[{index}].")
        if channels.setdefault(channel.name, channel) is not channel:
            raise SetupError(f"`channels[{index}].name` is that of an earlier channel")
    if sum(channel.is_open for channel in channels.values()) > 1:
        raise SetupError("only one of `channels` can be `open`, since a message names no channel")
    return channels


def _interface(name: str, value: object) -> dict[str, str]:
    path = f"interfaces.{name}"
    if not re.fullmatch(r"\w[\w .-]*", name):
        raise SetupError("the names in `interfaces` must be letters, digits, spaces, `.`, `_` and `-`")
    if not isinstance(value, dict) or value.get("type") not in _INTERFACE_TYPES:
        raise SetupError(f"`{path}.type` must be one of {', '.join(_INTERFACE_TYPES)}; for others, use `rns_configdir`")
    options = {"enabled": "True"}
    for key, option in value.items():
        if key not in _INTERFACE_OPTIONS:
            raise SetupError(
                f"`{path}.{key}` is not an option that `interfaces` takes; for others, use `rns_configdir`"
            )
        options[key] = text = str(option)
        if not isinstance(option, str | int | float) or not text.isprintable() or '"' in text or "%(" in text:
            raise SetupError(f'`{path}.{key}` must be a number, true, false, or one line of text without `"` or `%(`')
    return options


def _propagation_node(table: _Table) -> bytes | Literal["auto"] | None:
    expected = "`auto` or an address: 32 hex digits, in quotes"
    text = table.take("propagation_node", str, expected)
    if text == "auto":
        return "auto"
    if text is not None and parse_address(text) is None:
        raise table.error("propagation_node", f"must be {expected}")
    return parse_address(text)


def parse(config: object) -> Settings:
    table = _Table({} if config is None else config, "")
    if table.take("voice_to_codec2", bool, "left out: audio crosses as it is"):
        raise table.error("voice_to_codec2", "must be left out: audio crosses as it is")
    storage = table.folder("storage")
    settings = Settings(
        storage=storage or Path(),
        display_name=table.take("display_name", str, "text", "Switchyard"),
        rns_configdir=table.folder("rns_configdir"),
        interfaces={name: _interface(name, it) for name, it in table.take("interfaces", dict, "a map", {}).items()},
        channels=_channels(table.take("channels", list, "a list", [])),
        announce_interval=table.number("announce_interval", 3600, 60, 30 * 86_400),
        stamp_cost=table.number("stamp_cost", 0, 0, 32),
        max_stamp_cost=table.number("max_stamp_cost", 20, 0, 26),
        propagation_node=_propagation_node(table),
        sync_interval=table.number("sync_interval_secs", 300, 1, 86_400),
        attempt_timeout=table.number("attempt_timeout_secs", 25, 1, 3600),
        verify_timeout=table.number("verify_timeout_secs", 60, 1, 86_400),
        max_text_bytes=table.number("max_text_bytes", 0, 64, 1 << 20),
        max_attachment_bytes=table.number("max_attachment_bytes", 1_000_000, 0, 15_000_000),
        wants_attachments=isinstance(config, dict) and bool(config.get("max_attachment_bytes")),
        image_max_bytes=table.number("image_max_bytes", 0, 1, 15_000_000),
        delivery_limit_kb=table.number("lxmf_delivery_limit_kb", 8192, 1, 15_000),
        bit_rate=table.number("bit_rate", 0, 5, 100_000_000),
    )
    table.finish()
    if storage is None:
        raise table.error("storage", "is missing: name a folder for the adapter's key and state")
    if settings.rns_configdir and settings.interfaces:
        raise SetupError("set either `interfaces` or `rns_configdir`")
    if not settings.display_name.isprintable() or len(settings.display_name.encode()) > 128:
        raise table.error("display_name", "must be one line of at most 128 bytes")
    return settings


def from_environment() -> Settings:
    try:
        return parse(json.loads(os.environ.get("RELAYFABRIC_PLUGIN_CONFIG", "").strip() or "{}"))
    except (ValueError, RecursionError) as error:
        raise SetupError(f"bad configuration: RELAYFABRIC_PLUGIN_CONFIG is not JSON: {error}") from None
    except SetupError as error:
        raise SetupError(f"bad configuration: {error}") from None
