"""Each command and public function, on a small input and on one about ten times the usual size.

The model is tiny, and the endpoint answers at once, so that the times are the commands' own.
Name some cases to run only those.
"""

import json
import os
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
from watch import MATHFORGE, machine, watch

from mathforge_verl import theory
from mathforge_verl.algorithms import ESTIMATORS, QUESTION_WEIGHTS, Groups
from mathforge_verl.grading import grade
from tests.cluster.two_nodes import two_nodes
from tests.generation.mock_server import serving
from tests.reports.folders import write_run
from tests.tiny import problem, save_tiny_model, write_problems

MODEL = "--model model --hardware cpu --max-tokens 8"
ENDPOINT = "--model mock --endpoint {address}"
QUESTIONS = "questions{size}.parquet"
BY_COLUMN = "--from-column extra_info.difficulty"
TRAIN = "hardware=cpu model_path=model data.max_response_length=6 data.train_files=questions{size}.parquet"
TINY_DEMO = "model_path=model data.max_prompt_length=256"
SUBMIT = f"submit --address {{address}} --include files{{size}} train --dry-run recipe=demo {TINY_DEMO} run_dir=/none"
# The small size, the large one, what they count, and the arguments.
COMMANDS = {
    "--help": (1, None, "", "--help"),
    "a config error": (1, None, "", "train methd=grpo"),
    "diagnose": (1000, 1_000_000, "questions", "diagnose questions{size}.parquet"),
    "grade": (100, 100_000, "responses", "grade responses{size}.jsonl"),
    "prepare": (1000, 1_000_000, "questions", "prepare questions{size}.parquet prepared{size}.parquet"),
    "simulate": (1000, 1_000_000, "questions", "simulate questions{size}.parquet"),
    "train --dry-run": (1000, 400_000, "questions", f"train --dry-run {TRAIN}"),
    "compare --dry-run": (4, 100, "runs", "compare --dry-run recipe=demo method=grpo,dgpo seed=range({half})"),
    "report": (4, 50, "runs of 1,000 steps", "report runs{size}"),
    "score": (10, 5000, "× 8", f"score {QUESTIONS} s{{size}}.parquet {MODEL} --rollouts 8 --cut-off-is-wrong"),
    "score --endpoint": (10, 5000, "× 8", f"score {QUESTIONS} e{{size}}.parquet {ENDPOINT} --rollouts 8"),
    "score --from-column": (1000, 10**6, "questions", f"score {QUESTIONS} c{{size}}.parquet {BY_COLUMN}"),
    "reformulate": (10, 5000, "questions × 3", f"reformulate questions{{size}}.parquet r{{size}}.parquet {MODEL}"),
    "reformulate --endpoint": (10, 5000, "questions × 3", f"reformulate {QUESTIONS} m{{size}}.parquet {ENDPOINT}"),
    "eval": (10, 15_000, "questions × 4", f"eval questions{{size}}.parquet {MODEL}"),
    "export": (1, 135, "million weights", "export trained{size} exported{size}"),
    "check --device cpu": (4, 40, "questions", "check --device cpu --questions {size}"),
    "submit train --dry-run": (1, 5000, "files of 10 kB", SUBMIT),
}  # fmt: skip


def write_input(arguments: str, size: int) -> None:
    chance = np.random.default_rng(size)
    sums = chance.integers(1, 10**6, (size, 2)).tolist()
    if QUESTIONS in arguments and not Path(f"questions{size}.parquet").exists():
        difficulties = (100 * chance.beta(0.5, 0.5, size)).tolist()
        rows = zip(sums, difficulties, strict=True)
        write_problems(
            f"questions{size}.parquet", [problem(f"{a} + {b}?", str(a + b), difficulty=d) for (a, b), d in rows]
        )
    if "responses{size}" in arguments:
        forms = (r"\frac{{{0}}}{{{1}}}", "{0}", r"{0}\sqrt{{{1}}}", "({0}, {1})", "{0}x + {1}")
        with Path(f"responses{size}.jsonl").open("w") as file:
            for row, (a, b) in enumerate(sums):
                gold, given = (forms[row % len(forms)].format(a + error, b) for error in (0, row % 2))
                print(json.dumps({"response": f"{'Think. ' * 200}\\boxed{{{given}}}", "gold": gold}), file=file)
    if "trained" in arguments:
        model = TINY_DEMO.split() * (size == 1)
        watch(
            [MATHFORGE, "train", "recipe=demo", "steps=1", "data.val_max_samples=1", f"run_dir=trained{size}", *model]
        )
    if "--include" in arguments:
        Path(f"files{size}").mkdir()
        for number in range(size):
            Path(f"files{size}/{number}.bin").write_bytes(chance.bytes(10_000))
    if "report" in arguments:
        # As many keys as a real row and a real config have.
        metrics = {f"actor/metric_number_{number}": chance.random() for number in range(100)}
        settings = {f"setting_{number}": number for number in range(800)}
        for run in range(size):
            accuracies = chance.random(101).tolist()
            write_run(Path(f"runs{size}/{run}"), accuracies, f"m{run % 5}", run // 5, metrics=metrics, more=settings)


def answer(request: dict) -> str:
    """What a rewriter, a judge and a solver would each look for."""
    story = f"In town {request['seed']}, what is the sum?"
    return f"<rewrite>{story}</rewrite>\n\\boxed{{1}}\nVerdict: same"


@contextmanager
def server_for(arguments: str) -> Iterator[str]:
    if ENDPOINT in arguments:
        with serving(answer) as served:
            yield served.url
    elif arguments == SUBMIT:
        with (
            two_nodes(Path(tempfile.mkdtemp(dir=".")).absolute()) as nodes,
            mock.patch.dict(os.environ, nodes.variables),
        ):
            yield nodes.dashboard
    else:
        yield ""


def command_rows(names: list[str]) -> Iterator[str]:
    for name in names:
        small, large, unit, arguments = COMMANDS[name]
        cells = []
        for size in filter(None, (small, large)):
            write_input(arguments, size)
            with server_for(arguments) as address:
                command = [MATHFORGE, *arguments.format(size=size, half=size // 2, address=address).split()]
                seconds = watch(command, code=int("error" in name))
            cells.append(f"{seconds:.1f} s{f' for {size:,}' if large else ''}")
        yield f"| `{name}` | {cells[0]} | {f'{cells[1]} {unit}' if large else ''} |"


def functions(size: int) -> dict[str, Callable[[], object]]:
    chance = np.random.default_rng(size)
    rates, groups, rewards = chance.uniform(0.01, 0.99, size), np.arange(size) // 8, chance.integers(2, size=size)
    return {
        "every estimator": lambda: [ESTIMATORS[name](Groups(groups, rewards)) for name in ESTIMATORS],
        "every question weight": lambda: [QUESTION_WEIGHTS[name](Groups(groups, rewards)) for name in QUESTION_WEIGHTS],
        "`silent_rate`": lambda: theory.silent_rate(rates, 8),
        "`per_prompt_gradient`": lambda: theory.per_prompt_gradient(8 * rewards, 16),
        "`expected_gradient`": lambda: theory.expected_gradient(rates, 64),
        "`group_size_for_epsilon`": lambda: theory.group_size_for_epsilon(0.1, rates),
        "`exact_group_size`": lambda: theory.exact_group_size(0.1, rates),
        "`grade`, a response of that many words": lambda: grade("so " * size + r"\boxed{\frac{1}{2}}", "0.5"),
    }


def function_rows() -> Iterator[str]:
    sizes = (256, 100_000)
    for (name, small), large in zip(functions(sizes[0]).items(), functions(sizes[1]).values(), strict=True):
        times = (1000 * min(timeit.repeat(call, number=1, repeat=2)) for call in (small, large))
        yield f"| {name} | {' | '.join(f'{ms:,.1f} ms for {size:,}' for ms, size in zip(times, sizes, strict=True))} |"


def main() -> None:
    names = sys.argv[1:] or [*COMMANDS, "functions"]
    print(f"One run each on {machine()}\n\n| | Small | Large |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        save_tiny_model("model")
        for row in command_rows([name for name in names if name != "functions"]):
            print(row, flush=True)
    if "functions" in names:
        print(*function_rows(), sep="\n")


if __name__ == "__main__":
    main()
