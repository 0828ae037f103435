"""The chart's output, as data."""

from pathlib import Path

import yaml

from harness import REPOSITORY

CHART = REPOSITORY / "charts/switchyard"
#: Files of values. Between them they set every option.
PROFILES = {path.stem: path for path in sorted((Path(__file__).parent / "profiles").glob("*.yaml"))}


def profile(name):
    return yaml.safe_load(PROFILES[name].read_text())


def by_name(entries):
    return {entry["name"]: entry for entry in entries}


class Rendered:
    def __init__(self, text):
        self.text = text
        self.objects = [each for each in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if each]

    def all(self, kind):
        return {each["metadata"]["name"]: each for each in self.objects if each["kind"] == kind}

    @property
    def pods(self):
        """Each pod or template of one, by its component."""
        templates = [each["spec"]["template"] for each in self.objects if each["kind"] in ("Deployment", "StatefulSet")]
        pods = [*templates, *self.all("Pod").values()]
        return {pod["metadata"]["labels"]["app.kubernetes.io/component"]: pod for pod in pods}

    def container(self, component):
        (only,) = self.pods[component]["spec"]["containers"]
        return only

    def env(self, component):
        """What each variable holds. One from a Secret, or the path of a file from one, is `(secret, key)`."""
        files = self.secret_files(component)

        def meaning(entry):
            if reference := entry.get("valueFrom", {}).get("secretKeyRef"):
                return reference["name"], reference["key"]
            return files.get(entry.get("value"), entry.get("value"))

        return {entry["name"]: meaning(entry) for entry in self.container(component)["env"]}

    def secret_files(self, component):
        """`(secret, key)` for each path."""
        volumes = by_name(self.pods[component]["spec"].get("volumes", []))
        return {
            f"{mount['mountPath']}/{item['path']}": (secret["secretName"], item["key"])
            for mount in self.container(component).get("volumeMounts", [])
            if (secret := volumes.get(mount["name"], {}).get("secret"))
            for item in secret["items"]
        }

    def flags(self, name):
        """The values of one of the operator's flags."""
        return [word.partition("=")[2] for word in self.container("operator")["args"] if word.startswith(f"--{name}=")]
