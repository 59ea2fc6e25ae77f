"""Scoring a diagnosis's held-out predictions. That is done as the run ends, since a stored result has no scorers."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from daskboot.job import Job
from daskboot.models.confine import discarding_warnings
from daskboot.models.scorers import Scorer
from daskboot.outcome import Outcome
from daskboot.plan import Role
from daskboot.results.measurements import measurements
from daskboot.stats.diagnosis.sample import Sample
from daskboot.stats.diagnosis.standings import MODEL, standings

SAME_SCORE = 0.005  # of a score: about what the ties among rounded probabilities can move it by


def with_held_out_scores(outcome: Outcome, job: Job) -> Outcome:
    """A scorer is left out if it needs more than predictions, or reads labels that are not the likeliest classes."""
    measured = measurements(outcome)
    (folds,) = outcome.plan.entries(Role.FOLDS)
    gaps = np.array([scores for (model, _), scores in outcome.tally.scores.items() if model == folds])
    found = {}
    for scorer, own_gaps in zip(job.scorers, gaps.T, strict=True):
        with discarding_warnings():
            in_score = standings(measured, partial(_of_rows, scorer, outcome.plan.data.weighted))
        known = own_gaps[np.isfinite(own_gaps)]
        if abs(known.sum()) <= SAME_SCORE * len(known) * abs(in_score[MODEL].mean()):
            found[scorer.name] = {name: values.tolist() for name, values in in_score.items()}
    return replace(outcome, held_out_scores=found)


def _of_rows(scorer: Scorer, weighted: bool, sample: Sample, predictions: np.ndarray) -> Callable[[np.ndarray], float]:
    def score(rows: np.ndarray) -> float:
        weights = sample.weights[rows] if weighted else None
        index = sample.index[rows] if scorer.target_form.names else None
        with suppress(Exception):  # The scorer is the user's, and may fail in any way without its model.
            return scorer.of_held_out(sample.y[rows], predictions[rows], weights, index)
        return np.nan

    return score
