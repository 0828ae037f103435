"""A private Mosquitto, and its own command-line clients as the independent far side."""

import getpass
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.ports import LOOPBACK, is_listening
from harness.process import Command, Process, run
from harness.programs import installed
from harness.waiting import TIMEOUT, wait_for


class Mosquitto(Process):
    """Keeps sessions across a restart unless told otherwise. `settings` are further lines of mosquitto.conf."""

    def __init__(
        self, name: str, folder: Path, port: int, *, persistence: bool = True, settings: Sequence[str] = ()
    ) -> None:
        self.port = port
        self.url = f"mqtt://{LOOPBACK}:{port}"
        self.config_path = folder / "mosquitto.conf"
        lines = [
            f"listener {port} {LOOPBACK}",
            "allow_anonymous true",
            "set_tcp_nodelay true",
            # The default of 1,000 drops the rest of a burst.
            "max_queued_messages 0",
            f"persistence {str(persistence).lower()}",
            f"persistence_location {folder}/",
            *(f"log_type {kind}" for kind in ("error", "warning", "notice", "information", "subscribe", "unsubscribe")),
            # Started by root, it would otherwise become a user who cannot read our files.
            *([f"user {getpass.getuser()}"] if os.geteuid() == 0 else []),
        ]
        overridden = {line.split()[0] for line in settings} - {"listener", "log_type"}
        kept = [line for line in lines if line.split()[0] not in overridden]
        self.config_path.write_text("\n".join([*kept, *settings, ""]))
        super().__init__(name, folder, [installed("mosquitto"), "-c", self.config_path])

    def is_ready(self) -> bool:
        return is_listening(self.port)

    def wipe(self) -> None:
        assert not self.running, "stop Mosquitto before wiping it"
        (self.folder / "mosquitto.db").unlink(missing_ok=True)

    def client(self, program: str, topic: str, *options: str | Path | int) -> Command:
        """The command line of `mosquitto_pub` or `mosquitto_sub` for this broker, at QoS 1."""
        return [installed(program), "-h", LOOPBACK, "-p", self.port, "-q", 1, "-t", topic, *options]

    def publish(self, topic: str, payload: str | bytes, *options: str | Path | int) -> None:
        """Returns once the broker has acknowledged it."""
        source = self.folder / "payload"
        source.write_bytes(payload.encode() if isinstance(payload, str) else payload)
        run(self.client("mosquitto_pub", topic, *(["-f", source] if payload else ["-n"]), *options))

    def publish_lines(self, topic: str, lines: Iterable[str], *options: str | Path | int) -> None:
        """One message for each line, over one connection."""
        text = "".join(f"{line}\n" for line in lines)
        run(self.client("mosquitto_pub", topic, "-l", *options), input=text, timeout=3 * TIMEOUT)

    def wait_subscribed(self, topic_filter: str, *, count: int = 1) -> None:
        """Waits until clients have subscribed to exactly this filter `count` times, over all runs."""
        self.wait_log(rf"(?m)^\d+: \S+ \d {re.escape(topic_filter)}$", count=count)


@dataclass(frozen=True)
class MqttMessage:
    topic: str
    payload: bytes
    retained: bool
    #: Version 5 only, as `mosquitto_sub` prints them: `name:value name:value`.
    user_properties: str
    #: Version 5 only: the seconds that it had left to live.
    expiry: int | None

    @property
    def text(self) -> str:
        return self.payload.decode()


class Subscriber(Process):
    """`mosquitto_sub` with a persistent session, so that it misses nothing while it reconnects."""

    def __init__(self, name: str, folder: Path, broker: Mosquitto, topic: str, options: Command) -> None:
        self._broker = broker
        session = ["-V", "5", "-i", name, "-c", "-x", "3600", "-F", "%t\t%x\t%r\t%P\t%E"]
        super().__init__(name, folder, broker.client("mosquitto_sub", topic, *session, *options))

    def is_ready(self) -> bool:
        return re.search(rf"(?m)^\d+: {re.escape(self.name)} \d ", self._broker.log) is not None

    @property
    def messages(self) -> list[MqttMessage]:
        rows = (line.split("\t") for line in self.stdout.split("\n")[:-1])
        return [
            MqttMessage(topic, bytes.fromhex(payload), retained == "1", properties, int(expiry) if expiry else None)
            for topic, payload, retained, properties, expiry in rows
        ]

    @property
    def texts(self) -> list[str]:
        return [message.text for message in self.messages]

    def wait_count(self, count: int, *, timeout: float = TIMEOUT) -> list[str]:
        """Waits for at least `count` messages, and returns the text of all that came."""
        __tracebackhide__ = True
        wait_for(lambda: self.stdout.count("\n"), lambda seen: seen >= count, what=f"{count} messages", timeout=timeout)
        return self.texts
