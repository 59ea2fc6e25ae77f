"""A run of consecutive replicates, and how it is cut into shares. A share is what one task runs."""

from dataclasses import dataclass

from daskboot.stats.tally import BRANCHES


@dataclass(frozen=True)
class Stretch:
    replicates: range
    share_size: int  # at most. All replicates of a share are of one branch.

    def shares(self) -> list[list[range]]:
        """For each branch, its shares."""
        size = self.share_size
        branches = [self.replicates[first::BRANCHES] for first in range(min(BRANCHES, len(self.replicates)))]
        return [[branch[at : at + size] for at in range(0, len(branch), size)] for branch in branches]
