"""Creating a DaskJob, following its Pods, and using its cluster from outside."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import httpx
import kr8s
from kr8s.objects import Deployment, Pod, new_class, object_from_spec

from daskboot.cluster.manifests import CLUSTER_LABEL, DASHBOARD_PORT, PORT, Manifest, Pods, manifests
from daskboot.cluster.pods import Status
from daskboot.cluster.remote import Watch, connected, silenced
from daskboot.errors import ClusterError

POLL_SECONDS = 2.0
DaskJob = new_class(
    "DaskJob", "kubernetes.dask.org/v1"
)  # It also makes the kind known to `object_from_spec`.


class Unreachable(ClusterError):
    """The API server did not answer, which need not harm the Pods."""


class Deployed:
    """A DaskJob, which owns all other objects of the run: deleting it deletes them."""

    def __init__(self, objects: Sequence[Manifest]) -> None:
        self.name = objects[-1]["metadata"]["name"]
        with _explained(f"create {self.name}"), ExitStack() as undo:
            api = kr8s.api()
            self.namespace = objects[-1]["metadata"].get("namespace") or api.namespace
            *parts, self._job = [object_from_spec(each, api) for each in objects]
            for each in (*parts, self._job):
                each.create()
                undo.callback(each.delete)
            owner = {"apiVersion": self._job.version, "kind": "DaskJob", "name": self.name}
            for each in parts:
                each.patch({"metadata": {"ownerReferences": [owner | {"uid": self._job.metadata.uid}]}})
            undo.pop_all()
        self._api = api
        patience = dask.utils.parse_timedelta(dask.config.get("daskboot.operator-timeout", "1 minute"))
        self._pods_due = time.monotonic() + patience

    def status(self) -> Status:
        where = {"namespace": self.namespace, "label_selector": {CLUSTER_LABEL: self.name}}
        with _explained(f"look at {self.name}"):
            pods = [pod.raw.to_dict() for pod in self._api.get(Pod, **where)]
            status = Status(pods, [each.raw.to_dict() for each in self._api.get(Deployment, **where)])
            if status.of("job-runner"):
                return status
            if not self._job.exists():
                raise ClusterError(f"The DaskJob {self.name} was deleted.")
        if time.monotonic() > self._pods_due:
            raise ClusterError(
                f"The DaskJob {self.name} has no runner Pod. It was refused or deleted, or no Dask operator "
                f"watches the namespace. See `kubectl get events -n {self.namespace}`."
            )
        return status

    def follow(self, until: Callable[[Status], Any], tell: Callable[[str], None]) -> Any:
        """Wait until `until` has a result, and tell of each change on the way. Raises for Pods that will never run."""
        told = ""
        while not (result := until(status := self.status())):
            status.check()
            if status.summary() != told:
                tell(told := status.summary())
            time.sleep(POLL_SECONDS)
        return result

    @contextmanager
    def forwarded(self, pod: Manifest, port: int) -> Iterator[int]:
        """A port on loopback that leads to the Pod's, through the API server and with its authentication."""
        with Pod(pod, api=self._api).portforward(port, local_port="auto") as local:
            yield local

    def delete(self) -> None:
        with _explained(f"delete the DaskJob {self.name}"), suppress(kr8s.NotFoundError):
            self._job.delete()


@contextmanager
def kubernetes_cluster(pods: Pods, tell: Callable[[str], None]) -> Iterator[Watch]:
    with ExitStack() as stack:
        stack.enter_context(silenced())
        job = Deployed(manifests(pods, ["python", "-m", "daskboot.cluster.caretaker"], {}))
        stack.callback(job.delete)
        scheduler = job.follow(lambda status: status.ready("scheduler"), tell)[0]
        port, dashboard = (
            stack.enter_context(job.forwarded(scheduler, each)) for each in (PORT, DASHBOARD_PORT)
        )
        client = stack.enter_context(connected(f"tcp://127.0.0.1:{port}"))
        looked, expected = 0.0, True

        def expects_workers() -> bool:
            nonlocal looked, expected
            if not watch.threads and time.monotonic() > looked + POLL_SECONDS:
                with suppress(Unreachable):
                    status = job.status()
                    status.check()
                    expected = len(status.ready("worker")) < pods.size.workers
                looked = time.monotonic()
            return expected

        watch = Watch(client, expects_workers)
        watch.link = watch.link and f"http://127.0.0.1:{dashboard}/status"
        yield watch


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except kr8s.ServerError as error:
        if not isinstance(error.status, dict) and error.response and error.response.status_code == 404:
            raise ClusterError(
                "This Kubernetes does not know DaskJobs. Install the Dask operator."
            ) from error
        raise ClusterError(f"Kubernetes refused to {action}: {error}") from error
    except (httpx.HTTPError, kr8s.APITimeoutError, OSError, ValueError) as error:
        raise Unreachable(
            f"Cannot reach Kubernetes to {action}: {error}. Check that `kubectl get pods` works."
        ) from error
