"""Fitting on only some of the rows, at a cost that does not depend on how many others there are."""

from dataclasses import replace

import numpy as np

from daskboot.engines.base import Predictions
from daskboot.engines.driver import Driver
from daskboot.stats.batch import Batch


class SubsetDriver(Driver):
    """Takes batches over all rows to a driver that was prepared on the only rows which they draw or predict."""

    def __init__(self, driver: Driver, rows: np.ndarray) -> None:
        super().__init__(driver.engine)
        self.rows = rows

    def fit_predict(self, batch: Batch) -> Predictions:
        counts = np.ascontiguousarray(batch.counts[:, self.rows])
        predicted = np.searchsorted(self.rows, batch.rows).astype(np.uint32)
        return super().fit_predict(replace(batch, counts=counts, rows=predicted))
