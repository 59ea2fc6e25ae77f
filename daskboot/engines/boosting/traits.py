"""The behaviours in which the boosting libraries, and their releases, differ. Kernels ask for these by name."""

from enum import IntEnum, unique


@unique
class Trait(IntEnum):
    """Each is one bit of `BoostingSettings.traits`, since every call of a kernel copies the settings."""

    # Gradients and hessians.
    FLOAT32_RESIDUALS = 1 << 0  # A residual is rounded before it is weighted.
    FLOAT32_DERIVATIVES = 1 << 1  # Those of the other losses are worked out in float32.
    TEMPERS_HESSIAN = 1 << 2  # of a Tweedie loss, by mixing it with what it would be if the prediction were right
    SCALES_SOFTMAX_HESSIAN = 1 << 3  # by k / (k - 1), for k classes
    SOFTMAX_HESSIAN_IS_GRADIENT = 1 << 4  # in magnitude
    SOFTMAX_NEVER_SHIFTS_UP = 1 << 5  # The top score is taken off the scores only if it is positive.

    # Values, worths and gains, as `gains.py` defines them.
    PADS_DIVISOR = 1 << 6  # A value's divisor gets a tiny addition.
    FLOAT32_VALUES = 1 << 7  # Values are rounded, and scores are summed in float32.
    LIGHT_LEAF_IS_ZERO = 1 << 8  # A leaf below `min_hessian` has no value.
    ROOT_HAS_VALUE = 1 << 9  # Otherwise a tree with no split predicts zero.
    WORTH_FROM_VALUE = 1 << 10  # A worth is -gradient × value.
    WORTH_FROM_LOSS = 1 << 11  # A worth is the fall in the loss at the rounded value.
    FLOAT32_WORTHS = 1 << 12  # Worths are worked out, and summed, in float32.
    FLOAT32_GAINS = 1 << 13  # A gain is rounded.
    GAIN_FROM_THE_LEFT = 1 << 14  # A gain is summed as left - leaf + right.
    OWN_WORTH_IS_UNBOUNDED = 1 << 15  # A split must beat the leaf's worth at its best value, allowed or not.

    # Leaves that predict a quantile.
    WEIBULL_QUANTILES = 1 << 16  # The k-th of n values stands for k / (n + 1), and not for (k - 1) / (n - 1).
    ROOT_TAKES_NO_QUANTILE = 1 << 17  # in a tree with no split

    # The search for a split.
    HESSIANS_DRIFT = 1 << 18  # A histogram's omitted bin takes up what the other bins lack of the leaf's hessian.
    DROPS_USELESS_FEATURES = 1 << 19  # A feature that does not help a leaf is not tried on the leaf's offspring.
    COMPARES_WORTHS = 1 << 20  # Thresholds of one feature compete by worth, and only features by gain.
    TRIES_MISSING_LEFT_FIRST = 1 << 21
    TRIES_MISSING_ALONE_LEFT = 1 << 22  # Only a monotone constraint tells that from their being alone on the right.
    MISSING_GO_WITH_MOST = 1 << 23  # where no training row of the feature was missing

    # Splits on categories.
    FEW_CATEGORIES_SINGLY = 1 << 24  # Of a few categories, each is tried alone against the rest.
    ALL_CATEGORIES_SINGLY = 1 << 25
    PAIRS_CATEGORY_WITH_MISSING = 1 << 26  # A single category is also tried together with the missing values.
    RANKS_BY_VALUE = 1 << 27  # and ranks every category. Otherwise the key is smoothed, and rare ones are left out.
    RANKS_MISSING = 1 << 28  # as a last category. Equal keys are then sorted in reverse.
    ROUNDS_SUPPORT = 1 << 29  # A category is rare by its count as `count_of` gives it.
    TRIES_PAST_THE_MIDDLE = 1 << 30  # of the ranking, from either end
    TRIES_IN_GROUPS = 1 << 31  # Many rows lie between two tries, and the penalty is higher.
    UNSEEN_GO_WITH_TOP = 1 << 32  # Codes that no training row had go with the top of the ranking.

    # Subsampling.
    DRAWS_FOR_EACH_TREE = 1 << 33  # from the tree's own stream. Otherwise runs of rows have streams, drawn by round.
    SHUFFLES_FEATURES = 1 << 34  # and takes the first. Otherwise it chooses as LightGBM does.
    SEEDS_EACH_SHUFFLE = 1 << 35  # Otherwise one generator shuffles the features for all trees.
    DRAWS_FOR_SMALLER_FIRST = 1 << 36  # of two leaves. Otherwise the left one is first.
    SKIPS_LIGHT_PAIRS = 1 << 37  # Nothing is drawn for two leaves whose hessians are both too small for a split.
