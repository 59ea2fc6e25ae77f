"""How processes on one machine divide a stretch among themselves, without a message.

Handing out each share as a Dask task would cost more than a quick fit does. So a worker gets one task for a whole
stretch, and claims one share after another by making a file, which only one process can succeed in.
"""

import os
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from daskboot.plan import Pass
from daskboot.stats.tally import Tally, merge

CALLER = "caller"


@dataclass(frozen=True)
class Claimant:
    """One process's part in one stretch. A claim is a hard link to its file, so a claim never lacks its owner."""

    folder: Path
    name: str

    def register(self) -> None:
        (self.folder / self.name).write_text(self.name)

    def claim(self, index: int) -> bool:
        try:
            os.link(self.folder / self.name, self.folder / f"{index}.claim")
        except FileExistsError:
            return False
        return True

    def revoke(self) -> list[int]:
        """The shares that it has claimed. It can claim no more."""
        (self.folder / self.name).unlink(missing_ok=True)
        return [int(file.stem) for file in self.folder.glob("*.claim") if file.read_text() == self.name]


class SharedStretch:
    """The caller's view of a stretch. Until it is opened to other processes, it touches no file."""

    def __init__(self, passes: tuple[Pass, ...], shares: Sequence[range]) -> None:
        self.passes = passes
        self.shares = shares
        self.tally: Future[Tally] = Future()
        self.unclaimed = set(range(len(shares)))  # as far as the caller has seen
        self._caller: Claimant | None = None
        self._so_far: Tally | None = None
        self._n_missing = len(shares)
        self._lock = threading.Lock()

    def open(self, folder: Path) -> dict[int, range]:
        """The shares that others may claim in this folder."""
        with self._lock:
            caller = Claimant(folder, CALLER)
            caller.register()
            self._caller = caller
            return {index: self.shares[index] for index in sorted(self.unclaimed)}

    def claim(self, index: int) -> bool:
        with self._lock:
            self.unclaimed.discard(index)
            return self._caller is None or self._caller.claim(index)

    def deliver(self, tally: Tally, n_shares: int) -> None:
        with self._lock:
            self._so_far = tally if self._so_far is None else merge(self._so_far, tally)
            self._n_missing -= n_shares
            if not self._n_missing:
                self.tally.set_result(self._so_far)
