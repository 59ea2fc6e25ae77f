"""A model of your own, on a Dask cluster of your own, with a checkpoint. Run it twice: the second run fits nothing."""

import numpy as np
from distributed import Client, LocalCluster
from sklearn.datasets import load_diabetes

import daskboot


class NearestMedian:
    """Anything with `fit` and `predict` will do."""

    def fit(self, X, y):
        self.X, self.y = X, y

    def predict(self, X):
        distances = ((X[:, None] - self.X) ** 2).sum(axis=2)
        return np.median(self.y[distances.argsort(axis=1)[:, :15]], axis=1)


if __name__ == "__main__":
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster, Client(cluster):
        print(daskboot.bias_variance(NearestMedian(), *load_diabetes(return_X_y=True), checkpoint="nearest-median"))
