"""Where the programs are."""

import os
import shutil
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


def built(name: str) -> Path:
    """One of this project's programs."""
    target = REPOSITORY / os.environ.get("CARGO_TARGET_DIR", "target")
    path = REPOSITORY / os.environ.get("SWITCHYARD_E2E_BIN", target / "debug") / name
    if not path.is_file():
        raise RuntimeError(f"{path} does not exist; e2e/run builds it")
    return path


def installed(name: str) -> Path:
    """A program from the system. Debian keeps the servers off an ordinary user's PATH."""
    versions = sorted(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name), reverse=True)
    folders = [*map(str, versions), *os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"]
    found = shutil.which(name, path=os.pathsep.join(folders))
    if found is None:
        raise RuntimeError(f"{name} is not installed; e2e/setup installs it")
    return Path(found)
