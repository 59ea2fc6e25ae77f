"""Creating a DaskJob, following its Pods, and using its cluster from outside."""

import json
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import dask
import httpx
import kr8s
from kr8s.objects import Deployment, Pod, new_class, object_from_spec

from daskboot.errors import ClusterError
from daskboot.execution.remote import Watch, connected, silenced
from daskboot.launch.kubernetes.manifests import CLUSTER_LABEL, DASHBOARD_PORT, PORT, Manifest, Pods, manifests
from daskboot.launch.kubernetes.pods import Status, Stuck

POLL_SECONDS, ANSWER_SECONDS, OUTAGE_SECONDS = 2.0, 30, 120
# `object_from_spec` knows the kind for as long as its class lives.
DaskJob = new_class("DaskJob", "kubernetes.dask.org/v1")


class Unreachable(ClusterError):
    """The API server did not answer, which need not harm the Pods."""


class Deployed:
    """A DaskJob, which owns all other objects of the run: deleting it deletes them."""

    def __init__(self, objects: Sequence[Manifest], tell: Callable[[str], None]) -> None:
        self.name, self._tell, self._told = objects[-1]["metadata"]["name"], tell, ""
        with _explained(f"create {self.name}"), ExitStack() as undo:
            self._api = kr8s.api()
            self._api.timeout = ANSWER_SECONDS
            self.namespace = objects[-1]["metadata"].get("namespace") or self._api.namespace
            *parts, self._job = [object_from_spec(each, self._api) for each in objects]
            for each in (*parts, self._job):
                each.create()
                undo.callback(each.delete)
            owner = {"apiVersion": self._job.version, "kind": "DaskJob", "name": self.name}
            for each in parts:
                each.patch({"metadata": {"ownerReferences": [owner | {"uid": self._job.metadata.uid}]}})
            undo.pop_all()
        # After a passing error, the operator waits a minute before it tries again.
        patience = dask.utils.parse_timedelta(dask.config.get("daskboot.operator-timeout", "3 minutes"))
        self._runner_due = time.monotonic() + patience

    def look(self) -> Status:
        """The state of the Pods, which is told if it has changed. Raises if they will never run."""
        with _explained(f"look at {self.name}"):
            status = Status(self._listed(Pod), self._listed(Deployment))
            if not status.of("job-runner"):
                self._expect_runner()
        if not status.ending():
            status.check()
            if status.summary() != self._told:
                self._told = status.summary()
                self._tell(self._told)
        return status

    def follow(self, until: Callable[[Status], Any]) -> Any:
        """The first result that `until` has."""
        answered = time.monotonic()
        while True:
            try:
                if result := until(self.look()):
                    return result
                answered = time.monotonic()
            except Unreachable:
                if time.monotonic() > answered + OUTAGE_SECONDS:
                    raise
            time.sleep(POLL_SECONDS)

    @contextmanager
    def forwarded(self, pod: Manifest, port: int) -> Iterator[int]:
        """A port on loopback that leads to the Pod's, through the API server and with its authentication."""
        with Pod(pod, api=self._api).portforward(port, local_port="auto") as local:
            yield local

    def delete(self) -> None:
        """A failure to do so must not hide the run's result, or its own error."""
        try:
            with _explained(f"delete the DaskJob {self.name}"), suppress(kr8s.NotFoundError):
                self._job.delete()
        except ClusterError as error:
            warnings.warn(str(error), stacklevel=1)

    def _listed(self, kind: Any) -> list[Manifest]:
        found: Any = self._api.get(kind, namespace=self.namespace, label_selector={CLUSTER_LABEL: self.name})
        return [each.raw.to_dict() for each in found if "deletionTimestamp" not in each.metadata]

    def _expect_runner(self) -> None:
        try:
            self._job.refresh()
        except kr8s.NotFoundError:
            raise ClusterError(f"The DaskJob {self.name} was deleted.") from None
        # The operator notes what it could not do in these annotations, and nowhere else but its log.
        for key, note in self._job.annotations.items():
            if key.startswith("kopf.zalando.org/daskjob") and re.search("is (forbidden|invalid)", note):
                raise Stuck(f"The runner Pod was refused: {json.loads(note)['message']}")
        if time.monotonic() > self._runner_due:
            raise Stuck(
                f"The DaskJob {self.name} has no runner Pod. Either that was deleted, or no Dask operator is "
                f"running and watching the namespace {self.namespace}."
            )


@contextmanager
def kubernetes_cluster(pods: Pods, tell: Callable[[str], None]) -> Iterator[Watch]:
    with ExitStack() as stack:
        stack.enter_context(silenced())
        job = Deployed(manifests(pods, ["python", "-m", "daskboot.launch.kubernetes.idle_shutdown"], {}), tell)
        stack.callback(job.delete)
        scheduler = job.follow(_scheduler)
        port = stack.enter_context(job.forwarded(scheduler, PORT))
        dashboard = stack.enter_context(job.forwarded(scheduler, DASHBOARD_PORT))
        looked, expected = 0.0, True

        def expects_workers() -> bool:
            nonlocal looked, expected
            if not watch.threads and time.monotonic() > looked + POLL_SECONDS:
                with suppress(Unreachable):
                    expected = not job.look().ready("worker")
                looked = time.monotonic()
            return expected

        watch = Watch(stack.enter_context(connected(f"tcp://127.0.0.1:{port}")), expects_workers)
        watch.link = watch.link and f"http://127.0.0.1:{dashboard}/status"
        yield watch


def _scheduler(status: Status) -> Manifest | None:
    if ending := status.ending():
        raise ClusterError(f"The cluster's runner Pod ended before the run began. {ending[1]}")
    return next(iter(status.ready("scheduler")), None)


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except kr8s.ServerError as error:
        code = error.response.status_code if error.response else 0
        if code == 404 and not isinstance(error.status, dict):
            raise ClusterError("This Kubernetes has no DaskJobs. Install the Dask operator.") from error
        passing = code == 429 or code >= 500
        raise (Unreachable if passing else ClusterError)(f"Kubernetes refused to {action}: {error}") from error
    except (httpx.HTTPError, kr8s.APITimeoutError, OSError, ValueError) as error:
        raise Unreachable(
            f"Cannot reach Kubernetes to {action}: {error}. Check that `kubectl get pods` works."
        ) from error
