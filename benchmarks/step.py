"""A steady GRPO step on the short shape: the fast step, veRL's plain step, and TRL's GRPOTrainer.

    python benchmarks/step.py --trl-python .venv-trl/bin/python

All three get the same model, questions in the same order, grader and settings. The first step is left out.
"""

import argparse
import json
import random
import statistics
import tempfile
from pathlib import Path

from watch import MATHFORGE, machine, watch

from mathforge_verl.runs import RunFolder

SHAPE = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "questions": 8, "responses": 8, "tokens": 24, "lr": 2e-5}

Steps = list[dict[str, float]]  # under the keys of metrics.jsonl


def write_questions(file: Path, count: int) -> None:
    chance = random.Random(0)
    with file.open("w", encoding="utf-8") as stream:
        for _ in range(count):
            first, second = chance.randrange(1, 100), chance.randrange(1, 100)
            prompt = [{"role": "user", "content": f"What is {first} + {second}?"}]
            print(json.dumps({"prompt": prompt, "reward_model": {"ground_truth": str(first + second)}}), file=stream)


def run_ours(questions: Path, steps: int, fast_step: bool) -> Steps:
    run = RunFolder(questions.with_name(f"fast_step_{fast_step}"))
    settings = {
        "hardware": "cpu",
        "method": "grpo",
        "model_path": SHAPE["model"],
        "fast_step": fast_step,
        "steps": steps,
        "run_dir": run.path,
        "grading.last_number": True,
        "data.train_files": questions,
        "data.val_files": questions,
        "data.shuffle": False,
        "data.train_batch_size": SHAPE["questions"],
        "data.max_response_length": SHAPE["tokens"],
        "actor_rollout_ref.rollout.n": SHAPE["responses"],
        "actor_rollout_ref.actor.optim.lr": SHAPE["lr"],
        "actor_rollout_ref.model.enable_gradient_checkpointing": False,
        "trainer.val_before_train": False,
        "trainer.test_freq": -1,
        "trainer.save_freq": -1,
    }
    watch([MATHFORGE, "train", *(f"{key}={value}" for key, value in settings.items())])
    return run.read_metrics()


def run_trl(questions: Path, steps: int, python: str, micro_batch: int) -> Steps:
    result = questions.with_name("trl.json")
    settings = json.dumps(SHAPE | {"steps": steps, "micro_batch": micro_batch})
    watch([python, Path(__file__).with_name("trl_step.py"), settings, questions, result])
    return json.loads(result.read_text(encoding="utf-8"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trl-python", required=True, help="see requirements-trl.txt")
    parser.add_argument("--trl-micro-batch", type=int, default=16, help="responses in each of TRL's passes")
    parser.add_argument("--steps", type=int, default=6)
    arguments = parser.parse_args()
    if arguments.steps < 2:
        parser.error("--steps must be at least 2")
    with tempfile.TemporaryDirectory() as folder:
        questions = Path(folder, "questions.jsonl")
        write_questions(questions, SHAPE["questions"] * arguments.steps)
        runs = {
            "mathforge": run_ours(questions, arguments.steps, fast_step=True),
            "mathforge, fast_step=false": run_ours(questions, arguments.steps, fast_step=False),
            "TRL GRPOTrainer": run_trl(questions, arguments.steps, arguments.trl_python, arguments.trl_micro_batch),
        }

    def mean(name: str, key: str) -> float:
        return statistics.mean(step[key] for step in runs[name][1:])

    print(f"Means of steps 2 to {arguments.steps} on {machine()}\n")
    print("| Trainer | Seconds a step | Silent share | Response tokens | Times ours | Each step: s (silent share) |")
    print("|---|--:|--:|--:|--:|---|")
    for name, steps in runs.items():
        seconds = mean(name, "timing_s/step")
        each = ", ".join(f"{step['timing_s/step']:.1f} ({step['groups/silent_share']:.0%})" for step in steps[1:])
        print(
            f"| {name} | {seconds:.1f} | {mean(name, 'groups/silent_share'):.0%} "
            f"| {mean(name, 'response_length/mean'):.1f} | {seconds / mean('mathforge', 'timing_s/step'):.1f} "
            f"| {each} |"
        )


if __name__ == "__main__":
    main()
