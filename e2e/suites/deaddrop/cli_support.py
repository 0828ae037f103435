"""Running `switchyardctl drop`, with its output as exact bytes."""

import json
import os
import pty
import subprocess
import tty
from contextlib import suppress

from harness import TIMEOUT, Key, built
from harness.process import environment

ABSENT, EXPIRED, DENIED, UNKNOWN, TIMED_OUT = 3, 4, 5, 6, 7
HOSTILE = "a\x1b[2J\x9b\x07\r\u202eb"


class Cli:
    """One user, with a folder, a key and perhaps a store."""

    def __init__(self, lab, url=None):
        self.lab = lab
        self.folder = lab.folder()
        self.key = Key()
        (self.folder / "seed").write_text(bytes(self.key.signing).hex())
        self.env = {
            "SWITCHYARD_DROP_KEY_FILE": "seed",
            "SWITCHYARD_DROP_URL": url or "",
            "SWITCHYARD_DATA_DIR": str(self.folder / ".switchyard"),
        }

    def command(self, *args):
        return [str(word) for word in (built("switchyardctl"), "drop", *args)]

    def run(self, *args, input=b"", env=None, stdout=subprocess.PIPE, status=0):
        __tracebackhide__ = True
        done = subprocess.run(
            self.command(*args),
            input=input,
            env=environment(self.env | (env or {})),
            cwd=self.folder,
            stdout=stdout,
            stderr=subprocess.PIPE,
            timeout=TIMEOUT,
        )
        assert done.returncode == status, f"{args} exited with {done.returncode}:\n{done.stderr.decode()}"
        return done

    def text(self, *args, **options):
        return self.run(*args, **options).stdout.decode()

    def json(self, *args, **options):
        return json.loads(self.text(*args, "-o", "json", **options))

    def records(self, *args, **options):
        return [json.loads(line) for line in self.text(*args, "-o", "json", **options).splitlines()]

    def error(self, *args, status=1, **options):
        return self.run(*args, status=status, **options).stderr.decode()

    def put(self, *args, **options):
        """Leaves a deposit for this user, and returns its id."""
        return self.json("put", "--to", self.key.public, *args, **options)["id"]

    def spawn(self, *args):
        return self.lab.spawn("ctl", self.command(*args), env=self.env, cwd=self.folder)

    def on_terminal(self, *args):
        """What a terminal is sent. It must fit the terminal's buffer."""
        screen, device = pty.openpty()
        tty.setraw(device)
        try:
            self.run(*args, stdout=device)
        finally:
            os.close(device)
        shown = b""
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):
            while chunk := reader.read(4096):
                shown += chunk
        return shown.decode()


def is_harmless(text):
    return all(character == "\n" or character.isprintable() for character in text)
