"""What is done with each prediction: tally it, score it, keep it. The steps stack, and none knows of another."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import replace
from math import inf
from types import SimpleNamespace

import cloudpickle
import numpy as np
import pandas as pd

from daskboot.engines.scoring import Answers, converted
from daskboot.errors import FitError
from daskboot.job import Bundle, Job, Predicted
from daskboot.models.built import name_of
from daskboot.models.confine import discarding_warnings
from daskboot.models.fitting import Fitted, Recipe, blaming
from daskboot.models.inspection import has_method
from daskboot.plan import Gathers, Pass, Role
from daskboot.rows import Rows
from daskboot.stats.sums import RunningSums, Sums
from daskboot.stats.tally import (
    APPARENT,
    NO_INFORMATION,
    ON_HALF,
    RECORD,
    Choices,
    KeptPredictions,
    Scores,
    Tally,
    add_records,
)


class Tallying:
    """Adds the predictions to their rows' sums, and keeps a record for each model and replicate.

    The sums of a block that is only passing through go to `store`, which says where it has put them.
    """

    def __init__(self, job: Job, store: Callable[[range, Sums], object]) -> None:
        self._job = job
        self._store = store
        self._held: dict[int, RunningSums] = {}  # by model
        self._passing: dict[int, RunningSums] = {}
        self._window = range(0)  # of the block that is passing
        self._stored: list[object] = []
        self._records: dict[Bundle, np.ndarray] = {}
        self._choices: Choices = {}

    def add(self, predicted: Predicted) -> None:
        bundle = predicted.bundle
        batch = predicted.batch
        records = _blank_records(bundle)
        records["n_drawn"] = batch.n_drawn
        if len(batch.rows) and self._job.plan.role_of(bundle.served) is not Role.TUNING:
            self._add_to_sums(predicted, records)
        if (so_far := self._records.setdefault(bundle, records)) is not records:
            add_records(so_far, records)
        self._choices |= {
            (bundle.served.models[at], b): each for (at, b), each in predicted.predictions.choices.items()
        }

    def finish(self, bundle: Bundle, has_failed: bool) -> None:
        self._move_to(range(0))
        records = self._records.pop(bundle, None)
        if has_failed or records is None:  # What a failed bundle predicted of earlier blocks does not count.
            records = _blank_records(bundle)
            records["loss"] = np.nan
        self._records[bundle] = records  # in the order of the bundles, whichever blocks they have failed on

    def tally(self) -> Tally:
        records = np.concatenate([each.ravel() for each in self._records.values()], dtype=RECORD)
        return Tally(self._job.loss, _sums_of(self._held), records, choices=self._choices, stored=tuple(self._stored))

    def _add_to_sums(self, predicted: Predicted, records: np.ndarray) -> None:
        job = self._job
        batch = predicted.batch
        weights = None if predicted.problem.weights is None else predicted.problem.weights[batch.rows]
        records["n_oob"] = batch.n_scored
        records["refitted"] = predicted.predictions.refitted
        records["weight"] = batch.n_scored if weights is None else batch.sum_each(weights)
        for model, values, record in zip(
            predicted.bundle.served.models, _for_loss(job, predicted), records, strict=True
        ):
            with np.errstate(all="ignore"):
                losses = self._sums_for(model, predicted.rows, predicted.bundle).add(batch, values)
                record["loss"] = batch.sum_each(losses if weights is None else losses * weights)
            if len(failed := batch.replicates[~np.isfinite(record["loss"])]):
                raise FitError(f"{name_of(job.models[model])} failed on replicate {failed[0]}: it {job.loss.demands}.")

    def _sums_for(self, model: int, rows: Rows, bundle: Bundle) -> RunningSums:
        sums = self._held
        if bundle.served.gathers is not Gathers.HELD:
            self._move_to(rows.population.window)
            sums = self._passing
        if model not in sums:
            sums[model] = RunningSums(self._job.loss, rows.positions, rows.y, self._job.branched_shares[model])
        return sums[model]

    def _move_to(self, window: range) -> None:
        if self._passing and window != self._window:
            self._stored.append(self._store(self._window, _sums_of(self._passing)))
            self._passing.clear()
        self._window = window


class Scoring:
    """Scores each fit once it has predicted all blocks."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._answers: dict[tuple[int, int], list[Answers]] = defaultdict(list)  # by model and replicate
        self._by_engine: set[Bundle] = set()
        self._scores: Scores = {}
        self.to_refit: list[Bundle] = []  # whose scores only the real model can give

    def add(self, predicted: Predicted) -> None:
        batch = predicted.batch
        if not self._job.plan.role_of(predicted.bundle.served).is_scored:
            return
        for r in np.flatnonzero(batch.n_scored).tolist():
            replicate = int(batch.replicates[r])
            span = batch.span(r)
            for at, model in enumerate(predicted.bundle.served.models):
                if (fitted := predicted.fits.real(at, r) if predicted.fits else None) is None:
                    self._by_engine.add(predicted.bundle)
                elif fitted.model is None:
                    fitted = self._fitted_on_one_class(predicted, model, r) or fitted
                values = predicted.predictions.values[at, span]
                with blaming(self._job.models[model], replicate) if fitted else nullcontext():
                    answers = Answers.of(self._job.scorers, predicted.problem, batch.rows[span], values, fitted)
                self._answers[model, replicate].append(answers)

    def finish(self, bundle: Bundle, has_failed: bool) -> None:
        for replicate in bundle.replicates:
            for model in bundle.served.models:
                if (blocks := self._answers.pop((model, replicate), None)) and not has_failed:
                    self._score(bundle, model, replicate, Answers.stacked(blocks))

    def tally(self) -> Tally:
        return Tally(self._job.loss, scores=self._scores)

    def _half_of_test_rows(self, replicate: int) -> np.ndarray:
        """All resamples score the same test rows, so only halves of them show how much a gap owes to those rows."""
        plan = self._job.plan
        units = np.arange(plan.data.n_test_rows) // plan.test_stretch
        places = np.random.default_rng(replicate).permutation(units[-1] + 1)
        return np.flatnonzero(places[units] % 2 == 0)

    def _fitted_on_one_class(self, predicted: Predicted, model: int, r: int) -> Fitted | None:
        """A resample of one class is predicted without a fit. For a scorer that reads the model, a fit is tried."""
        if self._job.scorers_read_model and predicted.bundle.served.gathers is Gathers.HELD:
            batch = predicted.batch
            with suppress(Exception):  # Most models refuse one class.
                recipe = Recipe(self._job.models[model])
                return recipe.fit(predicted.problem, batch.drawn(r), int(batch.seeds[r]), even_one_class=True)
        return None

    def _score(self, bundle: Bundle, model: int, replicate: int, answers: Answers) -> None:
        """A replicate's score may be undefined. Those of the fit on all rows may not."""
        scorers = self._job.scorers
        estimator = self._job.models[model]
        if replicate == APPARENT:
            with blaming(estimator, replicate):
                self._scores[model, APPARENT] = np.array([answers.score(each) for each in scorers])
                self._scores[model, NO_INFORMATION] = np.array([answers.score_at_random(each) for each in scorers])
            return
        is_by_engine = bundle in self._by_engine
        if self._job.plan.role_of(bundle.served) is Role.FOLDS:  # Their scores are taken later, from the predictions.
            with discarding_warnings():
                self._scores[model, replicate] = np.array([answers.beyond_predictions(each) for each in scorers])
            return
        with nullcontext() if is_by_engine else blaming(estimator, replicate):
            self._scores[model, replicate] = np.array([answers.score_if_defined(each) for each in scorers])
            if self._job.plan.data.n_test_rows and len(self._job.models) > 1:
                half = self._half_of_test_rows(replicate)
                scores = [answers.score_if_defined(each, half) for each in scorers]
                self._scores[model, ON_HALF - replicate] = np.array(scores)
        if answers.hides_a_ranking and is_by_engine and has_method(estimator, "decision_function"):
            self.to_refit.append(replace(bundle, replicates=(replicate,)))


class Keeping:
    """Keeps the predictions of the user's own run, if they were asked for, and those of a diagnosis's tuning."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._blocks: dict[tuple[int, int], list[tuple[np.ndarray, np.ndarray, pd.Index | None]]] = defaultdict(list)
        self._kept: KeptPredictions = {}

    def add(self, predicted: Predicted) -> None:
        plan = self._job.plan
        served = predicted.bundle.served
        batch = predicted.batch
        role = plan.role_of(served)
        if not (role is Role.TUNING or (role is Role.BASE and plan.keeps_predictions)):
            return
        rows = predicted.rows.positions
        for model, values in zip(served.models, _for_loss(self._job, predicted), strict=True):
            for r in np.flatnonzero(batch.n_scored).tolist():
                at = batch.rows[batch.span(r)]
                labels = predicted.rows.index[at] if plan.predictions_folder else None
                in_source = rows.start + at.astype(np.int64) if isinstance(rows, range) else rows[at]
                positions = (in_source - plan.data.first_row_to_score).astype(np.uint32)
                self._blocks[model, int(batch.replicates[r])].append((positions, values[batch.span(r)], labels))

    def finish(self, bundle: Bundle, has_failed: bool) -> None:
        while self._blocks:
            key, blocks = self._blocks.popitem()
            positions, values, labels = zip(*blocks, strict=True)
            kept = np.concatenate(positions), np.concatenate(values)
            if self._job.plan.predictions_folder is None or key[0] >= self._job.plan.n_tallied:
                self._kept[key] = kept
            else:
                from daskboot.checkpoint.predictions import PredictionFolder

                folder = PredictionFolder(self._job.plan)
                folder.write(self._job.layout.classes, labels[0].append(list(labels[1:])), *key, *kept)

    def tally(self) -> Tally:
        return Tally(self._job.loss, predictions=self._kept)


class Weighing:
    """Notes how large a pass's fits are. A forest can take fifty times the memory of the rows that it was fitted on."""

    def __init__(self) -> None:
        self._bytes: dict[Pass, float] = {}

    def bytes_of(self, bundle: Bundle) -> float:
        return self._bytes.get(bundle.served, inf) if bundle.served.gathers is Gathers.ROWS else 0

    def add(self, predicted: Predicted) -> None:
        if (served := predicted.bundle.served) not in self._bytes:
            self._bytes[served] = inf
            sizes: list[int] = []
            file = SimpleNamespace(write=lambda chunk: sizes.append(memoryview(chunk).nbytes))
            with suppress(Exception):  # A fit that cannot be pickled is taken to be large.
                cloudpickle.dump(predicted.fits, file, protocol=5)
                self._bytes[served] = sum(sizes)

    def finish(self, bundle: Bundle, has_failed: bool) -> None:
        pass


def _for_loss(job: Job, predicted: Predicted) -> np.ndarray:
    return converted(predicted.predictions.values, predicted.problem.output, job.loss.output)


def _sums_of(models: dict[int, RunningSums]) -> Sums:
    return {key: sums for model, running in models.items() for key, sums in running.of_model(model).items()}


def _blank_records(bundle: Bundle) -> np.ndarray:
    records = np.zeros((len(bundle.served.models), len(bundle.replicates)), RECORD)
    records["model"] = np.array(bundle.served.models)[:, None]
    records["replicate"] = bundle.replicates
    return records
