import os
import pickle

import pytest

from daskboot.data.io import files
from daskboot.data.open import open_source
from daskboot.data.sources import delimited
from daskboot.errors import InputError
from tests.data.helpers import on_workers, opened, sales
from tests.servers.gcs import gcs, gcs_server  # noqa: F401
from tests.servers.s3 import s3, s3_server  # noqa: F401


@pytest.fixture(params=["local", *(pytest.param(name, marks=pytest.mark.system) for name in ("s3", "gcs"))])
def store(request, tmp_path):
    """A function that stores bytes under a name, and gives their location."""
    folder = None if request.param == "local" else request.getfixturevalue(request.param)

    def put(name, content):
        if folder is None:
            (tmp_path / name).write_bytes(content)
            return tmp_path / name
        with folder.filesystem.open_output_stream(f"{folder.path}/{name}") as stream:
            stream.write(content)
        return folder.url(name) if request.param == "gcs" else f"{folder.url}/{name}"

    return put


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_file_that_is_rewritten_at_the_same_size_is_not_read(store, monkeypatch, name):
    monkeypatch.setattr(delimited, "MAX_SENT_BYTES", 0)
    before, after = (
        frame.to_csv().encode() if name == "t.csv" else frame.to_parquet(compression=None, use_dictionary=False)
        for frame in (sales(), sales().assign(rooms=sales().rooms.to_numpy()[::-1]))
    )
    assert len(before) == len(after)
    source = open_source(store(name, before), "price", drop="rooms", run=on_workers)
    assert source.column("rooms").tolist() == sales().rooms.tolist()
    store(name, after)
    for copy in (source, pickle.loads(pickle.dumps(source))):
        with pytest.raises(InputError, match=f"{name} has changed"):
            copy.column("rooms")


def test_another_machine_may_hold_a_copy_of_its_own(tmp_path, monkeypatch):
    sales().to_parquet(tmp_path / "t.parquet")
    source = opened(tmp_path / "t.parquet", "price")
    os.utime(tmp_path / "t.parquet", (0, 0))
    monkeypatch.setattr(files, "_HOST", "another")
    assert source.read().y.tolist() == sales().price.tolist()
    sales(61).to_parquet(tmp_path / "t.parquet")
    with pytest.raises(InputError, match="has changed"):
        source.read()
