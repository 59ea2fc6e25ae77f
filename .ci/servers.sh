#!/usr/bin/env bash
# Installs the programs that the system tests need, unless they are there. Run as root, on Debian or Ubuntu,
# with micromamba on PATH. Those from conda-forge and npm go to .tools/, whose bin/ has to be put on PATH.
set -euo pipefail
cd "$(dirname "$0")/.."

missing=()
for package in chromium gridengine-{client,exec,master} iproute2 munge openssl slurm-client slurmctld slurmd; do
  [ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
done
if [ ${#missing[@]} -gt 0 ]; then
  apt-get update -q
  echo "gridengine-common shared/gridengineconfig boolean false" | debconf-set-selections  # The tests make their own.
  DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends "${missing[@]}"
fi

for program in etcd kube-apiserver kube-controller-manager kubectl npm weed; do
  if [ ! -x ".tools/bin/$program" ]; then
    rm -rf .tools
    micromamba create -qy -p "$PWD/.tools" -c conda-forge etcd kubernetes-client kubernetes-server nodejs=22 seaweedfs
  fi
done
if [ ! -x .tools/bin/azurite-blob ]; then
  PATH="$PWD/.tools/bin:$PATH" npm install --global --prefix .tools --ignore-scripts --no-audit --no-fund azurite@3
fi
