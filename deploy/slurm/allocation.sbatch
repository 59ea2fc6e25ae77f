#!/usr/bin/env bash
# Runs daskboot, its scheduler and its workers within one allocation. With daskboot on PATH, in a shared folder:
#   sbatch --ntasks=64 deploy/slurm/allocation.sbatch run sales/ -t price -m forest --checkpoint runs/forest
# Each task is one worker process. If time runs out, the same command resumes from the checkpoint.
#SBATCH --job-name=daskboot
#SBATCH --ntasks=8
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=02:00:00
#SBATCH --signal=B:USR1@60
set -euo pipefail

private=$(mktemp -d "$PWD/.daskboot-XXXXXX")
log=daskboot-$SLURM_JOB_ID-cluster.log  # of the scheduler and the workers
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$private"' EXIT

# One certificate, made for this job, admits its scheduler, workers and client and no one else.
openssl req -x509 -newkey rsa:2048 -nodes -days 365 -subj /CN=daskboot \
  -keyout "$private/key.pem" -out "$private/certificate.pem" 2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$private/certificate.pem
for role in SCHEDULER WORKER CLIENT; do
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/certificate.pem"
  export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/key.pem"
done
# Even with no dashboard, the scheduler would show its logs and tasks to all users of the node.
export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='[]'
tuning=$(python -m daskboot.cluster.size)
eval "$tuning"

# INTERFACE=ib0 before sbatch picks the network.
shared=(--protocol tls --scheduler-file "$private/scheduler.json" ${INTERFACE:+--interface "$INTERFACE"}
  --no-dashboard --dashboard-address 127.0.0.1:0)
dask scheduler "${shared[@]}" --port 0 2>>"$log" &
scheduler=$!
until [ -s "$private/scheduler.json" ]; do
  kill -0 $scheduler 2>/dev/null || { cat "$log" >&2; exit 1; }
  sleep 0.5
done
srun --no-kill dask worker "${shared[@]}" --nthreads 1 \
  --memory-limit "${SLURM_MEM_PER_CPU:?Ask for memory with --mem-per-cpu}MiB" 2>>"$log" &

# A minute before the end, daskboot alone is told to stop, and saves its checkpoint while the workers live.
daskboot "$@" --scheduler "$private/scheduler.json" &
client=$!
trap 'kill $client' USR1
wait $client || wait $client  # The signal ends the first wait.
