"""Real processes for tests: nodes, the services that they use, and clients that talk to them. See docs/testing.md."""

from harness.api import Api, Metrics, Response
from harness.certificates import Certificates
from harness.cluster import Cluster
from harness.config import (
    adapter,
    dead_drop,
    mail_service,
    manifests,
    policy,
    public_service,
    quota,
    route,
    signals_service,
)
from harness.drop import DropClient, Key
from harness.kube import PATIENCE, Kube
from harness.lab import Lab
from harness.markers import sightings
from harness.mosquitto import Mosquitto, MqttMessage, Subscriber
from harness.nats import Nats
from harness.node import Node
from harness.plugin import EXTENSIONS, VOUCHED, Frame, Plugin, encode
from harness.postgres import Database, Postgres
from harness.process import Process, run
from harness.programs import REPOSITORY, built, installed
from harness.proxy import Proxy
from harness.waiting import TIMEOUT, stays, wait_equal, wait_for

__all__ = [
    "EXTENSIONS",
    "PATIENCE",
    "REPOSITORY",
    "TIMEOUT",
    "VOUCHED",
    "Api",
    "Certificates",
    "Cluster",
    "Database",
    "DropClient",
    "Frame",
    "Key",
    "Kube",
    "Lab",
    "Metrics",
    "Mosquitto",
    "MqttMessage",
    "Nats",
    "Node",
    "Plugin",
    "Postgres",
    "Process",
    "Proxy",
    "Response",
    "Subscriber",
    "adapter",
    "built",
    "dead_drop",
    "encode",
    "installed",
    "mail_service",
    "manifests",
    "policy",
    "public_service",
    "quota",
    "route",
    "run",
    "sightings",
    "signals_service",
    "stays",
    "wait_equal",
    "wait_for",
]
