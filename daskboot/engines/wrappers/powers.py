"""PolynomialFeatures behind a scaler, as the last step before a model.

A resample's scaled features are the whole table's, stretched and shifted. By the binomial theorem their products are
then sums of the whole table's products, so those are formed once.
"""

from dataclasses import replace

import numpy as np
from scipy.special import comb
from sklearn.base import clone

from daskboot.engines.numerics.recoding import Recoding
from daskboot.engines.wrappers.shared_table import SharedTable
from daskboot.errors import Unsupported
from daskboot.models.estimator import Estimator

_MOST_PRODUCTS = 600  # Each resample multiplies square matrices of this size.
_FEW_PRODUCTS = 100  # With more, to multiply those takes longer than a fit, unless there are many rows.
ROWS_PER_PRODUCT = 4  # from which on rows count as many


class Powers:
    def __init__(self, step: Estimator, before: SharedTable) -> None:
        self.before = before
        values = before.dense()
        if np.isnan(values).any():
            raise Unsupported("PolynomialFeatures follows an imputer, whose values differ between resamples.")
        self.whole_coding, _ = before.recoding(np.ones((1, len(values)), np.int32))
        wanted = clone(step).fit(values[:1]).powers_
        expansion = (
            clone(step).set_params(degree=int(wanted.sum(axis=1).max()), include_bias=True, order="F").fit(values[:1])
        )
        if expansion.n_output_features_ > np.clip(len(values) / ROWS_PER_PRODUCT, _FEW_PRODUCTS, _MOST_PRODUCTS):
            raise Unsupported("PolynomialFeatures behind a scaler gives too many features to be shared.")
        self.table = np.asarray(expansion.transform((values - self.whole_coding.shift) / self.whole_coding.scale))
        # (features, formed, wanted): the powers of each feature in a product that is formed, and in one that is wanted.
        self.formed, self.wanted = np.broadcast_arrays(expansion.powers_.T[:, :, None], wanted.T[:, None])
        self.cells = np.nonzero((self.formed <= self.wanted).all(axis=0))

    def after(self, recoding: Recoding, counts: np.ndarray, irregular: np.ndarray) -> Recoding:
        """The recoding of the shared products."""
        own, own_irregular = self.before.recoding(counts)
        irregular |= own_irregular
        stretch = own.kept * self.whole_coding.scale / own.scale
        shift = own.kept * (self.whole_coding.shift - own.shift) / own.scale
        terms = np.ones((len(counts), len(self.cells[0])))
        for feature, (formed, wanted) in enumerate(zip(self.formed, self.wanted, strict=True)):
            low = formed[self.cells]
            high = wanted[self.cells]
            terms *= comb(high, low) * stretch[:, feature, None] ** low * shift[:, feature, None] ** (high - low)
        axes = np.zeros((len(counts), *self.formed.shape[1:]))
        axes[:, self.cells[0], self.cells[1]] = terms
        return replace(recoding, axes=axes)
