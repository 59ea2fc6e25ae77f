"""A Kubernetes node in a virtual machine. The control plane, DNS and S3 stay outside it, for speed."""

import json
import os
from base64 import b64encode
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

import psutil
import pytest

from tests.servers.kube import control_plane
from tests.servers.processes import running, until

OUTSIDE = "10.0.2.2"  # the guest's address for the loopback of this process's network namespace
KUBELET_PORT = 10250
PATIENCE = 900  # seconds for any one step. An emulated processor takes a minute to import scikit-learn.
# For Services, volumes and nodes, none of which the stand-in for a kubelet needs.
CONTROLLERS = ("endpointslice", "persistentvolume-binder", "pvc-protection", "pv-protection", "nodelifecycle")


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that the guest has too, at the same path."""
    return tmp_path_factory.mktemp("shared")


@pytest.fixture(scope="module")
def kube_server(tmp_path_factory, shared):
    assert list(psutil.net_if_addrs()) == ["lo"], "This test needs a network of its own. Run tests/vm/run.sh."
    with control_plane(tmp_path_factory.mktemp("kube"), CONTROLLERS) as kube, ExitStack() as stack:

        def start(name, *command):
            stack.enter_context(running(command, kube.folder / f"{name}.log", cwd=kube.folder))

        admin = kube.config("admin")
        (shared / "kubeconfig.json").write_text(_for_guest(admin))
        (kube.folder / "Corefile").write_text(f". {{\n kubernetes cluster.local {{\n kubeconfig {admin} tests\n }}\n}}")
        start("dns", "coredns")
        start("scheduler", "kube-scheduler", f"--kubeconfig={admin}", "--secure-port=0", "--leader-elect=false")
        start("guest", *_qemu(Path(os.environ["DASKBOOT_VM"]), shared))
        is_ready = ("wait", "--for=condition=Ready", "node/localhost")
        until(lambda: kube.succeeds(*is_ready), f"the node (see {kube.folder} and {shared})", PATIENCE)
        yield kube


def _for_guest(kubeconfig):
    config = json.loads(kubeconfig.read_text())
    cluster = config["clusters"][0]["cluster"]
    certificate = Path(cluster.pop("certificate-authority")).read_bytes()
    cluster["certificate-authority-data"] = b64encode(certificate).decode()
    cluster["server"] = cluster["server"].replace("127.0.0.1", OUTSIDE)
    cluster["tls-server-name"] = "127.0.0.1"
    return json.dumps(config)


def _qemu(built, shared):
    """`built` is the folder of build.sh."""
    (kernel,) = built.glob("node/boot/vmlinuz-*")
    (initrd,) = built.glob("node/boot/initrd.img-*")
    boot = f"root=/dev/vda rw init=/node.sh console=ttyS0 quiet net.ifnames=0 panic=-1 SHARED={shared}"
    for_speed = "mitigations=off tsc=reliable"
    options = {
        "-accel": "tcg",
        "-cpu": "Nehalem",  # the oldest that NumPy runs on. Wider vectors are slower to emulate.
        "-smp": "2",  # With one, a small job takes ten minutes.
        "-m": "8G",
        "-kernel": kernel,
        "-initrd": initrd,
        "-append": f"{boot} {for_speed}",
        "-drive": f"file={built / 'disk'},format=raw,if=virtio,snapshot=on",  # The disk itself stays as it was built.
        "-nic": f"user,model=virtio-net-pci,hostfwd=tcp:127.0.0.1:{KUBELET_PORT}-:{KUBELET_PORT}",
        "-virtfs": f"local,path={shared},mount_tag=shared,security_model=passthrough",
    }
    return ["qemu-system-x86_64", "-nographic", "-no-reboot", *chain.from_iterable(options.items())]
