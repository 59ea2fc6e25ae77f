import json
import os
import signal
from base64 import b64decode

import dask
import httpx
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from click.testing import CliRunner

from daskboot.cli.main import main
from tests.servers.kube import DEPLOY, HERE
from tests.servers.kubelet import FINISHED, IMAGE
from tests.servers.processes import output, until
from tests.system.study import ANALYSES, assert_all_same, assert_same, assert_turns_strangers_away

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("kubelet", "kube")]
STRICT = ("--validate=strict", "--warnings-as-errors")


@pytest.fixture
def on_s3(study, s3, kube):
    """The study's arguments, with its data on S3 and the credentials in the usual Secret."""
    pq.write_table(pa.Table.from_pandas(study.table), f"{s3.path}/data.parquet", filesystem=s3.filesystem)
    values = [f"--from-literal={name}={value}" for name, value in os.environ.items() if name.startswith("AWS_")]
    kube("create", "secret", "generic", "daskboot-credentials", *values)
    return [*study.arguments(f"{s3.url}/data.parquet"), "--checkpoint", f"{s3.url}/run", "--workers", "2"]


@pytest.fixture
def call(study, monkeypatch):
    """Gives a function that runs a command in this process, which is quicker where no Pod is to run."""
    monkeypatch.chdir(study.folder)
    monkeypatch.setattr("daskboot.cluster.kubernetes.job.POLL_SECONDS", 0.3)
    return lambda *arguments: CliRunner().invoke(main, arguments)


def roles(pods):
    return sorted(pod["metadata"]["labels"]["dask.org/component"] for pod in pods)


def selected(pods, labels):
    return [pod for pod in pods if labels.items() <= pod["metadata"]["labels"].items()]


def status_of_web_page(port):
    try:
        return httpx.get(f"http://127.0.0.1:{port}/json/identity.json", trust_env=False, timeout=60).status_code
    except httpx.TransportError:
        return 0


def test_the_namespace_refuses_a_pod_below_the_restricted_level(kube):
    assert not kube.succeeds("run", "plain", f"--image={IMAGE}", "--dry-run=server")


def test_the_operator_makes_the_pods_of_deploy_and_of_submit_each_behind_their_own_policy(study, kube):
    kube("apply", *STRICT, "-k", DEPLOY / "kubernetes/job")
    options = ["--checkpoint", "s3://b/run", "--name", "own", "--image", IMAGE, "--cores", "3", "--workers", "1"]
    manifest = output("daskboot", "submit", *study.arguments("s3://b/d"), *options, "--dry-run", cwd=study.folder)
    kube("create", *STRICT, "-f", "-", input=manifest)

    pods = until(lambda: len(pods := kube.get("pods")) == 9 and pods, "the Pods of both jobs")
    policies = {each["metadata"]["name"]: each["spec"] for each in kube.get("networkpolicies")}
    services = {each["metadata"]["name"]: each["spec"] for each in kube.get("services")}
    for name, n_workers, image in (("forest", 4, "your-registry.example/daskboot:1"), ("own", 1, IMAGE)):
        own = [pod for pod in pods if pod["metadata"]["name"].startswith(name)]
        assert roles(own) == ["job-runner", "scheduler"] + ["worker"] * n_workers
        assert {pod["spec"]["containers"][0]["image"] for pod in own} == {image}
        ((peer,),) = (rule["from"] for rule in policies[name]["ingress"])
        assert selected(pods, policies[name]["podSelector"]["matchLabels"]) == own
        assert selected(pods, peer["podSelector"]["matchLabels"]) == own
        (scheduler,) = selected(pods, services[f"{name}-scheduler"]["selector"])
        ((port,), (target,)) = services[f"{name}-scheduler"]["ports"], scheduler["spec"]["containers"][0]["ports"]
        assert (port["port"], port["targetPort"], target["containerPort"]) == (8786, target["name"], 8786)
    until(lambda: str(kube.get("pods")).count('secret "own-dask-tls" not found') == 3, "each Pod to ask for the key")


def test_a_submitted_job_turns_strangers_away_and_outlasts_a_deleted_worker(study, kube, kubelet, s3, on_s3, laptop):
    study.brake_half_way()
    run = study.start("daskboot", "submit", *on_s3, "--image", IMAGE, "--secret", "daskboot-credentials")
    study.await_half_way(run, 2)
    public = yaml.dump([kube.get(kind) for kind in ("daskjobs", "pods", "configmaps")])
    assert s3.secret not in public
    assert "PRIVATE" not in public
    (job,) = kube.get("daskjobs")
    name = job["metadata"]["name"]
    secret = json.loads(kube("get", "secret", f"{name}-dask-tls", "--output=json"))["data"]
    certificate = b64decode(secret["tls.crt"]).decode()
    assert_turns_strangers_away(f"tls://127.0.0.1:{kubelet.port_of(f'{name}-scheduler')}", certificate)
    kube("delete", "pod", selected(kube.get("pods"), {"dask.org/component": "worker"})[0]["metadata"]["name"])
    study.release()
    assert_same(run.answer(), laptop)
    assert_same(json.loads(output("daskboot", "report", f"{s3.url}/run", "--json")), laptop)

    until(lambda: roles(kube.get("pods")) == ["job-runner"], "the operator to delete the cluster")
    until(lambda: kube.get("daskjobs")[0]["status"]["jobStatus"] == "Successful", "the job's status")
    kube("delete", "daskjobs", "--all")
    until(lambda: not kube.leftovers(), "the job's policy and key to go with it")


@pytest.mark.parametrize("command", ANALYSES)
def test_each_analysis_gives_the_answer_of_the_laptop_despite_a_kill(study, kube, on_s3, on_laptop, command):
    expected = on_laptop(command)
    study.brake_half_way(n_fits=60)
    run = study.start("daskboot", "submit", command, *on_s3, *ANALYSES[command], "--image", IMAGE)
    study.await_half_way(run, 2)
    os.kill(int(study.fitters()[-1]), signal.SIGKILL)  # One of this test's workers, whose nanny starts another.
    study.release()
    assert_all_same(run.answer(), expected)


def test_a_submitted_job_that_fails_shows_its_error(study, on_s3):
    status, said = study.start(
        "daskboot", "submit", *on_s3, "--image", IMAGE, "--workers=1", "--drop=nonesuch"
    ).ending()
    assert status == 2
    assert "nonesuch" in said


def test_a_job_whose_checkpoint_only_the_pods_have_prints_the_log_of_its_runner(kube, call):
    (kube.folder / "hidden-runner.log").write_text("bias²\n\nvariance\n")
    pod = {"volumes": [{"name": "lake", "emptyDir": {}}]}
    container = {"volumeMounts": [{"name": "lake", "mountPath": "/only/in/pods"}]}
    options = ["--checkpoint=/only/in/pods/run", f"--image={FINISHED}", "--name=hidden"]
    with dask.config.set({"daskboot.kubernetes": {"pod": pod, "container": container}}):
        result = call("submit", "s3://b/data", "--target=y", "--model=tree", *options)
    assert (result.exit_code, result.stdout) == (0, "bias²\n\nvariance\n"), result.stderr


def test_a_detached_job_whose_runner_is_drained_leaves_nothing(kube, on_s3, call):
    result = call("submit", *on_s3, "--image", "idle", "--name", "own", "--detach")
    assert result.exit_code == 0, result.stderr
    until(lambda: len(kube.get("pods")) == 4, "the Pods")
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "own-runner"}}
    kube("create", f"--raw={HERE}/pods/own-runner/eviction", "-f", "-", input=json.dumps(eviction))
    until(lambda: not kube.leftovers(), "everything to be deleted")


def test_a_cluster_driven_from_the_laptop_outlasts_a_failed_pull_and_is_deleted(study, kube, kubelet, on_s3, laptop):
    kubelet.registry_down = True
    run = study.start("daskboot", "run", *on_s3, "--cluster", "kubernetes", "--image", IMAGE)
    try:
        run.until(lambda: "ImagePullBackOff" in run.err.read_text(), "word of the failed pull")
    finally:
        kubelet.registry_down = False
    assert_same(run.answer(), laptop)
    assert str(run.process.pid) not in study.fitters()
    until(lambda: not kube.leftovers(), "everything to be deleted")


def test_a_cluster_shows_the_laptops_other_users_nothing_and_ends_once_the_laptop_is_gone(
    study, kube, on_s3, monkeypatch
):
    timeout = [{"name": "DASK_DASKBOOT__CLIENT_TIMEOUT", "value": "15s"}]
    monkeypatch.setenv("DASK_DASKBOOT__KUBERNETES__CONTAINER__ENV", repr(timeout))
    study.brake_half_way()
    run = study.start("daskboot", "run", *on_s3, "--cluster", "kubernetes", "--image", IMAGE)
    study.await_half_way(run, 2)
    sockets = psutil.Process(run.process.pid).net_connections()
    forwards = [each.laddr.port for each in sockets if each.status == "LISTEN"]
    assert sorted(map(status_of_web_page, forwards)) == [0, 403]  # the scheduler's port, and its dashboard
    run.process.send_signal(signal.SIGKILL)
    until(lambda: roles(kube.get("pods")) == ["job-runner"], "the operator to delete the cluster")


@pytest.mark.parametrize("command", [["submit"], ["run", "--cluster", "kubernetes"]])
def test_an_image_that_cannot_be_pulled_ends_the_run_and_leaves_nothing(kube, on_s3, call, command):
    with dask.config.set({"daskboot.image-timeout": "3s"}):
        result = call(*command, *on_s3, "--image", "misspelt")
    assert result.exit_code == 1
    assert "ImagePullBackOff: misspelt" in result.stderr
    until(lambda: not kube.leftovers(), "everything to be deleted")


def test_a_lack_of_rights_and_a_quota_show_the_words_of_kubernetes(study, kube, on_s3, monkeypatch):
    kube("create", "namespace", "small")
    kube("create", "quota", "tight", "--hard=limits.memory=1Gi", "--namespace=small")
    command = ["daskboot", "submit", *on_s3, "--image", IMAGE, "--namespace", "small"]
    status, said = study.start(*command).ending()
    assert status == 1
    assert 'User "submitter" cannot create' in said

    monkeypatch.setenv("KUBECONFIG", str(kube.config("admin")))
    until(lambda: "used:" in kube("get", "quota", "--namespace=small", "--output=yaml"), "the quota")
    status, said = study.start(*command).ending()
    assert status == 1
    assert "exceeded quota: tight" in said
