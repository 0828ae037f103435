"""One `switchyard-edge`."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from harness.lab import Lab
from harness.node import Config, Node
from harness.process import Command, run
from harness.programs import built


class Edge(Node):
    """It has no admin listener, so `api` is its socket, which can be reached from any network namespace.

    Its configuration is the folder `config_dir`: `site.yaml` is the test's, and `join` adds a file beside it.
    """

    def __init__(
        self,
        name: str,
        folder: Path,
        config: Config | None = None,
        *,
        prefix: Command = (),
        args: Command = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(name, folder, 0, {})
        self.api = self.socket_api
        self.config_dir = folder / "etc"
        self.config_dir.mkdir()
        self.config_path.unlink()
        self.config_path = self.config_dir / "site.yaml"
        self._program: Command = [*prefix, built("switchyard-edge")]
        self._places: Command = ["--data-dir", self.data_dir, "--config", self.config_dir]
        self.command = [*self._program, "run", *self._places, *args]
        self.env = dict(env or {})
        if config is not None:
            self.write_config(config)

    def verb(
        self, *args: str | Path | int, check: bool = True, input: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        """Runs `switchyard-edge` to its end, with this edge's prefix, folders and environment."""
        return run([*self._program, *args, *self._places], check=check, input=input, env=self.env, cwd=self.folder)

    def join(self, invite: str, *, check: bool = True) -> subprocess.CompletedProcess[str]:
        return self.verb("join", "-", input=invite, check=check)

    @property
    def node_id(self) -> str:
        """It makes the identity if there is none yet."""
        return self.verb("id").stdout.strip()

    @property
    def joined_path(self) -> Path:
        """The file that `join` wrote."""
        (path,) = self.config_dir.glob("backbone-*.yaml")
        return path

    def joined(self) -> list[dict[str, Any]]:
        """The manifests in that file, the FederationPeer first."""
        return list(yaml.safe_load_all(self.joined_path.read_text()))

    def write_manifests(self, *resources: Mapping[str, Any], path: Path | None = None) -> None:
        """Replaces `manifests.yaml`, or `path`. The edge reads it at its next start or reload."""
        (path or self.config_dir / "manifests.yaml").write_text(json.dumps(resources))


def new_edge(
    lab: Lab,
    config: Config | None = None,
    *,
    invite: str | None = None,
    prefix: Command = (),
    args: Command = (),
    env: Mapping[str, str] | None = None,
    start: bool = True,
) -> Edge:
    """An edge that `lab` owns, which first joins if there is an invite. `prefix` must exec, as `ip netns exec` does."""
    folder = lab.folder("edge")
    edge = Edge(folder.name, folder, config, prefix=prefix, args=args, env=env)
    if invite is not None:
        edge.join(invite)
    return lab._own(edge, start)
