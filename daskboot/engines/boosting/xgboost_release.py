"""Which XGBoost to follow. Its releases differ in their bins, their draws and the rounding of their gains."""

from daskboot.engines.releases import NEWEST_TESTED, release_of

RELEASE = min(release_of("xgboost"), NEWEST_TESTED["xgboost"])
