#!/usr/bin/env bash
# Starts Ray on a Slurm allocation and trains on it. With the environment activated, on shared storage:
#   sbatch examples/slurm.sh recipe=two_nodes run_dir=/shared/runs/two_nodes
# The run saves a checkpoint before the time limit, and the same command continues it.
#SBATCH --job-name=mathforge
#SBATCH --nodes=2
#SBATCH --gpus-per-node=8
#SBATCH --exclusive
#SBATCH --mem=0
#SBATCH --time=24:00:00
#SBATCH --signal=B:TERM@1800
set -euo pipefail

mapfile -t nodes < <(scontrol show hostnames "$SLURM_JOB_NODELIST")
port=$((20000 + SLURM_JOB_ID % 10000))
# In the environment, which srun passes on, and never in a command line, which every user can read.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_TOKEN RAY_AUTH_MODE=token RAY_ADDRESS="${nodes[0]}:$port"
export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=""  # Without the second, Ray still reports the first.

steps=()
trap 'kill "${steps[@]}" 2>/dev/null || true; wait' EXIT

start_ray() {
  srun --overlap --nodes=1 --ntasks=1 --cpus-per-task="$SLURM_CPUS_ON_NODE" --nodelist="$1" \
    ray start --block --num-cpus="$SLURM_CPUS_ON_NODE" --num-gpus="$SLURM_GPUS_ON_NODE" "${@:2}" &
  steps+=($!)
}

wait_for_nodes() {
  local joined='import ray, sys; ray.init(); sys.exit(len(ray.nodes()) < int(sys.argv[1]))'
  local deadline=$((SECONDS + 300))
  until timeout 60 python -c "$joined" "$1" 2>/dev/null; do
    if ((SECONDS > deadline)); then
      echo "error: Ray did not start on $1 node(s) in five minutes." >&2
      exit 1
    fi
    sleep 5
  done
}

start_ray "${nodes[0]}" --head --port="$port" --include-dashboard=false --temp-dir="/tmp/ray-$SLURM_JOB_ID"
wait_for_nodes 1
for node in "${nodes[@]:1}"; do
  start_ray "$node" --address="$RAY_ADDRESS"
done
wait_for_nodes "${#nodes[@]}"

mathforge train "trainer.nnodes=${#nodes[@]}" "trainer.n_gpus_per_node=$SLURM_GPUS_ON_NODE" "$@" &
training=$!
# The signal interrupts the first wait. The second gives the run its time to save.
trap 'kill -TERM "$training"; wait "$training"; exit' TERM
wait "$training"
