"""A run of consecutive replicates, and the ways to cut it into shares. A share is what one task runs."""

from dataclasses import dataclass
from math import ceil

from daskboot.stats.tally import BRANCHES


@dataclass(frozen=True)
class Stretch:
    replicates: range
    share_size: int  # at most. All replicates of a share are of one branch.

    def even_shares(self) -> list[list[range]]:
        """For each branch, its shares."""
        size = self.share_size
        return [[branch[at : at + size] for at in range(0, len(branch), size)] for branch in self._branches()]

    def shrinking_shares(self, n_cores: int) -> list[range]:
        """For cores that each take the next share when they are free: few shares, and yet all finish together.

        Each is half of a core's part of what is left, which needs no knowledge of how long a fit takes.
        """
        shares = []
        n_left = len(self.replicates)
        for branch in self._branches():
            while branch:
                size = min(self.share_size, len(branch), ceil(n_left / (2 * n_cores)))
                shares.append(branch[:size])
                branch = branch[size:]
                n_left -= size
        return shares

    def _branches(self) -> list[range]:
        return [self.replicates[first::BRANCHES] for first in range(min(BRANCHES, len(self.replicates)))]
