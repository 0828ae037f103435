"""Runs a command beside a private Postgres and NATS: `python -m harness.services -- COMMAND...`.

The command finds them in SWITCHYARD_TEST_DATABASE_URL (the superuser's) and SWITCHYARD_TEST_NATS_URL, and their
process ids in SWITCHYARD_TEST_POSTGRES_PID and SWITCHYARD_TEST_NATS_PID.
"""

import argparse
import os
import signal
import subprocess
import sys
from contextlib import closing

from harness.lab import Lab


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m harness.services", description=__doc__)
    parser.add_argument("command", nargs="+")
    command: list[str] = parser.parse_args().command
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    with closing(Lab()) as lab:
        postgres, nats = lab.postgres(), lab.nats()
        servers = {
            "SWITCHYARD_TEST_DATABASE_URL": postgres.url,
            "SWITCHYARD_TEST_POSTGRES_PID": str(postgres.pid),
            "SWITCHYARD_TEST_NATS_URL": nats.url,
            "SWITCHYARD_TEST_NATS_PID": str(nats.pid),
        }
        with subprocess.Popen(command, env=os.environ | servers) as child:
            try:
                status = child.wait()
            finally:
                child.terminate()
        return status if status >= 0 else 128 - status


if __name__ == "__main__":
    sys.exit(main())
