"""What only some models need of the grower."""

from typing import NamedTuple

from daskboot.engines.boosting.feature_draws import FeatureDraws
from daskboot.engines.numerics.quantiles import Residuals


class Extras(NamedTuple):
    """For the rarer losses, bounded values, and features that are drawn for each level or leaf.

    Any other model gives the kernels None in its place, and numba then compiles none of their code for those.
    """

    draws_for_leaves: bool
    draws: FeatureDraws
    residuals: Residuals
