"""Starting Reticulum, and what its interfaces say of themselves."""

import fcntl
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import LXMF
import RNS
from RNS.vendor.configobj import ConfigObj, ConfigObjError

from relayfabric_lxmf.logs import log, without_addresses
from relayfabric_lxmf.settings import RADIO_TYPES, Settings

_USUAL_FOLDERS = ("/etc/reticulum", "~/.config/reticulum", "~/.reticulum")
_NOT_NETWORKS = ("LocalServerInterface", "LocalClientInterface")
_RADIO_FIGURES = {
    "airtime_long": "air_util_tx",
    "channel_load_long": "channel_utilization",
    "noise_floor": "noise_floor",
}
# Reticulum waits six round trips for a proof, which on a fast link is less than a propagation node needs for a stamp.
_LEAST_PROOF_WAIT_MS = 5000


class StackError(Exception):
    """For operators: what is wrong, and what to do."""


@dataclass(frozen=True)
class Survey:
    online: int
    #: One for each interface that is not.
    problems: list[str]
    #: Of the slowest radio.
    bit_rate: int | None
    gauges: dict[str, float]


def write_durably(path: Path, data: bytes) -> None:
    draft = path.with_name(f"{path.name}.new")
    with draft.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def claim_storage(folder: Path) -> None:
    """Until the process ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(folder / "lock", os.O_RDWR | os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise StackError(f"another adapter uses {folder}; give each its own `storage`") from None
    except OSError as error:
        raise StackError(
            f"cannot write to {folder}: {error.strerror}; set `storage` to a folder of this user's"
        ) from None


def _identity(path: Path) -> Any:
    if not path.exists():
        write_durably(path, RNS.Identity().get_private_key())
    key = path.read_bytes()
    if len(key) != RNS.Identity.KEYSIZE // 8:
        raise StackError(f"{path} is not a Reticulum identity; restore it, or delete it to get a new address")
    return RNS.Identity.from_bytes(key)


def _configuration_folder(settings: Settings) -> Path:
    if settings.interfaces:
        lines = ["# Written at each start, from the adapter's `interfaces`.", "[reticulum]", "share_instance = No"]
        lines += ["enable_transport = No", "discover_interfaces = No", "[interfaces]"]
        for name, options in settings.interfaces.items():
            lines += [f"[[{name}]]", *(f'{key} = "{value}"' for key, value in options.items())]
        (folder := settings.storage / "reticulum").mkdir(exist_ok=True)
        write_durably(folder / "config", "\n".join([*lines, ""]).encode())
        return folder
    # Without a file, Reticulum would write one that multicasts on the LAN.
    usual = (Path(os.path.expanduser(folder)) for folder in _USUAL_FOLDERS)
    for folder in [settings.rns_configdir] if settings.rns_configdir else usual:
        if os.path.isfile(folder / "config"):
            return folder
    place = settings.rns_configdir or "this user's home"
    raise StackError(f"there is no Reticulum `config` in {place}; set `interfaces`, or `rns_configdir` to one's folder")


def _configured_interfaces(path: Path) -> dict[str, Any]:
    try:
        section = ConfigObj(str(path)).get("interfaces", {})
    except (ConfigObjError, UnicodeError) as error:
        line = getattr(next(iter(getattr(error, "errors", ())), error), "line_number", "?")
        raise StackError(f"{path} is not a Reticulum configuration; see its line {line}") from None
    return {name: options for name, options in section.items() if isinstance(options, dict)}


def _device_problem(options: dict[str, Any]) -> str | None:
    port = str(options.get("port", ""))
    if not port.startswith("/"):
        return None
    if not os.path.exists(port):
        return f"there is no {port}; plug the radio in, and look for its name in /dev/serial/by-id"
    if not os.access(port, os.R_OK | os.W_OK):
        return f"this user may not open {port}; add it to the device's group, which is usually dialout"
    return None


class Stack:
    def __init__(self, settings: Settings, last_words: Callable[[str], None]) -> None:
        """Call it on the main thread. Reticulum may end the process here, after `last_words`."""
        folder = _configuration_folder(settings)
        self._interfaces = _configured_interfaces(folder / "config")
        self._last_words: Callable[[str], None] | None = last_words
        self._last_line = ""
        self.identity = _identity(settings.storage / "identity")
        RNS.Link.TRAFFIC_TIMEOUT_MIN_MS = _LEAST_PROOF_WAIT_MS
        self.reticulum = RNS.Reticulum(configdir=str(folder), loglevel=RNS.LOG_ERROR, logdest=self._log)
        self._last_words = None
        storage, limit = str(settings.storage), settings.delivery_limit_kb
        self.router = LXMF.LXMRouter(identity=self.identity, storagepath=storage, delivery_limit=limit)

    def _log(self, line: str) -> None:
        line = without_addresses(re.sub(r"^(\[[^]]*\] *)+", "", line)).partition("\n")[0]
        # An interface that is away says so every five seconds.
        if line != self._last_line:
            self._last_line = line
            log.warning("Reticulum: %s", line)
        if self._last_words and (found := re.match('The interface "(.*)" could not be created', line)):
            problem = _device_problem(self._interfaces.get(found[1], {})) or "check its options, and see the log"
            self._last_words(f"the interface {found[1]} cannot be opened: {problem}")

    def survey(self) -> Survey:
        try:
            listed = self.reticulum.get_interface_stats()["interfaces"]
        except (OSError, EOFError):
            return Survey(0, ["the shared Reticulum instance does not answer; start rnsd"], None, {})
        networks = [it for it in listed if it["type"] not in _NOT_NETWORKS and "parent_interface_name" not in it]
        problems = [self._problem(it["short_name"]) for it in networks if not it["status"]]
        radios = [it for it in listed if it["type"] in (*RADIO_TYPES, "RNodeSubInterface")]
        gauges = {
            gauge: radio[key] for radio in radios for key, gauge in _RADIO_FIGURES.items() if radio.get(key) is not None
        }
        bit_rate = min((int(radio["bitrate"]) for radio in radios if (radio.get("bitrate") or 0) >= 1), default=None)
        return Survey(
            len(networks) - len(problems), problems if networks else ["no interface is enabled"], bit_rate, gauges
        )

    def _problem(self, name: str) -> str:
        options = self._interfaces.get(name, {})
        host = f"{options.get('target_host')}:{options.get('target_port')}"
        cause = _device_problem(options) or (f"{host} does not answer" if "target_host" in options else "see the log")
        return f"the interface {name} is offline: {cause}"
