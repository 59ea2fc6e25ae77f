import pytest

from daskboot.cluster.kubernetes.pods import Ending, PodFault, Status


def pod(role, conditions=(), phase="Pending", **container):
    statuses = [{"name": "sidecar", "state": {}}, {"name": role.removeprefix("job-"), **container}]
    status = {"phase": phase, "conditions": list(conditions), "containerStatuses": statuses}
    return {"metadata": {"labels": {"dask.org/component": role}}, "status": status}


def crashing(at, n_restarts=3, **how):
    crash = {"startedAt": at, "message": "Traceback\nImportError: x\n", **how}
    waiting = {"waiting": {"reason": "CrashLoopBackOff"}}
    return pod("worker", state=waiting, lastState={"terminated": crash}, restartCount=n_restarts)


SCHEDULER = pod("scheduler", [{"type": "Ready", "status": "True", "lastTransitionTime": "2027-01-01T10:00:00Z"}])
EARLY, LATE = "2027-01-01T09:59:00Z", "2027-01-01T10:01:00Z"


def test_workers_that_crash_are_at_fault_only_if_all_do_and_they_had_a_scheduler():
    for pods in ([crashing(LATE)], [SCHEDULER, crashing(EARLY)], [SCHEDULER, crashing(LATE), pod("worker")]):
        assert Status(pods, []).fault() is None
    expected = "The worker Pod cannot run: it keeps ending. Traceback | ImportError: x"
    assert Status([SCHEDULER, crashing(LATE)], []).fault() == PodFault(expected)


def test_a_worker_that_had_to_wait_for_its_scheduler_may_then_be_killed_once():
    assert Status([SCHEDULER, crashing(LATE, n_restarts=1, reason="OOMKilled")], []).fault() is None
    assert "ran out of memory" in Status([SCHEDULER, crashing(LATE, reason="OOMKilled")], []).fault().reason


def test_a_worker_that_cannot_reach_its_scheduler_is_explained_in_words():
    log = '  File "distributed/core.py", line 512, in start\nRuntimeError: Nanny failed to start.\n'
    assert "the scheduler's Service" in Status([SCHEDULER, crashing(LATE, message=log)], []).fault().reason


@pytest.mark.parametrize(
    ("reason", "message", "transient"),
    [
        ("CreateContainerConfigError", 'secret "keys" not found', False),
        ("InvalidImageName", "invalid reference format", False),
        ("CreateContainerConfigError", "failed to sync secret cache: timed out waiting for the condition", True),
        ("ErrImagePull", "429 Too Many Requests", True),
        ("ImagePullBackOff", "Back-off pulling image", True),
    ],
)
def test_a_container_that_waits_is_explained_and_given_time_if_that_may_help(reason, message, transient):
    status = Status([pod("job-runner", state={"waiting": {"reason": reason, "message": message}})], [])
    assert status.fault() == PodFault(f"The job-runner Pod cannot run: {reason}: {message}", transient)
    assert message in status.summary()


def test_workers_that_a_quota_refuses_are_explained():
    refused = pod("worker", [{"type": "ReplicaFailure", "status": "True", "message": "exceeded quota"}])
    assert Status([SCHEDULER], [refused]).fault() == PodFault("The worker Pod cannot run: exceeded quota")


def test_a_pod_without_a_node_is_awaited_and_the_reason_is_told():
    status = Status([pod("worker", [{"type": "PodScheduled", "status": "False", "message": "No cpu."}])], [])
    assert status.fault() is None
    assert status.summary().endswith("worker 0/1 ready. Waiting for a node: No cpu.")


def test_a_runner_that_ran_out_of_memory_says_so():
    killed = pod("job-runner", phase="Failed", state={"terminated": {"exitCode": 137, "reason": "OOMKilled"}})
    assert Status([killed], []).ending() == Ending(137, "It ran out of memory: raise --memory.")
    assert Status([pod("job-runner", phase="Running")], []).ending() is None
