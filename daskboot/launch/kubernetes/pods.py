"""What the status of a run's Pods says. A DaskCluster's own says Running while none of them is."""

from collections.abc import Iterator
from dataclasses import dataclass

from daskboot.errors import ClusterError
from daskboot.launch.kubernetes.manifests import ROLE_LABEL, Manifest

# ErrImagePull is not among them: a first pull may fail by chance.
_HOPELESS = (
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "CreateContainerConfigError",
    "CreateContainerError",
)
_ROLES = ("scheduler", "job-runner", "worker")
LOG_LINES = 5


class Stuck(ClusterError):
    """Pods that the run needs will never run."""


@dataclass(frozen=True)
class Status:
    pods: list[Manifest]
    deployments: list[Manifest]

    def of(self, role: str) -> list[Manifest]:
        return _with_role(self.pods, role)

    def ready(self, role: str) -> list[Manifest]:
        return [pod for pod in self.of(role) if _condition(pod, "Ready", "True")]

    def ending(self) -> tuple[int, str] | None:
        """The runner's exit status and last words, once it has ended."""
        for pod in self.of("job-runner"):
            if (status := pod["status"]).get("phase") in ("Succeeded", "Failed"):
                ended = _container(pod).get("state", {}).get("terminated", {})
                words = status.get("message") or _last_words(ended)  # The first is that of an eviction.
                return 0 if status["phase"] == "Succeeded" else ended.get("exitCode") or 1, words
        return None

    def summary(self) -> str:
        counts = ", ".join(f"{role} {len(self.ready(role))}/{len(self.of(role))}" for role in _ROLES)
        unplaced = (_condition(pod, "PodScheduled", "False").get("message") for pod in self.pods)
        why = next(filter(None, unplaced), None)
        return f"{counts} ready.{f' Waiting for a node: {why}' if why else ''}" if self.pods else ""

    def check(self) -> None:
        """Raise if no Pod of some role can run. Some workers are enough, and a Pod may wait for a node."""
        for role in _ROLES:
            faults = list(self._faults(role))
            if faults and all(faults):
                raise Stuck(f"The {role} Pod cannot run: {faults[0]}")

    def _faults(self, role: str) -> Iterator[str | None]:
        for deployment in _with_role(self.deployments, role):
            if refused := _condition(deployment, "ReplicaFailure", "True"):  # by a quota or a policy
                yield refused["message"]
        for pod in self.of(role):
            waiting = _container(pod).get("state", {}).get("waiting", {})
            crash = _container(pod).get("lastState", {}).get("terminated", {})
            if waiting.get("reason") in _HOPELESS:
                yield f"{waiting['reason']}: {waiting.get('message', '')}"
            elif waiting.get("reason") == "CrashLoopBackOff" and (role != "worker" or self._had_scheduler(crash)):
                yield f"it keeps ending. {_last_words(crash)}"
            else:
                yield None

    def _had_scheduler(self, crash: Manifest) -> bool:
        """A worker that finds no scheduler ends and is restarted, which is no fault."""
        since = [_condition(pod, "Ready", "True")["lastTransitionTime"] for pod in self.ready("scheduler")]
        return any(time <= (crash.get("startedAt") or "") for time in since)


def _with_role(objects: list[Manifest], role: str) -> list[Manifest]:
    return [each for each in objects if each["metadata"]["labels"].get(ROLE_LABEL) == role]


def _condition(thing: Manifest, kind: str, status: str) -> Manifest:
    conditions = thing.get("status", {}).get("conditions", [])
    return next((each for each in conditions if (each["type"], each["status"]) == (kind, status)), {})


def _container(pod: Manifest) -> Manifest:
    """The status of daskboot's own container, beside which the cluster may have put others."""
    statuses = pod["status"].get("containerStatuses", [])
    return next((each for each in statuses if each["name"] in ("scheduler", "worker", "runner")), {})


def _last_words(ended: Manifest) -> str:
    if ended.get("reason") == "OOMKilled":
        return "It ran out of memory: raise --memory."
    lines = ended.get("message", "").strip().splitlines()[-LOG_LINES:]
    return " | ".join(lines) or f"It ended with status {ended.get('exitCode', 'unknown')}."
