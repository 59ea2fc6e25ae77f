"""The Kubernetes objects of a run, for `submit`, `--cluster kubernetes` and deploy/kubernetes/job alike.

A run is a DaskJob: a scheduler, workers and a runner. When the runner ends, the operator deletes the rest.
"""

import os
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import PurePosixPath
from typing import Any, Self

import dask
import yaml

from daskboot.cluster.key import Key
from daskboot.cluster.settings import Settings, as_variables, tuning
from daskboot.cluster.size import GIB, MIB, Size
from daskboot.data.io.storage import absolute
from daskboot.errors import InputError

Manifest = dict[str, Any]

PORT = 8786
DASHBOARD_PORT = 8787
# The operator puts both labels on each Pod.
CLUSTER_LABEL = "dask.org/cluster-name"
ROLE_LABEL = "dask.org/component"
DEFAULT_SECRET = "daskboot-credentials"
SCHEDULER_OPTION = "--scheduler=$(DASK_SCHEDULER_ADDRESS)"
USER = 10001  # as in deploy/Dockerfile
MODEL_FOLDER = "/models"
MIN_CONTROL_BYTES = GIB  # for the scheduler and the runner, which otherwise get as much as a worker's process
# The runner starts with the other Pods, which may wait for new nodes and for their image.
_RUNNER_TIMEOUTS: Settings = {"daskboot.connect-timeout": "30 minutes", "daskboot.worker-timeout": "30 minutes"}
_LABEL = r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_FORMS = {
    # The operator appends to the name, which must still be a Service's name and a label's value.
    "name": (r"[a-z]([a-z0-9-]{0,34}[a-z0-9])?", "up to 36 small letters, digits and hyphens, a letter first"),
    "namespace": (_LABEL, "small letters, digits and hyphens"),
    "secret": (rf"{_LABEL}(\.{_LABEL})*", "small letters, digits, hyphens and dots"),
    "image": (r"[A-Za-z0-9][A-Za-z0-9_.:/@-]*", "the name of an image, such as team/daskboot:1"),
}


@dataclass(frozen=True)
class PodOptions:
    """The options, checked, and completed from the `daskboot.kubernetes` section of Dask's configuration."""

    size: Size
    name: str
    image: str
    namespace: str | None
    secret: str | None  # the user's, with the storage's credentials

    @classmethod
    def of(cls, workers: int | None = None, cores: int | None = None, memory: str | None = None, **given: str) -> Self:
        names = {option: given.get(option, _setting(option)) for option in _FORMS}
        for option, (form, words) in _FORMS.items():
            if names[option] is not None and not re.fullmatch(form, str(names[option])):
                raise InputError(f"--{option} must be {words}, not {names[option]!r}.")
        if names["image"] is None:
            raise InputError("Kubernetes needs --image, an image with daskboot. deploy/Dockerfile builds one.")
        name = names["name"] or f"daskboot-{secrets.token_hex(4)}"
        return cls(Size.of(workers, cores, memory), name, names["image"], names["namespace"], names["secret"])

    @property
    def tls_secret(self) -> str:
        return f"{self.name}-dask-tls"

    def reachable(self, location: str) -> str:
        """The location as Pods are to name it, if Pods can reach it."""
        place = absolute(location)  # `absolute` refuses credentials in a URL, so none gets into a manifest.
        if _is_path(place) and not _mounts_holding(place):
            raise InputError(
                f"Pods cannot reach {location}, which is on this machine. Give a URL such as "
                "s3://bucket/folder, or mount a volume there with Dask's daskboot.kubernetes settings."
            )
        return place


def is_only_in_pods(place: str) -> bool:
    """Whether a place that Pods can reach is on a volume that this machine has not mounted."""
    return _is_path(place) and not any(map(os.path.isdir, _mounts_holding(place)))


def manifests(options: PodOptions, runner: Sequence[str], files: Mapping[str, str], key: Key | None) -> list[Manifest]:
    """The NetworkPolicy is first and the DaskJob last. The runner starts in a folder that holds `files`.

    A manifest that is printed or stored must hold no `key`. Its Pods then start only once the user has made the Secret.
    """
    own = {"podSelector": {"matchLabels": {CLUSTER_LABEL: options.name}}}
    policy = own | {"policyTypes": ["Ingress"], "ingress": [{"from": [own]}]}
    service = {
        "type": "ClusterIP",
        "selector": {CLUSTER_LABEL: options.name, ROLE_LABEL: "scheduler"},
        "ports": [{"name": "tcp-comm", "port": PORT, "targetPort": "tcp-comm", "protocol": "TCP"}],
    }
    cluster = {
        "scheduler": {"spec": _scheduler(options), "service": service},
        "worker": {"replicas": options.size.workers, "spec": _worker(options)},
    }
    job = {"job": {"spec": _runner(options, runner, bool(files))}, "cluster": {"spec": cluster}}
    objects = [_object(options, "networking.k8s.io/v1", "NetworkPolicy", spec=policy)]
    if files:
        objects.append(_object(options, "v1", "ConfigMap", immutable=True, data=dict(files)))
    if key:
        pair = {"tls.crt": key.certificate, "tls.key": key.private}
        secret = {"type": "kubernetes.io/tls", "immutable": True, "stringData": pair}
        objects.append(_object(options, "v1", "Secret", options.tls_secret, **secret))
    return [*objects, _object(options, "kubernetes.dask.org/v1", "DaskJob", spec=job)]


def literal(argument: str) -> str:
    """Keep Kubernetes from taking $(NAME) in a container's argument for a variable."""
    return argument.replace("$", "$$")


def as_yaml(objects: Sequence[Manifest]) -> str:
    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: object) -> bool:
            return True

    return yaml.dump_all(objects, Dumper=Dumper, sort_keys=False)


def _is_path(place: str) -> bool:
    return "://" not in place or place.startswith("file://")


def _mounts_holding(place: str) -> list[str]:
    mounts = [mount["mountPath"] for mount in _setting("container", {}).get("volumeMounts", [])]
    return list(filter(PurePosixPath(place.removeprefix("file://")).is_relative_to, mounts))


def _object(options: PodOptions, version: str, kind: str, name: str | None = None, **body: object) -> Manifest:
    metadata = {"name": name or options.name, "labels": {"app.kubernetes.io/name": "daskboot"}}
    where = {"namespace": options.namespace} if options.namespace else {}
    return {"apiVersion": version, "kind": kind, "metadata": metadata | where, **body}


def _scheduler(options: PodOptions) -> Manifest:
    container = {
        "name": "scheduler",
        "command": ["dask", "scheduler", f"--dashboard-address=127.0.0.1:{DASHBOARD_PORT}"],
        "resources": _resources(1, max(options.size.memory_per_process, MIN_CONTROL_BYTES)),
        "ports": [{"name": "tcp-comm", "containerPort": PORT, "protocol": "TCP"}],
        # The scheduler logs each probe as a failed handshake, so it is probed only until it listens.
        "startupProbe": {"tcpSocket": {"port": "tcp-comm"}, "periodSeconds": 2, "failureThreshold": 900},
    }
    return _pod(options, container, tuning())


def _worker(options: PodOptions) -> Manifest:
    size = options.size
    processes = [f"--nworkers={size.cores}", "--nthreads=1", f"--memory-limit={size.memory_per_process}"]
    container = {
        "name": "worker",
        "command": ["dask", "worker", *processes, "--no-dashboard", "--dashboard-address=127.0.0.1:0"],
        "resources": _resources(size.cores, size.memory),
        "envFrom": _credentials(options),
    }
    return _pod(options, container, tuning())


def _runner(options: PodOptions, command: Sequence[str], has_files: bool) -> Manifest:
    container: Manifest = {
        "name": "runner",
        "command": list(command),
        "resources": _resources(1, max(options.size.memory_per_process, MIN_CONTROL_BYTES)),
        "envFrom": _credentials(options),
    }
    pod: Manifest = {"restartPolicy": "Never"}
    if has_files:
        container["workingDir"] = MODEL_FOLDER
        container["volumeMounts"] = [{"name": "models", "mountPath": MODEL_FOLDER, "readOnly": True}]
        pod["volumes"] = [{"name": "models", "configMap": {"name": options.name}}]
    return _joined(_pod(options, container, _RUNNER_TIMEOUTS), pod)


def _pod(options: PodOptions, container: Manifest, settings: Settings) -> Manifest:
    """What every Pod has: the restricted Pod Security level, and no access to Kubernetes itself."""
    variables = {"HOME": "/tmp", **as_variables(settings)}  # Caches go under HOME.
    shared = {
        "image": options.image,
        "env": [{"name": name, "value": literal(value)} for name, value in variables.items()] + _tls_variables(options),
        "volumeMounts": [{"name": "scratch", "mountPath": "/tmp"}],
        "terminationMessagePolicy": "FallbackToLogsOnError",  # The end of the log then shows in the status.
        "securityContext": {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": True,
            "capabilities": {"drop": ["ALL"]},
        },
    }
    pod = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,  # Dask would read the variables of a Service named dask-* as settings.
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "runAsGroup": USER,
            "fsGroup": USER,  # A fresh volume belongs to root until it is given to this group.
            "fsGroupChangePolicy": "OnRootMismatch",  # Otherwise each Pod would go through all files of the volume.
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumes": [{"name": "scratch", "emptyDir": {}}],
        "containers": [_joined(_joined(container, shared), _setting("container", {}))],
    }
    return _joined(pod, _setting("pod", {}))


def _tls_variables(options: PodOptions) -> list[Manifest]:
    """The key, the settings that refer to it, and a tls:// address in place of the operator's tcp:// one."""
    from_secret = [
        {"name": name, "valueFrom": {"secretKeyRef": {"name": options.tls_secret, "key": entry}}}
        for name, entry in (("TLS_CERTIFICATE", "tls.crt"), ("TLS_KEY", "tls.key"))
    ]
    variables = as_variables(Key("$(TLS_CERTIFICATE)", "$(TLS_KEY)").settings())
    variables["DASK_SCHEDULER_ADDRESS"] = f"tls://{options.name}-scheduler:{PORT}"
    return from_secret + [{"name": name, "value": value} for name, value in variables.items()]


def _resources(cores: int, memory: int) -> Manifest:
    amounts = {"cpu": str(cores), "memory": f"{ceil(memory / MIB)}Mi"}
    return {"requests": amounts, "limits": amounts}


def _credentials(options: PodOptions) -> list[Manifest]:
    return [{"secretRef": {"name": options.secret or DEFAULT_SECRET, "optional": options.secret is None}}]


def _joined(base: Any, more: Any) -> Any:
    """Mappings are merged, lists extended and other values replaced."""
    if isinstance(base, dict) and isinstance(more, dict):
        return base | {key: _joined(base.get(key), value) for key, value in more.items()}
    if isinstance(base, list) and isinstance(more, list):
        return base + more
    return more


def _setting(key: str, default: Any = None) -> Any:
    return dask.config.get(f"daskboot.kubernetes.{key}", None) or default
