# ruff: noqa: F811
"""Checkpoints on an S3 server, and on emulators of Azure and GCS."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import cycle

import pytest
from sklearn.linear_model import Ridge

from daskboot import CheckpointError, bias_variance, load
from daskboot.checkpoint import lease, manifest, store
from daskboot.checkpoint.folder import Folder
from daskboot.data.io.storage import listing
from tests.execution.test_graph import assert_same
from tests.helpers import friedman
from tests.servers.azure import azure, azure_server  # noqa: F401
from tests.servers.gcs import gcs, gcs_server  # noqa: F401
from tests.servers.s3 import s3, s3_server  # noqa: F401

pytestmark = pytest.mark.system

X, y = friedman(30)


@pytest.fixture(params=["s3", "azure", "gcs"])
def url(request):
    place = request.getfixturevalue(request.param)
    return {"s3": lambda: place.url, "azure": lambda: place, "gcs": lambda: place.url("run")}[request.param]()


def test_a_run_is_extended_and_only_its_last_save_stays(url):
    for size in (3, 5, 8):
        bias_variance(Ridge(), X, y, n_resamples=size, checkpoint=url)
    assert_same(load(url), bias_variance(Ridge(), X, y, n_resamples=8))
    filesystem, root = Folder(url)._place
    files = [each.path for each in listing(filesystem, root, recursive=True) if each.is_file]
    assert len([path for path in files if "/sums-" in path]) == 1
    assert len(files) == 4


def test_a_folder_whose_files_lie_deeper_is_not_taken_for_empty(url):
    Folder(url).write("thesis/chapter.txt", b"years of work")
    with pytest.raises(CheckpointError, match="thesis"):
        bias_variance(Ridge(), X, y, checkpoint=url)


def test_a_lease_that_is_renewed_many_times_a_second_is_never_taken(url, monkeypatch):
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.03)
    with closing(lease.Lease(Folder(url))) as held:
        monkeypatch.setattr(lease.socket, "gethostname", lambda: "another machine")
        for _ in range(20):
            with pytest.raises(CheckpointError, match="in use"):
                lease.Lease(Folder(url)).close()
        held.confirm()


def test_a_lock_that_its_killed_writer_left_empty_is_taken_over(azure, monkeypatch):
    monkeypatch.setattr(lease, "STALE_SECONDS", 0.2)
    Folder(azure).write(lease.LOCK, b"")
    assert bias_variance(Ridge(), X, y, n_resamples=2, checkpoint=azure).n_resamples == 2


def test_a_running_job_can_be_read_at_any_moment(url):
    def keep_saving():
        with store.open_checkpoint(url, {}, 0) as checkpoint:
            for outcome in cycle(outcomes):
                checkpoint.save(outcome)
                has_saved.set()
                for _ in range(5):  # Its manifest is replaced far more often than in any real run.
                    padding = {"padding": "x" * random.randrange(500)}
                    manifest.write_manifest(checkpoint.folder, checkpoint._manifest | padding)
                if has_read_enough.is_set():
                    return

    outcomes = [bias_variance(Ridge(), X, y, n_resamples=size)._outcome for size in (2, 12)]
    has_saved, has_read_enough = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        saving = pool.submit(keep_saving)
        try:
            assert has_saved.wait(60)
            assert {store.load(url).n_resamples for _ in range(60)} <= {2, 12}
        finally:
            has_read_enough.set()
        saving.result()
