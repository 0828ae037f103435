"""A throwaway certificate authority."""

from collections.abc import Sequence
from pathlib import Path

from harness.process import Command, run
from harness.programs import installed

LOOPBACK_NAMES = ("IP:127.0.0.1", "DNS:localhost")


class Certificates:
    """A new authority, `ca`, and a certificate from it that serves a server or a client: `cert` and `key`."""

    def __init__(self, folder: Path, names: Sequence[str] = LOOPBACK_NAMES) -> None:
        self._folder = folder
        self.ca, self._ca_key = self._create("ca", ["-addext", "keyUsage=critical,keyCertSign"])
        self.cert, self.key = self.issue("server", names)

    def issue(self, name: str, names: Sequence[str] = LOOPBACK_NAMES) -> tuple[Path, Path]:
        """Another certificate and its key."""
        extensions = [
            "basicConstraints=critical,CA:FALSE",
            "extendedKeyUsage=serverAuth,clientAuth",
            f"subjectAltName={','.join(names)}",
        ]
        additions = [word for extension in extensions for word in ("-addext", extension)]
        return self._create(name, ["-CA", self.ca, "-CAkey", self._ca_key, *additions])

    def _create(self, name: str, options: Command) -> tuple[Path, Path]:
        cert, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", str(key)]
        run(
            [installed("openssl"), "req", "-x509", *new_key, "-days", 2, "-subj", f"/CN={name}", "-out", cert, *options]
        )
        return cert, key
