"""Five noisy measurements of each of 200 patients: drawing rows hides most of the error."""

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.neighbors import KNeighborsRegressor

import daskboot

patient = np.repeat(np.arange(200), 5)
X, y = make_friedman1(200, 5, noise=1, random_state=0)
rng = np.random.default_rng(0)
X, y = rng.normal(X[patient], 0.02), rng.normal(y[patient], 0.5)

for drawn, groups in {"rows": None, "patients": patient}.items():
    result = daskboot.bias_variance(KNeighborsRegressor(), X, y, groups=groups)
    print(f"Drawing {drawn}: Bias² {result.bias_squared:.2f}, Variance {result.variance:.2f}")
