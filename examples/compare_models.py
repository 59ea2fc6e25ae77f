"""Which of three classifiers is best on the breast cancer table, and is its lead real?"""

from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import daskboot

models = {
    "tree": DecisionTreeClassifier(),
    "5 neighbours": make_pipeline(StandardScaler(), KNeighborsClassifier()),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
}
comparison = daskboot.compare(models, *load_breast_cancer(return_X_y=True), loss="brier", tol=0.02)
print(comparison)
print(comparison.differences[["error", "low", "high", "significant"]])
