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

from daskboot.checkpoint.folder import SETTLING_SECONDS, Folder
from daskboot.errors import CheckpointError

LOCK = "lock.json"
BEAT_SECONDS = 3.0
STALE_SECONDS = 15.0
BIRTH_SLACK_SECONDS = 2  # A process's time of birth is worked out from the clock, which may be adjusted.

# The runs of this process that hold a folder. A lock that names any other was left when Ctrl-C cut its removal short.
_holding: set[str] = set()


class Lease:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        me = psutil.Process()
        self._run = uuid.uuid4().hex
        self._mine = {"host": socket.gethostname(), "pid": me.pid, "born": me.create_time(), "run": self._run}
        self._released = threading.Event()
        if (holder := self._holder(STALE_SECONDS)) and self._lives(holder):
            raise self._in_use(holder)
        self._heart = threading.Thread(target=self._beat, name="daskboot-lease", daemon=True)
        try:
            _holding.add(self._run)
            self._renew()
            self._heart.start()
        except BaseException:
            self.close()
            raise

    def confirm(self) -> None:
        """Raise if another run has taken over, as when two start at once or this one was suspended."""
        if (holder := self._holder()) and holder.get("run") != self._run:
            raise self._in_use(holder)

    def close(self) -> None:
        self._released.set()
        try:
            if self._heart.is_alive():
                self._heart.join()
            with suppress(CheckpointError):
                self.confirm()
                self._folder.remove(LOCK)
        finally:
            _holding.discard(self._run)

    def _holder(self, patience: float = SETTLING_SECONDS) -> dict[str, Any]:
        """Empty if there is no lock, or only the remains of one whose writer was killed."""
        with suppress(TypeError, json.JSONDecodeError, UnicodeDecodeError):
            return self._folder.read_changing(LOCK, lambda content: {**json.loads(content)}, patience) or {}
        return {}

    def _lives(self, holder: dict[str, Any]) -> bool:
        if holder.get("host") == self._mine["host"]:
            if holder.get("pid") == self._mine["pid"]:
                return str(holder.get("run")) in _holding
            with suppress(psutil.Error, KeyError, TypeError, ValueError):
                process = psutil.Process(holder["pid"])
                is_same = abs(process.create_time() - holder["born"]) < BIRTH_SLACK_SECONDS
                return is_same and process.status() != psutil.STATUS_ZOMBIE
            return False
        deadline = time.monotonic() + STALE_SECONDS
        while (now := self._holder(STALE_SECONDS)) == holder and time.monotonic() < deadline:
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
