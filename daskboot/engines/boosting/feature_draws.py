"""The features that each tree, level and leaf may use, drawn as each library draws them from a seed."""

from typing import NamedTuple, Self, TypeAlias

import numpy as np

from daskboot.engines.boosting.state import BoostingSettings
from daskboot.engines.boosting.subsampling import choose_as_lightgbm
from daskboot.engines.boosting.traits import Trait
from daskboot.engines.numerics import twister
from daskboot.jit import inner, lean

_SEEDER, _SHUFFLER = range(2)  # XGBoost's generators. LightGBM's stream is the first word of the second.
_USEFUL, _OF_TREE, _OF_ROOT_LEVEL = range(3)  # the rows of `FeatureDraws.chosen`
_N_LEVELS, _N_LEAVES = range(2)  # `FeatureDraws.counts`


class FeatureDraws(NamedTuple):
    """A tree draws from the useful features, a level from its tree's, and a leaf from its level's."""

    sizes: tuple[int, int, int]  # for a tree, a level and a leaf; 0 to take all without a draw
    generators: np.ndarray  # (2, WORDS + 1) uint32
    seeds_rows: bool  # whether each tree's stream for rows starts from the seeder
    chosen: np.ndarray  # (2 + levels, p) bool
    given: np.ndarray  # (leaves, p) in place of any draws: the features for one leaf after another
    counts: np.ndarray  # of this tree's levels that have their features, and of the given ones that are used up
    order: np.ndarray  # (p,) scratch
    flags: np.ndarray  # likewise

    @classmethod
    def of(cls, useful: np.ndarray, sizes: tuple[int, int, int], max_depth: int, seed: int) -> Self:
        generators = np.zeros((2, twister.WORDS + 1), np.uint32)
        generators[_SHUFFLER, 0] = seed
        chosen = np.tile(useful, (_OF_ROOT_LEVEL + max_depth, 1))
        scratch = np.empty(len(useful), np.int64), np.empty_like(useful)
        return cls(sizes, generators, False, chosen, chosen[:0], np.zeros(2, np.int64), *scratch)

    def as_xgboost(self, seed: int, seeds_rows: bool, traits: int) -> Self:
        seeder = np.random.RandomState(seed % 2**32)  # It has the outputs of C++'s `std::mt19937`.
        if not traits & Trait.SEEDS_EACH_SHUFFLE:
            self.generators[_SHUFFLER] = twister.state_of(np.random.RandomState(seeder.randint(2**32, dtype=np.uint32)))
        self.generators[_SEEDER] = twister.state_of(seeder)
        return self._replace(seeds_rows=seeds_rows)

    def for_trees(self, n_trees: int, traits: int) -> tuple[np.ndarray, np.ndarray, "NodeDraws"]:
        """`Subsampling.features`, XGBoost's `Subsampling.streams`, and the draws that the grower has to make.

        Once levels or leaves draw, all later draws depend on the shapes of the trees. The grower then makes them all.
        """
        features = np.empty((n_trees, self.chosen.shape[1]), bool)
        streams = np.zeros(n_trees, np.int64)
        if not traits & Trait.SEEDS_EACH_SHUFFLE:  # One draw is made before any tree.
            _draw_for_trees(self._replace(seeds_rows=False), traits, streams, features[:1])
        if any(self.sizes[1:]):
            return features[:1], streams, self
        _draw_for_trees(self, traits, streams, features)
        return features, streams, None


NodeDraws: TypeAlias = FeatureDraws | None  # None unless levels or leaves draw features


@lean
def _draw_for_trees(draws: FeatureDraws, traits: int, streams: np.ndarray, features: np.ndarray) -> None:
    for tree in range(len(features)):
        draw_for_tree(draws, traits, streams[tree:], features[tree])


@inner
def draw_for_tree(draws: FeatureDraws, traits: int, streams: np.ndarray, features: np.ndarray) -> None:
    """Write the tree's features, and any stream for its rows as the first of `streams`."""
    if draws.seeds_rows:
        streams[0] = twister.next_word(draws.generators[_SEEDER])
    _draw(draws, traits, draws.sizes[0], draws.chosen[_USEFUL], features)
    for feature in range(len(features)):
        draws.chosen[_OF_TREE, feature] = features[feature]
    draws.counts[_N_LEVELS] = 0


@inner
def draw_for_leaves(
    draws: FeatureDraws, leaves: np.ndarray, children: tuple[int, int], settings: BoostingSettings, offered: np.ndarray
) -> None:
    """Write the features for the left child and for the right. The root is both."""
    left = leaves[children[0]]
    right = leaves[children[1]]
    is_root = left.depth == 0
    fewest = 0.0 if is_root else 2 * settings.min_count  # rows, for a leaf to be searched
    are_light = not is_root and max(left.hessian, right.hessian) < 2 * settings.min_hessian
    if max(left.count, right.count) < fewest or (are_light and settings.traits & Trait.SKIPS_LIGHT_PAIRS):
        return
    level = draws.chosen[_OF_ROOT_LEVEL + left.depth]
    if draws.counts[_N_LEVELS] == left.depth:
        _draw(draws, settings.traits, draws.sizes[1], draws.chosen[_OF_TREE], level)
        draws.counts[_N_LEVELS] += 1
    right_first = bool(settings.traits & Trait.DRAWS_FOR_SMALLER_FIRST) and not is_root and left.count >= right.count
    for turn in range(2 - is_root):
        side = turn ^ right_first
        if not len(draws.given):
            _draw(draws, settings.traits, draws.sizes[2], level, offered[side])
        elif leaves[children[side]].count >= fewest:
            _draw(draws, settings.traits, np.int64(0), draws.given[draws.counts[_N_LEAVES]], offered[side])
            draws.counts[_N_LEAVES] += 1


@inner
def _draw(draws: FeatureDraws, traits: int, size: int, among: np.ndarray, out: np.ndarray) -> None:
    order = draws.order
    n_among = 0
    for feature in range(len(among)):
        out[feature] = among[feature] and size == 0
        draws.flags[feature] = False
        order[n_among] = feature
        n_among += among[feature]
    shuffler = draws.generators[_SHUFFLER]
    if size and traits & Trait.SHUFFLES_FEATURES:
        if traits & Trait.SEEDS_EACH_SHUFFLE:
            twister.seed(shuffler, twister.next_word(draws.generators[_SEEDER]))
        _shuffle(order[:n_among], shuffler)
        for feature in order[:size]:
            out[feature] = True
    elif size:
        shuffler[0] = choose_as_lightgbm(np.int64(shuffler[0]), size, draws.flags[:n_among])
        for at in range(n_among):
            out[order[at]] = draws.flags[at]


@inner
def _shuffle(order: np.ndarray, generator: np.ndarray) -> None:
    """As GCC's `std::shuffle`, which takes two places from one number. The trial shows an XGBoost built otherwise."""
    last = 1
    while last < len(order):
        is_pair = (len(order) - last) % 2 == 0
        limit = (last + 1) * (last + 2 if is_pair else 1)
        scaled = twister.next_word(generator) * limit
        if scaled % 2**32 < 2**32 % limit:  # Lemire's method rejects these few.
            continue
        choice = scaled >> 32
        if is_pair:
            first_choice, choice = divmod(choice, last + 2)
            order[last], order[first_choice] = order[first_choice], order[last]
            last += 1
        order[last], order[choice] = order[choice], order[last]
        last += 1
