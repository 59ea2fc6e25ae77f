import pytest

from daskboot.execution import memory


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/slurm/job_7/step_0", {"slurm/job_7/memory.max": 10**8, "slurm/job_7/step_0/memory.max": "max"}),
        ("0::/", {"memory.max": 2 * 10**8, "memory.high": 10**8}),
        ("5:cpu:/other\n4:memory:/docker/abc", {"memory/memory.limit_in_bytes": 10**8, "other/memory.max": 1}),
    ],
)
def test_the_limit_of_a_container_or_batch_job_is_found_at_any_depth(tmp_path, monkeypatch, own, files):
    for name, limit in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CGROUPS", tmp_path / "own")
    assert memory.system_limit.__wrapped__() == 10**8
