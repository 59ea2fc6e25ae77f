import os
import threading

import pytest

from daskboot import CheckpointError
from daskboot.checkpoint import folder
from daskboot.checkpoint.folder import Folder


@pytest.fixture
def reader(monkeypatch):
    """While it is set, a file cannot be replaced: so it is on Windows while another process has it open."""
    reading = threading.Event()
    replace = os.replace

    def replace_as_on_windows(source, target):
        if reading.is_set():
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_as_on_windows)
    reading.set()
    return reading


def test_a_save_waits_for_a_reader_to_finish(tmp_path, reader):
    threading.Timer(0.05, reader.clear).start()
    Folder(tmp_path).write("file", b"new")
    assert (tmp_path / "file").read_bytes() == b"new"


def test_a_file_that_stays_locked_is_reported_and_left_whole(tmp_path, reader, monkeypatch):
    monkeypatch.setattr(folder, "LOCKED_SECONDS", 0.05)
    (tmp_path / "file").write_bytes(b"old")
    with pytest.raises(CheckpointError, match="Access is denied"):
        Folder(tmp_path).write("file", b"new")
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]
