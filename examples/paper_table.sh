#!/usr/bin/env bash
# The DGPO paper's table of GRPO against DGPO on six benchmarks, from a fresh clone on a machine with eight GPUs:
#
#   examples/paper_table.sh [FOLDER [OVERRIDE...]]
#
# It installs, prepares MATH, trains both methods on three seeds, exports and evaluates each run, and writes
# FOLDER/runs/report.html. It has never run on a GPU. docs/gpu.md has a command that runs it on a CPU.
# Run it again after an interruption: every step continues.
set -euo pipefail

MODEL=${MODEL:-Qwen/Qwen2.5-Math-7B}
PROBLEMS=${PROBLEMS:-DigitalLearningGmbH/MATH-lighteval:default:train}
BENCHMARKS=${BENCHMARKS:-}  # a folder with aime24.jsonl and the rest; empty for the hub
SEEDS=${SEEDS:-0,1,2}
HARDWARE=${HARDWARE:-gpu}
read -ra eval_options <<<"${EVAL_OPTIONS:-}"
out=${1:-runs/paper_table}

repository=$(cd "$(dirname "$0")/.." && pwd)
make -C "$repository" "install$([ "$HARDWARE" = cpu ] || echo -gpu)"
PATH=$repository/.venv/bin:$PATH

validation=()
if [ -n "$BENCHMARKS" ]; then
    validation=("data.val_files='$BENCHMARKS/math500.jsonl'")
    eval_options+=(--data-dir "$BENCHMARKS")
fi

# The recipe gives the instruction as a system message.
mathforge prepare "$PROBLEMS" "$out/math.parquet" --instruction '' --overwrite

mathforge compare recipe=dgpo_qwen_math_7b method=grpo,dgpo "seed=$SEEDS" "hardware=$HARDWARE" "model_path='$MODEL'" \
    "data.train_files='$out/math.parquet'" "${validation[@]}" "run_dir='$out/runs'" "${@:2}"

for run in "$out"/runs/*/; do
    model=$out/models/$(basename "$run")
    [ -d "$model" ] || mathforge export "$run" "$model" --dtype bfloat16
    mathforge eval dgpo --model "$run" --hardware "$HARDWARE" "${eval_options[@]}"
done

mathforge report "$out/runs" --baseline grpo --out "$out/runs/report.html"
