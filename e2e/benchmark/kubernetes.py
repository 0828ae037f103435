"""Measures the operator beside the floor of the API server. See docs/performance.md.

Exits with 1 if a target is missed, and with 2 if a run fails.
"""

import argparse
import http.client
import json
import os
import signal
import ssl
import statistics
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import yaml

from harness import Cluster, Kube, Lab, Process, built, route, wait_for
from harness.kube_cluster import Unavailable, local_cluster
from harness.node import ADMIN_TOKEN

SINGLE_TARGET_SECONDS = 1.0
BULK_TARGET_SECONDS = 30.0
BULK_ROUTES = 1000
SINGLE_ROUTES = 20
CONNECTIONS = 8
PATIENCE = 300.0


class Routes:
    """The Routes of one namespace, over connections that stay open, and when a watch first showed each as Ready."""

    def __init__(self, namespace: str) -> None:
        self._path = f"/apis/switchyard.dev/v1alpha1/namespaces/{namespace}/routes"
        config = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self._address: str = cluster["server"].removeprefix("https://")
        self._tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self._tls.load_cert_chain(user["client-certificate"], user["client-key"])
        self._local = threading.local()
        self._ready_at: dict[str, float] = {}
        self._changed = threading.Condition()
        # The API server answers 429 until its cache of a new kind is filled.
        watch = wait_for(self._watch, lambda answer: answer.status == 200, what="a watch on Routes")
        self._follower = threading.Thread(target=self._follow, args=[watch], daemon=True)
        self._follower.start()

    def create(self, name: str) -> None:
        self._request("POST", self._path, route(name, [f"api:{name}-in"], [f"api:{name}-out"]))

    def create_and_mark_ready(self, name: str) -> None:
        """The least that the API server must do for a Route to become Ready."""
        self.create(name)
        common = {
            "status": "True",
            "message": "",
            "observedGeneration": 1,
            "lastTransitionTime": "2000-01-01T00:00:00Z",
        }
        conditions = [
            {"type": each, "reason": each, **common} for each in ("Accepted", "ResolvedRefs", "Programmed", "Ready")
        ]
        status = {"status": {"observedGeneration": 1, "conditions": conditions}}
        self._request("PATCH", f"{self._path}/{name}/status", status, "application/merge-patch+json")

    def delete_all(self) -> None:
        self._request("DELETE", self._path, {})

    def seconds_to_ready(self, write: Callable[[str], None], names: Sequence[str]) -> float:
        """From the first request until the watch has shown all of them Ready."""
        began = time.monotonic()
        if len(names) == 1:
            write(names[0])
        else:
            with ThreadPoolExecutor(CONNECTIONS) as pool:
                list(pool.map(write, names))
        waiting = list(names)
        with self._changed:
            while waiting:
                if waiting[-1] in self._ready_at:
                    waiting.pop()
                elif not self._follower.is_alive():
                    raise RuntimeError("the API server ended the watch")
                elif time.monotonic() > began + PATIENCE:
                    raise RuntimeError(f"the Route {waiting[-1]} did not become Ready")
                else:
                    self._changed.wait(1)
            return max(self._ready_at[name] for name in names) - began

    def _connect(self) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._address, context=self._tls)

    def _request(self, method: str, path: str, body: object, content_type: str = "application/json") -> None:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._connect()
        self._local.connection.request(method, path, json.dumps(body).encode(), {"Content-Type": content_type})
        answer = self._local.connection.getresponse()
        text = answer.read()
        if answer.status >= 300:
            raise RuntimeError(f"{method} {path} gave HTTP {answer.status}: {text[:1000]!r}")

    def _watch(self) -> http.client.HTTPResponse:
        connection = self._connect()
        connection.request("GET", f"{self._path}?watch=true&resourceVersion=0&timeoutSeconds=86400")
        return connection.getresponse()

    def _follow(self, watch: http.client.HTTPResponse) -> None:
        for line in watch:
            found: dict[str, Any] = json.loads(line)["object"]
            status = found.get("status")
            conditions = status.get("conditions", []) if isinstance(status, dict) else []
            if any(each["type"] == "Ready" and each["status"] == "True" for each in conditions):
                with self._changed:
                    self._ready_at.setdefault(found["metadata"]["name"], time.monotonic())
                    self._changed.notify()


def start_operator(lab: Lab, kube: Kube, routers: Cluster) -> Process:
    kube.kubectl("create", "secret", "generic", "token", f"--from-literal=token={ADMIN_TOKEN}")
    options = ["--name", "bench", "--namespace", kube.namespace, "--identity", "bench", "--image", "unused"]
    access = ["--router-url", routers[0].url, "--token-secret", "token"]
    return lab.spawn("operator", [built("switchyard-operator"), *options, *access], env={"RUST_LOG": "warn"})


def one_by_one(routes: Routes, write: Callable[[str], None], prefix: str) -> list[float]:
    return [routes.seconds_to_ready(write, [f"{prefix}-{number}"]) for number in range(SINGLE_ROUTES)]


def measure(lab: Lab, runs: int, rest_seconds: int) -> bool:
    """Prints the report, and says whether every target was met."""
    kube = Kube([])
    kube.install_crds()
    served = kube.new_namespace("served")
    kube.new_namespace("floor")
    routers = lab.cluster(2, env={"RUST_LOG": "warn"})
    operator = start_operator(lab, served, routers)
    floor, ours = Routes("floor"), Routes("served")
    sides = {"floor": (floor, floor.create_and_mark_ready), "ours": (ours, ours.create)}
    single: dict[str, list[float]] = {side: [] for side in sides}
    bulk: dict[str, list[float]] = {side: [] for side in sides}

    def served_counts() -> set[int]:
        return {len(router.api.get("/v1/routes")["routes"]) for router in routers}

    operator.wait_until(lambda: served.get("lease", "switchyard-operator"), what="take the Lease")
    for routes, write in sides.values():
        routes.seconds_to_ready(write, ["warm-up"])
    for run in range(runs):
        floor.delete_all()
        ours.delete_all()
        wait_for(served_counts, lambda counts: counts == {0}, what="the routers to serve no Route", timeout=PATIENCE)
        for side, (routes, write) in sides.items():
            single[side] += one_by_one(routes, write, f"single-{run}")
            bulk[side].append(routes.seconds_to_ready(write, [f"bulk-{run}-{number}" for number in range(BULK_ROUTES)]))
        if (counts := served_counts()) != {SINGLE_ROUTES + BULK_ROUTES}:
            raise RuntimeError(f"every Route is Ready, but the routers serve {counts}")
    crowded = one_by_one(ours, ours.create, "crowded")

    def writes_during(seconds: int) -> dict[str, int]:
        before = kube.api_writes()
        time.sleep(seconds)
        return dict(kube.api_writes() - before)

    # Events follow the statuses that they announce.
    wait_for(lambda: writes_during(2), lambda writes: not writes, what="the writes to end")
    writes = writes_during(rest_seconds)
    if not operator.running:
        raise RuntimeError("the operator has exited")

    print(f"{'':38}{'median':>10}{'slowest':>10}{'floor':>10}{'ratio':>7}  target")
    met = [
        report("One Route, apply to Ready", single["ours"], single["floor"], SINGLE_TARGET_SECONDS),
        report(f"The same, beside {BULK_ROUTES:,} others", crowded, single["floor"], SINGLE_TARGET_SECONDS),
        report(f"{BULK_ROUTES:,} Routes, first apply to all Ready", bulk["ours"], bulk["floor"], BULK_TARGET_SECONDS),
    ]
    print(f"API writes but the Lease's, in {rest_seconds} s at rest: {f'{writes}: MISSED' if writes else 'none: met'}")
    print(f"The operator's peak memory: {operator.peak_memory() / 2**20:.0f} MiB")
    return all(met) and not writes


def report(title: str, ours: Sequence[float], floor: Sequence[float], target: float) -> bool:
    median, least = statistics.median(ours), statistics.median(floor)
    times = "".join(f"{seconds:8.3f} s" for seconds in (median, max(ours), least))
    print(f"{title:38}{times}{median / least:7.1f}  under {target:g} s: {'met' if median < target else 'MISSED'}")
    return median < target


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return number


def main() -> int:
    parser = argparse.ArgumentParser(prog="e2e/bench kubernetes", description=__doc__)
    parser.add_argument("--runs", type=positive, default=3, help="the report gives their median (default: 3)")
    parser.add_argument("--rest-seconds", type=positive, default=60, help="how long to watch for writes (default: 60)")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    if not options.inside:
        # Everything runs on the cluster's own network, which is where its API server listens.
        with local_cluster(pods=False) as cluster:
            if not cluster.disposable:
                raise Unavailable("the benchmark needs a new cluster; take the one in TEST_CLUSTER_DIR down")
            return subprocess.call([*map(str, cluster.kube.prefix), sys.executable, *sys.argv, "--inside"])
    with closing(Lab()) as lab:
        try:
            return 0 if measure(lab, options.runs, options.rest_seconds) else 1
        except Exception:
            for process in lab.processes:
                print(f"--- {process.name}\n{process.log[-1500:]}", file=sys.stderr)
            raise


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Unavailable as lack:
        print(f"e2e/bench: {lack}", file=sys.stderr)
    except Exception:
        traceback.print_exc()
    sys.exit(2)
