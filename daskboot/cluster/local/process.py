"""The program of a local cluster's scheduler and workers. It ends as soon as its standard input does."""

import asyncio
import json
import logging
import os
import shutil
import sys
import threading
from dataclasses import asdict
from importlib import import_module
from queue import SimpleQueue
from typing import Any

from daskboot.cluster.key import Key
from daskboot.cluster.settings import tuning

# Dask's own checks of its health, which at their usual pace take a tenth of a core from the fits.
_SLOW_MONITORING = {
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "2s",
    "distributed.worker.memory.monitor-interval": "500ms",
}


def main() -> None:
    role = sys.argv[1]
    options = json.loads(sys.argv[2])
    lines = _follow_parent(options["folder"])
    import dask

    dask.config.set(tuning() | _SLOW_MONITORING | options["settings"] | {"temporary-directory": options["folder"]})
    import distributed  # noqa: F401  The import reads some settings, and sets up logging.

    for name in ("distributed", "tornado", "bokeh"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)  # The caller reports what matters.
    if role == "scheduler":
        asyncio.run(_schedule(options))
    else:
        import_module("daskboot.execution.context")  # While the scheduler starts.
        asyncio.run(_work(options, json.loads(lines.get())))


def _follow_parent(folder: str) -> SimpleQueue[str]:
    """The lines that the parent sends. The pipe is taken off standard input, which a model might read."""
    lines: SimpleQueue[str] = SimpleQueue()
    pipe = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)

    def follow() -> None:
        for line in pipe:
            lines.put(line)
        shutil.rmtree(folder, ignore_errors=True)  # The parent was killed before it could tidy up.
        os._exit(0)

    threading.Thread(target=follow, daemon=True).start()
    return lines


async def _schedule(options: dict[str, Any]) -> None:
    from distributed import Scheduler

    from daskboot.cluster.dashboard import PrivateDashboard

    key = Key.new()
    dashboard = PrivateDashboard()
    async with Scheduler(
        host="127.0.0.1",
        port=0,
        protocol="tls",
        security=key.security(),
        dashboard=True,
        dashboard_address="127.0.0.1:0",
        plugins=[dashboard],
    ) as scheduler:
        credentials = {"address": scheduler.address, "link": dashboard.link(dashboard.port), **asdict(key)}
        print(json.dumps(credentials), flush=True)
        await scheduler.finished()


async def _work(options: dict[str, Any], credentials: dict[str, str]) -> None:
    from distributed import Worker

    from daskboot.cluster.dashboard import close_web_pages

    async with Worker(
        credentials["address"],
        name=options["name"],
        nthreads=options["threads"],
        memory_limit=options["memory_limit"],
        local_directory=options["folder"],
        host="127.0.0.1",
        protocol="tls",
        security=Key(credentials["certificate"], credentials["private"]).security(),
        dashboard_address="127.0.0.1:0",
    ) as worker:
        close_web_pages(worker)
        await worker.finished()


if __name__ == "__main__":
    main()
