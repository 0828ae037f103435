"""Senders and readers that behave as the manual tells them to, and write down all that they are told."""

import http.client
import random
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from harness.api import Api, Response
from harness.drop import Key, deposit_body, payload
from harness.faults.ledger import Ledger
from harness.faults.world import EDGES, World
from harness.ports import LOOPBACK

_PATIENCE = 2.0
_PAUSE = 0.1
#: Well below what a destination may be owed, beyond which it would rightly dead-letter.
_MOST_OPEN = 20_000
_BROKEN = (OSError, http.client.HTTPException)


class _Listeners:
    """Goes to another after any failure, and now and then without one."""

    def __init__(self, listeners: Sequence[Api]) -> None:
        self._all = listeners
        self._current = 0

    def request(self, method: str, path: str, json: object = None, **headers: str) -> Response:
        current, self._current = self._current, (self._current + 1) % len(self._all)
        answer = self._all[current].request(method, path, json=json, headers=headers, timeout=_PATIENCE)
        if answer.status < 300 and random.random() < 0.9:
            self._current = current
        return answer


class Flow:
    def __init__(self, name: str, per_second: float) -> None:
        self.ledger = Ledger(name)
        self._per_second = per_second
        self._is_sending = self._is_reading = True
        self._threads: list[threading.Thread] = []

    def _spawn(self, work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except Exception as error:
                self.ledger.violations.append(f"{self.ledger.name}: a client gave up: {error!r}")

        self._threads.append(threading.Thread(target=guarded, daemon=True))
        self._threads[-1].start()

    def _batches(self, largest: int) -> Iterator[range]:
        due, ledger = time.monotonic(), self.ledger
        while self._is_sending:
            now = time.monotonic()
            # After an outage it catches up, but by no more than ten seconds' worth.
            due = max(due, now - 10)
            count = min(int((now - due) * self._per_second), largest)
            if count < 1 or ledger.offered - len(ledger.refused) - len(ledger.arrived) > _MOST_OPEN:
                time.sleep(0.05)
                continue
            due += count / self._per_second
            yield ledger.take(count)
            time.sleep(0.03)

    def stop_sending(self) -> None:
        """Returns once nothing is in doubt."""
        self._is_sending = False
        self._threads[0].join(300)
        if self._threads[0].is_alive():
            self.ledger.violate(5, "a sender never got a clear answer")

    def stop(self) -> None:
        self._is_reading = False
        for thread in self._threads[1:]:
            thread.join(30)


class ApiFlow(Flow):
    def __init__(
        self, name: str, per_second: float, source: tuple[Sequence[Api], str], sink: tuple[Sequence[Api], str]
    ) -> None:
        super().__init__(name, per_second)
        self._spawn(lambda: self._send(_Listeners(source[0]), f"api:{source[1]}"))
        self._spawn(lambda: self._read(_Listeners(sink[0]), f"/v1/endpoints/{sink[1]}", source[0] == sink[0]))

    def _send(self, listeners: _Listeners, source: str) -> None:
        for numbers in self._batches(500):
            batch = [{"source": source, "id": str(number), "body": self.ledger.body(number)} for number in numbers]
            (self.ledger.acknowledged if self._is_taken(listeners, batch) else self.ledger.refused).update(numbers)

    def _is_taken(self, listeners: _Listeners, batch: object) -> bool:
        """A plain no is believed, and the batch is never sent again. After any doubt, only a yes will do."""
        is_in_doubt = False
        while True:
            try:
                answer = listeners.request("POST", "/v1/messages", batch)
            except (ConnectionRefusedError, FileNotFoundError):
                pass
            except _BROKEN:
                is_in_doubt = True
            else:
                if answer.status == 200:
                    outcomes = {result["outcome"] for result in answer.json["results"]}
                    assert outcomes <= ({"accepted", "duplicate"} if is_in_doubt else {"accepted"}), answer.text[:300]
                    return True
                assert answer.status in (429, 503), answer.text
                is_in_doubt |= answer.json["code"] == "UNKNOWN"
                if not is_in_doubt:
                    time.sleep(5 * _PAUSE)
                    return False
            time.sleep(_PAUSE)

    def _read(self, listeners: _Listeners, path: str, is_direct: bool) -> None:
        while self._is_reading:
            with suppress(*_BROKEN):
                answer = listeners.request("POST", f"{path}/pull", {"max": 1000, "wait_secs": 1, "lease_secs": 5})
                assert answer.status in (200, 429, 503), answer.text
                deliveries = answer.json["deliveries"] if answer.status == 200 else []
                for it in deliveries:
                    delivery = (it["message_id"], it["delivery_id"])
                    self.ledger.arrive(it["body"], delivery, keeps_order=is_direct and it["attempt"] == 1)
                if deliveries:
                    listeners.request("POST", f"{path}/ack", {"leases": [it["lease"] for it in deliveries]})
                if len(deliveries) == 1000:
                    continue
            time.sleep(_PAUSE)


class MqttFlow(Flow):
    """The broker is outside, so its acknowledgement is the one that counts."""

    def __init__(self, name: str, per_second: float, port: int) -> None:
        super().__init__(name, per_second)
        self._client = Client(CallbackAPIVersion.VERSION2, "outside", protocol=MQTTv5)
        self._client.max_inflight_messages_set(1000)
        self._client.on_message = self._take
        self._client.connect(LOOPBACK, port, keepalive=600)
        self._client.subscribe("out", qos=1)
        self._client.loop_start()
        self._spawn(self._send)

    def _take(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        properties = dict(getattr(message.properties, "UserProperty", []))
        self.ledger.arrive(message.payload.decode(errors="replace"), properties.get("relayfabric-id"))

    def _publish(self, number: int) -> Any:
        properties = Properties(PacketTypes.PUBLISH)  # type: ignore[no-untyped-call]
        properties.UserProperty = ("relayfabric-id", str(number))
        return self._client.publish("in", self.ledger.body(number), qos=1, properties=properties)

    def _send(self) -> None:
        for numbers in self._batches(200):
            for number, sending in [(number, self._publish(number)) for number in numbers]:
                sending.wait_for_publish(60)
                assert sending.is_published()
                self.ledger.acknowledged.add(number)

    def stop(self) -> None:
        self._client.disconnect()
        self._client.loop_stop()


class DropFlow(Flow):
    def __init__(self, name: str, per_second: float, listeners: Sequence[Api]) -> None:
        super().__init__(name, per_second)
        self._key = Key()
        self._spawn(lambda: self._send(_Listeners(listeners)))
        self._spawn(lambda: self._read(_Listeners(listeners)))

    def _send(self, listeners: _Listeners) -> None:
        for (number,) in self._batches(1):
            body = deposit_body(self._key, self.ledger.body(number).encode())
            while number not in self.ledger.acknowledged:
                with suppress(*_BROKEN):
                    answer = listeners.request("POST", "/v1/drop/deposits", body, **{"Idempotency-Key": str(number)})
                    assert answer.status in (200, 201, 429, 503), answer.text
                    if answer.status < 300:
                        self.ledger.acknowledged.add(number)
                        continue
                time.sleep(_PAUSE)

    def _collect(self, listeners: _Listeners, cursor: str | None) -> str | None:
        owed = len(self.ledger.acknowledged)
        challenge = listeners.request("GET", f"/v1/drop/challenge?claim_key={self._key.claim}&action=collect")
        if challenge.status != 200:
            return cursor
        proof = self._key.prove(challenge.json["nonce"]) | ({"cursor": cursor} if cursor else {})
        answer = listeners.request("POST", "/v1/drop/collect", proof)
        if owed and answer.json.get("result") in ("ABSENT", "EXPIRED"):
            self.ledger.violate(5, f"a key with {owed} deposits was told {answer.json['result']}")
        if answer.status != 200:
            return cursor
        for deposit in answer.json["deposits"]:
            self.ledger.arrive(payload(deposit).decode(), deposit["id"], keeps_order=True)
        return str(answer.json["resume_cursor"])

    def _read(self, listeners: _Listeners) -> None:
        cursor = None
        while self._is_reading:
            with suppress(*_BROKEN):
                cursor = self._collect(listeners, cursor)
            time.sleep(_PAUSE)


def start(world: World, per_second: float) -> list[Flow]:
    hub, public = world.admin, [router.public for router in world.routers]
    flows: list[Flow] = [
        ApiFlow("api", per_second * 0.6, (hub, "in"), (hub, "out")),
        MqttFlow("mqtt", per_second * 0.12, world.broker.port),
        DropFlow("drop", min(per_second * 0.04, 10), public),
    ]
    for name, edge in zip(EDGES, world.edges, strict=True):
        flows.append(ApiFlow(f"from-{name}", per_second * 0.07, ([edge.api], "in"), (hub, f"from-{name}")))
        flows.append(ApiFlow(f"to-{name}", per_second * 0.07, (hub, f"to-{name}"), ([edge.api], "out")))
    return flows
