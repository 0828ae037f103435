"""Where a Kubernetes cluster comes from: `e2e/test-cluster`, or the user's explicit choice."""

import fcntl
import os
import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from harness.kube import Kube
from harness.process import Command, run
from harness.programs import REPOSITORY

SCRIPT = REPOSITORY / "e2e/test-cluster"
STATE = Path(os.environ.get("TEST_CLUSTER_DIR", "/var/tmp/test-cluster"))
# The first use fetches Kubernetes, or bootstraps Debian.
_INSTALL_TIMEOUT = 1200.0


class Unavailable(Exception):
    """This machine lacks something. The text says what."""


@dataclass(frozen=True)
class KubeCluster:
    kube: Kube
    #: Given NAME, CONTEXT and further arguments of `docker build`, it makes the image available to pods.
    image_builder: Command
    #: Whether it ends with the run, so that nothing in it needs deleting.
    disposable: bool
    #: Whether it is `e2e/test-cluster`, whose network and node the tests may tamper with.
    local: bool

    def build_image(self, name: str, context: Path, *args: str | Path) -> None:
        run([*self.image_builder, name, context, *args], timeout=_INSTALL_TIMEOUT)


def find_helm() -> Path:
    """The one on the PATH, or else the test cluster's."""
    if found := shutil.which("helm"):
        return Path(found)
    if not (STATE / "tools/installed").exists():
        _require("helm is not on the PATH, and e2e/test-cluster cannot install it", _missing_for_script(pods=False))
        run([SCRIPT, "install"], timeout=_INSTALL_TIMEOUT)
    return STATE / "tools/bin/helm"


@contextmanager
def kube_cluster(*, pods: bool) -> Iterator[KubeCluster]:
    """Without `pods`, an API server is enough."""
    if kubeconfig := os.environ.get("SWITCHYARD_E2E_KUBECONFIG"):
        yield _named(Path(kubeconfig).resolve(), pods)
    else:
        with local_cluster(pods=pods) as cluster:
            yield cluster


@contextmanager
def local_cluster(*, pods: bool) -> Iterator[KubeCluster]:
    _require("SWITCHYARD_E2E_KUBECONFIG names no cluster, and e2e/test-cluster cannot run", _missing_for_script(pods))
    run([SCRIPT, "install"], timeout=_INSTALL_TIMEOUT)
    kube, builder = Kube([SCRIPT, "exec"]), [str(SCRIPT), "build-image"]
    # Tells a cluster that a killed run left behind from one that somebody started by hand.
    ours = STATE / "run/started-by-tests"
    with (STATE / "tests.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not ours.exists() and run([SCRIPT, "status"], check=False).stdout != "down\n":
            if "TEST_CLUSTER_DIR" not in os.environ:
                raise Unavailable(f"a cluster is up already; take it down, or set TEST_CLUSTER_DIR={STATE} to use it")
            yield KubeCluster(kube, builder, disposable=False, local=True)
            return
        run([SCRIPT, "down"])
        try:
            run([SCRIPT, "up", *([] if pods else ["--control-plane-only"])], timeout=_INSTALL_TIMEOUT)
            ours.touch()
            yield KubeCluster(kube, builder, disposable=True, local=True)
        finally:
            run([SCRIPT, "down"])


def _named(kubeconfig: Path, pods: bool) -> KubeCluster:
    if not kubeconfig.is_file():
        raise RuntimeError(f"SWITCHYARD_E2E_KUBECONFIG names {kubeconfig}, which is not a file")
    builder = shlex.split(os.environ.get("SWITCHYARD_E2E_IMAGE_BUILDER", ""))
    missing = [program for program in ("kubectl", "helm") if not shutil.which(program)]
    if pods and not builder:
        missing.append("SWITCHYARD_E2E_IMAGE_BUILDER")
    _require("the cluster in SWITCHYARD_E2E_KUBECONFIG cannot be used", missing)
    # Each of these would outrank the file.
    overrides = [word for name in os.environ if name.startswith("HELM_KUBE") for word in ("-u", name)]
    return KubeCluster(Kube(["env", *overrides], {"KUBECONFIG": str(kubeconfig)}), builder, False, False)


def _missing_for_script(pods: bool) -> list[str]:
    needs = {
        "root": os.geteuid() == 0,
        "apt-get": shutil.which("apt-get"),
        "micromamba": shutil.which("micromamba") or (STATE / "tools/installed").exists(),
        "cgroup v1": not pods or Path("/sys/fs/cgroup/cpuacct").is_dir(),
    }
    missing = [name for name, present in needs.items() if not present]
    if not missing and run(["unshare", "--net", "--mount", "true"], check=False).returncode != 0:
        missing.append("the right to make namespaces")
    return missing


def _require(problem: str, missing: list[str]) -> None:
    if missing:
        raise Unavailable(f"{problem}; missing: {', '.join(missing)}")
