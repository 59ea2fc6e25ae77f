"""Models and pipelines at random. Whatever an engine learns to serve belongs in these lists."""

import numpy as np
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as make_sampling_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, naive_bayes, neighbors, neural_network, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectPercentile, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PolynomialFeatures,
    RobustScaler,
    StandardScaler,
)
from xgboost import XGBClassifier, XGBRegressor

NETWORK = {"hidden_layer_sizes": [(8,)], "max_iter": [4], "activation": ["relu", "tanh"]}
SEEDS = {"random_state": [None, 0, 42]}
TREE = SEEDS | {"max_depth": [None, 3], "min_samples_leaf": [1, 5], "max_features": [None, None, 1]}
TREE |= {"splitter": ["best", "best", "random"]}
PRUNED = TREE | {"max_leaf_nodes": [None, 12], "ccp_alpha": [0, 0.003]}
FOREST = SEEDS | {"n_estimators": [3], "max_depth": [None, 2, 6], "max_features": [1.0, "sqrt", 1]}
BAGGED = FOREST | {"bootstrap": [True], "max_samples": [None, 0.3, 50]}
BOOSTING = SEEDS | {
    "max_iter": [4],
    "early_stopping": ["auto", True],
    "max_leaf_nodes": [4, 31],
    "learning_rate": [0.1, 0.5],
}
STAGES = SEEDS | {"n_estimators": [4], "learning_rate": [0.1, 0.5], "subsample": [1.0, 0.7]}
EXACT_STAGES = STAGES | {"max_features": [None, 1], "max_depth": [1, 3]}
XGBOOST = STAGES | {"max_depth": [2, 6], "colsample_bytree": [1.0, 0.6], "reg_alpha": [0, 1], "n_jobs": [1]}
LIGHTGBM = XGBOOST | {"subsample_freq": [0, 1], "min_child_samples": [5, 20], "num_leaves": [None, 6], "verbose": [-1]}
# Models as they are tuned. The targets are positive.
TUNED_XGBOOST = XGBOOST | {
    "max_depth": [3, 12],
    "early_stopping_rounds": [None, 1],
    "max_delta_step": [None, None, 0.5],
}
TUNED_XGBOOST |= {"colsample_bylevel": [None, 0.7], "colsample_bynode": [None, 0.7]}
TUNED_LIGHTGBM = LIGHTGBM | {"num_leaves": [6, 400], "early_stopping_rounds": [None, 1], "colsample_bynode": [1.0, 0.7]}
TUNED_BOOSTING = BOOSTING | {"max_features": [1.0, 0.6]}
XGBOOST_LOSSES = ["count:poisson", "reg:gamma", "reg:tweedie", "reg:absoluteerror", "reg:quantileerror"]
LIGHTGBM_LOSSES = ["poisson", "gamma", "tweedie", "l1", "huber", "quantile"]
STOPPING_STAGES = EXACT_STAGES | {"n_iter_no_change": [None, 1]}
NEIGHBORS = {"n_neighbors": [1, 5], "weights": ["uniform", "distance"], "metric": ["minkowski", "manhattan", "cosine"]}
ITERATIVE = {"alpha": [0.001, 0.1], "max_iter": [200]}
SEARCHED = ("alpha", "C", "max_depth", "n_neighbors", "max_leaf_nodes")
MONOTONE = {"XGB": "monotone_constraints", "LGB": "monotone_constraints", "His": "monotonic_cst"}
WRAPPED_SHARE = 0.4  # of the models

# Each class with the values to choose from for some of its parameters.
REGRESSORS = [
    (linear_model.LinearRegression, {"fit_intercept": [True, True, False]}),
    (linear_model.Ridge, {"alpha": [1e-6, 0.1, 1, 100]}),
    (linear_model.RidgeCV, {}),
    (linear_model.Lasso, ITERATIVE),
    (linear_model.ElasticNet, ITERATIVE),
    (linear_model.PoissonRegressor, {"max_iter": [20]}),
    (linear_model.GammaRegressor, {"max_iter": [20]}),
    (tree.DecisionTreeRegressor, TREE),
    (ensemble.RandomForestRegressor, BAGGED),
    (ensemble.ExtraTreesRegressor, FOREST),
    (ensemble.HistGradientBoostingRegressor, BOOSTING),
    (ensemble.GradientBoostingRegressor, EXACT_STAGES),
    (XGBRegressor, XGBOOST),
    (LGBMRegressor, LIGHTGBM),
    (tree.DecisionTreeRegressor, PRUNED),
    (neighbors.KNeighborsRegressor, NEIGHBORS),
    (neural_network.MLPRegressor, NETWORK),
    (svm.SVR, {"C": [1, 10]}),
]
TUNED_REGRESSORS = [
    (XGBRegressor, TUNED_XGBOOST | {"objective": XGBOOST_LOSSES, "quantile_alpha": [0.8], "verbosity": [0]}),
    (LGBMRegressor, TUNED_LIGHTGBM | {"objective": LIGHTGBM_LOSSES}),
    (
        ensemble.HistGradientBoostingRegressor,
        TUNED_BOOSTING | {"loss": ["gamma", "absolute_error", "quantile"], "quantile": [0.8]},
    ),
    (
        ensemble.GradientBoostingRegressor,
        STOPPING_STAGES | {"loss": ["absolute_error", "huber", "quantile"], "alpha": [0.75]},
    ),
    (linear_model.TweedieRegressor, {"power": [1.5], "alpha": [0.01, 1]}),
]
TUNED_CLASSIFIERS = [
    (XGBClassifier, TUNED_XGBOOST),
    (LGBMClassifier, TUNED_LIGHTGBM),
    (ensemble.HistGradientBoostingClassifier, TUNED_BOOSTING),
    (ensemble.GradientBoostingClassifier, STOPPING_STAGES),
    (ensemble.RandomForestClassifier, BAGGED | {"class_weight": ["balanced_subsample", {1: 2.5}]}),
    (linear_model.LogisticRegression, {"solver": ["liblinear"], "l1_ratio": [0, 1], "C": [0.1, 1]}),
    (svm.LinearSVC, {"C": [0.1, 1]}),
    (naive_bayes.BernoulliNB, {}),
]
CLASSIFIERS = [
    (linear_model.LogisticRegression, {"C": [0.1, 1], "class_weight": [None, "balanced"], "max_iter": [40]}),
    (linear_model.RidgeClassifier, {}),
    (tree.DecisionTreeClassifier, TREE | {"criterion": ["gini", "entropy"]}),
    (ensemble.RandomForestClassifier, BAGGED | {"class_weight": [None, "balanced"]}),
    (ensemble.ExtraTreesClassifier, FOREST),
    (ensemble.HistGradientBoostingClassifier, BOOSTING),
    (ensemble.GradientBoostingClassifier, EXACT_STAGES),
    (XGBClassifier, XGBOOST),
    (LGBMClassifier, LIGHTGBM),
    (tree.DecisionTreeClassifier, PRUNED),
    (neighbors.KNeighborsClassifier, NEIGHBORS),
    (neural_network.MLPClassifier, NETWORK),
    (naive_bayes.GaussianNB, {}),
    (svm.SVC, {"C": [1, 10], "class_weight": [None, "balanced"]}),
]


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_estimator(rng, classification, tuned):
    lists = (TUNED_REGRESSORS, TUNED_CLASSIFIERS) if tuned else (REGRESSORS, CLASSIFIERS)
    kind, grid = pick(rng, lists[classification])
    estimator = kind(**{name: pick(rng, values) for name, values in grid.items()})
    if rng.random() < WRAPPED_SHARE:
        return random_wrapper(rng, estimator, grid, classification)
    return estimator


def random_wrapper(rng, estimator, grid, classification):
    members = [
        ("own", estimator),
        ("line", linear_model.LogisticRegression() if classification else linear_model.Ridge()),
    ]
    bags = {"n_estimators": 3, "max_samples": pick(rng, [None, 0.5]), "max_features": pick(rng, [1.0, 0.7])}
    bags |= {"bootstrap": rng.random() < 0.7, "random_state": pick(rng, SEEDS["random_state"])}
    if classification:
        scoring = pick(rng, [None, "f1_macro", "balanced_accuracy"])
        bagging = ensemble.BaggingClassifier(estimator, **bags)
        wrappers = [
            ensemble.VotingClassifier(members, voting="soft" if hasattr(estimator, "predict_proba") else "hard"),
            ensemble.StackingClassifier(members, cv=2),
            CalibratedClassifierCV(estimator, cv=2),
            OneVsRestClassifier(estimator),
            make_sampling_pipeline(RandomOverSampler(), estimator),
        ]
    else:
        scoring = pick(rng, [None, "neg_mean_absolute_error", "explained_variance"])
        bagging = ensemble.BaggingRegressor(estimator, **bags)
        wrappers = [
            ensemble.VotingRegressor(members),
            ensemble.StackingRegressor(members, linear_model.Ridge(), cv=2),
            ensemble.AdaBoostRegressor(estimator, n_estimators=2),
            TransformedTargetRegressor(estimator, func=np.log, inverse_func=np.exp),
            TransformedTargetRegressor(estimator, transformer=StandardScaler()),
        ]
    if "MLP" not in type(estimator).__name__:  # A bag gives it weights of zero, and a minibatch of those fails.
        wrappers.append(bagging)
    if searched := {name: grid[name] for name in SEARCHED if name in grid}:
        first = dict([next(iter(searched.items()))])
        wrappers.append(GridSearchCV(estimator, first, cv=3, scoring=scoring))
        wrappers.append(RandomizedSearchCV(estimator, searched, n_iter=2, cv=2, scoring=scoring))
    return pick(rng, wrappers)


def with_random_steps(rng, estimator, X, tuned):
    """The model and its table: the estimator bare on the plain numbers, or behind steps on all columns."""
    numbers = X.select_dtypes("number")
    if rng.random() < 0.4 and (plain := numbers.dropna(axis=1)).shape[1]:
        if tuned and (name := MONOTONE.get(type(estimator).__name__[:3])):
            estimator.set_params(**{name: tuple(rng.integers(-1, 2, plain.shape[1]).tolist())})
        return estimator, plain if rng.random() < 0.5 else plain.to_numpy()
    imputer = SimpleImputer(strategy=pick(rng, ["mean", "mean", "median"]), keep_empty_features=True)
    scaler = pick(rng, [StandardScaler(), StandardScaler(), MinMaxScaler(), RobustScaler(), "passthrough"])
    if numbers.shape[1] == X.shape[1] or rng.random() < 0.5:
        last = pick(rng, ["passthrough", "passthrough", PCA(0.9), PolynomialFeatures(2)])
        last = SelectPercentile(f_regression, percentile=70) if tuned and rng.random() < 0.5 else last
        return make_pipeline(imputer, scaler, last, estimator), numbers
    encoders = [
        OneHotEncoder(handle_unknown="ignore", sparse_output=False),
        OneHotEncoder(handle_unknown="ignore"),
        make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore")),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-1),
    ]
    encoders += [OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=0.05)] * 2 * tuned
    text = (pick(rng, encoders), make_column_selector(dtype_exclude="number"))
    return make_pipeline(make_column_transformer(text, remainder=make_pipeline(imputer, scaler)), estimator), X
