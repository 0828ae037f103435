"""Manifests, without their boilerplate."""

from collections.abc import Sequence
from typing import Any

import yaml


def route(name: str, sources: Sequence[str], destinations: Sequence[str], **spec: object) -> dict[str, Any]:
    return _resource("Route", name, {"sources": list(sources), "destinations": list(destinations), **spec})


def adapter(name: str, **spec: object) -> dict[str, Any]:
    return _resource("Adapter", name, spec)


def dead_drop(name: str = "drop", *, maxTtl: str | None = None, **settings: object) -> dict[str, Any]:
    retention = {"maxTtl": maxTtl} if maxTtl else {}
    return _resource("PublicService", name, {"type": "dead-drop", **retention, "deadDrop": settings})


def manifests(*resources: dict[str, Any]) -> str:
    return yaml.safe_dump_all(resources, sort_keys=False)


def _resource(kind: str, name: str, spec: dict[str, object]) -> dict[str, Any]:
    return {"apiVersion": "switchyard.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
