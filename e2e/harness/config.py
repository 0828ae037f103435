"""Manifests, without their boilerplate."""

from collections.abc import Mapping, Sequence
from typing import Any

import yaml


def route(name: str, sources: Sequence[str], destinations: Sequence[str], **spec: object) -> dict[str, Any]:
    return _resource("Route", name, {"sources": list(sources), "destinations": list(destinations), **spec})


def adapter(name: str, **spec: object) -> dict[str, Any]:
    return _resource("Adapter", name, spec)


def policy(
    name: str, match: Mapping[str, object] | None = None, *, spec: Mapping[str, object] | None = None, **rules: object
) -> dict[str, Any]:
    """`spec` is for the fields beside `match` and `rules`."""
    return _resource("Policy", name, {**({"match": dict(match)} if match else {}), **(spec or {}), "rules": rules})


def quota(name: str, match: Mapping[str, object] | None = None, **spec: object) -> dict[str, Any]:
    return _resource("Quota", name, {**({"match": dict(match)} if match else {}), **spec})


def public_service(name: str, ingress: Sequence[str], egress: Sequence[str], **spec: object) -> dict[str, Any]:
    return _resource("PublicService", name, {"type": "chat", "ingress": list(ingress), "egress": list(egress), **spec})


def mail_service(
    domains: Sequence[str], *, name: str = "mail", maxTtl: str | None = None, **settings: object
) -> dict[str, Any]:
    patience = {"maxTtl": maxTtl} if maxTtl else {}
    return _resource(
        "PublicService", name, {"type": "mail", **patience, "mail": {"domains": list(domains), **settings}}
    )


def signals_service(service_id: str, url: str, **settings: object) -> dict[str, Any]:
    signals = {"serviceId": service_id, "url": url, **settings}
    return _resource("PublicService", "signals", {"type": "signals", "signals": signals})


def dead_drop(name: str = "drop", *, maxTtl: str | None = None, **settings: object) -> dict[str, Any]:
    retention = {"maxTtl": maxTtl} if maxTtl else {}
    return _resource("PublicService", name, {"type": "dead-drop", **retention, "deadDrop": settings})


def manifests(*resources: dict[str, Any]) -> str:
    return yaml.safe_dump_all(resources, sort_keys=False)


def _resource(kind: str, name: str, spec: dict[str, object]) -> dict[str, Any]:
    return {"apiVersion": "switchyard.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec}
