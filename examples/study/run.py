"""The study of docs/study.md, from nothing to its figure. It needs two idle cores and no download.

    python examples/study/run.py runs/study

The same command goes on where it stopped.
"""

import json
import math
import subprocess
import sys
from pathlib import Path

import yaml
from task import pretrain, write_questions

from mathforge_verl.reports.analysis import Options, analyse
from mathforge_verl.reports.plots import accuracy_figure
from mathforge_verl.runs import RunFolder

STEPS, SEEDS, TUNING_SEED = 60, 5, 100
RATES = (1e-5, 2e-5, 4e-5)
RESPONSE_LIMIT, SCORING_ROLLOUTS = 64, 16
# Each arm's method, curriculum and pool. `online` gets no difficulties, so it pays for none.
ARMS = {
    "grpo": ("grpo", "uniform", "scored.parquet"),
    "dgpo": ("dgpo", "uniform", "scored.parquet"),
    "adarft": ("dgpo", "adarft", "scored.parquet"),
    "online": ("dgpo", "online", "pool.parquet"),
}
SHARED = [
    *("hardware=cpu", "model_path=model", f"steps={STEPS}", "data.train_batch_size=8", "trainer.save_freq=1000"),
    *(f"data.max_response_length={RESPONSE_LIMIT}", "--config-dir", "."),
]


def mathforge(folder: Path, *arguments: object) -> None:
    subprocess.run([Path(sys.executable).with_name("mathforge"), *map(str, arguments)], cwd=folder, check=True)


def write_recipe(folder: Path, name: str, arm: str, rate: float, fast_step: bool = True) -> None:
    method, curriculum, pool = ARMS[arm]
    recipe = {
        "defaults": [{"override /method": method}, {"override /curriculum": curriculum}],
        "fast_step": fast_step,
        "data": {"train_files": pool},
        "actor_rollout_ref": {"actor": {"optim": {"lr": rate}}},
    }
    (folder / "recipe" / f"{name}.yaml").write_text(f"# @package _global_\n{yaml.safe_dump(recipe)}")


def prepare(folder: Path) -> None:
    (folder / "recipe").mkdir(parents=True, exist_ok=True)
    write_questions({folder / "pool.parquet": 256, folder / "tuning.parquet": 512, folder / "test.parquet": 256})
    if not (folder / "model" / "model.safetensors").exists():
        pretrain(folder / "model")
    if not (folder / "scored.parquet").exists():
        sampling = ["--fixed", "--rollouts", SCORING_ROLLOUTS, "--max-tokens", RESPONSE_LIMIT, "--cut-off-is-wrong"]
        mathforge(folder, "score", "pool.parquet", "scored.parquet", "--model", "model", "--hardware", "cpu", *sampling)


def tune(folder: Path) -> dict[str, tuple[float, float]]:
    """Each arm's best final accuracy and its learning rate, on a seed and on questions that are for tuning alone."""
    for arm in ARMS:
        write_recipe(folder, f"tune_{arm}", arm, RATES[0])
    grid = [f"recipe={','.join(f'tune_{arm}' for arm in ARMS)}", f"seed={TUNING_SEED}"]
    grid += [f"actor_rollout_ref.actor.optim.lr={','.join(map(str, RATES))}", "data.val_files=tuning.parquet"]
    grid += [f"trainer.test_freq={STEPS}", "trainer.val_before_train=false"]
    mathforge(folder, "compare", *SHARED, *grid, "run_dir=tuning", "--at-once", 2)

    def accuracy(arm: str, rate: float) -> float:
        (run,) = (folder / "tuning").glob(f"*-lr_{rate}-recipe_tune_{arm}-*")
        return RunFolder(run).read_metrics()[-1]["val/accuracy"]

    return {arm: max((accuracy(arm, rate), rate) for rate in RATES) for arm in ARMS}


def main(folder: Path) -> None:
    prepare(folder)
    best = tune(folder)
    target = math.floor(100 * best["grpo"][0]) / 100
    (folder / "protocol.json").write_text(json.dumps({"target": target, "tuned accuracy and rate": best}))

    # The plain step has the fast step's gradient, so GRPO's tuning is the baseline's too.
    write_recipe(folder, "baseline", "grpo", best["grpo"][1], fast_step=False)
    for arm, (_, rate) in best.items():
        write_recipe(folder, arm, arm, rate)
    grid = [f"recipe=baseline,{','.join(ARMS)}", f"seed=range({SEEDS})", "data.val_files=test.parquet"]
    mathforge(folder, "compare", *SHARED, *grid, "trainer.test_freq=5", "run_dir=runs")
    mathforge(folder, "report", "runs", "--target", target, "--out", "fixed_target.html")
    figure = accuracy_figure(analyse([folder / "runs"], Options()), ("seconds", "rollouts"))
    figure.savefig(folder / "study.png", dpi=110)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
