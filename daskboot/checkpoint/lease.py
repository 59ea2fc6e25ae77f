"""Keeping two runs out of one checkpoint, on any filesystem and across machines.

The holder rewrites a small file every few seconds. Whoever sees it stand still for long enough, or knows its
process to be dead, takes over. So a kill -9 leaves nothing to clean up, and no clocks need to agree.
"""

import json
import socket
import threading
import time
import uuid
from contextlib import suppress
from typing import Any

import psutil

from daskboot.checkpoint.folder import Folder
from daskboot.errors import CheckpointError

LOCK = "lock.json"
BEAT_SECONDS, STALE_SECONDS = 3.0, 15.0


class Lease:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        me = psutil.Process()
        self._mine = {"host": socket.gethostname(), "pid": me.pid, "born": me.create_time(), "run": uuid.uuid4().hex}
        self._released = threading.Event()
        if (holder := self._holder()) and self._lives(holder):
            raise self._in_use(holder)
        self._renew()
        self._heart = threading.Thread(target=self._beat, name="daskboot-lease", daemon=True)
        self._heart.start()

    def confirm(self) -> None:
        """Raise if another run has taken over, as when two start at once or this one was suspended."""
        if (holder := self._holder()) and holder.get("run") != self._mine["run"]:
            raise self._in_use(holder)

    def close(self) -> None:
        self._released.set()
        self._heart.join()
        with suppress(CheckpointError):
            self.confirm()
            self._folder.remove(LOCK)

    def _holder(self) -> dict[str, Any]:
        with suppress(ValueError, TypeError):
            return dict(json.loads(bytes(self._folder.read(LOCK) or b"")))
        return {}

    def _lives(self, holder: dict[str, Any]) -> bool:
        if holder.get("host") == self._mine["host"]:
            with suppress(psutil.Error, KeyError, TypeError, ValueError):
                process = psutil.Process(holder["pid"])
                return abs(process.create_time() - holder["born"]) < 2 and process.status() != psutil.STATUS_ZOMBIE
            return False
        deadline = time.monotonic() + STALE_SECONDS
        while (now := self._holder()) == holder and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 6)
        return bool(now) and now != holder

    def _renew(self) -> None:
        self._folder.write(LOCK, json.dumps({**self._mine, "beat": time.time()}).encode())

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            with suppress(CheckpointError):  # The next save reports it.
                self.confirm()
                self._renew()

    def _in_use(self, holder: dict[str, Any]) -> CheckpointError:
        return CheckpointError(
            f"The checkpoint {self._folder.name} is in use by process {holder.get('pid')} on {holder.get('host')}. "
            "Wait for that run, stop it, or use another folder."
        )
