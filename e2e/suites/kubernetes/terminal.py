"""A user's shell in a checkout, with the release's namespace as the current one."""

import shlex

from harness import REPOSITORY, built


class Terminal:
    def __init__(self, kube, lab):
        self._kube, self._lab, self.folder = kube, lab, lab.folder("terminal")
        for name in ("charts", "crds", "examples"):
            (self.folder / name).symlink_to(REPOSITORY / name)
        config = self.folder / "kubeconfig"
        config.touch(0o600)
        config.write_text(kube.kubectl("config", "view", "--raw", "--flatten", "--minify").stdout)
        kube.run(
            ["kubectl", "--kubeconfig", config, "config", "set-context", "--current", "--namespace", kube.namespace]
        )
        config, programs = (shlex.quote(str(path)) for path in (config, built("switchyardctl").parent))
        self._profile = f'export KUBECONFIG={config} PATH={programs}:"$PATH"'

    def _shell(self, script):
        return ["bash", "-e", "-o", "pipefail", "-c", f"{self._profile}\n{script}"]

    def run(self, script, **options):
        __tracebackhide__ = True
        return self._kube.run(self._shell(script), cwd=self.folder, **options)

    def forward(self, command):
        """Starts a `kubectl port-forward`, and waits until it listens."""
        command = [*self._kube.prefix, *self._shell(f"exec {command}")]
        forwarder = self._lab.spawn("port-forward", command, env=self._kube.env)
        forwarder.wait_until(lambda: "Forwarding from" in forwarder.stdout, what="listen")
