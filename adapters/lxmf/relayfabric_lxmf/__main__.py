"""The program. It exits with 0 after a drain, 1 if the node refuses it, and 2 if it is set up wrongly."""

import asyncio
import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from relayfabric_lxmf import __version__, link, logs, settings, target


async def _serve(name: str, window: int, places: list[target.Place]) -> None:
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)

    def stop_with_the_node() -> None:
        while os.read(0, 4096):
            pass
        loop.call_soon_threadsafe(stop.set)

    if os.environ.get("SWITCHYARD_SUPERVISED"):
        threading.Thread(target=stop_with_the_node, daemon=True).start()
    await link.serve(name, window, places, stop)


def main() -> int:
    if sys.argv[1:] == ["--version"]:
        print(f"relayfabric-lxmf {__version__}")
        return 0
    logs.start()
    try:
        places, chosen = target.from_environment(), settings.from_environment()
    except settings.SetupError as error:
        logs.log.error("%s", error)
        with suppress(KeyError, OSError):
            Path(os.environ["SWITCHYARD_ERROR_FILE"]).write_text(str(error))
        return 2
    try:
        asyncio.run(_serve(logs.adapter_name(), chosen.window, places))
    except link.Refused as error:
        logs.log.error("%s", error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
