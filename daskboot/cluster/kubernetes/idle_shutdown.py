"""The runner of a Kubernetes cluster that is driven from outside.

It ends once no other client has been connected for a while, whereupon the operator deletes the cluster. So a
laptop that crashes or goes to sleep leaves no workers running.
"""

import time

from distributed import Client

from daskboot.cluster.settings import timeout

N_POLLS = 20  # within the time allowed


def main() -> None:
    allowed = timeout("client")
    with Client(timeout=timeout("connect")) as client:
        used_at = time.monotonic()
        while time.monotonic() < used_at + allowed:
            time.sleep(allowed / N_POLLS)
            clients = client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.clients))
            if set(clients) - {client.id, "fire-and-forget"}:
                used_at = time.monotonic()


if __name__ == "__main__":
    main()
