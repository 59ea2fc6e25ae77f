"""Creating a DaskJob, following its Pods, and deleting it."""

import json
import re
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import TypeVar, cast

import httpx
import kr8s
from kr8s.objects import APIObject, Deployment, Pod, new_class, object_from_spec

from daskboot.cluster.kubernetes.manifests import CLUSTER_LABEL, Manifest
from daskboot.cluster.kubernetes.pods import RUNNER, Ending, PodFault, Status
from daskboot.cluster.settings import timeout
from daskboot.errors import ClusterError

POLL_SECONDS = 2.0
ANSWER_SECONDS = 30  # for one request to the API server
OUTAGE_SECONDS = 120  # An API server that restarts is back by then.
# `object_from_spec` knows a kind only for as long as its class lives.
DaskJob = new_class("DaskJob", "kubernetes.dask.org/v1")

Result = TypeVar("Result")


class Unreachable(ClusterError):
    """The API server did not answer, which need not harm the Pods."""


class Stuck(ClusterError):
    """Pods that the run needs will never run."""


class DeployedJob:
    """A DaskJob whose runner Pod exists. Deleting either of the two deletes all objects of the run.

    The operator ends the cluster when the runner finishes, but not when it is deleted, as by a drained node. So
    Kubernetes' own garbage collector is given a ring of owners: the job owns the runner, the runner owns the
    NetworkPolicy, and the NetworkPolicy owns the job, with its ConfigMap and Secret.
    """

    def __init__(self, manifests: Sequence[Manifest], tell: Callable[[str], None]) -> None:
        metadata = manifests[-1]["metadata"]
        self.name = metadata["name"]
        self._tell = tell
        self._last_summary = ""
        self._runner_seen_at = self._healthy_at = time.monotonic()
        with ExitStack() as undo:
            with _explained(f"create {self.name}"):
                self._api = kr8s.api()
                self._api.timeout = ANSWER_SECONDS
                self.namespace = metadata.get("namespace") or self._api.namespace
                policy, *parts = [object_from_spec(each, self._api) for each in manifests]
                self._job = parts[-1]
                policy.create()
                undo.callback(_delete, policy)
                for part in parts:
                    part.metadata.update(_owned_by(policy))
                    part.create()
                undo.callback(_delete, self._job)
                policy.patch({"metadata": _owned_by(self._job)})
            self._runner = Pod(self.follow(lambda status: status.of(RUNNER))[0], api=self._api)
            with _explained(f"create {self.name}"):
                policy.patch({"metadata": _owned_by(self._runner)})
            undo.pop_all()

    def poll(self) -> Status:
        """The state of the Pods. The user is told of any change. Raises if the Pods will never run."""
        with _explained(f"look at {self.name}"):
            status = Status(self._listed(Pod), self._listed(Deployment))
            if status.of(RUNNER):
                self._runner_seen_at = time.monotonic()
            else:
                self._expect_runner()
        if not status.ending():
            self._raise_if_stuck(status.fault())
            if status.summary() != self._last_summary:
                self._last_summary = status.summary()
                self._tell(self._last_summary)
        return status

    def follow(self, until: Callable[[Status], Result | None]) -> Result:
        """Poll until `until` gives a result."""
        answered_at = time.monotonic()
        while True:
            try:
                if result := until(self.poll()):
                    return result
                answered_at = time.monotonic()
            except Unreachable:
                if time.monotonic() > answered_at + OUTAGE_SECONDS:
                    raise
            time.sleep(POLL_SECONDS)

    def await_ending(self) -> Ending:
        try:
            return self.follow(Status.ending)
        except Stuck:
            self.delete()  # It would hold its other Pods for ever.
            raise

    def log(self) -> list[str]:
        """The lines that the runner has printed."""
        with _explained(f"show the log of {self.name}"):
            return list(self._runner.logs(container="runner"))

    def delete(self) -> None:
        _delete(self._job)

    def _listed(self, kind: type[Pod | Deployment]) -> list[Manifest]:
        found = self._api.get(kind, namespace=self.namespace, label_selector={CLUSTER_LABEL: self.name}, raw=True)
        return [each for each in cast("list[Manifest]", found) if "deletionTimestamp" not in each["metadata"]]

    def _raise_if_stuck(self, fault: PodFault | None) -> None:
        if fault is None:
            self._healthy_at = time.monotonic()
        elif not fault.transient or time.monotonic() > self._healthy_at + timeout("image"):
            raise Stuck(fault.reason)

    def _expect_runner(self) -> None:
        try:
            self._job.refresh()
        except kr8s.NotFoundError:
            raise ClusterError(
                f"The DaskJob {self.name} was deleted, or its runner Pod was, as when a node is drained. "
                "With a checkpoint, the same command resumes the run."
            ) from None
        # The operator notes what it could not do in these annotations, and nowhere else but its log.
        for key, note in self._job.annotations.items():
            if key.startswith("kopf.zalando.org/daskjob") and re.search("is (forbidden|invalid)", note):
                raise Stuck(f"The runner Pod was refused: {json.loads(note)['message']}")
        if time.monotonic() > self._runner_seen_at + timeout("operator"):
            raise Stuck(
                f"The DaskJob {self.name} has no runner Pod. Either that was deleted, or no Dask operator is "
                f"running and watching the namespace {self.namespace}."
            )


def _owned_by(owner: APIObject | Pod) -> Manifest:
    reference = {"apiVersion": owner.version, "kind": owner.kind, "name": owner.name, "uid": owner.metadata.get("uid")}
    return {"ownerReferences": [reference]}


def _delete(thing: APIObject) -> None:
    """A failure to delete must not hide the run's result, or its own error."""
    try:
        with _explained(f"delete the {thing.kind} {thing.name}"), suppress(kr8s.NotFoundError):
            thing.delete()
    except ClusterError as error:
        warnings.warn(str(error), stacklevel=1)


@contextmanager
def _explained(action: str) -> Iterator[None]:
    try:
        yield
    except kr8s.ServerError as error:
        code = error.response.status_code if error.response else None
        if code == httpx.codes.NOT_FOUND and not isinstance(error.status, dict):
            raise ClusterError("This Kubernetes has no DaskJobs. Install the Dask operator.") from error
        refusal = f"Kubernetes refused to {action}: {error}"
        if code and (code == httpx.codes.TOO_MANY_REQUESTS or httpx.codes.is_server_error(code)):
            raise Unreachable(refusal) from error
        raise ClusterError(refusal) from error
    except (httpx.HTTPError, kr8s.APITimeoutError, OSError, ValueError) as error:
        raise Unreachable(
            f"Cannot reach Kubernetes to {action}: {error}. Check that `kubectl get pods` works."
        ) from error
