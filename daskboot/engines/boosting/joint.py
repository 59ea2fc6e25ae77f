"""Features with few bins, summed several at a time.

Summing a histogram costs one addition for each row and feature. So features whose bins occur in few combinations, as
those of a one-hot encoder do, are joined. A row adds to the cell of its combination, and each feature's own bins
then follow from those few cells.
"""

from typing import NamedTuple, Self

import numpy as np

from daskboot.engines.numerics.simd import LANES
from daskboot.jit import lean

# To share out a combination's cell takes about as long as summing so many rows of one feature.
_ROWS_PER_COMBINATION = 2
_FEWEST_COMBINATIONS = 24
_MOST_COMBINATIONS = 256  # which a byte can name


class Joint(NamedTuple):
    """Some features, and which combination of their bins each row has."""

    features: list[int]
    codes: np.ndarray
    examples: np.ndarray  # a row of each combination


def joints_of(by_feature: np.ndarray, sizes: np.ndarray, max_leaves: int) -> list[Joint]:
    """Each feature, from the fewest bins up, joins the one before it unless that makes too many combinations."""
    n_rows = by_feature.shape[1]
    most = int(np.clip(n_rows / max_leaves / _ROWS_PER_COMBINATION, _FEWEST_COMBINATIONS, _MOST_COMBINATIONS))
    nothing = Joint([], np.zeros(n_rows, np.uint8), np.zeros(1, np.int64))
    joints = [nothing]
    for feature in np.argsort(sizes, kind="stable")[: np.count_nonzero(sizes < most)].tolist():
        for last in (joints[-1], nothing):
            joint = Joint([*last.features, feature], np.empty(n_rows, np.uint8), np.empty(most, np.int64))
            table = np.full((len(last.examples), sizes[feature] + 1), -1, np.int16)
            if n_combinations := _join(last.codes, by_feature[feature], table, joint.codes, joint.examples):
                joints[len(joints) - (last is not nothing) :] = [
                    joint._replace(examples=joint.examples[:n_combinations])
                ]
                break
    return [joint for joint in joints if len(joint.features) > 1]


@lean
def _join(codes: np.ndarray, bins: np.ndarray, table: np.ndarray, out: np.ndarray, examples: np.ndarray) -> int:
    """Number the combinations of a code and a bin, and count them. Gives 0 if `examples` has no room for them."""
    n_combinations = 0
    for row in range(len(codes)):
        own = np.uintp(min(bins[row], table.shape[1] - 1))  # A row without weight can be beyond the last bin.
        if table[codes[row], own] < 0:
            if n_combinations == len(examples):
                return 0
            table[codes[row], own] = n_combinations
            examples[n_combinations] = row
            n_combinations += 1
        out[row] = table[codes[row], own]
    return n_combinations


class Sharing(NamedTuple):
    """How the joined features' bins follow from the combinations, in cells of one histogram."""

    # A combination's cell, and a cell to add it to. Each feature's bin in the first combination is left out, and gets
    # the rest of the total. That is mostly the bin of zero.
    shares: np.ndarray  # (pairs, 2) uint32
    rests: np.ndarray  # (features, 3) that bin's cell, the feature's first cell, and the end of its cells
    whole: tuple[int, int]  # the range of one joint's cells, which add up to the total

    @classmethod
    def of(
        cls,
        joints: list[Joint],
        joint_firsts: np.ndarray,
        by_feature: np.ndarray,
        sizes: np.ndarray,
        firsts: np.ndarray,
    ) -> Self:
        """`joint_firsts` has each joint's first cell, and `firsts` each feature's."""
        shares = [np.empty((0, 2))]
        rests = [np.empty((0, 3))]
        for (features, _, examples), first in zip(joints, joint_firsts, strict=True):
            own_firsts, own_sizes = firsts[features], sizes[features]
            cells = own_firsts + LANES * np.minimum(by_feature[features, examples[:, None]], own_sizes)
            combinations, which = np.nonzero(cells != cells[0])
            shares.append(np.column_stack([first + LANES * combinations, cells[combinations, which]]))
            rests.append(np.column_stack([cells[0], own_firsts, own_firsts + LANES * (own_sizes + 1)]))
        whole = (int(joint_firsts[0]), int(joint_firsts[0]) + LANES * len(joints[0].examples)) if joints else (0, 0)
        return cls(np.concatenate(shares).astype(np.uint32), np.concatenate(rests).astype(np.int64), whole)
