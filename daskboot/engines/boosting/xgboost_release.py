"""What the installed XGBoost does, by name. Its releases differ in their bins, draws and rounding."""

from daskboot.engines.boosting.traits import Trait
from daskboot.engines.releases import NEWEST_TESTED, release_of

OLDEST = (3, 2)
RELEASE = min(release_of("xgboost"), NEWEST_TESTED["xgboost"])

CUTS_AT_QUANTILES = RELEASE >= (3, 3)  # of its sketch. Earlier, it thinned the sketch down to the bins.
SKETCH_DETAIL = 2 if RELEASE >= (3, 3) else 8  # entries that a sketch keeps for each bin
STEPS_TO_REWEIGHTED_BASELINE = RELEASE < (3, 5)  # With `scale_pos_weight`, it takes one Newton step from 0.
IGNORES_NEGLIGIBLE_GAINS = RELEASE < (3, 5)
DAMPS_POISSON = RELEASE < (3, 5)  # by a `max_delta_step` of 0.7, unless another is given
# The objectives that a release has changed in ways that the engine does not follow.
SMOOTHED: tuple[str, ...] = ()
if RELEASE >= (3, 4):
    SMOOTHED += ("reg:absoluteerror", "reg:quantileerror")
if RELEASE >= (3, 5):
    SMOOTHED += ("reg:pseudohubererror",)
CHANGED_MONOTONE_L1 = RELEASE >= (3, 4)  # The engine does not follow how it combines constraints with `reg_alpha`.
SPLITS_ON_ROUNDING = RELEASE >= (3, 5)  # with sample weights and no `min_child_weight`

TRAITS = (
    Trait.FLOAT32_RESIDUALS
    | Trait.FLOAT32_DERIVATIVES
    | Trait.FLOAT32_VALUES
    | Trait.FLOAT32_GAINS
    | Trait.ROOT_HAS_VALUE
    | Trait.TRIES_MISSING_ALONE_LEFT
    | Trait.FEW_CATEGORIES_SINGLY
    | Trait.PAIRS_CATEGORY_WITH_MISSING
    | Trait.RANKS_BY_VALUE
    | Trait.TRIES_PAST_THE_MIDDLE
    | Trait.UNSEEN_GO_WITH_TOP
    | Trait.WEIBULL_QUANTILES
    | Trait.DRAWS_FOR_EACH_TREE
    | Trait.SHUFFLES_FEATURES
)
if RELEASE >= (3, 3):
    TRAITS |= Trait.SEEDS_EACH_SHUFFLE
if RELEASE < (3, 4):
    TRAITS |= Trait.LIGHT_LEAF_IS_ZERO
if RELEASE == (3, 4):
    TRAITS |= Trait.WORTH_FROM_LOSS
if RELEASE < (3, 5):
    TRAITS |= Trait.FLOAT32_WORTHS | Trait.SOFTMAX_NEVER_SHIFTS_UP
else:
    TRAITS |= Trait.SOFTMAX_HESSIAN_IS_GRADIENT | Trait.ALL_CATEGORIES_SINGLY | Trait.TEMPERS_HESSIAN
    TRAITS |= Trait.SKIPS_LIGHT_PAIRS
