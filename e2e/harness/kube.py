"""kubectl and helm, bound to one cluster and one namespace."""

import json
import re
import subprocess
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from harness.process import Command, run
from harness.programs import REPOSITORY
from harness.waiting import wait_for

#: A pod can take this long to be replaced on a busy machine.
PATIENCE = 180.0

#: Objects as data, or the text of manifests.
Manifest = Mapping[str, Any] | str

_OPERATOR_GROUPS = ("switchyard.dev", "events.k8s.io")
_OPERATOR_RESOURCES = ("secrets", "deployments", "persistentvolumeclaims")


@dataclass(frozen=True)
class Kube:
    #: Goes in front of every command, and points it at the cluster.
    prefix: Command
    env: Mapping[str, str] = field(default_factory=dict)
    namespace: str = "default"

    def within(self, namespace: str) -> "Kube":
        return replace(self, namespace=namespace)

    def new_namespace(self, name: str, *, restricted: bool = True) -> "Kube":
        labels = {"pod-security.kubernetes.io/enforce": "restricted"} if restricted else {}
        self.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        return self.within(name)

    def run(
        self,
        command: Command,
        *,
        check: bool = True,
        input: str | None = None,
        cwd: Path = REPOSITORY,
        timeout: float = 2 * PATIENCE,
    ) -> subprocess.CompletedProcess[str]:
        """Any command, with the cluster as its current context."""
        __tracebackhide__ = True
        done = run([*self.prefix, *command], check=False, input=input, env=self.env, cwd=cwd, timeout=timeout)
        if check and done.returncode != 0:
            words = " ".join(map(str, command))
            raise AssertionError(f"{words} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
        return done

    def kubectl(
        self, *args: str | Path | int, check: bool = True, input: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        __tracebackhide__ = True
        return self.run(["kubectl", "--namespace", self.namespace, *args], check=check, input=input)

    def helm(
        self, *args: str | Path | int, check: bool = True, input: str | None = None
    ) -> subprocess.CompletedProcess[str]:
        __tracebackhide__ = True
        return self.run(["helm", "--namespace", self.namespace, *args], check=check, input=input)

    def apply(
        self, *manifests: Manifest, dry_run: bool = False, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        """With `dry_run` the API server judges the objects, admission included, and stores nothing."""
        __tracebackhide__ = True
        text = "\n---\n".join(each if isinstance(each, str) else json.dumps(each) for each in manifests)
        options = ["--dry-run=server"] if dry_run else []
        return self.kubectl("apply", *options, "-f", "-", input=f"---\n{text}", check=check)

    def get(self, kind: str, name: str) -> Any:
        """The object, or None."""
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "-o", "json").stdout or "null")

    def items(self, kinds: str, selector: str = "") -> list[Any]:
        return list(json.loads(self.kubectl("get", kinds, "--selector", selector, "-o", "json").stdout)["items"])

    def patch(self, kind: str, name: str, patch: Mapping[str, Any]) -> None:
        self.kubectl("patch", kind, name, "--type=merge", "--patch", json.dumps(patch))

    def delete(self, *args: str) -> None:
        self.kubectl("delete", "--ignore-not-found", *args)

    def conditions(self, kind: str, name: str) -> dict[str, Any]:
        """By type. Empty until the status describes the object's present generation."""
        found = self.get(kind, name) or {}
        status = found.get("status", {})
        if not status or status.get("observedGeneration") != found["metadata"]["generation"]:
            return {}
        return {condition["type"]: condition for condition in status.get("conditions", [])}

    def wait_reason(self, kind: str, name: str, reason: str, *, of: str = "Ready") -> dict[str, Any]:
        """Waits until the condition `of` has this reason, and returns all conditions."""
        __tracebackhide__ = True
        return wait_for(
            lambda: self.conditions(kind, name),
            lambda conditions: conditions.get(of, {}).get("reason") == reason,
            what=f"{of} of {kind}/{name} to have the reason {reason}",
            timeout=PATIENCE,
        )

    def wait_ready(self, kind: str, name: str) -> dict[str, Any]:
        __tracebackhide__ = True
        return self.wait_reason(kind, name, "Ready")

    def api_writes(self) -> Counter[str]:
        """Requests so far, by anyone and whatever their outcome, to change what the operator may change, bar Leases."""
        writes: Counter[str] = Counter()
        metrics = self.kubectl("get", "--raw", "/metrics").stdout
        for text, count in re.findall(r"(?m)^apiserver_request_total\{(.*)\} (\S+)$", metrics):
            labels = dict(re.findall(r'(\w+)="([^"]*)"', text))
            ours = labels["group"] in _OPERATOR_GROUPS or labels["resource"] in _OPERATOR_RESOURCES
            if ours and labels["verb"] not in ("GET", "LIST", "WATCH"):
                writes[f"{labels['verb']} {labels['resource']}/{labels['subresource']}"] += int(float(count))
        return writes

    def install_crds(self) -> None:
        self.kubectl("apply", "--server-side", "-f", REPOSITORY / "crds")
        self.kubectl("wait", "--for=condition=Established", "-f", REPOSITORY / "crds")
