"""What `daskboot submit --dry-run` prints. tests/system gives it to a real Kubernetes."""

import re
import shlex
import tomllib
from pathlib import Path

import dask
import pytest
import yaml
from click.testing import CliRunner
from packaging.requirements import Requirement

from daskboot.cli.main import main
from daskboot.cluster.key import Key
from daskboot.cluster.kubernetes.manifests import PodOptions, is_only_in_pods, manifests

DEPLOY = Path(__file__).parents[3] / "deploy"
USUAL = ["--target", "y", "--checkpoint", "s3://b/run", "--image", "image", "--dry-run"]


def submit(*arguments, command="run", data="s3://b/data"):
    return CliRunner().invoke(main, ["submit", command, data, *USUAL, *arguments])


def objects(*arguments, **how):
    result = submit(*arguments, **how)
    assert result.exit_code == 0, result.output
    return {each["kind"]: each for each in yaml.safe_load_all(result.stdout)}


def pods(job):
    cluster = job["spec"]["cluster"]["spec"]
    return [job["spec"]["job"]["spec"], cluster["scheduler"]["spec"], cluster["worker"]["spec"]]


def runner_command(found):
    return pods(found["DaskJob"])[0]["containers"][0]["command"]


def test_the_job_in_deploy_is_what_its_first_line_prints():
    first, rest = (DEPLOY / "kubernetes/job/job.yaml").read_text().split("\n", 1)
    assert CliRunner().invoke(main, shlex.split(first)[2:]).stdout == rest


@pytest.mark.parametrize(
    "call",
    [
        "run -m tree -n 7 --seed 3 --no-replace --max-samples 0.5 --stratify --filter 'a > 1' --filter b==2",
        "compare -m tree -m 'Ridge(alpha=3)' -t z --tol 0.01 --test s3://b/test --missing= --missing=--",
        "sweep -m tree --param max_depth --values 2,None --param splitter --values best,random --no-progress",
        "diagnose -m tree --stratify-by site --fit-column sample_weight=w",
        "run -m tree --test 0.2",
        "learning-curve -m tree --train-sizes 0.5,100 --max-samples 10",
    ],
)
def test_the_runner_gets_the_options_that_were_given(call):
    name, *arguments = shlex.split(call)
    _, command, _, *passed = runner_command(objects(*arguments, "--json", "--workers", "9", command=name))
    parse = main.commands[command].make_context
    assert command == name
    assert parse(name, passed).params == parse(name, ["s3://b/data", *USUAL[:4], *arguments]).params


def test_text_stays_text():
    command = runner_command(objects("-m", "tree", "--groups", "$(AWS_SECRET_ACCESS_KEY) $$\n- 'a': \"b\""))
    assert "--groups=$$(AWS_SECRET_ACCESS_KEY) $$$$\n- 'a': \"b\"" in command


def test_a_worker_has_a_process_for_each_core_and_they_share_its_memory():
    job = objects("-m", "tree", "--workers", "5", "--cores", "4", "--memory", "8GiB")["DaskJob"]
    (worker,) = pods(job)[2]["containers"]
    assert job["spec"]["cluster"]["spec"]["worker"]["replicas"] == 5
    assert worker["resources"]["limits"] == worker["resources"]["requests"] == {"cpu": "4", "memory": "8192Mi"}
    assert {"--nworkers=4", "--nthreads=1", f"--memory-limit={2**31}"} <= set(worker["command"])


def test_credentials_come_from_the_secret_and_only_to_those_who_read_data(monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    found = objects("-m", "tree", "--secret", "keys")
    assert "hunter2" not in str(found)
    secret = [{"secretRef": {"name": "keys", "optional": False}}]
    assert [pod["containers"][0].get("envFrom") for pod in pods(found["DaskJob"])] == [secret, None, secret]
    assert not any(pod["automountServiceAccountToken"] for pod in pods(found["DaskJob"]))


def test_each_run_has_its_own_key_which_stands_only_in_a_secret():
    options = PodOptions.of(image="image", name="own")
    keys = [Key.new(), Key.new()]
    (policy, secret, job), (_, other, _) = (manifests(options, ["runner"], {}, key) for key in keys)
    assert "PRIVATE KEY" in str(secret)
    assert "PRIVATE KEY" not in str([policy, job, keys, objects("-m", "tree")])
    assert secret["stringData"] != other["stringData"]


def test_a_printed_job_lacks_only_the_secret_and_each_of_its_pods_requires_that():
    options = PodOptions.of(image="image", name="own")
    policy, secret, job = manifests(options, ["runner"], {}, Key.new())
    assert manifests(options, ["runner"], {}, key=None) == [policy, job]
    for pod in pods(objects("-m", "tree", "--name", "own")["DaskJob"]):
        variables = {each["name"]: each.get("value") or each["valueFrom"] for each in pod["containers"][0]["env"]}
        assert variables["DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION"] == "True"
        assert variables["TLS_KEY"] == {"secretKeyRef": {"name": secret["metadata"]["name"], "key": "tls.key"}}


def test_a_fresh_volume_is_given_to_the_group_of_the_pods_user():
    for pod in pods(objects("-m", "tree")["DaskJob"]):
        assert pod["securityContext"]["fsGroup"] == pod["securityContext"]["runAsGroup"]


def test_the_scheduler_is_probed_only_until_it_listens():
    (scheduler,) = pods(objects("-m", "tree")["DaskJob"])[1]["containers"]
    assert [key for key in scheduler if key.endswith("Probe")] == ["startupProbe"]


def test_an_output_is_refused_at_once_if_only_the_pods_could_read_the_checkpoint(tmp_path):
    lake = tmp_path / "lake"
    call = ["submit", "s3://b/data", "-t", "y", "-m", "tree", "--image", "a", "--checkpoint", f"{lake}/run", "--json"]
    with dask.config.set({"daskboot.kubernetes.container.volumeMounts": [{"name": "lake", "mountPath": str(lake)}]}):
        result = CliRunner().invoke(main, call, env={"KUBECONFIG": str(tmp_path / "none")})
        assert result.exit_code == 2
        assert "--json needs the checkpoint" in result.stderr
        lake.mkdir()
        assert not is_only_in_pods(f"{lake}/run")


def test_settings_add_to_every_pod_and_a_mounted_path_is_accepted():
    volume, mount = {"name": "lake", "nfs": {}}, {"name": "lake", "mountPath": "/lake"}
    settings = {"pod": {"volumes": [volume], "serviceAccountName": "a"}, "container": {"volumeMounts": [mount]}}
    with dask.config.set({"daskboot.kubernetes": settings}):
        for pod in pods(objects("-m", "tree", data="/lake/sales")["DaskJob"]):
            assert [each["name"] for each in pod["volumes"]] == ["scratch", "lake"]
            assert (pod["serviceAccountName"], pod["containers"][0]["volumeMounts"][-1]) == ("a", mount)
        assert submit("-m", "tree", data="/lake/../lakeside").exit_code == 2


def test_a_model_file_travels_in_a_config_map_and_is_not_run_here(tmp_path):
    text = "raise SystemExit('é $(HOME)')\n"
    (tmp_path / "own.py").write_text(text, encoding="utf-8")
    found = objects("-m", f"{tmp_path}/own.py:best", "--resampling", f"{tmp_path}/own.py:folds")
    assert found["ConfigMap"]["data"] == {"own.py": text}
    assert {"--model=own.py:best", "--resampling=own.py:folds"} <= set(runner_command(found))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("-m gone.py:model", "Cannot send gone.py"),
        ("-m needy.py:model", "imports helper"),
        ("-m large.py:model", "more than 1 MB"),
        ("-m helper.py:model -m other/helper.py:model", "its own name"),
        ("--test rows.parquet", "Pods cannot reach rows.parquet"),
        ("--checkpoint file:///runs", "Pods cannot reach"),
        ("--checkpoint s3://key:hunter2@b/run", "holds credentials"),
        ("--name Big", "--name must be"),
        ("--image 'a b'", "--image must be"),
        ("--namespace 'a\n'", "--namespace must be"),
        ("--cores 4 --memory 1GB", "at least 400MB for each"),
        ("--tol 5", "tol must be"),
    ],
)
def test_what_could_not_work_is_refused_before_anything_is_created(arguments, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "other").mkdir()
    files = {"needy": "from helper import x", "helper": "x = 1", "other/helper": "x = 2", "large": "#" * 2**20}
    for name, text in files.items():
        (tmp_path / f"{name}.py").write_text(text)
    result = submit("-m", "tree", *shlex.split(arguments), command="compare")
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr
    assert "hunter2" not in result.stderr


def test_the_versions_in_the_example_of_the_dockerfile_can_be_installed_with_daskboot():
    example = re.search(r'PACKAGES="(.+)"', (DEPLOY / "Dockerfile").read_text())[1]
    pins = dict(each.split("==") for each in example.split() if "==" in each)
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    allowed = {each.name: each.specifier for each in map(Requirement, project["dependencies"])}
    assert [version in allowed[name] for name, version in pins.items()] == [True]
