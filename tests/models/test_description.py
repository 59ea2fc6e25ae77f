import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestRegressor, VotingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from daskboot.models.description import class_names, describe

COLUMNS = make_column_transformer(
    (make_pipeline(SimpleImputer(), StandardScaler()), ["area", "age"]),
    (OneHotEncoder(handle_unknown="ignore"), ["town"]),
    (OneHotEncoder(drop="first"), ["roof"]),
    ("drop", ["notes"]),
)
FOREST = RandomForestRegressor(n_estimators=300, min_samples_leaf=5, max_features=0.3)


@pytest.mark.parametrize(
    ("model", "text"),
    [
        (make_pipeline(COLUMNS, Ridge(3)), "[SimpleImputer → StandardScaler, OneHotEncoder] → Ridge(alpha=3)"),
        (make_pipeline(make_union(PCA(2), StandardScaler()), Ridge()), "[PCA, StandardScaler] → Ridge()"),
        (make_pipeline(make_column_transformer(("passthrough", [0])), Ridge()), "ColumnTransformer → Ridge()"),
        (
            VotingRegressor([("a", Ridge()), ("b", FOREST)]),
            "VotingRegressor(estimators=[Ridge, RandomForestRegressor])",
        ),
        (VotingRegressor([("a", Ridge(3))]), "VotingRegressor(estimators=[('a', Ridge(alpha=3))])"),
    ],
)
def test_a_composite_is_called_by_what_it_holds(model, text):
    assert describe(model) == text


def test_a_sweeps_title_has_the_same_steps_without_parameters():
    assert class_names(make_pipeline(COLUMNS, Ridge(3))) == "[SimpleImputer → StandardScaler, OneHotEncoder] → Ridge"
