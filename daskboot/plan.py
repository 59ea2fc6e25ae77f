"""The plan: all that is decided about a run before its first replicate. Reports read it, and a checkpoint holds it.

`api/planning.py` makes it from the arguments, and `engines/choice.py` adds the passes once it has seen the rows.
"""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from math import ceil
from typing import Any, Literal, Self

Kind = Literal["single", "compare", "sweep", "learning_curve", "diagnosis"]  # one for each verb
REFIT = "refit"  # the engine's name where the model's own `fit` is called on every resample
Changes = tuple[tuple[str, ...], ...]  # each parameter's name, and its old and its new value, as texts
FEWEST_STRETCHES = 5  # of rows that count as units. With fewer, Student's interval is too wide to be of use.
BRANCHED_ROWS = 100_000  # So many rows give the Monte Carlo errors nearly as well as any more would.


@dataclass(frozen=True)
class DataPlan:
    name: str  # free of credentials
    n_rows: int  # that can be drawn
    n_test_rows: int
    n_features: int
    targets: tuple[str, ...]
    grouped: bool
    weighted: bool
    tests_last_rows: bool = False  # whether the test rows are the end of the same table
    params: tuple[str, ...] = ()  # the names of further arguments for `fit`

    @property
    def n_rows_to_score(self) -> int:
        return self.n_test_rows or self.n_rows

    @property
    def first_row_to_score(self) -> int:
        """Test rows follow those that can be drawn."""
        return self.n_rows if self.n_test_rows else 0


class Role(StrEnum):
    """What an entry of the plan is for. Only a diagnosis has entries other than `BASE`."""

    BASE = "base"  # the user's model on the call's own resampling
    FOLDS = "folds"  # the user's model in cross-validation
    CURVE = "curve"  # the same on part of the rows: an entry for each step of the learning curve
    APART = "apart"  # the user's model on two disjoint halves: an entry for each shuffle
    WITHIN = "within"  # the same on two bootstraps of one half
    PANEL_FOLDS = "panel folds"  # one of daskboot's own models, the panel, in cross-validation
    PANEL_BAGS = "panel bags"  # the same on bootstraps
    PANEL_WIDER = "panel wider"  # a member of the panel that trains on more rows than the others
    TUNING = "tuning"  # the user's model under other settings, of which only some held-out predictions are kept

    @property
    def is_panel(self) -> bool:
        """Whether the model is daskboot's own, so that the call's `engine` and `params` do not apply."""
        return self in (Role.PANEL_FOLDS, Role.PANEL_BAGS, Role.PANEL_WIDER)

    @property
    def is_scored(self) -> bool:
        """Whether each fit meets the call's scorers. A diagnosis scores its other fits' predictions all together."""
        return self in (Role.BASE, Role.FOLDS)

    @property
    def may_fail(self) -> bool:
        """Whether the run goes on, without a word, if the entry's fits warn or fail."""
        return self not in (Role.BASE, Role.FOLDS)


@dataclass(frozen=True)
class ModelPlan:
    name: Any  # a value that JSON can hold: its key in a comparison
    description: str  # of all that is fitted
    resampling: dict[str, Any]  # as the scheme describes itself
    estimator: str = ""  # the description without the steps that daskboot added
    estimator_class: str = ""  # and without parameters
    code: str | None = None  # Python for what the user gave, if that is short and plain
    name_is_value: bool = False  # whether the name is itself what the user gave, and no text that stands for it
    role: Role = Role.BASE
    changes: Changes = ()  # for tuning


class Gathers(StrEnum):
    HELD = "held"  # nothing, since each process holds the rows that the pass uses
    SUMS = "sums"  # small parts, so all workers share the pass over the blocks
    BINS = "bins"  # those of a replicate's drawn rows, which only its own task holds
    ROWS = "rows"  # a replicate's drawn rows, which only its own task holds
    LEFT_OUT = "left out"  # nothing, since the fits may fail and their rows would not fit in memory


@dataclass(frozen=True)
class Pass:
    """Models that one engine serves together, on the same resamples."""

    models: tuple[int, ...]  # their positions in the plan
    engine: str
    reason: str
    unexpected: bool = False  # whether a fault, or a change in a library, has cost the models their engine
    # On data larger than memory: what the engine takes from each block, and the memory that one replicate needs.
    gathers: Gathers = Gathers.HELD
    replicate_bytes: int = 0
    sums_bytes: int = 0  # the part of that which all workers share
    has_room_to_refit: bool = False  # a replicate that the engine declines, or cannot give a scorer's due


@dataclass(frozen=True)
class Origin:
    """How a command came to make the run."""

    command: str
    opening: dict[str, Any]  # the arguments that open its data again


@dataclass(frozen=True)
class Plan:
    kind: Kind
    parameter: str  # what the models' names are values of
    data: DataPlan
    models: tuple[ModelPlan, ...]
    random_state: int
    tol: float | None
    cap: int  # the most replicates to run
    versions: dict[str, str]
    notes: tuple[str, ...] = ()  # for the user: how the data was read, and what was added to the models
    origin: Origin | None = None
    fingerprint: str | None = None  # of the data, once something has needed it
    passes: tuple[Pass, ...] = ()
    scoring: tuple[str, ...] = ()  # the scorers' names
    keeps_predictions: bool = False
    predictions_folder: str | None = None  # where they are written, unless they are held in memory
    grid: tuple[str, ...] = ()  # the parameters of a sweep over a grid, whose names are tuples of their values
    keywords: dict[str, str] = field(default_factory=dict)  # Python for the arguments that no other field holds
    branched_rows: int = BRANCHED_ROWS  # about how many rows keep their sums apart by branch
    tol_is_default: bool = False  # whether the call gave neither `tol` nor `n_resamples`
    why_untuned: str = ""  # for a diagnosis that tries no other settings
    naive_errors: tuple[float, ...] = ()  # the mean loss of the naive forecast at each origin, if it is the baseline
    member: int | None = None  # for a model that was taken out of a comparison: its position there

    @property
    def names(self) -> list[Any]:
        return [model.name for model in self.models]

    @property
    def n_tallied(self) -> int:
        """How many models have sums and terms for each row. The others come last."""
        return len(self.models) - len(self.entries(Role.TUNING))

    @property
    def is_forecast(self) -> bool:
        return self.models[0].resampling["scheme"] == "forecast"

    @property
    def test_stretch(self) -> int:
        """How many consecutive test rows make an independent unit."""
        data = self.data
        block_length = self.models[0].resampling.get("length", 1)
        if not (data.tests_last_rows or data.grouped or block_length > 1):
            return 1
        # Nothing says how long test rows resemble each other, so the stretches grow longer as well as more numerous.
        n_stretches = min(round(data.n_test_rows ** (1 / 3)), max(data.n_test_rows // block_length, FEWEST_STRETCHES))
        return ceil(data.n_test_rows / max(n_stretches, 2))

    def entries(self, role: Role) -> list[int]:
        """The positions of the models that have a role."""
        return [at for at, model in enumerate(self.models) if model.role is role]

    def role_of(self, served: Pass) -> Role:
        """The models of a pass share their resampling, and so their role."""
        return self.models[served.models[0]].role

    def pass_of(self, model: int) -> Pass:
        return next(each for each in self.passes if model in each.models)

    def only(self, model: int) -> Self:
        """The plan of one model's part in the run. A diagnosis leaves the base method's plan."""
        alone = replace(self, models=(self.models[model],), passes=(replace(self.pass_of(model), models=(0,)),))
        return replace(alone, kind="single") if self.kind == "diagnosis" else replace(alone, member=model)
