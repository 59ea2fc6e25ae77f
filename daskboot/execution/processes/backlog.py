"""The replicates that wait for a core. Whichever core is free takes the next piece of them."""

import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from math import ceil

from daskboot.plan import Pass
from daskboot.stats.tally import Tally, merge

LONGEST_PIECE_SECONDS = 0.5  # A worker reports its progress, and can be stopped, only between pieces.
SHORTEST_PIECE_SECONDS = 0.008  # ten times what it costs to hand one to a worker
SHARE_OF_PART = 0.75  # The rest makes up for fits that take a third longer than the others.


@dataclass
class _Share:
    """What one task of the graph covers."""

    n_missing: int
    so_far: Tally | None = None
    tally: Future[Tally] = field(default_factory=Future)


@dataclass(frozen=True)
class Piece:
    passes: tuple[Pass, ...]
    replicates: range
    share: _Share


class Backlog:
    def __init__(self, n_cores: int) -> None:
        self.n_waiting = 0  # replicates
        self.seconds_each = 0.0  # on one core, once that is known
        self._changed = threading.Condition()
        self._n_cores = n_cores
        self._waiting: deque[Piece] = deque()
        self._closed = False

    def add(self, passes: tuple[Pass, ...], replicates: range) -> Future[Tally]:
        share = _Share(len(replicates))
        with self._changed:
            self._waiting.append(Piece(passes, replicates, share))
            self.n_waiting += len(replicates)
            self._changed.notify_all()
        return share.tally

    def take(self, block: bool) -> Piece | None:
        """The next piece, if there is one. With `block`, wait for one until the backlog is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting or not block)
            if self._closed or not self._waiting:
                return None
            first = self._waiting.popleft()
            size = self._piece_size()
            if rest := first.replicates[size:]:
                self._waiting.appendleft(replace(first, replicates=rest))
            self.n_waiting -= len(first.replicates[:size])
            return replace(first, replicates=first.replicates[:size])

    def put_back(self, piece: Piece) -> None:
        with self._changed:
            self._waiting.appendleft(piece)
            self.n_waiting += len(piece.replicates)
            self._changed.notify_all()

    def deliver(self, piece: Piece, tally: Tally, seconds: float) -> None:
        share = piece.share
        with self._changed:
            self.seconds_each = seconds / len(piece.replicates)
            share.so_far = tally if share.so_far is None else merge(share.so_far, tally)
            share.n_missing -= len(piece.replicates)
            if not share.n_missing:
                share.tally.set_result(share.so_far)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _piece_size(self) -> int:
        """Most of a core's part of what is left, so that there are few pieces, and yet all cores finish together."""
        if not self.seconds_each:
            return 1
        balanced = ceil(SHARE_OF_PART * self.n_waiting / self._n_cores)
        least = int(SHORTEST_PIECE_SECONDS / self.seconds_each)
        most = int(LONGEST_PIECE_SECONDS / self.seconds_each)
        return max(1, least, min(balanced, most))
