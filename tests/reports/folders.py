"""Run folders with chosen numbers."""

import yaml

from mathforge_verl.pipelines.eval_results import Response, save_results
from mathforge_verl.runs import RunFolder
from mathforge_verl.storage import write_state
from tests.tiny import problem, write_problems

RESPONSES, TOKENS, SECONDS = 32, 640, 2.0


def write_run(folder, accuracies, method="grpo", seed=0, *, every=10, steps=None, questions=100, **more):
    """It validates at step 0 and then `every` steps. With more `steps` than that, it is unfinished."""
    run, last = RunFolder(folder), every * (len(accuracies) - 1)
    run.path.mkdir(parents=True)
    manifest = {"run_id": f"{method}{seed}", "checkpoints": "checkpoints", "settings": {"model": "weights"}}
    write_state(run.manifest, manifest | {"finished_step": None if steps and steps > last else last})
    config = {"method": {"name": method}, "curriculum": {"name": more.pop("curriculum", "uniform")}, "seed": seed}
    config |= {"steps": steps or last, "run_dir": str(folder), "data": {"seed": seed}, "split_seed": 0}
    step_row = {"train/responses": RESPONSES, "train/response_tokens": TOKENS, "timing_s/step": SECONDS - 0.5}
    step_row |= {"timing_s/logging": 0.5, "timing_s/gen": 1.0, "timing_s/testing": 99.0, "train/accuracy": 0.25}
    step_row |= {"groups/silent_share": 0.5, "gradient_mass/hard": 0.75, "gradient_mass/easy": 0.25}
    step_row |= more.pop("metrics", {})
    rows = [{"step": step, **(step_row if step else {})} for step in range(last + 1)]
    for row, accuracy in zip(rows[::every], accuracies, strict=True):
        if accuracy is not None:
            row |= {"val/accuracy": accuracy, "val/accuracy_low": accuracy / 2, "val/accuracy_high": accuracy + 0.05}
    run.add_metrics(*rows)
    write_problems(run.val_data, [problem(f"question {number}") for number in range(questions)])
    write_problems(run.train_data, more.pop("pool", [problem("a", id="a")]))
    run.write_config(yaml.safe_dump(config | more))
    return run


def write_arm(folder, method, finals, **more):
    return [
        write_run(folder / f"{method}{seed}", [0.1, final], method, seed, **more) for seed, final in enumerate(finals)
    ]


def write_evaluation(run, right_by_benchmark, step=10, temperature=0.6, run_id=None):
    folder = run.path / "evals" / f"{step}-{temperature}"
    folder.mkdir(parents=True)
    responses = [
        Response(name, str(number), 0, "1", "", 1, False, False, bool(right), "wrong", "1")
        for name, its in right_by_benchmark.items()
        for number, right in enumerate(its)
    ]
    facts = {
        "model": {"run_id": run_id or run.read_manifest()["run_id"], "step": step},
        "settings": {"temperature": temperature},
        "last_number": False,
        "benchmarks": {name: {"questions_digest": name, "samples": 1} for name in right_by_benchmark},
    }
    save_results(folder, facts, responses)
