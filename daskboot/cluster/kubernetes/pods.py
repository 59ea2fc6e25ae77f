"""What the status of a run's Pods says. A DaskCluster's own status says Running while no Pod runs."""

from collections.abc import Iterator
from dataclasses import dataclass

from daskboot.cluster.kubernetes.manifests import ROLE_LABEL, Manifest

SCHEDULER = "scheduler"
RUNNER = "job-runner"
WORKER = "worker"
_ROLES = (SCHEDULER, RUNNER, WORKER)
# Why a container waits. The kubelet says ImagePullBackOff after one failed pull, and keeps trying.
_TRANSIENT = ("ErrImagePull", "ImagePullBackOff", "CreateContainerError", "CreateContainerConfigError")
_PERMANENT = ("InvalidImageName", "ErrImageNeverPull")
LOG_LINES = 5
# A worker that started before its scheduler has been restarted already, so one kill is enough for CrashLoopBackOff.
TOLERATED_RESTARTS = 3


@dataclass(frozen=True)
class PodFault:
    """Why a Pod does not run."""

    reason: str
    transient: bool = False


@dataclass(frozen=True)
class Ending:
    exit_status: int
    log_tail: str


@dataclass(frozen=True)
class Status:
    pods: list[Manifest]
    deployments: list[Manifest]

    def of(self, role: str) -> list[Manifest]:
        return _with_role(self.pods, role)

    def ready(self, role: str) -> list[Manifest]:
        return [pod for pod in self.of(role) if _condition(pod, "Ready", "True")]

    def ending(self) -> Ending | None:
        """How the runner ended, if it has."""
        for pod in self.of(RUNNER):
            status = pod["status"]
            container = _container(pod).get("state", {}).get("terminated", {})
            if status.get("phase") == "Succeeded":
                return Ending(0, _log_tail(container))
            if status.get("phase") == "Failed":
                eviction = status.get("message")
                return Ending(container.get("exitCode") or 1, eviction or _log_tail(container))
        return None

    def summary(self) -> str:
        if not self.pods:
            return ""
        counts = ", ".join(f"{role} {len(self.ready(role))}/{len(self.of(role))}" for role in _ROLES)
        for pod in self.pods:
            if why := _condition(pod, "PodScheduled", "False").get("message"):
                return f"{counts} ready. Waiting for a node: {why}"
        if fault := self.fault():
            return f"{counts} ready. {fault.reason}"
        return f"{counts} ready."

    def fault(self) -> PodFault | None:
        """The worst reason why no Pod of some role runs. Some workers are enough, and a Pod may wait for a node."""
        found = []
        for role in _ROLES:
            of_each_pod = list(self._faults(role))
            faults = [fault for fault in of_each_pod if fault]
            if faults and len(faults) == len(of_each_pod):
                mildest = max(faults, key=lambda fault: fault.transient)
                found.append(PodFault(f"The {role} Pod cannot run: {mildest.reason}", mildest.transient))
        return min(found, key=lambda fault: fault.transient, default=None)

    def _faults(self, role: str) -> Iterator[PodFault | None]:
        for deployment in _with_role(self.deployments, role):
            if refused := _condition(deployment, "ReplicaFailure", "True"):  # by a quota or a policy
                yield PodFault(refused["message"])
        for pod in self.of(role):
            yield self._fault_of(_container(pod), role)

    def _fault_of(self, container: Manifest, role: str) -> PodFault | None:
        waiting = container.get("state", {}).get("waiting", {})
        reason = waiting.get("reason")
        message = waiting.get("message", "")
        lacks_secret = reason == "CreateContainerConfigError" and message.endswith("not found")
        if reason in _PERMANENT or lacks_secret:
            return PodFault(f"{reason}: {message}")
        if reason in _TRANSIENT:
            return PodFault(f"{reason}: {message}", transient=True)
        crash = container.get("lastState", {}).get("terminated", {})
        if reason == "CrashLoopBackOff" and (role != WORKER or self._worker_keeps_ending(container)):
            return PodFault(f"it keeps ending. {_log_tail(crash)}")
        return None

    def _worker_keeps_ending(self, container: Manifest) -> bool:
        """A worker that finds no scheduler ends and is restarted, which is no fault."""
        ready_since = [_condition(pod, "Ready", "True")["lastTransitionTime"] for pod in self.ready(SCHEDULER)]
        started_at = container.get("lastState", {}).get("terminated", {}).get("startedAt") or ""
        had_scheduler = any(time <= started_at for time in ready_since)
        return had_scheduler and container["restartCount"] >= TOLERATED_RESTARTS


def _with_role(objects: list[Manifest], role: str) -> list[Manifest]:
    return [each for each in objects if each["metadata"]["labels"].get(ROLE_LABEL) == role]


def _condition(thing: Manifest, kind: str, status: str) -> Manifest:
    for condition in thing.get("status", {}).get("conditions", []):
        if condition["type"] == kind and condition["status"] == status:
            return condition
    return {}


def _container(pod: Manifest) -> Manifest:
    """The status of daskboot's own container, beside which the cluster may have put others."""
    for container in pod["status"].get("containerStatuses", []):
        if container["name"] in ("scheduler", "worker", "runner"):
            return container
    return {}


def _log_tail(ended: Manifest) -> str:
    if ended.get("reason") == "OOMKilled":
        return "It ran out of memory: raise --memory."
    lines = ended.get("message", "").strip().splitlines()[-LOG_LINES:]
    if lines[-1:] == ["RuntimeError: Nanny failed to start."]:  # The cause is further up than the kubelet reports.
        return "Dask's worker did not start. Check that Pods can look up the scheduler's Service, and reach it."
    return " | ".join(lines) or f"It ended with status {ended.get('exitCode', 'unknown')}."
