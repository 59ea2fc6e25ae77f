"""The runner of a Kubernetes cluster that is driven from outside.

It ends once no other client has been connected for a while, whereupon the operator deletes the cluster. So a
laptop that crashes or goes to sleep leaves no workers running.
"""

import time

import dask
from distributed import Client


def main() -> None:
    patience = dask.utils.parse_timedelta(dask.config.get("daskboot.client-timeout", "10 minutes"))
    with Client(timeout=dask.config.get("daskboot.connect-timeout")) as client:
        used = time.monotonic()
        while time.monotonic() < used + patience:
            time.sleep(patience / 20)
            clients = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.clients))
            if set(clients) - {client.id, "fire-and-forget"}:
                used = time.monotonic()


if __name__ == "__main__":
    main()
