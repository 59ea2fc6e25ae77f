"""The values that LightGBM loses. It stores mostly zero features together, and where two are not zero keeps one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np

from daskboot.engines.boosting.bins import Binning
from daskboot.engines.boosting.subsampling import choose_as_lightgbm

ROWS_PER_CLASH = 10_000  # A bundle's features may clash in one of so many sampled rows.
_MOST_TRIED = 99  # bundles for one feature, beside the newest
_DENSE_SHARE = 0.4  # of the rows. The features of emptier bundles all go into one.


@dataclass
class _Bundle:
    features: list[int] = field(default_factory=list)
    rows: int = 0  # a bit for each sampled row in which a feature has an unusual bin
    n_values: int = 0
    n_clashes: int = 0

    def add(self, feature: int, rows: int) -> None:
        self.features.append(feature)
        self.n_values += rows.bit_count()
        self.n_clashes += (self.rows & rows).bit_count()
        self.rows |= rows


def bundles_of(unusual: dict[int, np.ndarray], n_nonzero: dict[int, float], n_drawn: int) -> list[list[int]]:
    """`unusual` says, for each feature and sampled row, whether its bin is another than the one that is omitted.

    LightGBM takes the features in two orders, and keeps the way with fewer bundles.
    """
    n_sampled = len(next(iter(unusual.values())))
    bits = {feature: int.from_bytes(np.packbits(flags).tobytes()) for feature, flags in unusual.items()}
    orders = list(bits), sorted(bits, key=lambda feature: -n_nonzero[feature])
    bundles = min((_bundled(order, bits, n_sampled, n_drawn) for order in orders), key=len)
    return [sorted(bundle.features) for bundle in bundles if bundle.n_clashes <= n_sampled // ROWS_PER_CLASH]


def _bundled(order: list[int], bits: dict[int, int], n_sampled: int, stream: int) -> list[_Bundle]:
    allowed = n_sampled // ROWS_PER_CLASH
    bundles: list[_Bundle] = []
    for feature in order:
        rows = bits[feature]
        size = rows.bit_count()
        roomy = [bundle for bundle in bundles if bundle.n_values + size <= n_sampled + allowed]
        is_tried = np.full(max(len(roomy) - 1, 0), len(roomy) - 1 <= _MOST_TRIED)
        if not is_tried.all():
            stream = choose_as_lightgbm(stream, _MOST_TRIED, is_tried)
        for bundle in (*roomy[-1:], *compress(roomy, is_tried)):
            if (bundle.rows & rows).bit_count() <= min(allowed - bundle.n_clashes, size // 2):
                break
        else:
            bundles.append(bundle := _Bundle())
        bundle.add(feature, rows)
    dense = [bundle for bundle in bundles if (bundle.n_values - bundle.n_clashes) / n_sampled >= _DENSE_SHARE]
    rest = _Bundle()  # With too many clashes, this one is stored in a way that loses nothing.
    for feature in bits.keys() - {feature for bundle in dense for feature in bundle.features}:
        rest.add(feature, bits[feature])
    return [*dense, rest] if rest.features else dense


def lose_values(bundles: Sequence[list[int]], binnings: list[Binning], by_feature: np.ndarray) -> None:
    """In each training row, only the last of a bundle's features keeps an unusual bin."""
    for features in bundles:
        is_taken = np.zeros(by_feature.shape[1], bool)
        for feature in reversed(features):
            np.copyto(by_feature[feature], binnings[feature].omitted, where=is_taken)
            is_taken |= by_feature[feature] != binnings[feature].omitted
