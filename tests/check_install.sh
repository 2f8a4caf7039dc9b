#!/usr/bin/env bash
# Installs the package as a user would, in a clean environment outside the checkout, and trains from an empty folder.
#   tests/check_install.sh WHEEL_OR_SDIST_OR_URL
set -euo pipefail

repository=$(cd "$(dirname "$0")/.." && pwd)
ours=$repository/.venv/bin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$ours/uv" venv --quiet --python "$ours/python" "$work/venv"
"$ours/uv" pip install --quiet --compile-bytecode --python "$work/venv/bin/python" \
    --constraint "$repository/constraints.txt" "$1"
(cd "$repository" && "$ours/python" -c 'import sys, tests.tiny; tests.tiny.save_tiny_model(sys.argv[1])' "$work/model")

mkdir "$work/empty" && cd "$work/empty"
# compare needs the most of what is shipped: the configs, veRL's plug-in and the report's template.
"$work/venv/bin/mathforge" compare recipe=demo "model_path=$work/model" steps=1 data.val_max_samples=8 run_dir=runs
"$work/venv/bin/mathforge" export runs/dgpo-adarft-seed0 exported
grep -q "Final validation accuracy" runs/report.html
echo "$1 installs and trains."
