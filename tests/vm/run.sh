#!/usr/bin/env bash
# Runs daskboot on real Pods, in a virtual machine that build.sh has made.
#
#   tests/vm/build.sh FOLDER
#   tests/vm/run.sh FOLDER [PYTEST OPTIONS]
#
# The test, its servers and the guest get a network namespace with nothing but loopback.
set -euo pipefail
DASKBOOT_VM=$(realpath "$1")
export DASKBOOT_VM PATH="$PATH:$DASKBOOT_VM/tools/bin" AWS_EC2_METADATA_DISABLED=true
cd "$(dirname "$0")/../.."
exec unshare --net sh -ec 'ip link set lo up; exec pytest -m vm tests/vm "$@"' sh "${@:2}"
