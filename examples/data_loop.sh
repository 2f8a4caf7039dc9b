#!/usr/bin/env bash
# The whole data loop on a CPU, with two small models:
#   prepare, score, reformulate, train; reformulate what was mastered, export, train on; eval.
#
#   examples/data_loop.sh [FOLDER]
#
# It shows how the commands fit. Expect every rewrite by a model this small to be rejected, and accuracy on the 16
# held-out questions to rise as the policy learns to answer within the token limit.
# Run it again after an interruption: every step continues, and asks for no reply twice.
set -euo pipefail

PROBLEMS=${PROBLEMS:-demo:train}
POLICY=${POLICY:-HuggingFaceTB/SmolLM2-135M-Instruct}
REWRITER=${REWRITER:-HuggingFaceTB/SmolLM2-360M-Instruct}
out=${1:-runs/data_loop}

# The policy almost never writes \boxed{}, so it gets no instruction and is graded on its last number.
solving=(--hardware cpu --max-tokens 24 --last-number)
rewriting=(--model "$REWRITER" --hardware cpu --max-tokens 128 --limit 6 --keep-difficulty --overwrite)
training=(recipe=demo steps=5 data.max_prompt_length=256 "data.val_files=$out/problems.val.parquet")

mathforge prepare "$PROBLEMS" "$out/problems.parquet" --size 48 --val-size 16 --instruction '' --overwrite

# Training has the same token limit, so a response that is cut off here would be wrong there too.
mathforge score "$out/problems.parquet" "$out/scored.parquet" --model "$POLICY" "${solving[@]}" \
    --rollouts 16 --cut-off-is-wrong --overwrite

mathforge reformulate "$out/scored.parquet" "$out/round1.parquet" "${rewriting[@]}"
mathforge train "${training[@]}" "model_path=$POLICY" "data.train_files=$out/round1.parquet" "run_dir=$out/run1"

mathforge reformulate "$out/round1.parquet" "$out/round2.parquet" "${rewriting[@]}" --from-run "$out/run1" --mastered 0.6
[ -d "$out/model1" ] || mathforge export "$out/run1" "$out/model1"
mathforge train "${training[@]}" "model_path=$out/model1" "data.train_files=$out/round2.parquet" "run_dir=$out/run2"

mathforge eval "$out/problems.val.parquet" --model "$POLICY" "${solving[@]}" --out "$out/before"
mathforge eval "$out/problems.val.parquet" --model "$out/run2" "${solving[@]}"
