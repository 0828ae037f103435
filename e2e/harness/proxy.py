"""A TCP proxy between two loopback ports, for links that fail."""

import socket
import threading
from contextlib import suppress

from harness.ports import LOOPBACK


class Proxy:
    """The direction `up` is from the client to the server."""

    def __init__(self, port: int, target: int) -> None:
        self.port = port
        #: Connections that it has passed on, in all.
        self.accepted = 0
        #: What it has read in each direction, held bytes included.
        self.seen = {"up": bytearray(), "down": bytearray()}
        self._target = target
        self._refusing = False
        self._held: set[str] = set()
        self._links: set[tuple[socket.socket, socket.socket]] = set()
        self._stranded: set[tuple[socket.socket, socket.socket]] = set()
        self._changed = threading.Condition()
        self._listener = socket.create_server((LOOPBACK, port))
        threading.Thread(target=self._accept, name=f"proxy {port}", daemon=True).start()

    @property
    def connections(self) -> int:
        """Those that are open now."""
        return len(self._links)

    def hold(self, *directions: str) -> None:
        """Stops passing bytes `up`, `down` or both, without closing anything: a link that has silently died."""
        with self._changed:
            self._held = set(directions or self.seen)

    def strand(self) -> None:
        """Silences the open connections for good, and passes new ones: a server that has moved to another address."""
        with self._changed:
            self._stranded |= self._links

    def cut(self) -> None:
        """Closes every connection, discarding what is held, and turns new ones away."""
        with self._changed:
            self._refusing = True
            for link in list(self._links):
                self._drop(link)

    def restore(self) -> None:
        """Undoes `hold` and `cut`."""
        with self._changed:
            self._refusing = False
            self._held = set()
            self._changed.notify_all()

    def close(self) -> None:
        self.cut()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                self._link(self._listener.accept()[0])

    def _link(self, client: socket.socket) -> None:
        server = socket.socket()
        with self._changed:
            if self._refusing or server.connect_ex((LOOPBACK, self._target)) != 0:
                client.close()
                server.close()
                return
            self._links.add((client, server))
            self.accepted += 1
        threading.Thread(target=self._relay, args=(client, server), daemon=True).start()

    def _relay(self, client: socket.socket, server: socket.socket) -> None:
        link = (client, server)
        with client, server:
            down = threading.Thread(target=self._pump, args=(link, server, client, "down"), daemon=True)
            down.start()
            self._pump(link, client, server, "up")
            down.join()

    def _pump(
        self, link: tuple[socket.socket, socket.socket], source: socket.socket, sink: socket.socket, direction: str
    ) -> None:
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(1 << 16):
                # As one step, so that what a test has seen is not caught by its next `hold`.
                with self._changed:
                    self.seen[direction] += data
                    self._wait_released(link, direction)
                sink.sendall(data)
        # A dead link does not pass on a hang-up either.
        self._wait_released(link, direction)
        with self._changed:
            self._drop(link)

    def _wait_released(self, link: tuple[socket.socket, socket.socket], direction: str) -> None:
        with self._changed:
            self._changed.wait_for(
                lambda: (direction not in self._held and link not in self._stranded) or link not in self._links
            )

    def _drop(self, link: tuple[socket.socket, socket.socket]) -> None:
        self._links.discard(link)
        for end in link:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self._changed.notify_all()
