"""Where the node is: a socket on this machine, or routers' admin listeners."""

import asyncio
import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, quote, urlsplit

from relayfabric_lxmf.settings import SetupError

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_REMEDIES = {
    "401": "; check the token",
    "403": "; the token is not this adapter's",
    "404": "; is an Adapter of this name applied and enabled?",
}


@dataclass(frozen=True)
class Socket:
    path: str

    def __str__(self) -> str:
        return self.path

    async def connect(self, name: str) -> Streams:
        return await asyncio.open_unix_connection(self.path)


@dataclass(frozen=True)
class Router:
    url: SplitResult
    tls: ssl.SSLContext | None
    #: A file is read for each connection, so that it can be replaced without a restart.
    token: str | Path = field(repr=False)

    def __str__(self) -> str:
        return self.url.geturl()

    async def connect(self, name: str) -> Streams:
        request = [
            f"GET {self.url.path.rstrip('/')}/v1/adapters/{quote(name, safe='')}/attach HTTP/1.1",
            f"Host: {self.url.netloc}",
            "Connection: upgrade",
            "Upgrade: relayfabric-plugin/1",
            f"Authorization: Bearer {_read_token(self.token)}",
        ]
        port = self.url.port or (443 if self.tls else 80)
        reader, writer = await asyncio.open_connection(self.url.hostname, port, ssl=self.tls)
        try:
            writer.write("\r\n".join([*request, "", ""]).encode())
            status = (await reader.readuntil(b"\r\n\r\n"))[9:12].decode("ascii", "replace")
            if status != "101":
                raise ConnectionError(f"the router answered {status!r}{_REMEDIES.get(status, '')}")
        except BaseException:
            writer.close()
            raise
        return reader, writer


Place = Socket | Router


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()


def _read_token(token: str | Path) -> str:
    text = token.read_text("utf-8-sig", "replace").strip() if isinstance(token, Path) else token
    if not (text and text.isascii() and text.isprintable()):
        raise OSError("the token is empty, or holds a character that HTTP does not allow")
    return text


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _router(text: str, token: str | Path) -> Router:
    url = urlsplit(text.strip())
    if url.scheme not in ("http", "https") or not url.hostname or url.username or url.port == 0:
        raise ValueError("write each as https://HOST:PORT")
    if url.scheme == "https":
        return Router(url, ssl.create_default_context(cafile=_variable("SWITCHYARD_CA_FILE") or None), token)
    if not _is_loopback(url.hostname):
        raise ValueError("http:// would send the token in the clear, and is allowed only on loopback")
    return Router(url, None, token)


def from_environment() -> list[Place]:
    if path := _variable("RELAYFABRIC_SOCKET"):
        return [Socket(path)]
    urls = [url for url in _variable("SWITCHYARD_URL").split(",") if url.strip()]
    if not urls:
        raise SetupError("no node to attach to: set RELAYFABRIC_SOCKET to a plugin socket, or SWITCHYARD_URL")
    text, file = _variable("SWITCHYARD_TOKEN"), _variable("SWITCHYARD_TOKEN_FILE")
    if bool(text) == bool(file):
        raise SetupError("SWITCHYARD_URL needs exactly one of SWITCHYARD_TOKEN and SWITCHYARD_TOKEN_FILE")
    token = text or Path(file)
    try:
        _read_token(token)
    except OSError as error:
        raise SetupError(f"cannot read the token: {error}") from None
    try:
        return [_router(url, token) for url in urls]
    except ValueError as error:
        raise SetupError(f"SWITCHYARD_URL: {error}") from None
    except OSError as error:
        raise SetupError(f"SWITCHYARD_CA_FILE: {error}") from None
