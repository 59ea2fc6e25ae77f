#!/usr/bin/env bash
# The boosting engine against the oldest and the newest XGBoost that it follows. Run it with the project's Python on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."
packages=$(mktemp -d)
trap 'wait; rm -rf "$packages"' EXIT

releases=$(python -c '
from daskboot.engines.boosting.xgboost_release import NEWEST_TESTED, OLDEST
print("%d.%d" % OLDEST, "%d.%d" % NEWEST_TESTED["xgboost"])')

test_release() {
  # Its one further dependency serves GPUs. Releases after 3.2 ask for Python 3.12, but run on 3.11.
  python -m pip install --quiet --no-deps --no-compile --ignore-requires-python --target "$packages/$1" "xgboost==$1.*"
  PYTHONPATH="$packages/$1" python -m pytest -q -m "" tests/engines/boosting -k "xgb or binning_block_by_block" 2>&1 |
    sed "s/^/XGBoost $1: /"
}

read -r oldest newest <<<"$releases"
test_release "$oldest" &
first=$!
test_release "$newest"
wait $first
