"""A vectorizer in front of a model. Each text is split into words once.

A resample's vocabulary and inverse document frequencies then follow from its counts.
"""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer

from daskboot.data.types import Table
from daskboot.engines.base import Rule, any_value, require
from daskboot.engines.numerics.basis import row_numbers
from daskboot.errors import Unsupported
from daskboot.models.classes import library
from daskboot.models.estimator import Estimator

_SPLITTING = ("encoding", "decode_error", "strip_accents", "lowercase", "preprocessor", "tokenizer", "stop_words")
_COUNTING = (*_SPLITTING, "token_pattern", "ngram_range", "analyzer", "vocabulary", "binary")
_RULES: dict[str, Rule] = {
    **any_value(*_COUNTING, "min_df", "max_df", "max_features"),
    **any_value("use_idf", "smooth_idf", "sublinear_tf"),
    "input": ("content",),
    "norm": ("l1", "l2", None),
    "dtype": lambda dtype: dtype in (np.float64, np.int64),
}
_SEQUENCES = (["CountVectorizer"], ["TfidfVectorizer"], ["CountVectorizer", "TfidfTransformer"])


def counts_words(steps: Sequence[Estimator]) -> bool:
    return [type(step).__name__ for step in steps] in _SEQUENCES and all(library(step) == "sklearn" for step in steps)


class Words:
    def __init__(self, steps: Sequence[Estimator], texts: Table) -> None:
        for step in steps:
            require(step, _RULES)
        self.vectorizer = steps[0]
        self.tfidf = steps[-1] if hasattr(steps[-1], "use_idf") else None
        counter = CountVectorizer(**{name: getattr(self.vectorizer, name) for name in _COUNTING}, dtype=np.float64)
        self.occurrences = sparse.csr_array(counter.fit_transform(texts)).sorted_indices()
        self.present = self.occurrences.sign()
        self.frequencies = self.occurrences.copy()
        if self.tfidf is not None and self.tfidf.sublinear_tf:
            self.frequencies.data = 1 + np.log(self.frequencies.data)

    def features(self, counts: np.ndarray) -> sparse.csr_array:
        """All rows as the steps encode them once fitted to a resample."""
        n_texts = counts.sum()
        n_with_word = counts @ self.present
        kept = self._vocabulary(counts, n_with_word)
        table = self.frequencies[:, kept]
        if self.tfidf is None:
            return table
        if self.tfidf.use_idf:
            smoothing = int(self.tfidf.smooth_idf)
            table.data *= (1 + np.log((n_texts + smoothing) / (n_with_word[kept] + smoothing)))[table.indices]
        if self.tfidf.norm is not None:
            power = 2 if self.tfidf.norm == "l2" else 1
            rows = row_numbers(table)
            lengths = np.bincount(rows, table.data**power) ** (1 / power)
            table.data /= lengths[rows]
        return table

    def _vocabulary(self, counts: np.ndarray, n_with_word: np.ndarray) -> np.ndarray:
        step = self.vectorizer
        if step.vocabulary is not None:
            return np.arange(len(n_with_word))
        least = _as_texts(step.min_df, counts.sum())
        most = _as_texts(step.max_df, counts.sum())
        kept = np.flatnonzero((n_with_word > 0) & (n_with_word >= least) & (n_with_word <= most))
        if step.max_features is not None and len(kept) > step.max_features:
            # The same sort of the same numbers as scikit-learn's, so that it breaks their ties alike.
            totals = (counts @ self.occurrences)[kept].astype(step.dtype)
            kept = np.sort(kept[(-totals).argsort()[: step.max_features]])
        if not len(kept):
            raise Unsupported("A resample leaves the vectorizer no words.")
        return kept


def _as_texts(limit: float, n_texts: int) -> float:
    """A limit on document frequency is a number of texts, or a share of them."""
    return limit if isinstance(limit, Integral) else limit * n_texts
