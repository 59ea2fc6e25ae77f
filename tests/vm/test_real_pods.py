"""The manual's steps for Kubernetes, on a real kubelet and the image of deploy/Dockerfile. run.sh runs these."""

import json
import os
import subprocess
from contextlib import ExitStack
from unittest.mock import ANY

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from daskboot.cluster.kubernetes.forward import forwarded
from daskboot.cluster.kubernetes.manifests import PORT
from tests.servers.kube import NAMESPACE
from tests.servers.processes import output, until
from tests.system.study import TARGET, Study, assert_all_same, assert_same, assert_turns_strangers_away
from tests.vm.machine import OUTSIDE, PATIENCE

pytestmark = [pytest.mark.vm, pytest.mark.usefixtures("kube", "settings")]
IMAGE = "localhost/daskboot:1"
PODS = ["--image", IMAGE, "--memory", "1GiB"]
FOREST = ["--target", TARGET, "--model", "forest", "-n", "20"]
# At their usual pace, Dask's checks of its own health take much of an emulated processor.
HEALTH_CHECK_INTERVALS = (
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL",
)


@pytest.fixture
def study(shared, tmp_path):
    with ExitStack() as stack:
        yield Study(shared / tmp_path.name, stack, PATIENCE)


@pytest.fixture
def settings(tmp_path):
    """Gives a function that adds to Dask's configuration for Pods, as the manual shows."""
    (tmp_path / "dask").mkdir()
    pod_name = {"name": "JOB_ID", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}  # for the study's model
    variables = [pod_name, *({"name": name, "value": "2s"} for name in HEALTH_CHECK_INTERVALS)]
    container = {"resources": {"requests": {"cpu": "100m"}}, "env": variables}  # All Pods share the node's two cores.

    def write(pod=None, **more):
        config = {"daskboot": {"kubernetes": {"pod": pod, "container": container | more}}}
        (tmp_path / "dask/daskboot.yaml").write_text(yaml.dump(config))

    write()
    return write


@pytest.fixture
def mount(kube, settings):
    """Gives a function that makes a volume of a folder that root owns, and mounts it in all Pods."""

    def mount(folder, path):
        size = {"storage": "1Gi"}
        on_node = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        volume = {
            "capacity": size,
            "local": {"path": str(folder)},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
        }
        claim = {"resources": {"requests": size}, "volumeName": "lake"}
        for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim)):
            spec["accessModes"] = ["ReadWriteOnce"]
            manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": "lake"}, "spec": spec}
            kube("create", "-f", "-", input=json.dumps(manifest))
        volumes = [{"name": "lake", "persistentVolumeClaim": {"claimName": "lake"}}]
        settings({"volumes": volumes}, volumeMounts=[{"name": "lake", "mountPath": str(path)}])

    yield mount
    kube("delete", "daskjobs,persistentvolumeclaims,persistentvolumes", "--all")


@pytest.fixture
def data_on_s3(study, s3, kube):
    pq.write_table(pa.Table.from_pandas(study.table), f"{s3.path}/data.parquet", filesystem=s3.filesystem)
    lines = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("AWS_")]
    credentials = study.folder / "credentials.env"
    credentials.write_text("\n".join(lines).replace("127.0.0.1", OUTSIDE))
    kube("create", "secret", "generic", "daskboot-credentials", f"--from-env-file={credentials}")
    return f"{s3.url}/data.parquet"


@pytest.fixture
def forest_on_laptop(data_on_s3):
    answer = json.loads(output("daskboot", "run", data_on_s3, *FOREST, "--json"))
    assert (answer["engine"], answer["n_refitted"]) == ("forest", 0)
    answer["versions"]["python"] = ANY  # The image has Debian's.
    return answer


def container_of(kube, pod):
    (status,) = json.loads(kube("get", "pod", pod, "--output=json"))["status"].get("containerStatuses", [{}])
    return status


def running_worker(kube):
    names = kube(
        "get", "pods", "--selector=dask.org/component=worker", "--field-selector=status.phase=Running", "-oname"
    )
    return names.strip()


def test_a_job_on_a_volume_outlasts_a_deleted_worker_and_one_over_its_memory_limit(study, kube, mount, laptop):
    mount(study.folder, study.folder)
    study.brake_half_way()
    run = study.start("daskboot", "submit", *study.arguments(), "--checkpoint", "run", *PODS, "--workers", "2")
    study.await_half_way(run, 2)
    deleted, killed = set(study.fitters()[study.half :])
    kube("delete", "pod", deleted, "--wait=false")
    subprocess.run(kube.command("exec", killed, "--", "tail", "/dev/zero"), check=False)  # It keeps all that it reads.
    last_state = run.until(lambda: container_of(kube, killed)["lastState"], "the container to be restarted")
    assert last_state["terminated"]["reason"] == "OOMKilled"
    n_fits = len(study.fitters())
    run.until(lambda: len(set(study.fitters()[n_fits:]) - {deleted}) == 2, "fits by both replacements")
    study.release()
    assert_same(run.answer(), laptop)


def test_a_cluster_is_driven_from_the_laptop(study, kube, data_on_s3, forest_on_laptop):
    where = ["--checkpoint", "run", "--cluster", "kubernetes", *PODS, "--workers", "1"]
    assert_all_same(study.start("daskboot", "run", data_on_s3, *FOREST, "--json", *where).answer(), forest_on_laptop)
    until(lambda: not kube.leftovers(), "everything to be deleted", PATIENCE)


def test_a_job_with_its_checkpoint_on_a_fresh_volume_prints_its_summary(study, mount, data_on_s3):
    expected = output("daskboot", "run", data_on_s3, *FOREST)
    mount("/mnt/empty", "/lake")
    run = study.start("daskboot", "submit", data_on_s3, *FOREST, "--checkpoint", "/lake/run", *PODS, "--workers", "1")
    status, said = run.ending()
    assert status == 0, said
    assert expected in run.out.read_text()


def test_a_printed_job_waits_for_its_key_and_then_turns_strangers_away(study, kube, s3, data_on_s3, forest_on_laptop):
    where = ["--checkpoint", f"{s3.url}/run", *PODS, "--workers", "1", "--name", "own"]
    printing = study.start("daskboot", "submit", data_on_s3, *FOREST, *where, "--dry-run")
    _, advice = printing.ending()
    kube("create", "-f", printing.out)

    def n_waiting_for_key():
        return yaml.dump(kube.get("pods"), width=1000).count('secret "own-dask-tls" not found')

    until(lambda: n_waiting_for_key() == 3, "all three Pods to ask for the key", PATIENCE)
    commands = advice.split("\n", 1)[1]
    output("sh", "-ec", commands, cwd=study.folder, env=os.environ | {"HOME": str(study.folder)})
    scheduler = "--selector=dask.org/component=scheduler"
    kube("wait", "--for=condition=Ready", "pods", scheduler, f"--timeout={PATIENCE}s")
    pod = kube("get", "pods", scheduler, "--output=jsonpath={.items[0].metadata.name}")
    with forwarded(NAMESPACE, pod, PORT) as port:
        assert_turns_strangers_away(f"tls://127.0.0.1:{port}", (study.folder / "tls.crt").read_text())

    ended = until(lambda: container_of(kube, "own-runner")["state"].get("terminated"), "the runner", PATIENCE)
    assert ended["exitCode"] == 0, ended
    assert_all_same(json.loads(output("daskboot", "report", f"{s3.url}/run", "--json")), forest_on_laptop)


def test_a_fast_engine_runs_from_s3_under_a_read_only_root(study, kube, s3, data_on_s3, forest_on_laptop):
    where = ["--checkpoint", f"{s3.url}/run", *PODS, "--workers", "1"]
    run = study.start("daskboot", "submit", data_on_s3, *FOREST, "--json", *where)
    worker = run.until(lambda: running_worker(kube), "a worker")
    said = kube("exec", worker, "--", "sh", "-c", "id -u; touch /var/tmp/file 2>&1 || true")
    assert said.startswith("10001\n")
    assert "Read-only file system" in said

    assert_all_same(run.answer(), forest_on_laptop)
    until(lambda: len(kube.get("pods")) == 1, "the operator to delete all but the runner", PATIENCE)
