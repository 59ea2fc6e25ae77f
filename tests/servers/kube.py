"""A real Kubernetes control plane and Dask operator on loopback, with deploy/kubernetes applied."""

import json
import os
import secrets
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path

import httpx
import pytest

from tests.servers.processes import certificate, free_ports, output, running, until

DEPLOY = Path(__file__).parents[2] / "deploy"
NAMESPACE = "daskboot"
HERE = f"/api/v1/namespaces/{NAMESPACE}"
# The kinds of object that a job consists of, each with the path of its API.
KINDS = {
    **dict.fromkeys(["pods", "services", "configmaps", "secrets"], "/api/v1"),
    **dict.fromkeys(["daskjobs", "daskclusters"], "/apis/kubernetes.dask.org/v1"),
    "deployments": "/apis/apps/v1",
    "networkpolicies": "/apis/networking.k8s.io/v1",
}
CONTROLLERS = ("deployment", "replicaset", "serviceaccount", "garbagecollector", "resourcequota")


@dataclass(frozen=True)
class Kube:
    folder: Path
    url: str
    token: str  # the administrator's

    def config(self, user):
        """That of `admin`, or of `submitter`, who has only the rights that deploy/kubernetes grants."""
        return self.folder / f"{user}.json"

    def command(self, *arguments):
        return ["kubectl", f"--kubeconfig={self.config('admin')}", f"--cache-dir={self.folder}", *arguments]

    def __call__(self, *arguments, **how):
        return output(*self.command(*arguments), **how)

    @cached_property
    def api(self):
        """For what is asked again and again. kubectl would take the processor from what is being waited for."""
        return httpx.Client(
            base_url=self.url,
            headers={"Authorization": f"Bearer {self.token}"},
            verify=ssl.create_default_context(cafile=self.folder / "certificate.pem"),
            trust_env=False,
            timeout=60,
        )

    def get(self, kind):
        return self.api.get(f"{KINDS[kind]}/namespaces/{NAMESPACE}/{kind}").raise_for_status().json()["items"]

    def succeeds(self, *arguments):
        return subprocess.run(self.command(*arguments), capture_output=True).returncode == 0

    def leftovers(self):
        names = {f"{kind}/{each['metadata']['name']}" for kind in KINDS for each in self.get(kind)}
        return names - {"secrets/daskboot-credentials"}


@pytest.fixture(scope="module")
def kube_server(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kube")) as kube:
        yield kube


@contextmanager
def control_plane(folder, more_controllers=()):
    api, store, peer = free_ports(3)
    cert, key = certificate(folder)
    kube = Kube(folder, f"https://127.0.0.1:{api}", secrets.token_hex(16))
    _add_user(kube, "admin", "system:masters", kube.token)
    _add_user(kube, "submitter", "daskboot-users", secrets.token_hex(16))
    with ExitStack() as stack:

        def start(name, *command):
            env = os.environ | {"KUBECONFIG": str(kube.config("admin"))}
            stack.enter_context(running(command, folder / f"{name}.log", env=env, cwd=folder))

        store, peer = f"http://127.0.0.1:{store}", f"http://127.0.0.1:{peer}"
        start(
            "etcd",
            "etcd",
            *(f"--{option}-client-urls={store}" for option in ("listen", "advertise")),
            *(f"--{option}-peer-urls={peer}" for option in ("listen", "initial-advertise")),
            f"--initial-cluster=default={peer}",
        )
        start(
            "api",
            "kube-apiserver",
            f"--etcd-servers={store}",
            *(f"--{option}-address=127.0.0.1" for option in ("bind", "advertise")),
            f"--secure-port={api}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/24",
            f"--tls-cert-file={cert}",
            *(f"--{option}-key-file={key}" for option in ("tls-private", "service-account-signing")),
            f"--service-account-key-file={cert}",
            "--service-account-issuer=tests",
            "--token-auth-file=users.csv",
            "--authorization-mode=RBAC",
        )
        until(lambda: kube.succeeds("get", "--raw=/readyz"), f"the API server (see {folder})")
        package = Path(find_spec("dask_kubernetes").origin).parent
        kube("create", "-f", package / "operator/deployment/helm/dask-kubernetes-operator/crds")
        until(lambda: kube.succeeds("wait", "--for=condition=Established", "crd", "--all"), "the CRDs")
        start(
            "controllers",
            "kube-controller-manager",
            f"--kubeconfig={kube.config('admin')}",
            "--secure-port=0",
            "--leader-elect=false",
            f"--controllers={','.join([*CONTROLLERS, *more_controllers])}",
            "--node-monitor-grace-period=10m",  # An emulated node can be very slow to report.
        )
        operator = "-m kopf run -m dask_kubernetes.operator.controller --standalone --all-namespaces"
        start("operator", sys.executable, *operator.split())
        kube("apply", "--validate=strict", "--warnings-as-errors", "-k", DEPLOY / "kubernetes")
        until(lambda: kube.succeeds("get", "serviceaccount", "default"), "the controllers")
        until(lambda: "authentication has finished" in (folder / "operator.log").read_text(), "the operator")
        yield kube


@pytest.fixture
def kube(kube_server, monkeypatch):
    """An empty namespace, in which daskboot acts as the submitter."""
    monkeypatch.setenv("KUBECONFIG", str(kube_server.config("submitter")))
    yield kube_server
    kube_server("delete", "daskjobs,networkpolicies,configmaps,secrets", "--all")
    until(lambda: not kube_server.leftovers(), "the namespace to empty")


def _add_user(kube, name, group, token):
    with open(kube.folder / "users.csv", "a") as users:
        print(token, name, name, group, sep=",", file=users)
    cluster = {"server": kube.url, "certificate-authority": str(kube.folder / "certificate.pem")}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "tests", "cluster": cluster}],
        "users": [{"name": name, "user": {"token": token}}],
        "contexts": [{"name": "tests", "context": {"cluster": "tests", "user": name, "namespace": NAMESPACE}}],
        "current-context": "tests",
    }
    kube.config(name).write_text(json.dumps(config))
