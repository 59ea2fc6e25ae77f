import errno
import json
import os
import random
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from daskboot import (
    Bootstrap,
    CheckpointError,
    DaskbootError,
    InputError,
    bias_variance,
    compare,
    learning_curve,
    load,
    sweep,
)
from daskboot.checkpoint import lease, store
from tests.checkpoint.helpers import contents, rewrite
from tests.execution.helpers import in_blocks_of
from tests.execution.test_graph import assert_same
from tests.helpers import Mean, blobs, friedman

X, y = friedman(60)


class Counting(Mean):
    fits = 0

    def fit(self, X, y):
        Counting.fits += 1
        return super().fit(X, y)


@pytest.fixture
def folder(tmp_path):
    bias_variance(Ridge(), X, y, n_resamples=13, checkpoint=tmp_path / "run")
    return tmp_path / "run"


def test_a_larger_b_extends_a_run_and_only_a_few_replicates_are_redone(tmp_path, one_core):
    expected = bias_variance(Mean(), X, y, n_resamples=45)
    for size, n_fits in [(7, 7), (7, 2), (45, 2 + 38)]:
        Counting.fits = 0
        found = bias_variance(Counting(), X, y, n_resamples=size, checkpoint=tmp_path)
        assert Counting.fits == n_fits
    assert_same(found, expected)
    assert len(list(tmp_path.glob("save-*"))) == 1


def test_a_comparison_with_tol_resumes_on_a_cluster_and_stops_at_the_same_b(tmp_path, client):
    models = {"tree": DecisionTreeRegressor(), "mean": Mean()}
    compare(models, X, y, n_resamples=25, checkpoint=tmp_path)
    found, expected = (
        compare(models, X, y, tol=0.03, checkpoint=tmp_path, client=client),
        compare(models, X, y, tol=0.03),
    )
    assert found.n_resamples == expected.n_resamples
    assert_same(found["tree"], expected["tree"])


@pytest.mark.system
def test_after_kills_at_random_moments_the_same_call_gives_the_uninterrupted_answer(tmp_path):
    script = f"""
import daskboot
from daskboot.checkpoint import store
from daskboot.execution import backend
from tests.helpers import Mean, friedman
store.SAVE_SECONDS, store.SAVE_SHARE, backend.cpu_count = 0, 1e9, lambda: 1
print(flush=True)
daskboot.bias_variance(Mean(), *friedman(60), n_resamples=10**6, checkpoint={str(tmp_path)!r})
"""
    rng, done = random.Random(0), 0
    for _ in range(3):
        with subprocess.Popen(
            [sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]
        ) as run:
            while run.poll() is None and saved_in(tmp_path) <= done:  # This also reads a running job.
                time.sleep(0.01)
            time.sleep(rng.random() / 20)
            assert run.poll() is None
            run.kill()
        done = saved_in(tmp_path)
    assert "not finished" in str(load(tmp_path))
    resumed = bias_variance(Mean(), X, y, n_resamples=done + 15, checkpoint=tmp_path)
    assert_same(resumed, bias_variance(Mean(), X, y, n_resamples=done + 15))
    assert len(list(tmp_path.iterdir())) == 2


def saved_in(folder):
    try:
        return load(folder).n_resamples
    except CheckpointError as error:
        if "damaged" in str(error):
            raise
        return 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": y + np.eye(60)[7]}, "differs in data"),
        ({"X": X[::-1], "y": y[::-1]}, "differs in data"),
        ({"sample_weight": X[:, 0]}, "differs in data"),
        ({"model": Ridge(alpha=2)}, "differs in models"),
        ({"random_state": 1}, "differs in random_state"),
        ({"resampling": Bootstrap(0.5)}, "differs in resampling"),
        ({"n_resamples": 5}, "already has 13"),
    ],
)
def test_the_checkpoint_of_another_run_is_refused_and_left_untouched(folder, changes, message):
    before = contents(folder)
    with pytest.raises(CheckpointError, match=message):
        bias_variance(**{"model": Ridge(), "X": X, "y": y, "checkpoint": folder, **changes})
    assert contents(folder) == before


def test_a_change_to_the_users_own_code_is_another_model(tmp_path):
    def model(shift):
        class Shifted(Mean):
            def predict(self, X):
                return super().predict(X) + shift

        return Shifted()

    for _ in range(2):
        bias_variance(model(1), X, y, n_resamples=3, checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="differs in models"):
        bias_variance(model(2), X, y, n_resamples=3, checkpoint=tmp_path)


@pytest.mark.parametrize("pattern", ["daskboot.json", "*/sums-*", "*/rows-*", "*/resamples-*"])
@pytest.mark.parametrize("harm", ["flip", "cut", "remove"])
def test_a_damaged_checkpoint_is_refused_and_left_untouched(folder, pattern, harm):
    (path,) = folder.glob(pattern)
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.unlink() if harm == "remove" else path.write_bytes(content if harm == "flip" else content[:50])
    before = contents(folder)
    with pytest.raises(CheckpointError, match=r"damaged|no daskboot\.json"):
        bias_variance(Ridge(), X, y, checkpoint=folder)
    assert contents(folder) == before


def test_a_folder_or_file_with_something_else_is_refused(tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    for place, message in {tmp_path: "thesis.txt", tmp_path / "thesis.txt": "is a file"}.items():
        with pytest.raises(CheckpointError, match=message):
            bias_variance(Ridge(), X, y, checkpoint=place)
    assert contents(tmp_path) == {tmp_path / "thesis.txt": b"years of work"}


def test_a_checkpoint_in_use_is_refused(tmp_path):
    with (
        store.open_checkpoint(tmp_path, {}, 5),
        pytest.raises(CheckpointError, match=f"in use by process {os.getpid()}"),
    ):
        bias_variance(Ridge(), X, y, checkpoint=tmp_path)


def test_another_machines_lock_holds_only_while_it_is_renewed(folder, monkeypatch):
    monkeypatch.setattr(lease, "STALE_SECONDS", 1)
    monkeypatch.setattr(lease, "BEAT_SECONDS", 0.1)
    ended = threading.Event()

    def beat():
        (folder / "new.partial").write_text(json.dumps({"host": "elsewhere", "run": "x", "beat": time.time()}))
        (folder / "new.partial").replace(folder / "lock.json")
        if not ended.wait(0.05):
            threading.Thread(target=beat).start()

    beat()
    with pytest.raises(CheckpointError, match="on elsewhere"):
        bias_variance(Ridge(), X, y, checkpoint=folder)
    ended.set()
    time.sleep(0.2)
    assert bias_variance(Ridge(), X, y, n_resamples=20, checkpoint=folder).n_resamples == 20


@pytest.mark.parametrize("writes_left", range(1, 5))
def test_a_full_disk_leaves_the_last_good_save(folder, monkeypatch, writes_left):
    before, room = contents(folder), iter(range(writes_left))

    def fsync(descriptor):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(CheckpointError, match="No space left"):
        bias_variance(Ridge(), X, y, n_resamples=20, checkpoint=folder)
    assert contents(folder) == before


def test_a_run_that_failed_before_saving_does_not_claim_the_folder(tmp_path):
    with pytest.raises(DaskbootError):
        bias_variance(Ridge(alpha=-1), X, y, checkpoint=tmp_path)
    assert bias_variance(Ridge(), X, y, n_resamples=3, checkpoint=tmp_path).n_resamples == 3


def saveable_results():
    index = pd.MultiIndex.from_product([list("abc"), pd.date_range("2020", periods=20)], names=["y", None])
    features, labels = blobs(60)
    yield bias_variance(GaussianNB(), pd.DataFrame(features, index), np.array(["x", "y", "z"])[labels], n_resamples=5)
    yield bias_variance(Ridge(), X, X[:, :2], sample_weight=X[:, 0], groups=np.arange(60) // 3, n_resamples=1)
    yield bias_variance(Ridge(), X, y, test=(X[:9], y[:9]), n_resamples=12)
    yield sweep(DecisionTreeRegressor(), X, y, param_name="max_depth", param_range=[1, None], n_resamples=12)


def test_a_saved_result_opens_as_it_was(tmp_path):
    for number, result in enumerate(saveable_results()):
        result.save(tmp_path / str(number))
        opened = load(tmp_path / str(number))
        assert (opened.to_dict(), str(opened)) == (result.to_dict(), str(result))
        one, other = (each[None] if hasattr(each, "table") else each for each in (opened, result))
        pd.testing.assert_frame_equal(one.per_row, other.per_row)
        pd.testing.assert_frame_equal(one.per_resample, other.per_resample)
        with pytest.raises(CheckpointError, match="not empty"):
            result.save(tmp_path / str(number))


def members(tmp_path):
    models = {"first": Ridge(50), "kept": GridSearchCV(Ridge(), {"alpha": [0.1, 9.0]}, cv=2)}
    options = {"n_resamples": 4, "scoring": "r2"}
    yield compare(models, X, y, return_predictions=True, **options)["kept"]
    yield compare(models, X, y, return_predictions=tmp_path / "predictions", **options)["kept"]
    yield sweep(GaussianNB(), *blobs(60), param_grid={"var_smoothing": [1.0, 0.1]}, n_resamples=4)[(0.1,)]
    yield learning_curve(Ridge(), X, X[:, :2], train_sizes=[20, 1.0], n_resamples=4)[20]
    yield load(Path(__file__).parent / "stored" / "2-diagnosis").decomposition
    with in_blocks_of(30):
        yield compare(models, X, y, n_resamples=4)["kept"]


def test_a_member_is_saved_alone_and_opens_as_it_was(tmp_path):
    def frame(table):
        return table.compute() if hasattr(table, "compute") else table

    for number, member in enumerate(members(tmp_path)):
        member.save(tmp_path / str(number))
        opened = load(tmp_path / str(number))
        assert (type(opened), opened.to_dict(), str(opened)) == (type(member), member.to_dict(), str(member))
        assert len(json.loads((tmp_path / str(number) / "daskboot.json").read_text())["run"]["plan"]["models"]) == 1
        for name in ("per_row", "per_resample", "predictions"):
            if getattr(member, name) is not None:
                pd.testing.assert_frame_equal(frame(getattr(opened, name)), frame(getattr(member, name)))


@pytest.mark.parametrize("place", [True, 3, "", b"run", ["run"]])
def test_what_is_no_path_is_refused(place):
    with pytest.raises(InputError, match="path or URL"):
        bias_variance(Ridge(), X, y, checkpoint=place)
    with pytest.raises(InputError, match="path or URL"):
        load(place)


def test_files_that_a_killed_run_left_half_written_are_removed(folder):
    (folder / "daskboot.json.0123abcd.partial").write_text("{")
    bias_variance(Ridge(), X, y, n_resamples=14, checkpoint=folder)
    assert not list(folder.glob("*.partial"))


def test_a_newer_format_asks_for_an_upgrade(folder):
    (folder / "daskboot.json").write_text('{"format_version": 4}')
    with pytest.raises(CheckpointError, match="newer daskboot"):
        load(folder)


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places(value[key], (*path, key))


def test_any_mangled_manifest_gives_a_result_or_a_daskboot_error(folder):
    """Even one whose checksum has been made to fit."""
    original, rng = (folder / "daskboot.json").read_text(), random.Random(0)
    oddities = [None, -1, 0, 10**30, 1.5, float("nan"), "", "x", "../x", [], [[]], [1, "a"], {}, {"a": 1}, True]
    refused = 0
    for path in list(places(json.loads(original)["run"]))[1:]:
        for oddity in [*rng.sample(oddities, 2), KeyError]:

            def mangle(run, path=path, oddity=oddity):
                for key in path[:-1]:
                    run = run[key]
                run.pop(path[-1]) if oddity is KeyError else run.__setitem__(path[-1], oddity)

            (folder / "daskboot.json").write_text(original)
            rewrite(folder, mangle)
            try:
                result = load(folder)
                assert str(result)
                assert (len(result.per_row), len(result.per_resample)) == (60, 13)
            except DaskbootError:
                refused += 1
    assert refused > 100


def test_rows_that_a_running_job_has_since_replaced_are_not_called_damaged(tmp_path):
    with in_blocks_of(30):
        bias_variance(Ridge(), X, y, n_resamples=3, checkpoint=tmp_path)
        opened = load(tmp_path)
        bias_variance(Ridge(), X, y, n_resamples=4, checkpoint=tmp_path)
    with pytest.raises(CheckpointError, match="has gone on since it was opened"):
        opened.by("y")
