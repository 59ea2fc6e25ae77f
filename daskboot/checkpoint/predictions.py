"""Out-of-bag predictions as tables, and in a folder of Parquet files where they are too many to hold."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from daskboot.checkpoint.folder import PARTIAL, Folder
from daskboot.errors import CheckpointError, InputError
from daskboot.outcome import probability_columns, value_columns
from daskboot.plan import Plan, Role

POSITION = "position"  # a file's column for a row's place in `per_row`, since an index may repeat its labels
_REPEATING = ["model", "resample"]  # Looking for repeats in the other columns would take most of the time of writing.
_FILE = re.compile(r"model-\d+-resample-(\d+)\.parquet")


def prediction_columns(plan: Plan, classes: np.ndarray | None, values: np.ndarray) -> dict[str, np.ndarray]:
    """From values as an engine gives them."""
    if classes is not None and values.shape[1] > 1:
        return probability_columns(classes, "prediction", values)
    as_y = values if classes is None else values[:, 0].astype(np.intp)
    return value_columns(plan, classes, "prediction", as_y)


class PredictionFolder:
    """A file for each model and replicate, so that a task which runs twice only replaces its own."""

    def __init__(self, plan: Plan) -> None:
        assert plan.predictions_folder is not None
        self._plan = plan
        self._folder = Folder(plan.predictions_folder)

    def write(
        self,
        classes: np.ndarray | None,
        labels: pd.Index,
        model: int,
        replicate: int,
        rows: np.ndarray,
        values: np.ndarray,
    ) -> None:
        labels = labels.to_flat_index()
        columns = {
            "resample": np.full(len(rows), replicate),
            "row": labels.astype(str) if labels.dtype == object else labels,
            **prediction_columns(self._plan, classes, values),
            POSITION: rows,
        }
        frame = pd.DataFrame(columns, copy=False)
        if len(self._plan.entries(Role.BASE)) > 1:
            frame.insert(0, "model", str(self._plan.names[model]))
        sink = pa.BufferOutputStream()
        table = pa.Table.from_pandas(frame, preserve_index=False, nthreads=1)
        pq.write_table(table, sink, use_dictionary=_REPEATING, write_statistics=_REPEATING)
        self._folder.write(_name(model, replicate), sink.getvalue())

    def read(self, model: int, replicate: int) -> pd.DataFrame:
        model = model if self._plan.member is None else self._plan.member
        if (content := self._folder.read(_name(model, replicate))) is None:
            raise CheckpointError(
                f"{self._folder.name} lacks {_name(model, replicate)}. The predictions have been moved, or the "
                "workers wrote them to a folder that this machine does not see."
            )
        return pq.read_table(pa.BufferReader(content)).to_pandas()

    def require_own(self, is_resumed: bool) -> None:
        """Only a run that goes on from a checkpoint may find files here, and only files of predictions."""
        names = [name for name in self._folder.names() if not name.endswith(PARTIAL)]
        if names and not (is_resumed and all(map(_FILE.fullmatch, names))):
            raise InputError(f"{self._folder.name} is not empty. Write the predictions to a new folder.")

    def cut_back(self, n_resamples: int) -> None:
        """Remove the files of replicates that ran ahead of the point where the run ended."""
        for name in self._folder.names():
            if (found := _FILE.fullmatch(name)) and int(found[1]) >= n_resamples:
                self._folder.remove(name)
        self._folder.remove_partial_files()


def _name(model: int, replicate: int) -> str:
    return f"model-{model}-resample-{replicate:07}.parquet"
